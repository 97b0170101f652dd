"""Programs in a notebook: highlighted text, whose inner programs fold."""

import html
from itertools import islice

from pullback.core.printing import Line, program_lines
from pullback.core.program import Program

MOST_LINES = 400
_MOST_ITEMS = 24
# These read well on light and on dark backgrounds.
_STYLES = {
    "keyword": "font-weight: bold",
    "primitive": "color: #2b7bd1; font-weight: bold",
    "type": "color: #8a8a8a",
    "constant": "color: #2f9160",
}
_BACKWARD = "color: #d0691e; font-weight: bold"
_COMMENT = "color: #8a8a8a; font-style: italic"


def shortened(program: Program) -> list[Line]:
    """The lines, or if there are too many, the first and a note."""
    lines = list(islice(program_lines(program, _MOST_ITEMS), MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        note = f"... shortened: it has {len(program.equations):,} equations, which print() shows"
        lines[-1] = Line(1, [(note, "type")])
    return lines


def _span(text: str, style: str | None) -> str:
    return f'<span style="{style}">{html.escape(text)}</span>' if style else html.escape(text)


def as_html(program: Program) -> str:
    parts = ['<div style="font-family: monospace; white-space: pre; overflow-x: auto">']
    folds: list[int] = []
    previous = None
    for depth, pieces, source, opens in shortened(program):
        while folds and folds[-1] >= depth:
            parts.append("</details>")
            folds.pop()
        styles = (
            _STYLES | {"primitive": _BACKWARD} if source and source.phase != "forward" else _STYLES
        )
        text = "  " * depth + "".join(_span(text, styles.get(kind)) for text, kind in pieces)
        if source:
            text += _span(f"  # {source}" + f"  {source.code}" * (source != previous), _COMMENT)
            previous = source
        if opens:
            folds.append(depth)
            state = " open" * (depth < 3)
            parts.append(f'<details{state}><summary style="display: list-item">{text}</summary>')
        else:
            parts.append(f"<div>{text}</div>")
    return "".join(parts) + "</details>" * len(folds) + "</div>"
