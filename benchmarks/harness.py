"""Measuring several implementations of the same thing against each other."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

import pullback as pb

MOST_ROUNDS, FEWEST_ROUNDS, SLOW_ROUNDS = 25, 5, 3
SECONDS_PER_CONTEST = 4
SECONDS_PER_ROUND = 0.02
WARM_UP_CALLS = 20

Call = Callable[[], object]


class Contest(NamedTuple):
    """Calls that return the same arrays. The first peer is the main comparison."""

    name: str
    ours: Call
    peers: Mapping[str, Call]
    # For different computations, what `ours` should return.
    expected: Call | None = None
    # What to compare of a result.
    summary: Callable[[object], object] = lambda result: result
    # If given, it measures a call in bytes, and nothing is timed.
    memory: Callable[[Call], int] | None = None
    # For calls that take seconds, which are timed singly and fewer times.
    slow: bool = False


class Table(NamedTuple):
    """Contests with the same peers, whose first ratios may be worth a geometric `mean`."""

    title: str
    contests: list[Contest]
    mean: bool = False


class Result(NamedTuple):
    """Our cost as text, and for each peer the lower quartile, median and upper quartile ratio."""

    contest: Contest
    cost: str
    ratios: dict[str, list[float]]

    @property
    def ratio(self) -> float:
        return next(iter(self.ratios.values()))[1]


def waiting(function: Callable[..., object], *args: object) -> Call:
    """A call that returns once its result is ready, by the same means for every system."""

    def call() -> object:
        result = first = function(*args)
        while not hasattr(first, "block_until_ready"):
            first = next(iter(first.values() if isinstance(first, dict) else first))
        first.block_until_ready()
        return result

    return call


def check(contest: Contest) -> None:
    ours = pb.tree.leaves(contest.summary(contest.ours()))
    for run in [contest.expected] if contest.expected else contest.peers.values():
        theirs = pb.tree.leaves(contest.summary(run()))
        for a, b in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
            tolerance = 1e-9 if b.dtype == np.float64 else 1e-3
            np.testing.assert_allclose(a, b, tolerance, tolerance * abs(b).max(), strict=True)


def seconds_per_call(function: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def calls_per_round(function: Call) -> int:
    # An early call may be slow because it prepares for the later ones.
    if all(seconds_per_call(function, 1) > SECONDS_PER_ROUND for _ in range(2)):
        return 1
    return max(1, int(SECONDS_PER_ROUND / seconds_per_call(function, WARM_UP_CALLS)))


def show(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def measure(contest: Contest) -> Result:
    """The sides alternate, so that noise falls on all alike."""
    check(contest)
    runs = [contest.ours, *contest.peers.values()]
    if contest.memory:
        ours, *theirs = map(contest.memory, runs)
        ratios = {name: [ours / size] * 3 for name, size in zip(contest.peers, theirs)}
        return Result(contest, f"{ours / 1e6:.2f} MB", ratios)
    sides = [(run, 1 if contest.slow else calls_per_round(run)) for run in runs]
    fewest = SLOW_ROUNDS if contest.slow else FEWEST_ROUNDS
    rounds, end = [], time.perf_counter() + SECONDS_PER_CONTEST
    while len(rounds) < (MOST_ROUNDS if time.perf_counter() < end else fewest):
        rounds.append([seconds_per_call(*side) for side in sides])
    ours, *theirs = np.transpose(rounds)
    ratios = {
        name: statistics.quantiles(ours / times) for name, times in zip(contest.peers, theirs)
    }
    return Result(contest, show(statistics.median(ours)), ratios)
