"""Compiling with jax's persistent cache pointed at the folder that the options name."""

import importlib
import threading
from collections.abc import Mapping

from pullback.core.lazy import jax

_lock = threading.Lock()


def _configure(settings: Mapping[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    importlib.import_module("jax.experimental.compilation_cache.compilation_cache").reset_cache()


def compile_in(folder: str, lowered: "jax.stages.Lowered") -> "jax.stages.Compiled":
    """The user's own jax settings are back as soon as the program is compiled."""
    ours = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0}
    with _lock:
        theirs = {name: getattr(jax.config, name) for name in ours}
        try:
            _configure(ours)
            return lowered.compile()
        finally:
            _configure(theirs)
