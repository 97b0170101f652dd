"""A jitted function on its way to XLA, for inspection."""

from __future__ import annotations

from collections.abc import Callable

from pullback.core.lazy import jax


class Compiled:
    """What XLA made of a function for one signature. It can be called like the function."""

    def __init__(self, compiled: jax.stages.Compiled, function: Callable[..., object]) -> None:
        self._compiled = compiled
        self._function = function

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)

    def as_text(self) -> str | None:
        """The optimised HLO."""
        return self._compiled.as_text()

    def memory_analysis(self) -> object:
        """XLA's account of memory, such as `temp_size_in_bytes`."""
        return self._compiled.memory_analysis()

    def cost_analysis(self) -> object:
        """XLA's estimates of operations and traffic."""
        return self._compiled.cost_analysis()


class Lowered:
    """What `jit(f).lower(*args)` returns."""

    def __init__(self, lowered: jax.stages.Lowered, function: Callable[..., object]) -> None:
        self._lowered = lowered
        self._function = function

    def as_text(self) -> str:
        """The StableHLO that XLA is given."""
        return self._lowered.as_text()

    def compile(self) -> Compiled:
        return Compiled(self._lowered.compile(), self._function)
