"""Every primitive lowers for GPUs and TPUs, which needs no such hardware."""

import jax
import pytest

import pullback as pb
from pullback.interpreters.backends.xla import lower
from tests.primitives.test_rules import CASES

# What `jax.export` refuses. The manual lists these.
NOT_EXPORTED = {"callback", "effect", "eig", "sparse_solve", "bessel", "io_callback"}
FIRST_DTYPES = {case.name.rpartition("-")[0]: case for case in reversed(CASES)}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("case", FIRST_DTYPES.values(), ids=FIRST_DTYPES)
def test_lowers(case, platform):
    program = pb.make_program(case.row)(*case.args)
    export = jax.export.export(jax.jit(lambda *xs: lower(program, *xs)), platforms=[platform])
    with jax.enable_x64(True), pb.config(tune_for_cpu=False):
        if case.row.primitive.name in NOT_EXPORTED:
            with pytest.raises((NotImplementedError, ValueError)):
                export(*case.args)
        else:
            assert [y.shape for y in export(*case.args).out_avals] == [
                y.shape for y in program.outputs
            ]
