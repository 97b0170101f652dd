"""Timing two implementations of the same thing against each other."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pullback as pb

MOST_ROUNDS, FEWEST_ROUNDS = 25, 7
SECONDS_PER_CONTEST = 4
SECONDS_PER_ROUND = 0.02
WARM_UP_CALLS = 20


class Contest(NamedTuple):
    """`ours` and `peer` return the same arrays, and ours should take at most `target` as long."""

    name: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]
    target: float | None
    # For two different computations, what `ours` should return.
    expected: Callable[[], object] | None = None


def waiting(function: Callable[..., object], *args: object) -> Callable[[], object]:
    """A call that returns once its result is ready, by the same means for every system."""

    def call() -> object:
        result = first = function(*args)
        while not hasattr(first, "block_until_ready"):
            first = next(iter(first.values() if isinstance(first, dict) else first))
        first.block_until_ready()
        return result

    return call


def check(contest: Contest) -> None:
    ours, theirs = (
        pb.tree.leaves(run()) for run in (contest.ours, contest.expected or contest.peer)
    )
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-8, atol=1e-12, strict=True)


def seconds_per_call(function: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def calls_per_round(function: Callable[[], object]) -> int:
    if seconds_per_call(function, 1) > SECONDS_PER_ROUND:
        return 1
    return max(1, int(SECONDS_PER_ROUND / seconds_per_call(function, WARM_UP_CALLS)))


def show(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


HEADER = """\
| work | Pullback | peer | peer's time | ratio | quartiles | target |
|---|---|---|---|---|---|---|"""


def measure(contest: Contest) -> str:
    """A row of the table. The two sides alternate, so that noise falls on both alike."""
    check(contest)
    sides = [(run, calls_per_round(run)) for run in (contest.ours, contest.peer)]
    rounds, end = [], time.perf_counter() + SECONDS_PER_CONTEST
    while len(rounds) < (MOST_ROUNDS if time.perf_counter() < end else FEWEST_ROUNDS):
        rounds.append([seconds_per_call(*side) for side in sides])
    ours, theirs = zip(*rounds)
    low, ratio, high = statistics.quantiles([a / b for a, b in zip(ours, theirs)], n=4)
    verdict = (
        ""
        if contest.target is None
        else f"{contest.target}" + ", missed" * (ratio > contest.target)
    )
    return (
        f"| {contest.name} | {show(statistics.median(ours))} | {contest.peer_name} | "
        f"{show(statistics.median(theirs))} | {ratio:.2f} | {low:.2f}-{high:.2f} | {verdict} |"
    )
