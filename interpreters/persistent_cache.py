"""Pointing jax's persistent compilation cache at the folder that the options name."""

import importlib

from pullback.core.config import options
from pullback.core.lazy import jax

_folder: str | None = None


def follow_option() -> None:
    """jax's own setting is left alone unless ours has changed."""
    global _folder
    if options.compilation_cache_dir != _folder:
        _folder = options.compilation_cache_dir
        jax.config.update("jax_compilation_cache_dir", _folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        importlib.import_module(
            "jax.experimental.compilation_cache.compilation_cache"
        ).reset_cache()
