"""Each row of the manual's table of where Pullback differs from JAX on purpose."""

import collections

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close

X = np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize("other", [2, 2.0, 2j, np.float64(2), np.int32(2), np.ones(3, "int8")])
@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "float64", "complex64"])
def test_promotion_is_that_of_numpy(dtype, other):
    assert (pnp.array(X, dtype) * other).dtype == (X.astype(dtype) * other).dtype


def test_a_result_of_python_scalars_alone_is_weak(mode):
    assert mode(lambda x: pnp.sqrt(2.0) * x)(X.astype("float32")).dtype == np.float32


@pytest.mark.parametrize("option", [{"default_float": "float32"}, {"jax_enable_x64": False}])
def test_everything_can_be_32_bit(mode, option):
    with pb.config(**option):
        results = mode(lambda x: (pnp.sin(x), pnp.ones(2), pnp.arange(2), pnp.arange(2) / 2))(X)
    assert [result.dtype for result in results] == ["float32", "float32", "int32", "float32"]


def test_matrix_products_use_full_precision_unless_told_otherwise():
    assert "highest" in str(pb.make_program(pnp.matmul)(X, X))
    assert "default" in str(pb.make_program(lambda x: pnp.dot(x, x, precision="default"))(X))
    with pb.config(matmul_precision="default"):
        assert "highest" not in str(pb.make_program(pnp.matmul)(X, X))


def test_numpy_calls_take_tracers_and_otherwise_give_ndarrays(mode):
    gradient = mode(pb.grad(lambda x: np.sum(np.concatenate([np.sin(x), X]))))(X)
    assert_close(gradient, np.cos(X))
    assert isinstance(gradient, pb.Array)
    assert type(np.sin(gradient)) is type(np.concatenate([gradient, X])) is np.ndarray


def test_an_unsupported_numpy_call_names_itself():
    with pytest.raises((TypeError, NotImplementedError), match="array2string"):
        pb.grad(np.array2string)(X)


def test_the_derivative_of_abs_is_zero_at_zero(mode):
    assert mode(pb.grad(abs))(0.0) == 0
    softplus = pb.grad(lambda x: pnp.maximum(x, 0) + pnp.log(1 + pnp.exp(-abs(x))))
    assert mode(softplus)(0.0) == 0.5


def test_a_discarded_value_cannot_make_a_derivative_nan(mode):
    assert mode(pb.grad(lambda x: pnp.where(x > 0, pnp.sqrt(x), 3 * x)))(-2.0) == 3


def test_at_a_switch_the_derivative_is_that_of_the_branch_taken(mode):
    assert mode(pb.grad(lambda x: pnp.where(x != 0, pnp.expm1(x) / x, 1)))(0.0) == 0


@pytest.mark.parametrize("index", [3, -4, [0, 3], np.array([3]), pnp.array(3)])
def test_a_known_index_out_of_range_raises(mode, index):
    for use in (lambda x: x[index], lambda x: x.at[index].set(0)):
        with pytest.raises(IndexError):
            mode(lambda x, use=use: use(pnp.asarray(x)))(X)


@pytest.mark.parametrize("backend", ["xla", "numpy"])
def test_a_traced_index_out_of_range_reads_nan_and_writes_nothing(backend):
    f = pb.jit(lambda x, i: (x[i], x.at[i].set(0), x.at[i].get(mode="clip")), backend=backend)
    assert_close(f(X, 3), (np.nan, X, 3.0))


def test_augmented_assignment_updates_no_alias():
    x = alias = pnp.array(X)
    x += 1
    assert_close((x, alias), (X + 1, X))


def test_a_deque_is_a_node():
    assert pb.tree.leaves(collections.deque([1, 2])) == [1, 2]


def test_a_new_jit_wrapper_sees_the_globals_as_they_are_now():
    scale = 1.0

    def f(x):
        return scale * x

    first = pb.jit(f)(1.0)
    scale = 2.0
    assert (first, pb.jit(f)(1.0)) == (1, 2)


def test_an_io_callback_runs_for_lanes_that_share_its_arguments():
    tickets = iter(range(3))
    assert_close(pb.vmap(lambda x: pb.io_callback(lambda: next(tickets), x))(X), np.arange(3.0))
