"""A copy of a function's bytecode, in which each call, operator and subscript goes through a hook.

Python lets no object take part in `np.array([x, y])` or `math.sin(x)`. Patching NumPy, or the
user's modules, would change them for every thread. A copy changes nothing, needs no source file,
and keeps the function's globals, closure and line numbers.

A hook is applied by subscripting it, which is the one way to call something that is spelt alike in
every version of Python.
"""

import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Protocol

from bytecode import BinaryOp, Bytecode, Compare, Instr

_VERSION = sys.version_info[:2]
# A hook at the wrong depth of a later version's stack would crash the interpreter.
_NEWEST = 3, 14
# Since 3.13 the callee lies below the slot for `self`, and before that it lay above it.
_CALLEE_IS_LOWEST = _VERSION >= (3, 13)
_OPERATORS = {
    "ADD": "add", "SUBTRACT": "sub", "MULTIPLY": "mul", "TRUE_DIVIDE": "truediv", "POWER": "pow",
    "FLOOR_DIVIDE": "floordiv", "REMAINDER": "mod", "MATRIX_MULTIPLY": "matmul", "AND": "and",
    "OR": "or", "XOR": "xor", "LSHIFT": "lshift", "RSHIFT": "rshift",
}  # fmt: skip
_OPERATORS |= {f"INPLACE_{key}": f"i{name}" for key, name in _OPERATORS.items()}
_OPERATORS |= {name.upper(): name for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_INVERT": "invert"}


class Hooks(Protocol):
    """Each hook is given one value, or a tuple of the instruction's operands."""

    def callee(self, count: int | None) -> object: ...
    def attribute(self, name: str) -> object: ...
    def assignment(self, name: str) -> object: ...
    def operator(self, name: str) -> object: ...

    handler: object
    getitem: object
    setitem: object


Step = tuple[str] | tuple[str, object]


def _through(hook: object, operands: int = 1) -> list[Step]:
    """Replace the operands on top of the stack by the hook's result."""
    subscript: Step = (
        ("BINARY_OP", BinaryOp["SUBSCR"]) if _VERSION >= (3, 14) else ("BINARY_SUBSCR",)
    )
    packing: list[Step] = [("BUILD_TUPLE", operands)] if operands > 1 else []
    return [*packing, ("LOAD_CONST", hook), ("SWAP", 2), subscript]


def _without_self() -> list[Step]:
    """Make a bound method on top of the stack ready to be called like any function."""
    return [("PUSH_NULL",)] if _CALLEE_IS_LOWEST else [("PUSH_NULL",), ("SWAP", 2)]


def _replacement(name: str, arg: object, hooks: Hooks) -> list[Step] | None:
    if name == "LOAD_METHOD":
        return _through(hooks.attribute(str(arg))) + _without_self()
    if name == "LOAD_ATTR":
        is_method, attribute = arg if isinstance(arg, tuple) else (False, arg)
        return _through(hooks.attribute(attribute)) + _without_self() * bool(is_method)
    if name == "STORE_ATTR":
        return [*_through(hooks.assignment(str(arg)), 2), ("POP_TOP",)]
    if name == "PUSH_EXC_INFO":
        return [(name,), *_through(hooks.handler)]
    if name == "LOAD_SUPER_ATTR" and isinstance(arg, tuple) and arg[0]:
        return [(name, (False, *arg[1:])), *_without_self()]
    if name in _UNARY:
        return _through(hooks.operator(_UNARY[name]))
    if name in ("BINARY_OP", "COMPARE_OP") and isinstance(arg, int):
        name = (BinaryOp(arg) if name == "BINARY_OP" else Compare(arg)).name
    if name in _OPERATORS:
        return _through(hooks.operator(_OPERATORS[name]), 2)
    slicing: list[Step] = [("BUILD_SLICE", 2)] if name.endswith("_SLICE") else []
    if name in ("BINARY_SUBSCR", "BINARY_SLICE", "SUBSCR"):
        return slicing + _through(hooks.getitem, 2)
    if name in ("STORE_SUBSCR", "STORE_SLICE"):
        return [*slicing, *_through(hooks.setitem, 3), ("POP_TOP",)]
    return None


def _callee_depth(name: str, arg: object) -> int | None:
    """How far down the stack a call's callee is."""
    if name == "CALL_FUNCTION_EX":
        return 2 + _CALLEE_IS_LOWEST + (_VERSION >= (3, 14) or arg == 1)
    if name in ("CALL", "CALL_KW") and isinstance(arg, int):
        return arg + 1 + _CALLEE_IS_LOWEST + (name == "CALL_KW")
    return None


def _hooked_calls(listing: list[object], hooks: Hooks) -> dict[int, list[Step]]:
    """The steps that replace each callee, by the position before which they go."""
    found = {}
    for position, call in enumerate(listing):
        if not isinstance(call, Instr) or (depth := _callee_depth(call.name, call.arg)) is None:
            continue
        start = position
        while getattr(listing[start - 1], "name", None) in ("PRECALL", "KW_NAMES"):
            start -= 1
        # Before 3.13, a decorator and its operand look like a method and its `self`.
        if depth == 1 and getattr(listing[start - 1], "name", None) in ("CALL", "MAKE_FUNCTION"):
            continue
        swap: list[Step] = [("SWAP", depth)] if depth > 1 else []
        count = call.arg if call.name == "CALL" and isinstance(call.arg, int) else None
        found[start] = [*swap, *_through(hooks.callee(count)), *swap]
    return found


def instrumented(code: CodeType, hooks: Hooks, inner: Callable[[CodeType], CodeType]) -> CodeType:
    """The code with hooks. `inner` gives the same for the functions that it defines."""
    if _VERSION > _NEWEST:
        raise NotImplementedError(
            f"functionalize: the bytecode of Python {_VERSION[0]}.{_VERSION[1]} is not supported."
        )
    bytecode = Bytecode.from_code(code)
    listing: list[object] = list(bytecode)
    calls = _hooked_calls(listing, hooks)

    def rewritten() -> Iterator[object]:
        for position, item in enumerate(listing):
            if not isinstance(item, Instr):
                yield item
                continue
            steps = calls.get(position, [])
            if item.name == "LOAD_CONST" and isinstance(item.arg, CodeType):
                own: list[Step] | None = [(item.name, inner(item.arg))]
            else:
                own = _replacement(item.name, item.arg, hooks)
            for name, *arg in steps + (own or []):
                yield Instr(name, *arg, location=item.location)
            if own is None:
                yield item

    bytecode[:] = list(rewritten())
    return bytecode.to_code()
