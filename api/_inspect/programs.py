"""`make_program` and `eval_shape`, and the `Program` that users see."""

from collections.abc import Callable
from functools import cached_property

from pullback._frontend import dtypes
from pullback._frontend.arrays import converted
from pullback._frontend.boundary import Function, check_callable, name_of, named_like, public
from pullback._frontend.placeholders import ShapeDtypeStruct, placeholders
from pullback._frontend.stand_ins import Kind, kinds_of
from pullback._frontend.static import Names, Numbers, Selection, restoring, without
from pullback._frontend.trees import argument_arrays, argument_path
from pullback._inspect.display import as_html, shortened
from pullback._inspect.graph import Graph
from pullback._transforms.entry import transformed
from pullback._transforms.staging import Traced, trace_call
from pullback.core import program as ir
from pullback.core import tree
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.printing import format_lines, program_lines
from pullback.core.tree import PyTreeDef
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.primitives.elementwise.casts import named


class Program(ir.Program):
    """A function as typed equations, made by `make_program`. Print it, check it, or call it.

    It has `inputs`, `equations` and `outputs`. An equation has a `primitive`, `operands`,
    `params`, `outputs` and the `source` line that made it. Calling a program takes the arguments
    that it was made with, leaving out the static ones, and can be transformed like any function.
    """

    __module__ = "pullback"

    def __init__(self, traced: Traced, arguments: PyTreeDef) -> None:
        super().__init__(traced.program.inputs, traced.program.equations, traced.program.outputs)
        self._traced = traced
        self._arguments = arguments

    @transformed
    def __call__(self, *args: object, **kwargs: object) -> object:
        leaves, structure = tree.flatten((args, kwargs))
        if structure != self._arguments:
            raise tree.mismatch(
                self._arguments, structure, "Program: the (args, kwargs) do not fit"
            )
        captured = self._traced.captured
        arrays = argument_arrays(leaves, structure, "Program")
        for position, (x, var) in enumerate(zip(arrays, self.inputs[len(captured) :])):
            if x.weak_type and dtypes.result_dtype([x, Filled(var.type, 0)]) == var.dtype:
                arrays[position] = x = converted(x, var.dtype)
            if x.type != var.type:
                raise ShapeError(
                    f"Program: {argument_path(structure, position)} must be {var.type}, but is "
                    f"{x.type}. Call make_program again for other shapes or dtypes."
                )
        return self._traced.result(evaluate(self._live, *captured, *(x._kept() for x in arrays)))

    @property
    def jaxpr(self) -> "Program":
        """The program itself, for code that was written for `jax.make_jaxpr`."""
        return self

    @cached_property
    def _live(self) -> ir.Program:
        return remove_dead_code(self)

    def var(self, name: str) -> ir.Var:
        """The variable that `debug.name` labelled."""
        labelled = [e for e in self.equations if e.primitive is named]
        found = [e.outputs[0] for e in labelled if e.params["label"] == name]
        if len(found) > 1:
            raise ValueError(
                f"Program.var: {len(found)} values are named {name!r}. Give each its own name."
            )
        if not found:
            known = sorted({str(e.params["label"]) for e in labelled})
            raise KeyError(
                f"Program.var: no value is named {name!r}; the names are {known}. Label one with "
                "debug.name, outside any lax loop, branch, checkpoint or custom rule."
            )
        return found[0]

    def graph(self) -> Graph:
        """A drawing of the data flow, with forward and backward parts in different colours.

        It shows in a notebook. Its `source` is DOT text, and `render("png")` gives a file's bytes.
        """
        return Graph(self)

    def as_text(self, sources: bool = False) -> str:
        """The equations, each followed by its line of your code if `sources` is set."""
        return format_lines(program_lines(self), sources)

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return format_lines(shortened(self))

    def _repr_html_(self) -> str:
        return as_html(self)


def _kinds(arguments: object) -> tuple[Kind, ...]:
    return kinds_of(tree.flatten(arguments)[0])


@public
def make_program(
    fun: Function, static_argnums: Numbers = None, static_argnames: Names = None
) -> Callable[..., Program]:
    """The function that gives the `Program` of `fun`, for arguments of the types it is given.

    >>> pb.make_program(lambda x: pnp.sin(x) * 2)(pnp.ones(3))
    program(a: float64[3]):
      b: float64[3] = sin(a)
      c: float64[3] = mul(b, 2.0)
      return c
    """
    check_callable(fun, "make_program")
    selection = Selection.of(
        fun, static_argnums, static_argnames, "make_program: the static arguments include"
    )

    def make(*args: object, **kwargs: object) -> Program:
        static, blanked = selection.take(args, kwargs)
        leaves, structure = tree.flatten(placeholders(blanked))
        arrays = argument_arrays(leaves, structure, "make_program")
        traced = trace_call(
            restoring(fun, static),
            structure,
            arrays,
            f"make_program of {name_of(fun)}",
            _kinds(blanked),
        )
        return Program(traced, tree.flatten(without(static, args, kwargs))[1])

    return named_like(fun, public(make))


@public
def eval_shape(fun: Function, *args: object, **kwargs: object) -> object:
    """The shapes and dtypes of a function's result, found without computing anything.

    >>> pb.eval_shape(pnp.matmul, pb.ShapeDtypeStruct((900, 3), float), pnp.ones(3))
    ShapeDtypeStruct(shape=(900,), dtype=float64)
    """
    check_callable(fun, "eval_shape")
    leaves, structure = tree.flatten(placeholders((args, kwargs)))
    arrays = argument_arrays(leaves, structure, "eval_shape")
    traced = trace_call(
        fun, structure, arrays, f"eval_shape of {name_of(fun)}", _kinds((args, kwargs))
    )
    types = zip(traced.program.output_types, traced.weak)
    return traced.structure.unflatten(
        ShapeDtypeStruct(*type, weak_type=weak) for type, weak in types
    )


make_jaxpr = make_program
