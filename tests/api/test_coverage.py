"""No public function escapes the tables, or the manual's list."""

import re
from pathlib import Path

from docs import generate
from tests.api.row import find
from tests.api.table import ROWS

TESTS = "\n".join(path.read_text() for path in Path(__file__).parent.parent.rglob("test_*.py"))


def test_every_array_function_has_a_row_or_a_test_of_its_own():
    tabled = {id(find("pullback", row.name)) for row in ROWS}
    missing = [
        f"{module}.{name}"
        for module in ("numpy", "numpy.linalg", "numpy.fft", "nn", "scipy.special", "scipy.linalg")
        for name, member in generate.functions(find("pullback", module))
        if id(member) not in tabled and not re.search(rf"\b{name}\b", TESTS)
    ]
    assert missing == []


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text() == text, "Run `python3 tasks.py docs`."
