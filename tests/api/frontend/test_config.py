"""Options for one thread and for all."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pullback as pb


def in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: pb.numpy.ones(1).dtype).result()


def test_a_with_block_affects_only_its_thread():
    with pb.config(default_float="float32"):
        assert (pb.config.default_float, in_another_thread()) == ("float32", "float64")
    assert pb.config.default_float == "float64"


def test_update_affects_all_threads():
    pb.config.update("jax_enable_x64", False)
    try:
        assert in_another_thread() == "float32"
    finally:
        pb.config.update("default_float", "float64")


def test_unknown_options_and_values_list_the_choices():
    with pytest.raises(AttributeError, match="default_float"):
        pb.config.update("precision", 1)
    with pytest.raises(ValueError, match="float32"):
        pb.config.update("default_float", "float16")


def test_compiled_programs_are_kept_in_the_cache_folder(tmp_path):
    script = f"""
import pullback as pb
pb.config.update("compilation_cache_dir", {str(tmp_path)!r})
print(pb.jit(pb.grad(pb.numpy.sin))(0.0))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0\n"
    assert list(tmp_path.glob("*pullback_program*"))
