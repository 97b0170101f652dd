import numpy as np
import scipy.special

from tests.api.row import Row
from tests.data import CUBE, INEXACT, REAL, P, X, data, index, positive

UNIT = X.map(scipy.special.expit)
WITH_INTEGERS = (*REAL, "int32")


def special(name, *args, **kwargs):
    return Row(f"scipy.special.{name}", *args, **kwargs).on(REAL)


def of_any_number(names, *args):
    return [special(name, *args).on(WITH_INTEGERS) for name in names.split()]


def reference_polygamma(n, x):
    return scipy.special.polygamma(n, x).astype(x.dtype)


def reference_multigammaln(a, d):
    return scipy.special.multigammaln(a, d).astype(a.dtype)


ROWS = [
    *of_any_number("expit erf erfc ndtr log_ndtr i0 i0e i1 i1e", X),
    *of_any_number("entr gamma gammaln digamma", P),
    *of_any_number("rel_entr kl_div beta betaln gammainc gammaincc", P, positive(3)),
    *[special(name, X).by_differences() for name in ("log_expit", "erfcx", "j0", "j1")],
    *[special(name, X.map(lambda x: 3 * x)) for name in ("gamma", "gammaln", "gammasgn")],
    *[special(name, UNIT) for name in ("logit", "erfinv", "ndtri")],
    *[special(name, X, P).on(INEXACT) for name in ("xlogy", "xlog1py")],
    special("psi", P).by_differences(),
    special("factorial", X).on(("float64",)),
    special("polygamma", index(0, 4, 3), P).like(reference_polygamma),
    special("multigammaln", P, 2).like(reference_multigammaln),
    *[special(name, X).on(INEXACT) for name in ("softmax", "log_softmax", "logsumexp")],
    *[special(name, CUBE, axis=(0, -1)) for name in ("softmax", "log_softmax")],
    special("logsumexp", CUBE, axis=(0, -1), keepdims=True).on(WITH_INTEGERS),
    special("logsumexp", data()),
    special("logsumexp", X, 1, positive(3)),
    special("logsumexp", X, 1, X, return_sign=True).on(INEXACT),
    special("logsumexp", CUBE, 2, where=np.arange(4) != 1).like_jax(),
]
