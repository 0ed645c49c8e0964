"""The likeliest values inside each state, for a search over rows of states."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .cells import Cells
from .column import Column
from .tables import encode_cells


class Options(NamedTuple):
    """Values with their states and ``log p(value | state)``: by state, best first."""

    cells: Cells
    states: np.ndarray
    logs: np.ndarray

    @classmethod
    def of(cls, column: Column, count: int) -> Options:
        cells = column.options(count)
        states, logs = encode_cells(column, cells, "score")
        # A column that training never showed has no code.
        order = np.lexsort((-logs, states := states.clip(0)))
        order = order[np.isfinite(logs[order])]
        return cls(cells.taking(order), states[order], logs[order])

    def gains(self, size: int) -> np.ndarray:
        """The best of each state's ``logs``."""
        gains = np.full(size, -np.inf)
        np.maximum.at(gains, self.states, self.logs)
        return gains

    def extend(
        self, states: np.ndarray, scores: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ``count`` best pairs of a row and an option, with their scores.

        The rows are in these ``states``, and have these ``scores`` at their best.
        """
        firsts = np.searchsorted(self.states, states)
        stops = np.searchsorted(self.states, states, "right")
        if (stops - firsts == 1).all():
            return np.arange(len(states)), firsts, scores

        def ranked(row: int) -> Iterator[tuple[float, int, int]]:
            for at in range(firsts[row], stops[row]):
                yield self.logs[firsts[row]] - self.logs[at] - scores[row], row, at

        best = itertools.islice(heapq.merge(*map(ranked, range(len(states)))), count)
        costs, rows, picks = map(np.array, zip(*best, strict=True))
        return rows, picks, -costs


def best_values(
    options: Sequence[Options], codes: np.ndarray, scores: np.ndarray, count: int
) -> tuple[list[Cells], np.ndarray]:
    """The ``count`` best rows of values in these rows of states, and their scores.

    ``scores`` are those that the rows have with each state's best value.
    """
    rows, trail = np.arange(len(codes)), []
    for own, states in zip(options, codes.T, strict=True):
        parents, picks, scores = own.extend(states[rows], scores, count)
        rows = rows[parents]
        trail.append((picks, parents))
    columns, rows = [], np.arange(len(rows))
    for own, (picks, parents) in zip(options[::-1], trail[::-1], strict=True):
        columns.append(own.cells.taking(picks[rows]))
        rows = parents[rows]
    return columns[::-1], scores
