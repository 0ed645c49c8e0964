"""What every kind of column can do."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .basis import Basis
from .cells import Cells
from .codes import MISSING

Plain = float | str | dt.date
"""A cell that can be looked up with no array."""

FAR = 0.5
"""Evidence is far if it lies outside the training range by this share of that range."""


class Event(NamedTuple):
    """Any of these values, or of these ranges with their ends. None is an open end."""

    values: tuple[Any, ...] = ()
    ranges: tuple[tuple[Any, Any], ...] = ()


class Column(ABC):
    """The map between one column's values and one site's states.

    A state is a set of values with a fixed distribution inside it, so
    ``p(value) = p(state) * p(value | state)``. The tree models the first factor and
    the column the second.
    """

    holes_are_values = False

    @property
    def is_quantity(self) -> bool:
        """Whether a value may lie `far` from those of training."""
        return False

    @property
    @abstractmethod
    def n_states(self) -> int:
        """The number of states that hold a value."""

    @property
    def size(self) -> int:
        """The site's states. They are at least 2, so a constant column has a spare."""
        return max(2, self.n_states)

    @property
    def basis(self) -> Basis | None:
        """The functions on the states that its site has as directions, if smooth."""
        return None

    @property
    def bins(self) -> np.ndarray | None:
        """Each state's entry among ``labels``, where states are finer than those."""
        return None

    @property
    def holds_times(self) -> bool:
        """Whether the values are times, as quantities."""
        return False

    @property
    def holds_numbers(self) -> bool:
        """Whether every value is a number or a boolean."""
        return all(isinstance(value, int | float) for value in self.labels())

    @property
    def measure(self) -> str | None:
        """What kind of amount a value is: a number or some time. None for labels."""
        return "number"

    def numbers(self, cells: Cells) -> np.ndarray:
        """Return each amount, or each label's position, as a float. A hole is NaN."""
        return np.where(cells.holes, np.nan, cells.as_numbers().values)

    def from_numbers(self, numbers: np.ndarray) -> Cells:
        """Undo `numbers`, to the nearest value that the column can hold."""
        labels, holes = np.array(self.labels()), np.isnan(numbers)
        places = np.searchsorted(labels[1:] / 2 + labels[:-1] / 2, numbers)
        return Cells(None, labels[places], holes, exact=True)

    def hole(self, unseen: str) -> tuple[int, float]:
        """Return what a hole is encoded as."""
        return MISSING, 0.0

    def far(self, cells: Cells) -> np.ndarray:
        """Mark the values that lie far outside those of training."""
        return np.zeros(len(cells.holes), bool)

    def is_period(self, value: object) -> bool:
        """Whether a value names several of the column's, as a month does its days."""
        return False

    def refuse_far(self, site: Hashable, event: Event) -> None:  # noqa: B027
        """Refuse evidence that lies wholly `far`."""

    @abstractmethod
    def within(self, site: Hashable, event: Event) -> tuple[np.ndarray, Column]:
        """Return each state's probability of ``event``, and the column given it."""

    @abstractmethod
    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's state and ``log p(value | state)``, arbitrary in holes."""

    @abstractmethod
    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        """Return what ``encode`` would for one plain value, or None if unusual."""

    @abstractmethod
    def state(self, site: Hashable, value: Hashable) -> int:
        """Return the state of one value given as evidence."""

    @abstractmethod
    def evidence(self, site: Hashable, value: Hashable) -> Cells:
        """Return one value given as evidence, as a sample would hold it."""

    @abstractmethod
    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        """Draw a value from inside each of ``states``."""

    @abstractmethod
    def options(self, count: int) -> Cells:
        """Return distinct values, among them the ``count`` likeliest of each state."""

    @abstractmethod
    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        """Return the mode or the mean of each row of ``posterior`` (rows, size).

        With ``integer``, a mean is rounded to a whole value.
        """

    def quantile(self, posterior: np.ndarray, share: float) -> Cells:
        """Return the value with this ``share`` of each posterior at or below it."""
        running = self.expand(posterior, 1).cumsum(1)
        places = (running >= max(share, 1e-300) * running[:, -1:]).argmax(1)
        return Cells.full(np.array(self.labels())[places])

    @abstractmethod
    def labels(self) -> tuple[Hashable, ...]:
        """Name the entries of the axis that ``expand`` makes."""

    @abstractmethod
    def describe(self) -> tuple[str, str]:
        """Return the kind of column, and a summary of its values."""

    def expand(self, table: np.ndarray, axis: int) -> np.ndarray:
        """Turn a probability table's axis over states into one over ``labels``.

        Where the column has ``bins``, the axis is over those already.
        """
        return table.sum(axis, keepdims=True) if self.n_states == 1 else table


def numbers_within(
    site: Hashable, numbers: Sequence[Any], ranges: Sequence[tuple[Any, Any]]
) -> np.ndarray:
    """Mark the ``numbers`` that lie in any of the ``ranges``."""
    inside = np.zeros(len(numbers), bool)
    for low, high in ranges:
        for end in (low, high):
            if not isinstance(end, int | float | None):
                raise ValueError(
                    f"Site {site!r} holds numbers, so a range cannot end at {end!r}."
                )
        inside |= [
            (low is None or low <= x) and (high is None or x <= high) for x in numbers
        ]
    return inside


def draw_members(
    states: np.ndarray,
    member_states: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick, by weight, one member (a label or a piece) of each of ``states``."""
    order = np.argsort(member_states, kind="stable")
    order = order[weights[order] > 0]
    # Only the states that have a member count.
    present, owners = np.unique(member_states[order], return_inverse=True)
    states = np.searchsorted(present, np.arange(states.max(initial=0) + 1)).clip(
        max=owners[-1]
    )[states]
    if len(order) == owners[-1] + 1:
        return order[states]
    # Each state's shares sum to 1, so state s covers [s, s + 1) of the running sum.
    running = np.cumsum(weights[order] / np.bincount(owners, weights[order])[owners])
    picks = np.searchsorted(running, states + rng.random(len(states)), side="right")
    bounds = np.searchsorted(owners, np.arange(owners[-1] + 2))
    return order[np.clip(picks, bounds[states], bounds[states + 1] - 1)]
