"""Generated functions."""

import gc
import linecache
import traceback

import pytest

from pullback.interpreters.backends.code import Code


def test_a_traceback_shows_generated_source_for_as_long_as_its_function_lives():
    code = Code()
    code.lines = ["x += 1"] * 100 + ["return 1 / x"]
    function = code.define(["x"])
    with pytest.raises(ZeroDivisionError) as caught:
        function(-100)
    frame = traceback.extract_tb(caught.tb)[-1]
    assert frame.line == "return 1 / x"
    del function, caught
    gc.collect()
    assert frame.filename not in linecache.cache
