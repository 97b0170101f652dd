"""The examples in docstrings and in the manual give what they show."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import pullback as pb

ROOT = Path(__file__).parent.parent
MODULES = ["pullback", *(found.name for found in pkgutil.walk_packages(pb.__path__, "pullback."))]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def run(text, name):
    names = {"pb": pb, "pnp": pb.numpy, "np": np, "__name__": "manual"}
    example = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(example).failed


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module):
    for name, member in list(vars(importlib.import_module(module)).items()):
        if getattr(member, "__module__", None) != module:
            continue
        # An instance, such as a ParamSpec, inherits a docstring that is its type's to test.
        if member.__doc__ != type(member).__doc__ and ">>>" in (member.__doc__ or ""):
            run(member.__doc__, name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples(page):
    # A fence would read as part of the expected output.
    run(page.read_text().replace("```", ""), page.name)
