"""Showing a report: as aligned text in a terminal, and as a table in a notebook."""

import html
from collections.abc import Iterable, Sequence

from pullback.core.source import Source


def html_table(caption: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        style = 'style="text-align: left; white-space: pre-wrap"'
        return f"<tr>{''.join(f'<{tag} {style}>{html.escape(c)}</{tag}>' for c in cells)}</tr>"

    body = [line("th", header)] * bool(header) + [line("td", cells) for cells in rows]
    return f"<p><strong>{html.escape(caption)}</strong></p><table>{''.join(body)}</table>"


def text_table(caption: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    lines = [header] * bool(header) + list(rows)
    widths = [max(map(len, column)) for column in zip(*lines)]
    padded = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
    return "\n  ".join([caption, *padded])


class Report:
    """Something that shows as a headline and rows."""

    def _table(self) -> tuple[str, Sequence[Sequence[str]], Sequence[str]]:
        """The headline, the rows, and a header that may be empty."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def whereabouts(source: Source | None, iterations: Sequence[int]) -> list[tuple[str, str]]:
    """Rows for a line of the user's code, and the iterations of the loops around it."""
    rows = [("line", f"{source}  {source.code}".rstrip())] if source else []
    return rows + [("iteration", ", ".join(map(str, iterations)))] * bool(iterations)
