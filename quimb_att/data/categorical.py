"""Columns of labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .cells import Cells
from .codes import MISSING
from .column import FAR, Column, Event, Plain, draw_members, numbers_within
from .context import FEW_LABELS
from .diagnostics import check_padding
from .errors import show, unknown_value
from .text import loose_form, plain_form, positions_by, read_number

UNSEEN_SHARE = 1e-9
"""The probability of a label that training never showed, whatever the row."""


@dataclass(frozen=True)
class Categorical(Column):
    """A column of labels, each with a state of its own or a share of one.

    Attributes
    ----------
    levels : tuple
        The labels. Empty where training showed no value at all.
    states : tuple of int
        Each label's state.
    shares : tuple of float
        Each label's probability inside its state.
    numeric : bool
        Whether the labels are quantities, which have a mean.
    """

    levels: tuple[Any, ...]
    states: tuple[int, ...]
    shares: tuple[float, ...]
    numeric: bool = False

    @classmethod
    def stated(cls, levels: Sequence[Hashable], numeric: bool = False) -> Categorical:
        """Give every label a state of its own."""
        n = len(levels)
        return cls(tuple(levels), tuple(range(n)), (1.0,) * n, numeric)

    @classmethod
    def fit(
        cls, levels: Sequence[Hashable], counts: np.ndarray, most: int
    ) -> Categorical:
        """Give the commonest labels a state each, and the rest one between them.

        There are at most ``most`` states. One row shows no relation, so past a few
        labels, those that were seen once share too.
        """
        last = int(np.clip((counts > 1).sum(), FEW_LABELS - 1, most))
        if len(levels) <= min(last + 1, most):
            return cls.stated(levels)
        states = np.full(len(levels), last := min(last, most - 1))
        states[np.sort(np.argsort(-counts, kind="stable")[:last])] = np.arange(last)
        shares = counts / np.bincount(states, counts)[states]
        return cls(tuple(levels), tuple(states.tolist()), tuple(shares.tolist()))

    @cached_property
    def n_states(self) -> int:
        return max(self.states, default=0) + 1

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {level: i for i, level in enumerate(self.levels)}

    @cached_property
    def _spellings(self) -> list[dict[str, int]]:
        return [positions_by(form, self.levels) for form in (plain_form, loose_form)]

    def _find(self, label: Hashable, loose: bool = True) -> int:
        """Return the position of the level that is spelt most like it, or -1."""
        if label in self._positions:
            return self._positions[label]
        by_plain, by_loose = self._spellings
        found = by_plain.get(plain_form(label), -1)
        return by_loose.get(loose_form(label), -1) if found < 0 and loose else found

    @cached_property
    def _log_shares(self) -> dict[str, np.ndarray]:
        """By ``unseen``: each ``log p(label | state)``, and last a new label's."""
        with np.errstate(divide="ignore"):
            known = np.log(self.shares)
        # Under a set that leaves labels out, a new one is left out too.
        new = 0.0 if all(self.shares) else -np.inf
        return {
            "missing": np.append(known, 0.0),
            "score": np.append(
                known + np.log1p(-UNSEEN_SHARE), new + np.log(UNSEEN_SHARE)
            ),
        }

    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        if self.numeric:
            cells = cells.as_numbers()
        cells = cells.factorized()
        found = np.array([*map(self._find, cells.levels or ()), -1])
        if unseen == "score":
            check_padding(cells, np.flatnonzero(found[:-1] < 0))
        # An unseen label says nothing about the rest of its row, so it is summed out.
        states = np.array([*self.states, MISSING], np.int16)[found]
        logs = self._log_shares[unseen][found]
        return states.take(cells.values), logs.take(cells.values)

    @property
    def measure(self) -> str | None:
        return "number" if self.numeric else None

    def numbers(self, cells: Cells) -> np.ndarray:
        if self.numeric:
            return super().numbers(cells)
        cells = cells.factorized()
        found = np.array([*map(self._find, cells.levels or ()), -1])
        return np.where(cells.holes, np.nan, found[cells.values])

    def from_numbers(self, numbers: np.ndarray) -> Cells:
        if self.numeric:
            return super().from_numbers(numbers)
        cells = self._cells(np.nan_to_num(numbers).astype(int))
        return cells._replace(holes=np.isnan(numbers))

    def far(self, cells: Cells) -> np.ndarray:
        if not self.numeric:
            return super().far(cells)
        low, high, numbers = min(self.levels), max(self.levels), self.numbers(cells)
        return np.maximum(low - numbers, numbers - high) > FAR * (high - low)

    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        position = self._positions.get(value)
        if position is None:
            return None
        return self.states[position], self._log_shares[unseen][position]

    def _given(self, site: Hashable, value: Hashable) -> int:
        spelt = self.numeric and isinstance(value, str)
        number = read_number(str(value)) if spelt else value
        # Decimals are matched loosely, because single precision changes them.
        position = self._find(number, self.numeric and isinstance(number, float))
        if position < 0:
            raise unknown_value(value, site, self.labels())
        return position

    def state(self, site: Hashable, value: Hashable) -> int:
        return self.states[self._given(site, value)]

    def within(self, site: Hashable, event: Event) -> tuple[np.ndarray, Column]:
        inside = np.zeros(len(self.levels), bool)
        if self.holds_numbers:
            inside = numbers_within(site, self.levels, event.ranges)
        for low, high in () if self.holds_numbers else event.ranges:
            first = 0 if low is None else self._given(site, low)
            inside[first : None if high is None else self._given(site, high) + 1] = True
        inside[[self._given(site, value) for value in event.values]] = True
        states, shares = np.array(self.states, int), np.array(self.shares) * inside
        mask = np.bincount(states, shares, self.size)
        shares /= (mask + (mask == 0))[states]
        # The spare state of a constant column stands for its value too.
        mask[self.n_states :] = mask[0]
        return mask, replace(self, shares=tuple(shares.tolist()))

    def evidence(self, site: Hashable, value: Hashable) -> Cells:
        return self._cells(np.array([self._given(site, value)]))

    def _cells(self, positions: np.ndarray) -> Cells:
        if self.holds_numbers:
            numbers = np.array(self.levels)
            if numbers.tolist() == list(self.levels):
                return Cells.full(numbers[positions], exact=True)
        holes = np.full(len(positions), not self.levels)
        return Cells(None, positions, holes, self.levels, exact=True)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        if self.n_states < len(self.levels):
            members, shares = np.array(self.states), np.array(self.shares)
            return self._cells(draw_members(states, members, shares, rng))
        return self._cells(np.minimum(states, self.n_states - 1))

    def options(self, count: int) -> Cells:
        return self._cells(np.arange(len(self.labels())))

    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        posterior = super().expand(posterior, 1)
        if not self.levels:
            return self._cells(np.zeros(len(posterior), int))
        if method == "mean" and self.numeric and self.n_states > 1:
            # Offsets keep the last digits of large integers.
            values = np.array([level - self.levels[0] for level in self.levels], float)
            means = posterior @ np.bincount(self.states, values * self.shares)
            if not integer:
                return Cells.full(means + self.levels[0])
            return self._cells(abs(means[:, None] - values).argmin(axis=1))
        # Only a state's commonest label can be the mode.
        shares = np.array(self.shares)
        order = np.lexsort((-shares, np.array(self.states)))
        best = order[np.unique(np.array(self.states)[order], return_index=True)[1]]
        return self._cells(best[(posterior * shares[best]).argmax(axis=1)])

    def labels(self) -> tuple[Hashable, ...]:
        return self.levels or (None,)

    def expand(self, table: np.ndarray, axis: int) -> np.ndarray:
        if self.n_states >= len(self.levels):
            return super().expand(table, axis)
        by_label = np.moveaxis(table, axis, -1)[..., self.states] * self.shares
        return np.moveaxis(by_label, -1, axis)

    def describe(self) -> tuple[str, str]:
        if not self.levels:
            return "empty", "no value was seen"
        summary = ", ".join(map(show, self.levels[:6]))
        if len(self.levels) > 6:
            summary += f", ... ({len(self.levels)} labels)"
        if self.n_states < len(self.levels):
            summary += f"; the {len(self.levels) - self.n_states + 1} rarest in a state"
        return "categorical", summary
