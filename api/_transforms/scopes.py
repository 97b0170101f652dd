"""Blocks of code inside which tracing works otherwise."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pullback._frontend.boundary import Function, check_callable, name_of, named_like, public
from pullback._frontend.config import config
from pullback.core.trace import active
from pullback.interpreters.fold import FoldingTrace


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """A block in which `jit` does nothing, and `lax`'s loops and branches are Python's own.

    So `print` and a debugger see values.

    >>> with pb.disable_jit():
    ...     pb.jit(lambda x: print(x + 1))(2.0)
    3.0
    """
    return config(disable_jit=bool(disable))


def debug_nans(new_val: bool = True) -> AbstractContextManager[None]:
    """A block with the option `debug_nans` of `config` on or off."""
    return config(debug_nans=bool(new_val))


def enable_x64(new_val: bool = True) -> AbstractContextManager[None]:
    """A block in which the default float is float64, or else float32."""
    return config(jax_enable_x64=bool(new_val))


def log_compiles(new_val: bool = True) -> AbstractContextManager[None]:
    """A block in which `jit` logs a warning, with the reason, each time it traces."""
    return config(log_compiles=bool(new_val))


@contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """A block in which what depends on no tracer is computed now, and not staged.

    >>> @pb.jit
    ... def first_half(x):
    ...     with pb.ensure_compile_time_eval():
    ...         count = pnp.sum(pnp.arange(len(x)) < len(x) / 2)
    ...     return x[:count]
    >>> first_half(pnp.arange(4))
    Array([0, 1])
    """
    outer = active.trace
    try:
        if outer.staging:
            active.trace = FoldingTrace("ensure_compile_time_eval")
        yield
    finally:
        active.trace = outer


@contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A block, or a decorator, whose operations carry this name in XLA's text and profiles."""
    if not isinstance(name, str):
        raise TypeError(f"named_scope: the name must be a string, not {name!r}.")
    outer = active.scope
    try:
        active.scope = f"{outer}/{name}" if outer else name
        yield
    finally:
        active.scope = outer


@public
def named_call(fun: Function, *, name: str | None = None) -> Function:
    """The function inside a `named_scope`, which by default has its name."""
    check_callable(fun, "named_call")

    def scoped(*args: object, **kwargs: object) -> object:
        with named_scope(name_of(fun).strip("`") if name is None else name):
            return fun(*args, **kwargs)

    return named_like(fun, scoped)
