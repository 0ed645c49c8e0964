"""What every kind of column can do."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Hashable

import numpy as np

from .cells import Cells

Plain = float | str | dt.date
"""A cell that can be looked up with no array."""


class Column(ABC):
    """The map between one column's values and one site's states.

    A state is a set of values with a fixed distribution inside it, so
    ``p(value) = p(state) * p(value | state)``. The tree models the first factor and
    the column the second.
    """

    @property
    @abstractmethod
    def n_states(self) -> int:
        """The number of states that hold a value."""

    @property
    def size(self) -> int:
        """The site's dimension. It is at least 2, so a constant column has a spare."""
        return max(2, self.n_states)

    @property
    def holds_numbers(self) -> bool:
        """Whether every value is a number or a boolean."""
        return all(isinstance(value, int | float) for value in self.labels())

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
    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        """Return the mode or the mean of each row of ``posterior`` (rows, size).

        With ``integer``, a mean is rounded to a whole value.
        """

    @abstractmethod
    def labels(self) -> tuple[Hashable, ...]:
        """Name the entries of the axis that ``expand`` makes."""

    @abstractmethod
    def describe(self) -> tuple[str, str]:
        """Return the kind of column, and a summary of its values."""

    def expand(self, table: np.ndarray, axis: int) -> np.ndarray:
        """Turn a probability table's axis over states into one over ``labels``."""
        return table.sum(axis, keepdims=True) if self.n_states == 1 else table


def draw_members(
    states: np.ndarray,
    member_states: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick, by weight, one member (a label or a piece) of each of ``states``."""
    order = np.argsort(member_states, kind="stable")
    order = order[weights[order] > 0]
    owners = member_states[order]
    states = np.minimum(states, owners[-1])
    if len(order) == owners[-1] + 1:
        return order[states]
    # Each state's shares sum to 1, so state s covers [s, s + 1) of the running sum.
    running = np.cumsum(weights[order] / np.bincount(owners, weights[order])[owners])
    picks = np.searchsorted(running, states + rng.random(len(states)), side="right")
    bounds = np.searchsorted(owners, np.arange(owners[-1] + 2))
    return order[np.clip(picks, bounds[states], bounds[states + 1] - 1)]
