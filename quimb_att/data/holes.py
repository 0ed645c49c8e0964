"""Columns in which a hole is a value, as a house with no pool has no pool quality."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .basis import Basis
from .categorical import UNSEEN_SHARE
from .cells import Cells
from .codes import MISSING
from .column import Column, Event, Plain
from .errors import show, unknown_site
from .text import find_name

_MEANINGS = {"sum": False, "value": True}


def valued_sites(missing: Any, sites: Sequence[Hashable]) -> set[Hashable]:
    """The sites whose holes the option ``missing`` makes values."""
    if isinstance(missing, list | tuple | set):
        missing = dict.fromkeys(missing, "value")
    stated = dict(missing) if isinstance(missing, Mapping) else {...: missing}
    if not all(isinstance(v, str) and v in _MEANINGS for v in stated.values()):
        raise ValueError(
            "missing must be 'sum', 'value', a list of the columns whose holes are "
            f"values, or a dictionary from columns to those words, not {show(missing)}."
        )
    for name in stated.keys() - {*sites, ...}:
        if (position := find_name(name, sites)) < 0:
            raise unknown_site(name, sites)
        stated[sites[position]] = stated[name]
    rest = stated.get(..., "sum")
    return {site for site in sites if _MEANINGS[stated.get(site, rest)]}


@dataclass(frozen=True)
class WithHole(Column):
    """Another column, and after its states one for a hole.

    ``share`` is that of the holes in training. Where there were none, a hole has no
    state, and is scored as a label that training never showed.
    """

    inner: Column
    share: float
    holes_are_values = True

    @property
    def n_states(self) -> int:
        return self.inner.n_states + bool(self.share)

    @property
    def holds_numbers(self) -> bool:
        return self.inner.holds_numbers

    @property
    def is_quantity(self) -> bool:
        return self.inner.is_quantity

    @property
    def holds_times(self) -> bool:
        return self.inner.holds_times

    @property
    def measure(self) -> str | None:
        return self.inner.measure

    def numbers(self, cells: Cells) -> np.ndarray:
        return self.inner.numbers(cells)

    def from_numbers(self, numbers: np.ndarray) -> Cells:
        return self.inner.from_numbers(numbers)

    @cached_property
    def basis(self) -> Basis | None:
        if (own := self.inner.basis) is None or not self.share:
            return own
        return Basis(
            np.append(own.masses * (1 - self.share), self.share),
            np.append(own.blocks, own.blocks.max() + 1),
            np.append(own.groups, own.groups[-1] + 1),
            own.size + 1,
        )

    def hole(self, unseen: str) -> tuple[int, float]:
        if self.share:
            return self.inner.n_states, 0.0
        return MISSING, np.log(UNSEEN_SHARE) if unseen == "score" else 0.0

    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.encode(cells, unseen)

    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        return self.inner.look_up(value, unseen)

    def state(self, site: Hashable, value: Hashable) -> int:
        return self.inner.state(site, value)

    def evidence(self, site: Hashable, value: Hashable) -> Cells:
        return self.inner.evidence(site, value)

    def far(self, cells: Cells) -> np.ndarray:
        return self.inner.far(cells)

    def is_period(self, value: object) -> bool:
        return self.inner.is_period(value)

    def refuse_far(self, site: Hashable, event: Event) -> None:
        if None not in event.values:
            self.inner.refuse_far(site, event)

    def within(self, site: Hashable, event: Event) -> tuple[np.ndarray, Column]:
        values = tuple(value for value in event.values if value is not None)
        mask, inner = self.inner.within(site, event._replace(values=values))
        if self.share:
            mask = np.append(mask[: inner.n_states], None in event.values)
        return mask, replace(
            self, inner=inner if mask[: inner.n_states].any() else self.inner
        )

    def _blanked(self, cells: Cells, holes: np.ndarray) -> Cells:
        return cells._replace(holes=cells.holes | holes) if self.share else cells

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        last = self.inner.n_states - 1
        return self._blanked(self.inner.draw(states.clip(max=last), rng), states > last)

    def options(self, count: int) -> Cells:
        cells = self.inner.options(count)
        places = np.arange(-bool(self.share), len(cells.holes))
        return self._blanked(cells.taking(places), places < 0)

    def _split(self, table: np.ndarray, axis: int) -> list[np.ndarray]:
        """The inner column's part of a table, with any spare state, and the hole's."""
        own, hole = np.split(table, [self.inner.n_states], axis)
        spare = [0 * hole] * (self.inner.size - self.inner.n_states)
        return [np.concatenate([own, *spare], axis), hole]

    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        if not self.share:
            return self.inner.expect(posterior, method, integer)
        own, hole = self._split(posterior, 1)
        own = own + 1e-300
        cells = self.inner.expect(own / own.sum(1, keepdims=True), method, integer)
        return self._blanked(cells, hole[:, 0] > 0.5)

    def labels(self) -> tuple[Hashable, ...]:
        return self.inner.labels() + (None,) * bool(self.share)

    @property
    def bins(self) -> np.ndarray | None:
        own = self.inner.bins
        return np.append(own, own[-1] + 1) if self.share and own is not None else own

    def expand(self, table: np.ndarray, axis: int) -> np.ndarray:
        if not self.share:
            return self.inner.expand(table, axis)
        own, hole = self._split(table, axis)
        return np.concatenate([self.inner.expand(own, axis), hole], axis)

    def describe(self) -> tuple[str, str]:
        kind, summary = self.inner.describe()
        return kind, f"{summary}; a hole is a value"
