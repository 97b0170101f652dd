"""The one dtype that NumPy lacks. It stands apart so that ml_dtypes loads only if it is used."""

import ml_dtypes

from pullback.numpy._types import scalar_type

bfloat16 = scalar_type(ml_dtypes.bfloat16)
