"""`nn`, `lax` and the densities."""

import jax
import numpy as np
import scipy.stats

import pullback as pb
from tests.api.row import Row
from tests.data import CUBE, REAL, P, X, data, flags, index, positive

WIDE = X.map(lambda x: 4 * x)
IMAGES, NHWC = data(2, 6, 5, 4), ("NHWC", "HWIO", "NHWC")
ACTIVATIONS = """
    celu elu gelu hard_sigmoid hard_silu hard_tanh identity leaky_relu log_sigmoid mish relu relu6
    selu sigmoid silu soft_sign softplus sparse_plus sparse_sigmoid squareplus standardize
    logmeanexp
"""


def lax(names, *args, **kwargs):
    return [Row(f"lax.{name}", *args, **kwargs) for name in names.split()]


def pooling(name, start, *args, **kwargs):
    row = Row("lax.reduce_window", data(2, 20, 5), start, getattr(pb.lax, name), *args, **kwargs)
    return row.in_jax_with({getattr(pb.lax, name): getattr(jax.lax, name)})


def initializer(name, *args, **kwargs):
    def drawn(xp, initialize):
        return initialize(xp.asarray([1, 2], np.uint32), (2, 3, 4))

    return Row(f"nn.initializers.{name}", *args, **kwargs).then(drawn)


def density(name, *args, **kwargs):
    distribution, _, method = name.partition(".")
    reference = getattr(getattr(scipy.stats, distribution), method or "logpdf")
    return Row(f"scipy.stats.{distribution}.{reference.__name__}", *args, **kwargs).like(reference)


ROWS = [
    *[Row(f"nn.{name}", WIDE).on(REAL) for name in ACTIVATIONS.split()],
    Row("nn.gelu", WIDE, approximate=False),
    Row("nn.log1mexp", P),
    Row("nn.glu", CUBE),
    Row("nn.softmax", X, where=np.array([True, False, True])),
    Row("nn.log_softmax", CUBE, (0, 1)),
    Row("nn.one_hot", index(-1, 4, 5), 3, axis=0),
    Row("nn.dot_product_attention", data(2, 3, 4, 2), *[data(2, 3, 2, 2)] * 2, is_causal=True).on(
        ("float32",)
    ),
    *map(initializer, ["normal", "uniform", "truncated_normal", "orthogonal", "lecun_normal"]),
    *map(
        initializer, ["lecun_uniform", "he_normal", "he_uniform", "glorot_normal", "glorot_uniform"]
    ),
    initializer("constant", 2.0),
    initializer("delta_orthogonal", 2.0),
    initializer("variance_scaling", 3.0, "fan_out", "normal", batch_axis=0),
    *lax("conv_general_dilated", IMAGES, data(3, 2, 4, 3), (2, 1), "SAME", dimension_numbers=NHWC),
    *lax(
        "conv_general_dilated",
        IMAGES,
        data(2, 2, 2, 6),
        (1, 2),
        [(-1, 2), (3, 0)],
        (2, 1),
        (1, 3),
        NHWC,
        2,
    ),
    *lax("conv", data(2, 3, 7), data(4, 3, 2), (3,), "VALID"),
    *lax("conv_transpose", IMAGES, data(3, 2, 4, 1), (2, 3), "SAME"),
    *lax("conv_transpose", IMAGES, data(3, 2, 1, 4), (2, 3), "VALID", transpose_kernel=True),
    pooling("max", -np.inf, (1, 3, 2), (1, 2, 2), "SAME"),
    pooling("min", np.inf, (1, 18, 1), (1, 1, 2), "VALID"),
    pooling("add", 0.0, (2, 17, 2), (1, 2, 1), [(0, 1), (2, 2), (0, 0)], window_dilation=(1, 1, 2)),
    *lax("pad", X, data(), [(1, -1, 2), (-1, 2, 0)]),
    *lax("top_k", CUBE, 2),
    *lax("sort", (index(0, 2, 6), data(6)), num_keys=2),
    *lax("round logistic cumsum cumprod cummax cummin cumlogsumexp", X),
    *lax("rsqrt", P),
    *lax("mul div complex", X, P),
    *lax("dot", X, data(3, 4)),
    Row("lax.reduce", CUBE, 0.0, pb.lax.add, (0, 2)).in_jax_with({pb.lax.add: jax.lax.add}),
    *lax("div", index(-9, 9, 8), index(1, 4, 8)),
    *lax("clamp", -0.5, X, 0.5),
    *lax("select", flags(2, 3), X, X),
    *lax("select_n", flags(2, 3), X, X),
    *lax("convert_element_type", X, np.complex128),
    *lax("bitcast_convert_type", index(0, 2**60, 2), np.uint16),
    *lax("broadcast rev expand_dims reduce_sum reduce_prod reduce_max reduce_min", X, (1,)),
    *lax("broadcast_in_dim", X, (2, 4, 3), (0, 2)),
    *lax("reshape", X, (6,), (1, 0)),
    *lax("transpose", X, (1, 0)),
    *lax("squeeze", data(2, 1), (1,)),
    *lax("concatenate", [X, X], 1),
    *lax("iota", np.int32, 3),
    *lax("broadcasted_iota", np.int32, (2, 3), 1),
    *lax("dot_general", CUBE, data(4, 5, 2), (((2,), (0,)), ((1,), (2,)))),
    *lax("argmax argmin", X, 1, np.int32),
    *lax("slice", CUBE, (1, 0, 0), (3, 2, 4), (1, 1, 2)),
    *lax("index_in_dim", CUBE, -1, 2, False),
    *lax("dynamic_slice_in_dim", CUBE, index(-4, 5), 2, 2),
    *lax("dynamic_update_slice_in_dim", CUBE, data(3, 2, 2), index(-4, 5), 2),
    *[density(name, X, data(3), P) for name in ("norm", "laplace", "cauchy", "logistic")],
    *[density(f"norm.{name}", X, data(3), P) for name in ("pdf", "cdf", "logcdf", "sf", "logsf")],
    *[density(name, P, P, -0.5, positive(3)) for name in ("t", "gamma", "chi2", "gamma.cdf")],
    *[density(name, P, -0.5, P.map(lambda x: x + 9)) for name in ("expon", "uniform", "expon.cdf")],
    density("logistic.cdf", X),
    density("norm.ppf", P.map(lambda x: 1 / x), X, P),
    density("beta", P.map(lambda x: 1 / x), P, positive(3)),
    density("bernoulli.logpmf", index(0, 2, 3), P.map(lambda x: 1 / x)),
    density("binom.logpmf", index(0, 4, 3), 5, P.map(lambda x: 1 / x)),
    density("poisson.logpmf", index(0, 9, 3), P),
    density("dirichlet", positive(3, 2).map(lambda x: x / 20), positive(4)),
    density("multivariate_normal", X, data(3), data(3, 3).map(lambda x: x @ x.T + np.eye(3))),
]
