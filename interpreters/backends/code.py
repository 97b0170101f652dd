"""Writing a Python function at run time, with its source kept for tracebacks and profilers."""

import itertools
import linecache
import weakref
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType, FunctionType

_numbers = itertools.count()


def _compile(source: str) -> CodeType:
    name = f"<pullback generated {next(_numbers)}>"
    constants = compile(source, name, "exec").co_consts
    code = next(item for item in constants if isinstance(item, CodeType))
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    weakref.finalize(code, linecache.cache.pop, name, None)
    return code


# Kernels that differ only in their shapes mostly have the same source.
_compile_short = lru_cache(maxsize=1024)(_compile)


class Code:
    """The source of one Python function, and the objects that it refers to."""

    def __init__(self, **names: object) -> None:
        self.lines: list[str] = []
        self.names = {"__name__": "pullback.generated", **names}

    def constant(self, value: object) -> str:
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def construct(self, name: str, cls: str, **fields: str) -> None:
        """Append lines that make an object. Setting its slots halves the cost of `__init__`."""
        self.lines.append(f"{name} = {self.constant(object.__new__)}({cls})")
        self.lines += [f"{name}.{field} = {value}" for field, value in fields.items()]

    def define(self, parameters: Iterable[str]) -> Callable[..., object]:
        """The finished function."""
        body = "".join(f"\n    {line}" for line in self.lines)
        source = f"def generated({', '.join(parameters)}):{body}\n"
        code = (_compile_short if len(self.lines) < 100 else _compile)(source)
        # Python tunes a code object to one set of globals, so each function gets a copy. The
        # original keeps the source alive.
        return FunctionType(code.replace(), self.names | {"original": code})
