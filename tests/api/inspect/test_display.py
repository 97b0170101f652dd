"""Programs and reports in a notebook."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp

HOSTILE = '</div><b>&lt; "\\N'


def labelled(x):
    looped = pb.lax.fori_loop(0, 3, lambda _, c: pnp.sin(c), pb.debug.name(x, HOSTILE))
    return pnp.sqrt(looped * (x < 1)).sum()  # <script>


PROGRAM = pb.make_program(pb.value_and_grad(labelled))(np.ones(2))


def parsed(markup):
    return ElementTree.fromstring(f"<root>{markup.replace(' open>', '>')}</root>")


def test_html_folds_inner_programs_and_keeps_text_as_text():
    root = parsed(PROGRAM._repr_html_())
    text = "".join(root.itertext())
    assert len(root.findall("div/details/details")) == 2
    assert HOSTILE in text
    assert "(x < 1)).sum()  # <script>" in text


def test_reports_are_tables_that_keep_text_as_text():
    for report in (pb.saved_residuals, lambda f, x: pb.debug.explain_nan(pb.grad(f), x)):
        table = parsed(report(labelled, np.ones(2))._repr_html_()).find("table")
        assert "# <script>" in "".join(table.itertext())


def test_the_graph_tells_the_passes_apart_and_escapes_labels():
    lines = PROGRAM.graph().source.splitlines()
    forward, backward = (next(x for x in lines if f'"{name}(' in x) for name in ("sqrt", "div"))
    assert forward.split("fillcolor=")[1][:9] != backward.split("fillcolor=")[1][:9]
    assert any(r"&lt;/div&gt;&lt;b&gt;&amp;lt; \"\\N" in line for line in lines)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_labels_as_they_are():
    assert HOSTILE in "".join(ElementTree.fromstring(PROGRAM.graph().render()).itertext())


def test_without_graphviz_the_graph_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    graph = PROGRAM.graph()
    assert graph._repr_svg_() is None
    assert "apt install graphviz" in repr(graph)
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        graph.render()


def test_a_long_program_is_shortened_but_prints_whole():
    program = pb.make_program(lambda x: pnp.stack([x * n for n in range(2500)]))(1.0)
    for shown in (repr(program), program._repr_html_(), program.graph().source):
        assert len(shown) < 200_000
        assert "equations" in shown
    assert str(program).count("\n") == len(program.equations) + 1


def test_a_line_of_a_notebook_is_named_by_its_cell():
    cells = [
        "import pullback as pb\nf = lambda x: pb.numpy.sin(x)",
        "print(pb.make_program(f)(1.0).equations[0].source)",
    ]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

shell = InteractiveShell.instance(config=Config(HistoryManager={{"enabled": False}}))
for cell in {cells!r}:
    shell.run_cell(cell, store_history=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "In[1]:2\n"
