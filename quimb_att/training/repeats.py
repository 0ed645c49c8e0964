"""Which repeats of a row to believe, where the user has given no counts.

A table given twice, or resampled, looks like one whose rows really recur. To take it
for that would memorise it, which is the worse mistake. So a repeat counts as a new
observation only if there are many, or if the other rows make it likely.
"""

import math
from collections.abc import Sequence

import numpy as np

from . import constants
from .rows import Rows, smoothed_marginal
from .starts.couplings import contrast_table

# Finding neighbours sorts the rows once for each site.
_MOST_CELLS = 1 << 24
# The table of all patterns is built up to this size.
_MOST_BITS = 14
# Of a standard normal's square.
_MEDIAN_SQUARE = 0.455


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


def _resampling(rows: Rows, sizes: Sequence[int]) -> float:
    """How many times a resample has raised the counts' variance, if they look like one.

    Where patterns are so few that each recurs by chance, no single repeat is suspect.
    But resampling makes every interaction of columns equally strong, whatever its
    order, and real dependence is strongest in pairs or in a few interactions.
    """
    if rows.has_holes or sum(map(math.log2, sizes)) > _MOST_BITS:
        return 1.0
    table, orders = np.zeros(sizes), np.zeros(())
    table[tuple(rows.codes.T)] = rows.weights
    for counts in rows.counts(sizes):
        contrasts = contrast_table(smoothed_marginal(counts), len(counts))[:-1]
        values = np.c_[np.ones(len(counts)), contrasts[:, : len(counts) - 1]]
        table = np.tensordot(table, values, (0, 0))
        orders = np.add.outer(orders, np.arange(len(counts)) > 0)
    variances = (
        np.square(table) / rows.total * (rows.evidence / rows.total) / _MEDIAN_SQUARE
    )
    if len(high := variances[orders > 2]) < 2:
        return 1.0
    spread, pairs = float(np.median(high)), float(np.median(variances[orders == 2]))
    beyond_chance = 1 + constants.RESAMPLE_ERRORS / len(high) ** 0.5 < spread
    flat = pairs < constants.RESAMPLE_PAIRS * spread
    return spread if beyond_chance and flat and spread <= constants.FEW_COPIES else 1.0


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
    spread = _resampling(Rows(rows.codes, rows.weights, draws), sizes)
    draws[few] = 1
    draws = np.rint(draws / spread).clip(1)
    return Rows(rows.codes, rows.weights / (common * spread), draws)
