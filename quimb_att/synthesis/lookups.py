"""Keeping a label, or a hole, that another column fixes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.tables import as_value
from ..io.parameters import PARTS
from .rules import Fixed, FixedValue
from .table import Table

# A key fixes nothing if less than this share of its rows agree.
_AGREEING = 0.8


def keys_of(by: np.ndarray) -> np.ndarray:
    """A hole is a key too, after all the others."""
    return np.where(np.isnan(by), np.inf, by)


def answers_of(values: np.ndarray, value: float | None) -> np.ndarray:
    """The values, or else whether each is ``value``, which is NaN for a hole."""
    if value is None:
        return values
    holes = np.isnan(values)
    return holes * 1.0 if np.isnan(value) else np.where(holes, np.nan, values == value)


@dataclass(frozen=True)
class Lookup:
    """The ``answers`` about ``sites[0]`` for these ``keys`` of ``sites[1]``.

    ``value`` is as in `answers_of`. With ``ranges``, a key holds up to the next.
    """

    sites: tuple[Hashable, Hashable]
    value: float | None
    keys: tuple[float, ...]
    answers: tuple[float, ...]
    ranges: bool

    @classmethod
    def fit(cls, rule: Fixed | FixedValue, table: Table) -> Lookup:
        schema, value = table.schema, None
        site, by = (schema.sites[schema.position(s)] for s in (rule.column, rule.by))
        if site == by:
            raise ValueError(f"The rule {rule} names a column twice.")
        if isinstance(rule, FixedValue):
            value, column = np.nan, table.column(site)
            if rule.value is not None:
                cell = column.evidence(site, as_value(site, rule.value))
                value = float(column.numbers(cell)[0])
        keys, answers = keys_of(table[by]), answers_of(table[site], value)
        if not (known := ~np.isnan(answers)).any():
            raise ValueError(f"No row has all the columns of the rule {rule}.")
        pairs, counts = np.unique(
            np.c_[keys, answers][known], axis=0, return_counts=True
        )
        keys, group = np.unique(pairs[:, 0], return_inverse=True)
        order = np.lexsort((-counts, group))
        best = order[np.unique(group[order], return_index=True)[1]]
        agree = counts[best] >= _AGREEING * np.bincount(group, counts)
        answers = np.where(agree, pairs[best, 1], np.nan)
        starts = np.flatnonzero(np.r_[True, answers[1:] != answers[:-1]])
        if ranges := table.column(by).is_quantity and 2 * len(starts) <= len(keys):
            middles = np.r_[-np.inf, keys[1:] / 2 + keys[:-1] / 2]
            keys, answers = middles[starts], answers[starts]
        lists = tuple(keys.tolist()), tuple(answers.tolist())
        return cls((site, by), value, *lists, ranges)

    def _expected(self, table: Table) -> np.ndarray:
        """Each row's answer, or NaN where nothing is fixed."""
        keys, own = np.array(self.keys), keys_of(table[self.sites[1]])
        places = np.searchsorted(keys, own, side="right") - 1
        fixes = (keys[places] == own) | self.ranges
        if self.value is None or not np.isnan(self.value):
            fixes &= np.isfinite(own)
        return np.where(fixes, np.array(self.answers)[places], np.nan)

    def broken(self, table: Table) -> np.ndarray:
        found = answers_of(table[self.sites[0]], self.value)
        return abs(found - self._expected(table)) > 0

    def mendings(
        self, table: Table, settled: set[Hashable], given: set[Hashable]
    ) -> Iterator[tuple[Hashable, np.ndarray, np.ndarray]]:
        """As `Equation.mendings`. A cell that must not be ``value`` is left broken."""
        if (site := self.sites[0]) not in settled:
            expected, broken = self._expected(table), self.broken(table)
            if self.value is None:
                yield site, expected, broken
            else:
                yield site, np.full(len(table), self.value), broken & (expected == 1)


PARTS["Lookup"] = Lookup
