"""Columns whose values are physical indices or spins, checked an array at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .basis import Basis
from .cells import Cells
from .codes import MISSING
from .column import Column, Event, Plain, numbers_within
from .errors import NOT_A_HOLE, index_faults, unknown_value


def is_spins(values: np.ndarray, holes: np.ndarray | None) -> bool:
    """Whether every observed cell is -1 or +1, and some are -1."""
    if values.dtype.kind not in "if" or np.fmin.reduce(values, axis=None) >= 0:
        return False
    seen = values if holes is None else values[~holes]
    return bool((abs(seen) == 1).all() and (seen < 0).any())


def index_codes(
    values: np.ndarray,
    holes: np.ndarray | None,
    sites: Sequence[Hashable],
    sizes: np.ndarray,
    spins: bool,
    unseen: str,
) -> np.ndarray:
    """Check ``values`` (rows, sites) and return their states, as new int16 memory."""
    kind = values.dtype.kind
    if not spins and holes is None and kind in "biu" and values.dtype.isnative:
        # Read as unsigned, negative values are huge: one maximum checks both ends.
        top = int(values.view(f"u{values.itemsize}").max())
        if top < sizes.max() and (kind != "i" or top < 128 or values.itemsize > 1):
            codes = values.astype(np.int16, order="C")
            if top < sizes.min() or (codes < sizes).all():
                return codes

    with np.errstate(invalid="ignore"):
        codes = (values > 0 if spins else values).astype(np.int16, order="C")
    if spins:
        bad = abs(values) != 1
    else:
        bad = (codes != values) | (codes.view(np.uint16) >= sizes)
    if holes is not None:
        bad &= ~holes
        codes |= -holes.view(np.int8)
    if unseen == "missing" and bad.any():
        whole = bad & np.isfinite(values) & (values == np.floor(values))
        codes[whole] = MISSING
        bad &= ~whole

    def expected(position: int, value: float) -> str:
        if spins:
            return "this column takes -1 and +1"
        more = "To allow more, give its number of states in from_data(columns=)"
        remedy = "" if value % 1 else f". {NOT_A_HOLE if value < 0 else more}"
        return f"this column takes 0 to {sizes[position] - 1}{remedy}"

    if bad.any():
        index_faults(values, bad, sites, expected).refuse()
    return codes


@dataclass(frozen=True)
class Indexed(Column):
    """A column of the integers ``0 .. count - 1``, or of spins with -1 as state 0."""

    count: int
    spins: bool = False

    @property
    def n_states(self) -> int:
        return self.count

    @property
    def size(self) -> int:
        return self.count

    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        values, holes = cells.as_numbers().values[:, None], cells.holes[:, None]
        sizes = np.array([self.count])
        codes = index_codes(values, holes, [cells.site], sizes, self.spins, unseen)
        return codes[:, 0], np.zeros(len(codes))

    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        labels: Sequence[Plain] = (-1, 1) if self.spins else range(self.count)
        return (labels.index(value), 0.0) if value in labels else None

    def state(self, site: Hashable, value: Hashable) -> int:
        if value not in self.labels():
            raise unknown_value(value, site, self.labels())
        return self.labels().index(value)

    def within(self, site: Hashable, event: Event) -> tuple[np.ndarray, Column]:
        mask = numbers_within(site, self.labels(), event.ranges)
        mask[[self.state(site, value) for value in event.values]] = True
        return mask.astype(float), self

    def evidence(self, site: Hashable, value: Hashable) -> Cells:
        return Cells.full(np.array([self.labels()[self.state(site, value)]]))

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        return Cells.full(np.array(self.labels())[states], exact=True)

    def options(self, count: int) -> Cells:
        return Cells.full(np.array(self.labels()), exact=True)

    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        values = np.array(self.labels())
        if method == "mode" or (integer and self.count == 2):
            return Cells.full(values[posterior.argmax(axis=1)], exact=True)
        means = posterior @ values
        return Cells.full(np.rint(means) if integer else means)

    def labels(self) -> tuple[int, ...]:
        return (-1, 1) if self.spins else tuple(range(self.count))

    def describe(self) -> tuple[str, str]:
        return ("spin", "-1, +1") if self.spins else ("index", f"0 to {self.count - 1}")


@dataclass(frozen=True)
class Graded(Indexed):
    """Integers from 0 whose neighbours are alike, such as grey levels.

    The last four attributes are those of its ``Basis``.
    """

    masses: tuple[float, ...] = ()
    blocks: tuple[int, ...] = ()
    groups: tuple[int, ...] = ()
    dim: int = 0

    @cached_property
    def basis(self) -> Basis:
        blocks, groups = np.array(self.blocks), np.array(self.groups)
        return Basis(np.array(self.masses), blocks, groups, self.dim)

    def describe(self) -> tuple[str, str]:
        return "ordered index", super().describe()[1]
