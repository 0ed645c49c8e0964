"""What the reading of one column depends on in the rest of its table."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from .cells import Cells
from .codes import MAX_STATES

FEW_LABELS = 64
"""So many labels always have a state each."""

# Two sites may share a tensor, and up to three are one. These bound the product of
# their states: for up to three columns, and summed over pairs in a wider table.
_ONE_TENSOR, _PAIRS = 1 << 24, 1 << 19
# With two columns of so many values among its first rows, no row recurs by chance.
_RICH_VALUES, _FIRST_ROWS = 32, 2000
# The order of a column's values is judged on so many rows of so many columns near it,
# by the values seen so often, if they are so many.
_ORDER_ROWS, _ORDER_COLUMNS, _LEAST_ROWS, _LEAST_VALUES = 20_000, 32, 4, 16
# Values have no order if neighbours differ this many times as much as noise makes
# them, and by this share of what any two do.
_PAST_NOISE, _ROUGH_SHARE = 2.5, 0.1


class Context:
    """The ``columns`` that have been read, among ``width`` in all."""

    def __init__(self, columns: Sequence[Cells], width: int) -> None:
        self._columns, self.width = columns, width

    @cached_property
    def label_states(self) -> int:
        """The most states that a column of labels may have."""
        counts = [len(c.levels) if c.levels else FEW_LABELS for c in self._columns]
        counts += [FEW_LABELS] * (self.width - len(counts))
        most = MAX_STATES
        while most > FEW_LABELS:
            sizes = np.sort(np.minimum(counts, most))[::-1].astype(float)
            pairs = zip(sizes[::2], sizes[1::2], strict=False)
            if (
                math.prod(sizes) <= _ONE_TENSOR
                if self.width <= 3
                else sum(a * b for a, b in pairs if a > FEW_LABELS) <= _PAIRS
            ):
                break
            most = max(FEW_LABELS, most * 7 // 8)
        return most

    @cached_property
    def originals(self) -> np.ndarray | None:
        """Whether each row is the first of its copies, where repeats must be copies."""
        rich = (
            len(set(c.values[:_FIRST_ROWS].tolist())) > _RICH_VALUES
            for c in self._columns
        )
        if sum(rich) < 2:
            return None
        hashes = np.zeros(len(self._columns[0].values), np.uint64)
        for cells in self._columns:
            hashes += cells.values.astype(np.float64).view(np.uint64) + cells.holes
            hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        first = np.zeros(len(hashes), bool)
        first[np.unique(hashes, return_index=True)[1]] = True
        return first


def is_unordered(values: np.ndarray, holes: np.ndarray | None, position: int) -> bool:
    """Whether some column near this one of small integers shows them to be labels.

    That column's mean then jumps from one value to the next. Beside a quantity, such as
    a grey level, it changes slowly.
    """
    first = max(
        0, min(position - _ORDER_COLUMNS // 2, values.shape[1] - _ORDER_COLUMNS)
    )
    near = np.s_[:: -(-len(values) // _ORDER_ROWS), first : first + _ORDER_COLUMNS]
    seen = np.ones(values[near].shape, bool) if holes is None else ~holes[near]
    others = np.where(seen, values[near], 0).astype(float)
    rows = np.flatnonzero(seen[:, position - first])
    own = others[rows, position - first].astype(int)
    groups = sparse.csr_array(
        (np.ones(len(rows)), (own, rows)), (own.max(initial=0) + 1, len(seen))
    )
    groups = groups[groups.sum(1) >= _LEAST_ROWS]
    if groups.shape[0] < _LEAST_VALUES:
        return False
    counts = (groups @ seen.astype(float)).clip(2)
    means = groups @ others / counts
    noise = 2 * ((groups @ others**2 / counts - means**2) / (counts - 1)).mean(0)
    rough = np.square(np.diff(means, axis=0)).mean(0)
    labels = (rough > _PAST_NOISE * noise) & (
        rough - noise > _ROUGH_SHARE * 2 * means.var(0) + 1e-9
    )
    labels[position - first] = False
    return bool(labels.any())
