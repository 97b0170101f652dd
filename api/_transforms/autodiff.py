"""Derivatives in forward and reverse mode."""

from collections.abc import Callable, Sequence
from functools import partial

from pullback._frontend.boundary import Function, check_callable, name_of, public
from pullback._frontend.placeholders import placeholders
from pullback._transforms.differentiable import (
    Argnums,
    Differentiable,
    instantiated,
    matching_tangents,
)
from pullback._transforms.entry import transformed
from pullback._transforms.linear_functions import LinearFunction, Takes
from pullback._transforms.replicated import MeshLinearization
from pullback.core import tree
from pullback.core.concrete import Filled, zeros
from pullback.core.program import Atom
from pullback.core.trace import active
from pullback.interpreters.autodiff.cotangents import LinearVar
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.interpreters.autodiff.transpose import transpose_function
from pullback.interpreters.eager.tape import EagerLinearization
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code, without_effects
from pullback.interpreters.stage import stage
from pullback.primitives.algebra import ALGEBRA, apply_mask
from pullback.primitives.parallel.replication import checked_axes, collected, shared


def _value_and_grad(
    name: str, fun: Function, argnums: Argnums, has_aux: bool, holomorphic: bool, allow_int: bool
) -> Callable[..., tuple[object, tuple[object, ...], object]]:
    """A function that returns the value, the auxiliary result in a tuple, and the gradient."""
    check_callable(fun, name)
    label = name_of(fun)

    def compute(*args: object, **kwargs: object) -> tuple[object, tuple[object, ...], object]:
        function = Differentiable.of_arguments(fun, argnums, args, kwargs, name, has_aux)
        function.require_inputs(holomorphic, allow_int)
        linearization = MeshLinearization if active.axes else EagerLinearization
        linear = linearization(ALGEBRA, function, function.primals, f"{name} of {label}")
        outputs = linear.outputs
        is_leaf = function.structure.num_nodes == len(function.weak) == 1
        if not is_leaf or outputs[0].type.shape:
            found = outputs[0].type if is_leaf else tree.describe(function.structure)
            advice = "Sum it" if is_leaf else "Pass has_aux=True to return (loss, extras)"
            raise TypeError(
                f"{name}: {label} must return a {'complex' if holomorphic else 'real'} scalar, but "
                f"returned {found}.\n{advice}, or use pullback.jacobian for a vector-valued "
                "function."
            )
        function.require_outputs(outputs, holomorphic)
        cotangents = linear.pull_back([Filled(outputs[0].type, 1)], last_use=True)
        gradients = function.like_arguments(cotangents)
        value = outputs[0]._with_weak_type(function.weak[0])
        return (
            value,
            function.aux(outputs),
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    return compute


@public
def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The function that gives the gradient of a function with a real scalar result.

    Args:
        argnums: the position of the argument to differentiate, or several for a tuple of
            gradients. An argument may be any pytree, and its gradient has the same structure.
        has_aux: `fun` returns `(result, aux)`, and the new function `(gradient, aux)`.
        holomorphic: `fun` is holomorphic, with complex inputs and a complex result.
        allow_int: accept integer inputs, whose gradients are None.

    >>> pb.grad(lambda x, y: x * y**2, argnums=(0, 1))(2.0, 3.0)
    (Array(9.), Array(12.))
    """
    compute = _value_and_grad("grad", fun, argnums, has_aux, holomorphic, allow_int)

    def gradient(*args: object, **kwargs: object) -> object:
        _, aux, gradients = compute(*args, **kwargs)
        return (gradients, *aux) if aux else gradients

    return transformed(gradient, like=fun)


@public
def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[object, object]]:
    """Like `grad`, but the new function returns `(value, gradient)` for the same cost.

    With `has_aux`, it returns `((value, aux), gradient)`.

    >>> pb.value_and_grad(lambda x: x**3)(2.0)
    (Array(8.), Array(12.))
    """
    compute = _value_and_grad("value_and_grad", fun, argnums, has_aux, holomorphic, allow_int)

    def both(*args: object, **kwargs: object) -> tuple[object, object]:
        value, aux, gradients = compute(*args, **kwargs)
        return ((value, *aux) if aux else value), gradients

    return transformed(both, like=fun)


@transformed
def jvp(
    fun: Function, primals: Sequence[object], tangents: Sequence[object], has_aux: bool = False
) -> tuple[object, ...]:
    """A function's value and its derivative along `tangents`, in one forward pass.

    `primals` and `tangents` are tuples with an entry for each argument. An integer's tangent is
    None. With `has_aux`, `fun` returns `(result, aux)`, and `aux` comes third.

    >>> pb.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (Array(6.), Array(3.))
    """
    check_callable(fun, "jvp")
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: primals and tangents must be tuples, as in jvp(f, (x,), (v,)).")
    function = Differentiable(fun, primals, "jvp", has_aux)
    given = matching_tangents(
        tuple(tangents), function.arguments, function.primals, "jvp: tangents"
    )
    outputs, results = JvpTrace(f"jvp of {name_of(fun)}").differentiate(
        function, function.primals, given
    )
    return (
        function.result(outputs),
        function.result(instantiated(results, outputs)),
        *function.aux(outputs),
    )


@transformed
def linearize(fun: Function, *primals: object, has_aux: bool = False) -> tuple[object, ...]:
    """A function's value, and the linear function from tangents that `jvp` would compute.

    The work that does not depend on the tangents is done once, here. The linear function is a
    pytree of its residuals, like `vjp`'s pullback.

    >>> value, derivative = pb.linearize(pnp.square, 3.0)
    >>> derivative(1.0), derivative(2.0)
    (Array(6.), Array(12.))
    """
    check_callable(fun, "linearize")
    function = Differentiable(fun, primals, "linearize", has_aux)
    linear = Linearization(ALGEBRA, function, function.primals, f"linearize of {name_of(fun)}")

    push_forward = LinearFunction(
        Takes("linearize: tangents", function.arguments, function.primals, whole=False),
        lambda given: function.result(instantiated(linear.push_forward(given), linear.outputs)),
    )
    return function.result(linear.outputs), push_forward, *function.aux(linear.outputs)


@transformed
def vjp(fun: Function, *primals: object, has_aux: bool = False) -> tuple[object, ...]:
    """A function's value, and its pullback: from the result's cotangent to one for each argument.

    The pullback may be called many times, and transformed. It is a pytree of its residuals, so it
    can be passed to `jit` and returned from it. With `has_aux`, `fun` returns `(result, aux)`,
    and `aux` comes third.

    >>> value, pullback = pb.vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pullback(1.0)
    (Array(3.), Array(2.))
    """
    check_callable(fun, "vjp")
    function = Differentiable(fun, primals, "vjp", has_aux)
    linearization = MeshLinearization if active.axes else EagerLinearization
    linear = linearization(ALGEBRA, function, function.primals, f"vjp of {name_of(fun)}")

    pullback = LinearFunction(
        Takes(
            "vjp: cotangent", function.structure, linear.outputs[: len(function.weak)], whole=True
        ),
        lambda given: function.like_arguments(linear.pull_back(given)),
    )
    return function.result(linear.outputs), pullback, *function.aux(linear.outputs)


@public
def linear_transpose(fun: Function, *primals: object) -> Callable[[object], tuple[object, ...]]:
    """The transpose of a linear function. Only the shapes and dtypes of `primals` matter.

    >>> pb.linear_transpose(pnp.cumsum, pnp.zeros(3))(pnp.ones(3))
    (Array([3., 2., 1.]),)
    """
    check_callable(fun, "linear_transpose")
    name = f"linear_transpose of {name_of(fun)}"
    function = Differentiable(fun, placeholders(primals), "linear_transpose")
    function.require_inputs(holomorphic=False, allow_int=False)
    program, captured = transformed(stage)(function, [x.type for x in function.primals], name)
    program = remove_dead_code(program)
    outputs = [zeros(type) for type in program.output_types]

    @transformed
    def transpose(cotangent: object) -> tuple[object, ...]:
        given = matching_tangents(
            cotangent, function.structure, outputs, "linear_transpose: cotangent"
        )
        if on_mesh := checked_axes():
            # These results are never computed. They only show which are replicated.
            likes = evaluate(without_effects(program), *captured, *function.primals)
            given = list(map(shared, given, likes))
        operands: list[Atom] = [*captured, *(LinearVar(x.type) for x in function.primals)]
        found = transpose_function(ALGEBRA, partial(evaluate, program), operands, given, name)
        results = [None if x is None else apply_mask(x) for x in found[len(captured) :]]
        if on_mesh:
            results = list(map(collected, results, function.primals))
        return function.like_arguments(results)

    return transpose
