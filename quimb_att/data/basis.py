"""The smooth functions that a site of ordered states has as its directions.

With ``u`` a state's rank, the amplitude over the states is ``sqrt(mass) * f(u)`` for a
polynomial ``f``. So a constant gives the marginal, however rough that is. Polynomials
resolve most near the ends, so the tails keep their relations.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_LEAST_SIZE, _MOST_SIZE = 8, 64
# The directions for each cube root of the rows. The prior shrinks those not needed.
_SIZE_FACTOR = 4
# The sizes' squares add up to at most this, which bounds a wide table's tensors.
_MOST_SQUARES = 1 << 18


def default_size(rows: float, width: int) -> int:
    """How many polynomials a column of so many values gets, among ``width`` columns."""
    most = min(_MOST_SIZE, (_MOST_SQUARES / width) ** 0.5)
    return max(_LEAST_SIZE, int(min(_SIZE_FACTOR * rows ** (1 / 3), most)))


def _polynomials(masses: np.ndarray, count: int) -> np.ndarray:
    """``(states, count)`` orthonormal columns: ``sqrt(masses)`` times a polynomial."""
    masses = masses / masses.sum()
    ranks = masses.cumsum() - masses / 2 - 0.5
    rows, vector = np.zeros((count, len(masses))), np.sqrt(masses)
    # Lanczos' method. A saved model needs the same result on every machine, which
    # orthogonalising the powers of the ranks would not give.
    for degree in range(count):
        for _ in range(2):
            vector = vector - (rows[:degree] @ vector) @ rows[:degree]
        rows[degree] = vector / np.linalg.norm(vector)
        vector = ranks * rows[degree]
    return rows.T


@dataclass(frozen=True, eq=False)
class Basis:
    """``size`` polynomials in all, each on one block of the states.

    Attributes
    ----------
    masses : ndarray
        Each state's probability in training.
    blocks : ndarray of int
        Each state's block, from 0. One owes nothing to another: it is a very common
        value, or lies across a wide gap.
    groups : ndarray of int
        Each state's bin, among a few that follow each other.
    size : int
    """

    masses: np.ndarray
    blocks: np.ndarray
    groups: np.ndarray
    size: int

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each direction's block and degree. Blocks share by the root of their mass."""
        counts = np.bincount(self.blocks)
        blocks = np.repeat(np.arange(len(counts)), counts)
        degrees = np.arange(len(blocks)) - (counts.cumsum() - counts)[blocks]
        fineness = degrees / np.sqrt(np.bincount(self.blocks, self.masses))[blocks]
        chosen = np.sort(np.argsort(fineness, kind="stable")[: self.size])
        return blocks[chosen], degrees[chosen]

    @cached_property
    def table(self) -> np.ndarray:
        """``(states, size)``, with orthonormal columns."""
        table, blocks = np.zeros((len(self.masses), self.size)), self.directions[0]
        for block, count in enumerate(np.bincount(blocks)):
            states = self.blocks == block
            table[np.ix_(states, blocks == block)] = _polynomials(
                self.masses[states], int(count)
            )
        return table

    @cached_property
    def apart(self) -> np.ndarray:
        """The states that are a block each."""
        return np.flatnonzero(np.bincount(self.blocks)[self.blocks] == 1)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each state's share of its bin."""
        return self.masses / np.bincount(self.groups, self.masses)[self.groups]
