"""The rules that a table's rows may obey, as users read and write them."""

from collections.abc import Hashable
from dataclasses import dataclass

from ..data.errors import show
from ..io.parameters import PARTS

UNITS = {"second": 1e6, "minute": 6e7, "hour": 3.6e9, "day": 8.64e10}
"""In microseconds, what a number may count in a sum of times."""

NEARLY = 0.005
"""A rule that this share of rows break still holds in nearly all."""

SURPRISE = 10.0
"""Chance must give a rule under ``exp(-this)`` in any of the places searched."""


@dataclass(frozen=True)
class AtLeast:
    """``column`` is never below ``other``, where a row has both."""

    column: Hashable
    other: Hashable

    def __str__(self) -> str:
        return f"{self.column} >= {self.other}"


@dataclass(frozen=True)
class Sum:
    """``column`` is the sum of ``plus`` less that of ``minus``, up to a remainder.

    The remainder stays within what the training rows show. Where ``column`` is a time,
    any number among the terms counts the ``unit``: a second, minute, hour or day.
    """

    column: Hashable
    plus: tuple[Hashable, ...] = ()
    minus: tuple[Hashable, ...] = ()
    unit: str | None = None

    def __post_init__(self) -> None:
        for name in "plus", "minus":
            terms = getattr(self, name)
            own = tuple(terms) if isinstance(terms, list | tuple) else (terms,)
            object.__setattr__(self, name, own)
        if not self.plus + self.minus:
            raise ValueError(f"The sum for {show(self.column)} has no terms.")
        if self.unit is not None and self.unit not in UNITS:
            raise ValueError(f"unit must be one of {list(UNITS)}, not {self.unit!r}.")

    def __str__(self) -> str:
        terms = " - ".join([" + ".join(map(str, self.plus)), *map(str, self.minus)])
        unit = f", in {self.unit}s" if self.unit else ""
        return f"{self.column} = {terms.strip()} + remainder{unit}"


@dataclass(frozen=True)
class Fixed:
    """``column`` follows from ``by``, where a row has both."""

    column: Hashable
    by: Hashable

    def __str__(self) -> str:
        return f"{self.by} fixes {self.column}"


@dataclass(frozen=True)
class FixedValue:
    """Whether ``column`` has this ``value`` follows from ``by``. None is a hole."""

    column: Hashable
    value: Hashable
    by: Hashable

    def __str__(self) -> str:
        value = "missing" if self.value is None else show(self.value)
        return f"{self.by} fixes whether {self.column} is {value}"


Rule = AtLeast | Sum | Fixed | FixedValue

PARTS.update({kind.__name__: kind for kind in (AtLeast, Sum, Fixed, FixedValue)})
