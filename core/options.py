"""The options that every layer reads. `pullback.config` documents and sets them."""

import threading


class Options(threading.local):
    """Class attributes are the process's values; a thread's own attributes shadow them."""

    default_float = "float64"
    matmul_precision = "highest"
    debug_nans = log_compiles = False
    compilation_cache_dir: str | None = None


options = Options()
