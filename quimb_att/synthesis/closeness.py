"""Whether synthetic rows lie nearer to the training rows than to other real ones."""

import numpy as np
from scipy.spatial.distance import cdist

from .table import Table

PROBE_ROWS = 2000
"""Synthetic rows to measure with, which leave a standard error of about 0.01."""

# At most so many real cells are searched, so many rows at a time.
_MOST_CELLS, _PIECE_ROWS = 400_000, 1000


def nearest(probe: Table, real: Table) -> tuple[np.ndarray, int]:
    """Each probe's distance to the nearest real row, and how many were searched.

    An amount adds the difference of its ranks, from 0 to 1. A label that differs, or a
    hole on one side only, adds about 1.
    """
    real = real.sample(max(_PIECE_ROWS, _MOST_CELLS // len(real.values)))
    amounts = np.array([column.measure is not None for column in real.schema.columns])
    both = np.hstack([probe.values, real.values])
    for i in np.flatnonzero(amounts):
        grid = np.sort(probe.values[i][~np.isnan(probe.values[i])])
        ranks = sum(np.searchsorted(grid, both[i], s) for s in ("left", "right"))
        both[i] = np.where(np.isnan(both[i]), np.nan, ranks / (2 * len(grid) + 1))
    own, rows = np.split(np.nan_to_num(both.T, nan=-0.5), [len(probe)])
    least = np.full(len(probe), np.inf)
    for piece in np.split(rows, range(_PIECE_ROWS, len(rows), _PIECE_ROWS)):
        gaps = cdist(own[:, amounts], piece[:, amounts], "cityblock")
        if labels := np.count_nonzero(~amounts):
            gaps += labels * cdist(own[:, ~amounts], piece[:, ~amounts], "hamming")
        least = np.minimum(least, gaps.min(1))
    return least, len(real)


def closeness(
    training: tuple[np.ndarray, int], held_out: tuple[np.ndarray, int]
) -> float:
    """The share of probes that are nearer to training, as if both sets were as large.

    Each argument is a result of `nearest`.
    """
    (to_training, n), (to_held, m) = training, held_out
    tied = np.isclose(to_training, to_held)
    share = np.where(tied, n / (n + m), to_training < to_held).mean()
    return float(share * m / (share * m + (1 - share) * n))
