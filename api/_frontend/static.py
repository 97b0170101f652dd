"""Arguments that are picked out by position or by name, such as `jit`'s static ones."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pullback._frontend.axes import as_ints
from pullback._frontend.boundary import Function
from pullback.core.cache import exact_key
from pullback.core.errors import UnhashableError
from pullback.core.trace import Tracer

Numbers: TypeAlias = int | Iterable[int] | None
Names: TypeAlias = str | Iterable[str] | None
Static: TypeAlias = dict[int | str, object]
Arguments: TypeAlias = tuple[tuple[object, ...], dict[str, object]]


class ChoosesStatic:
    """A function that decides which arguments are static, so a float must reach it as one."""


class Selection(NamedTuple):
    """Some of a function's arguments, whether they are passed by position or by keyword."""

    numbers: frozenset[int] = frozenset()
    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, function: Function, numbers: Numbers, names: Names, option: str) -> "Selection":
        given_numbers = set(() if numbers is None else as_ints(numbers))
        given_names = {names} if isinstance(names, str) else set(names or ())
        if not given_numbers and not given_names:
            return cls()
        parameters = inspect.signature(function).parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        positional = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        unknown: set[int | str] = set()
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            unknown |= given_names - set(parameters)
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            unknown |= {n for n in given_numbers if not -len(positional) <= n < len(positional)}
            given_numbers = {n % len(positional) for n in given_numbers - unknown}
        if unknown:
            raise ValueError(
                f"{option} {sorted(unknown, key=str)}, but the function's parameters are "
                f"{list(parameters)}."
            )
        both = [
            (n, name)
            for n, name in enumerate(positional)
            if n in given_numbers or name in given_names
        ]
        return cls(
            frozenset(given_numbers | {n for n, _ in both}),
            frozenset(given_names | {name for _, name in both}),
        )

    def __bool__(self) -> bool:
        return bool(self.numbers or self.names)

    def take(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[Static, Arguments]:
        """The selected arguments, and all the arguments with None in place of those."""
        taken: Static = {}
        rest, rest_by_name = list(args), dict(kwargs)
        for number in self.numbers:
            if -len(args) <= number < len(args):
                taken[number], rest[number] = args[number], None
        for name in self.names:
            if name in kwargs:
                taken[name], rest_by_name[name] = kwargs[name], None
        return taken, (tuple(rest), rest_by_name)


def without(static: Static, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
    """The arguments that `Selection.take` left, with no gaps."""
    dynamic = (x for n, x in enumerate(args) if n not in static and n - len(args) not in static)
    return tuple(dynamic), {name: x for name, x in kwargs.items() if name not in static}


def restoring(function: Function, static: Static) -> Function:
    """The function, with the arguments that `Selection.take` took put back."""

    def restored(*args: object, **kwargs: object) -> object:
        merged = list(args)
        for place, value in static.items():
            if isinstance(place, int):
                merged[place] = value
            else:
                kwargs[place] = value
        return function(*merged, **kwargs)

    return restored


def static_key(static: Static, name: str) -> object:
    for place, value in static.items():
        try:
            hash(value)
        except TypeError:
            advice = (
                "It is traced here, so take it out of the static arguments"
                if isinstance(value, Tracer)
                else "Use a tuple for a list, or a frozen dataclass. An array need not be static"
            )
            raise UnhashableError(
                f"{name}: static argument {place!r} must be hashable, but a "
                f"{type(value).__name__} is not. {advice}."
            ) from None
    return exact_key(static)
