"""GradBench's evals, compiled, beside `jax.jit` of the same source."""

from collections.abc import Iterator

from benchmarks.compiled import beside_jax, first_call, working_memory
from benchmarks.gradbench_evals import EVALS
from benchmarks.harness import Contest, Table


def contests(sizes=slice(None), **options) -> list[Contest]:
    return [
        beside_jax(
            f"{build.__name__} {', '.join(map(str, size))}",
            lambda s, build=build, size=size: build(s, *size),
            **options,
        )
        for build, *given in EVALS
        for size in given[sizes]
    ]


def tables() -> Iterator[Table]:
    yield Table("GradBench's evals", contests(), mean=True)
    yield Table("Their first calls", contests(how=first_call, slow=True), mean=True)
    yield Table("Their working memory", contests(slice(1, 2), memory=working_memory))
