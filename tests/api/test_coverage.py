"""No public function escapes the tables, or the manual's list."""

import io
import pickle
import re

import jax
import numpy as np
import pytest

import pullback as pb
from docs import generate
from tests.api.lax.test_collectives import COLLECTIVES
from tests.api.row import find
from tests.api.table import ROWS

ARRAY_MODULES = [
    *(name for name in generate.LISTED if not name.startswith("tree")),
    *(f"scipy.stats.{name}" for name in pb.scipy.stats.__all__),
]
X = np.ones((2, 3), np.float32)


def saved():
    file = io.BytesIO()
    np.save(file, X)
    file.seek(0)
    return file


# Functions that compute nothing from an array's values. Each is called in Pullback and in NumPy.
QUERIES = {
    "broadcast_shapes": lambda f, _: f((2, 1), (3,)),
    "can_cast": lambda f, _: (f("int32", "float64"), f("float64", "float32")),
    "einsum_path": lambda f, _: [
        set(pair) for pair in f("ij,jk,k", np.ones((9, 9)), np.ones((9, 9)), np.ones(9))[0][-2:]
    ],
    "finfo": lambda f, _: f(np.float32).eps,
    "iinfo": lambda f, _: f(np.int8).min,
    "from_dlpack": lambda f, _: f(X).tolist(),
    "frombuffer": lambda f, _: f(X.tobytes(), np.float32).tolist(),
    "fromfile": lambda f, path: (X.tofile(path), f(path, np.float32).tolist()),
    "fromiter": lambda f, _: f(range(3), float).tolist(),
    "fromstring": lambda f, _: f("1 2", sep=" ").tolist(),
    "load": lambda f, _: f(saved()).tolist(),
    "iscomplexobj": lambda f, _: (f(X), f(X * 1j)),
    "isrealobj": lambda f, _: (f(X), f(X * 1j)),
    "isscalar": lambda f, _: (f(X), f(1.0)),
    "isdtype": lambda f, _: (f(X.dtype, "real floating"), f(X.dtype, "integral")),
    "issubdtype": lambda f, _: (f(X.dtype, np.floating), f(X.dtype, np.integer)),
    "promote_types": lambda f, _: f("int32", "float32"),
    "result_type": lambda f, _: f(X, 1.0),
    "ndim": lambda f, _: f(X),
    "shape": lambda f, _: f(X),
    "size": lambda f, _: f(X, 1),
}
# The same, in Pullback and in JAX.
JAX_QUERIES = {
    "lax.conv_dimension_numbers": lambda f: tuple(f((1,) * 3, (1,) * 3, ("NWC", "WIO", "NWC"))),
    "lax.with_sharding_constraint": lambda f: f(
        X, jax.sharding.make_single_device_sharding(jax.devices()[0])
    ).tolist(),
    "dtypes.canonicalize_dtype": lambda f: f("int16"),
    "dtypes.itemsize_bits": lambda f: f("bfloat16"),
    "dtypes.result_type": lambda f: [
        f(x, 1, return_weak_type_flag=True)[1] for x in (X, 1.0, float)
    ],
    "dtypes.scalar_type_of": lambda f: [f(x) for x in (X, 1, True, 1j)],
    "random.clone": lambda f: f(np.ones(2, np.uint32)).tolist(),
    "random.key": lambda f: repr(f(7)),
    "random.key_dtype": lambda f: str(f()),
    "random.key_impl": lambda f: str(f(np.ones(2, np.uint32))),
    "random.wrap_key_data": lambda f: repr(f(np.ones((3, 2), np.uint32))),
    "nn.initializers.ones": lambda f: f(np.zeros(2, np.uint32), (2,)).tolist(),
    "nn.initializers.zeros": lambda f: f(np.zeros(2, np.uint32), (2,)).tolist(),
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_answers_as_in_numpy(name, tmp_path):
    ours, theirs = (QUERIES[name](getattr(xp, name), tmp_path / "x") for xp in (pb.numpy, np))
    assert ours == theirs


@pytest.mark.parametrize("name", JAX_QUERIES)
def test_a_query_answers_as_in_jax(name):
    assert JAX_QUERIES[name](find("pullback", name)) == JAX_QUERIES[name](find("jax", name))


def test_every_array_function_has_a_row_or_is_a_query():
    names = [*(row.name for row in ROWS), *(f"numpy.{name}" for name in QUERIES), *JAX_QUERIES]
    # `pcast` does something only on a mesh, so `tests/sharded` has it.
    names += ["lax.pcast", *(f"lax.{name}" for name, *_ in COLLECTIVES)]
    called = {id(find("pullback", name)) for name in names}
    missing = [
        f"{module}.{name}"
        for module in ARRAY_MODULES
        for name, member in generate.functions(generate.module(module))
        if id(member) not in called
    ]
    assert missing == []


@pytest.mark.parametrize("module", sorted({*ARRAY_MODULES, *generate.LISTED, *generate.DESCRIBED}))
def test_public_functions_have_their_help_and_pickle_by_name(module):
    for name, member in generate.functions(generate.module(module)):
        assert member.__doc__, name
        assert pickle.loads(pickle.dumps(member)) is member


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        # Another version of jax has other names.
        if path != generate.FOR_JAX or f"jax {jax.__version__}." in path.read_text():
            assert path.read_text() == text, "Run `python3 tasks.py docs`."


def test_nothing_that_is_listed_as_missing_is_there():
    listed = re.findall(r"^- \*\*jax(.*)\*\*: ([^*-]*)", generate.FOR_JAX.read_text(), re.M)
    assert len(listed) > 5
    for module, names in listed:
        own = set(generate.module(module.lstrip(".")).__all__) - generate.UNRELATED
        assert own.isdisjoint(re.findall(r"\w+", names))
