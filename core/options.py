"""The options that every layer reads. `pullback.config` documents and sets them."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jax


class Options(threading.local):
    """Class attributes are the process's values; a thread's own attributes shadow them."""

    default_float = "float64"
    matmul_precision = "highest"
    debug_nans = disable_jit = log_compiles = False
    limit_unrolling = True
    compilation_cache_dir: str | None = None
    # What `sharding.set_mesh` set.
    mesh: jax.sharding.Mesh | None = None


options = Options()
