"""Which repeats of a row to believe, where the user has given no counts.

A table given twice, or resampled, looks like one whose rows really recur. To take it
for that would memorise it, which is the worse mistake. So a repeat counts as a new
observation only if there are many, or if the other rows make it likely.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import constants
from .rows import Rows, smoothed_marginal

# Finding neighbours sorts the rows once for each site.
_MOST_CELLS = 1 << 24


def _neighbours(codes: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each row, the observations that differ from it in just one cell."""
    factors = np.random.default_rng(0).integers(1 << 64, size=len(codes.T), dtype="u8")
    hashes, total = codes.astype(np.uint64) @ factors, np.zeros(len(codes))
    for factor, states in zip(factors, codes.T, strict=True):
        groups = np.unique(hashes - factor * states.astype("u8"), return_inverse=True)[
            1
        ]
        total += np.bincount(groups, draws)[groups] - draws
    return total


def without_copies(rows: Rows, sizes: Sequence[int]) -> Rows:
    """The rows, with each repeat that may be a mere copy as no new observation."""
    common = int(np.gcd.reduce(rows.observations.astype(np.int64)))
    common = common if common <= constants.FEW_COPIES and len(rows) > 2 else 1
    draws = rows.observations / common
    few = np.flatnonzero((draws > 1) & (draws <= constants.FEW_COPIES))
    expected = np.full(len(few), np.log(draws.sum()))
    for counts, states in zip(rows.counts(sizes), rows.codes[few].T, strict=True):
        expected += np.log(np.append(smoothed_marginal(counts), 1))[states]
    few = few[expected < np.log(constants.CHANCE_COPIES)]
    if len(few) and len(rows) >= constants.CROWD_ROWS and rows.codes.size < _MOST_CELLS:
        around = _neighbours(rows.codes, draws)[few]
        few = few[around < constants.CROWD * draws[few]]
    draws[few] = 1
    return Rows(rows.codes, rows.weights / common, draws)
