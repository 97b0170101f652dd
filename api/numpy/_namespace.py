"""Every name of `pullback.numpy`: the `__all__` of each family."""

from pullback.numpy import _ufuncs as _ufuncs
from pullback.numpy import fft as fft
from pullback.numpy import linalg as linalg
from pullback.numpy._constants import *
from pullback.numpy._creation import *
from pullback.numpy._diagonals import *
from pullback.numpy._einsum import *
from pullback.numpy._elementwise import *
from pullback.numpy._floats import *
from pullback.numpy._functional import *
from pullback.numpy._grids import *
from pullback.numpy._histograms import *
from pullback.numpy._importing import *
from pullback.numpy._integers import *
from pullback.numpy._joining import *
from pullback.numpy._logic import *
from pullback.numpy._nan import *
from pullback.numpy._padding import *
from pullback.numpy._polynomials import *
from pullback.numpy._products import *
from pullback.numpy._reductions import *
from pullback.numpy._selecting import *
from pullback.numpy._sets import *
from pullback.numpy._shapes import *
from pullback.numpy._signals import *
from pullback.numpy._sorting import *
from pullback.numpy._statistics import *
from pullback.numpy._transcendental import *
from pullback.numpy._types import *
