"""A row of the table of public functions: a call, with `Data` in place of its arrays."""

import copy
import importlib
from functools import reduce

import numpy as np

import pullback as pb
from tests.data import Data
from tests.support import generator


def find(root, name):
    """The function at a dotted name. Its module may have to be imported."""

    def step(owner, part):
        return getattr(owner, part, None) or importlib.import_module(f"{owner.__name__}.{part}")

    return reduce(step, name.split("."), importlib.import_module(root))


class Row:
    """`Row("numpy.sum", X, axis=1)` checks `pullback.numpy.sum(x, axis=1)`.

    Its value is compared with NumPy's or SciPy's, or with JAX's for `lax`, `nn` and the like. Its
    gradient is compared with JAX's, at the first dtype. Each method returns a changed copy.
    """

    def __init__(self, name, /, *args, **kwargs):
        self.name = name
        self.leaves, self.structure = pb.tree.flatten((args, kwargs))
        self.dtypes = ("float64",)
        self.reference = None if name.startswith(("numpy.", "scipy.")) else "jax"
        self.after = lambda xp, result: result
        self.gradient = "jax"
        self.traceable = True
        self.has_reference = True
        self.is_slow = False
        self.jax_leaves = self.leaves

    def _with(self, **changes):
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def on(self, dtypes):
        return self._with(dtypes=dtypes)

    def like_jax(self):
        """Where NumPy and JAX disagree, or only JAX has the function."""
        return self._with(reference="jax")

    def like(self, reference):
        """The value is that of this NumPy function, which takes the same arguments."""
        return self._with(reference=reference)

    def without_reference(self):
        """A test of its own checks the value, so only the agreement suite runs this row."""
        return self._with(has_reference=False)

    def slow(self):
        """The agreement suite runs it only in a soak."""
        return self._with(is_slow=True)

    def in_jax_with(self, replacements):
        """JAX gets its own functions in place of these of ours among the arguments."""
        leaves = [replacements.get(leaf, leaf) if callable(leaf) else leaf for leaf in self.leaves]
        return self._with(jax_leaves=leaves)

    def then(self, after):
        """Compare `after(xp, result)`, for a result that is not unique, such as eigenvectors."""
        return self._with(after=after)

    def by_differences(self):
        """JAX has no gradient for it, or a wrong one."""
        return self._with(gradient="differences")

    def unjitted(self):
        """The result's shape depends on values, so `jit` and `vmap` must refuse it."""
        return self._with(traceable=False)

    def sample(self, dtype, seed=0):
        rng = generator(self.name, seed)
        return [leaf(rng, dtype) for leaf in self.leaves if isinstance(leaf, Data)]

    def _call(self, function, xp, arrays, leaves=None):
        remaining = iter(arrays)
        leaves = [
            next(remaining) if isinstance(leaf, Data) else leaf for leaf in leaves or self.leaves
        ]
        args, kwargs = self.structure.unflatten(leaves)
        return self.after(xp, function(*args, **kwargs))

    def ours(self, *arrays):
        return self._call(find("pullback", self.name), pb.numpy, arrays)

    def in_jax(self, *arrays):
        jnp = find("jax", "numpy")
        return self._call(find("jax", self.name), jnp, map(jnp.asarray, arrays), self.jax_leaves)

    def in_numpy(self, *arrays):
        return self._call(self.reference or find(*self.name.split(".", 1)), np, arrays)
