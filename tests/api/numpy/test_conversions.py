"""Lists, files and bytes become arrays without losing data, precision or their device."""

import array
import io
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp

MASKED = np.ma.array([1.0, 9e9], mask=[False, True])


@pytest.mark.parametrize("data", [[MASKED, MASKED], [[MASKED]], (1.0, np.ma.masked), list(MASKED)])
@pytest.mark.parametrize("convert", [pnp.array, pnp.sum, lambda x: pnp.asarray(x, float)])
def test_a_mask_inside_a_list_is_not_dropped(data, convert):
    with pytest.raises(TypeError, match="mask"):
        convert(data)


@pytest.mark.parametrize(
    ("build", "dtype"),
    [
        (lambda x: [x[0], x[1]], "float32"),
        (lambda x: [x[0], 1.0], "float64"),
        (lambda x: [x, [1, 2.5]], "float64"),
        (lambda x: [x[0], 1j], "complex128"),
        (lambda x: [x[0].astype("uint8"), 300], "int64"),
    ],
)
def test_a_list_has_numpys_dtype_traced_or_not(build, dtype):
    def convert(x):
        return pnp.array(build(x))

    x = np.array([1, 2], np.float32)
    direct, traced = convert(x), pb.jit(convert, backend="numpy")(x)
    assert direct.dtype == traced.dtype == dtype
    assert direct.tolist() == traced.tolist()


def test_other_data_converts():
    assert pnp.array([Decimal("1.5"), 2], float).tolist() == [1.5, 2]
    assert pnp.array(array.array("f", [1, 2])).dtype == np.float32
    assert pnp.array(bytearray(b"*")).tolist() == [42]
    assert pnp.ones_like(pb.ShapeDtypeStruct((2,), np.int8)).tolist() == [1, 1]


def test_bfloat16_survives_files():
    x, single, archive = pnp.array([1.5, -3e30], pnp.bfloat16), io.BytesIO(), io.BytesIO()
    pnp.save(single, x)
    pnp.savez(archive, weights=x, names=np.array(["a"]))
    single.seek(0), archive.seek(0)
    with pnp.load(archive, allow_pickle=False) as contents:
        assert contents["names"].tolist() == ["a"]
        for loaded in (pnp.load(single), contents["weights"], dict(contents)["weights"]):
            assert (loaded.dtype, loaded.tolist()) == (x.dtype, x.tolist())


def test_a_new_process_knows_bfloat16_by_name_and_keeps_arrays_on_their_device():
    code = """
import numpy as np, pullback as pb, pullback.numpy as pnp
assert pnp.ones(2, "bfloat16").dtype.name == "bfloat16"
x = pb.device_put(np.ones(3), pb.devices()[1])
made = pnp.array([x, x]), pnp.asarray([[x[0], 1]], "f4")
made += pnp.zeros_like(x), pnp.full_like(x, 2, shape=1)
assert all(y.devices() == {x.device} for y in made)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize("old", ["?", "u1", "f2", "i4", "f8", "c8", "c16"])
@pytest.mark.parametrize("new", ["u1", "i2", "f4", "f8", "c8", "c16"])
def test_view_reads_the_same_bytes(old, new):
    x = (np.arange(32).reshape(2, 16) * (1 + 2j if old[0] == "c" else 1)).astype(old)
    viewed, expected = pnp.array(x).view(new), x.view(new)
    assert (viewed.shape, viewed.dtype, viewed.tobytes()) == (expected.shape, new, x.tobytes())


def test_view_of_complex_numbers_carries_a_gradient():
    gradient = pb.grad(lambda x: abs(x.view(complex)).sum())(np.array([3.0, 4.0]))
    assert gradient.tolist() == pytest.approx([0.6, 0.8])
    with pytest.raises(ValueError, match="does not divide"):
        pnp.ones(3).view(complex)
