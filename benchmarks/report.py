"""Results as Markdown tables, and as a chart."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Result, Table, measure


def figure(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.0995 else f"{ratio:.2g}"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(table: Table) -> list[Result]:
    peers = list(dict.fromkeys(name for contest in table.contests for name in contest.peers))
    print(f"\n## {table.title}\n")
    row("work", "Pullback", *(f"ratio to {name}" for name in peers))
    print("|---" * (len(peers) + 2) + "|")
    results = []
    for result in map(measure, table.contests):
        cells = {
            name: figure(median) + f" ({figure(low)}-{figure(high)})" * bool(low != high)
            for name, (low, median, high) in result.ratios.items()
        }
        row(result.contest.name, result.cost, *(cells.get(name, "") for name in peers))
        results.append(result)
    if table.mean:
        mean = statistics.geometric_mean(result.ratio for result in results)
        blank = [""] * (len(peers) - 1)
        row("geometric mean", "", figure(mean), *blank)
    return results


def draw(tables: dict[str, list[Result]], path: Path) -> None:
    """A panel for each table: our time as a share of the first peer's."""
    heights = [len(results) + 2 for results in tables.values()]
    chart = Figure(figsize=(8, 0.27 * sum(heights)), layout="constrained")
    panels = chart.subplots(len(tables), squeeze=False, sharex=True, height_ratios=heights)
    for axes, (title, results) in zip(panels.flat, tables.items()):
        ratios = [result.ratio for result in results]
        colours = ["#2a7f62" if ratio <= 1 else "#b5482f" for ratio in ratios]
        bars = axes.barh([r.contest.name.replace("`", "") for r in results], ratios, color=colours)
        axes.bar_label(bars, list(map(figure, ratios)), padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.invert_yaxis()
        peer = next(iter(results[0].ratios))
        axes.set_title(f"{title}: time as a share of {peer}'s".replace("`", ""), loc="left")
    chart.savefig(path, dpi=90)
