"""Functions for neural networks."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback.nn import initializers
from pullback.nn._activations import (
    celu,
    elu,
    gelu,
    glu,
    hard_sigmoid,
    hard_silu,
    hard_swish,
    hard_tanh,
    identity,
    leaky_relu,
    log1mexp,
    log_sigmoid,
    mish,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    soft_sign,
    softplus,
    sparse_plus,
    sparse_sigmoid,
    squareplus,
    swish,
)
from pullback.nn._attention import dot_product_attention
from pullback.nn._normalising import log_softmax, logmeanexp, one_hot, softmax, standardize
from pullback.numpy._elementwise import tanh
from pullback.scipy._log_space import logsumexp

__all__ = [
    "celu", "dot_product_attention", "elu", "gelu", "glu", "hard_sigmoid", "hard_silu",
    "hard_swish", "hard_tanh", "identity", "initializers", "leaky_relu", "log1mexp", "log_sigmoid",
    "log_softmax", "logmeanexp", "logsumexp", "mish", "one_hot", "relu", "relu6", "selu", "sigmoid",
    "silu", "soft_sign", "softmax", "softplus", "sparse_plus", "sparse_sigmoid", "squareplus",
    "standardize", "swish", "tanh",
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
