"""Choosing the states of a column of quantities, and the density inside them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .binned import Binned, to_steps
from .cells import CLOCKS, Cells
from .text import MONTHS

MIN_BINS, MAX_BINS = 8, 32
"""The default number of bins is the cube root of the rows, within these."""

# An atom is a value so common that it gets a state and a probability of its own.
_MAX_ATOMS = 16

# A day, an hour, a minute, a second, a millisecond and a microsecond.
_TIME_STEPS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)

# In microseconds, the times that can be written: the years 1 to 9999, or one day.
_CALENDAR = (-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)
_TIME_RANGES = {"time": (0, _TIME_STEPS[0] - 1)} | dict.fromkeys(
    ("date", "datetime", "utc"), _CALENDAR
)

# Samples reach past the data, and must stay below the largest number that is read.
_LARGEST_FITTED = 1e300
# Four pieces past each end of the data make a roughly exponential tail. These are their
# far edges, in units of the data's decay length, and their weights, in training rows.
_MARGIN_REACH = np.array([0.5, 1.5, 4.0, 12.0])
_MARGIN_WEIGHTS = np.array([0.3, 0.25, 0.1, 0.005])

# An empty stretch inside the data counts for this many rows.
_GAP_WEIGHT = 0.5


def is_discrete(counts: np.ndarray) -> bool:
    """Whether values with these counts are few, and unlikely to be joined by more."""
    # The share of rows whose value is unique estimates the chance of a new value.
    novelty = (counts == 1).sum() / counts.sum()
    repeats = novelty <= 0.02 and counts.sum() >= 3 * len(counts)
    return len(counts) == 1 or bool(len(counts) <= MAX_BINS and repeats)


def is_whole(values: np.ndarray) -> bool:
    """Whether the values are integers small enough to have halves between them."""
    return bool(((values == np.floor(values)) & (abs(values * 1.0) < 2**51)).all())


def fit_bins(cells: Cells, whole: bool, n_bins: int | None = None) -> Binned:
    """Cut a column at its quantiles, with a state for each heavily repeated value.

    Parameters
    ----------
    cells : Cells
        Numbers or times, not all missing.
    whole : bool
        Whether only whole numbers are possible. Times find their own step.
    n_bins : int, optional
        The number of bins, beside the repeated values' states.
    """
    if (huge := ~cells.holes & (abs(cells.values) > _LARGEST_FITTED)).any():
        raise cells.error(huge, "is too large to model. Rescale the column")
    seen, step = cells.seen, int(whole or cells.clock is not None)
    if cells.clock in CLOCKS and cells.layout != MONTHS:
        step = next(s for s in _TIME_STEPS if not (seen % s).any())
        step = step if is_whole(seen // step) else 0
    unit = step, cells.clock, cells.layout
    values, counts = np.unique(to_steps(seen, *unit), return_counts=True)
    floor, ceiling = _natural_bounds(values)
    if cells.clock in _TIME_RANGES:
        first, last = to_steps(np.array(_TIME_RANGES[cells.clock]), *unit)
        floor, ceiling = min(first, values[0]), max(last, values[-1])

    if len(values) == 1 or (cells.clock and n_bins is None and is_discrete(counts)):
        atom = np.ones(len(values), bool)
    else:
        atom = _find_atoms(counts)
    states = _assign_states(counts, atom, n_bins)
    lower, upper, apart = _extents(values, atom, bool(step))
    cuts = (np.diff(states) > 0) | apart | _fine_cuts(counts, states)
    below, above = _margins(values, atom, lower, upper, bool(step), floor, ceiling)
    inner = np.r_[lower[0], upper[:-1][cuts], lower[1:][cuts], upper[-1]]
    edges = np.unique(np.r_[below, inner, above])

    piece = np.searchsorted(edges, values, side="right") - 1
    weights = np.bincount(piece, counts, len(edges) - 1)
    piece_states = np.zeros(len(weights), int)
    piece_states[piece] = states
    for empty in np.flatnonzero(weights == 0):
        # An empty piece joins a neighbour's state, and never dilutes an atom.
        after = int(np.searchsorted(piece, empty))
        sides = [i for i in (after - 1, after) if 0 <= i < len(values)]
        host = min(sides, key=atom.__getitem__)
        piece_states[empty] = states[host]
        if len(sides) == 1:
            weights[empty] = _MARGIN_WEIGHTS[abs(empty - piece[host]) - 1]
        elif not atom[host]:
            weights[empty] = _GAP_WEIGHT
    return Binned(
        tuple(edges.tolist()),
        tuple(weights.tolist()),
        tuple(piece_states.tolist()),
        tuple(piece[atom].tolist()),
        *unit,
    )


def _find_atoms(counts: np.ndarray) -> np.ndarray:
    """Mark the values that repeat far more than rounding would explain."""
    total = counts.sum()
    heavy = np.flatnonzero(counts >= max(5, total / 100))
    around = sliding_window_view(np.pad(counts, 15, constant_values=1), 31)[heavy]
    around = np.sort(np.delete(around, 15, axis=1), axis=1)
    # ``around`` holds the sorted counts of the 30 nearest values. Rounding makes many
    # of them large, so an atom must be 4 times the second largest (or the eighth, if
    # it has a tenth of the rows).
    alone = counts[heavy] >= 4 * around[:, -2]
    tall = (counts[heavy] >= total / 10) & (counts[heavy] >= 4 * around[:, -8])
    heavy = heavy[alone | tall | (counts[heavy] >= total / 5)]
    atom = np.zeros(len(counts), bool)
    atom[heavy[np.argsort(-counts[heavy], kind="stable")[:_MAX_ATOMS]]] = True
    return atom


def _assign_states(
    counts: np.ndarray, atom: np.ndarray, n_bins: int | None
) -> np.ndarray:
    """Return each distinct value's state: bins of equal count, cut at the atoms."""
    rest = np.where(atom, 0, counts)
    if n_bins is None:
        by_rows = np.clip(round(counts.sum() ** (1 / 3)), MIN_BINS, MAX_BINS)
        n_bins = int(min(by_rows, max(2, rest.sum() // 10)))
    bins = (n_bins * (rest.cumsum() - rest / 2)) // max(rest.sum(), 1)
    return np.r_[0, ((np.diff(bins) > 0) | atom[1:] | atom[:-1]).cumsum()]


def _fine_cuts(counts: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Mark the cuts inside states, which let the density follow skew and tails."""
    total, totals = counts.sum(), np.bincount(states, counts)
    rank = counts.cumsum() - counts / 2
    inside = (rank - (totals.cumsum() - totals)[states]) / totals[states]
    n_pieces = np.maximum(totals // max(20, np.sqrt(total)), 1)
    cuts = np.diff(np.floor(inside * n_pieces[states])) > 0
    # Towards each end, pieces of 3, 6, 18, ... rows.
    ranks = [
        r for r in 3 ** np.arange(1, 8) if 2 * r <= min(totals[[0, -1]].max(), 4000)
    ]
    depth = np.searchsorted(ranks, np.minimum(rank, total - rank))
    return cuts | (np.diff(depth) != 0)


def _just_above(x: np.ndarray) -> np.ndarray:
    # Subnormal numbers compare equal to zero where a library flushes them.
    return x + np.maximum(np.spacing(abs(x)), np.finfo(float).tiny)


def _extents(
    values: np.ndarray, atom: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the interval that each value stands for, and where two do not meet."""
    own_lower = values - 0.5 if whole else values
    own_upper = values + 0.5 if whole else _just_above(values)
    gaps = np.diff(values)
    reach_up, reach_down = np.r_[gaps / 2, 0], np.r_[0, gaps / 2]
    reach_up[:-1][atom[1:]] *= 2
    reach_down[1:][atom[:-1]] *= 2

    # A gap far wider than the ten on either side separates two clusters.
    padded = np.pad(values, 10, mode="edge")
    span_down = np.where(atom, 0, values - padded[:-20])[:-1]
    span_up = np.where(atom, 0, padded[20:] - values)[1:]
    span = np.maximum(span_down, span_up)
    wide = (gaps > 2 * span) & (span > 0)
    reach_up[:-1][wide] = reach_down[1:][wide] = span[wide] / 10
    if len(values) > 1:
        reach_down[0], reach_up[-1] = reach_up[0] / 2, reach_down[-1] / 2

    lower, upper = values - reach_down, values + reach_up
    if whole:
        lower, upper = np.floor(lower) + 0.5, np.floor(upper) + 0.5
    lower = np.where(atom, own_lower, np.minimum(lower, own_lower))
    upper = np.where(atom, own_upper, np.maximum(upper, own_upper))
    upper[:-1] = np.minimum(upper[:-1], own_lower[1:])
    apart = wide | (atom[1:] & atom[:-1])
    upper[:-1] = np.where(atom[1:] & ~apart, own_lower[1:], upper[:-1])
    lower[1:] = np.where(apart, np.maximum(lower[1:], upper[:-1]), upper[:-1])
    return lower, upper, apart


def _natural_bounds(values: np.ndarray) -> tuple[float, float]:
    """Amounts stay non-negative, fractions within 1 and percentages within 100."""
    if values[0] >= 0:
        return 0.0, next(c for c in (1.0, 100.0, np.inf) if values[-1] <= c)
    return -np.inf, 0.0 if values[-1] <= 0 else np.inf


def _margins(
    values: np.ndarray,
    atom: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    whole: bool,
    floor: float,
    ceiling: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tails' edges, and clip ``lower`` and ``upper`` to the bounds in place.

    No tail lies past an atom, which is taken for a bound of the column.
    """
    if whole:
        floor, ceiling = floor - 0.5, ceiling + 0.5
    elif np.isfinite(ceiling):
        ceiling = float(_just_above(np.array(ceiling)))
    lower[0], upper[-1] = max(lower[0], floor), min(upper[-1], ceiling)

    spread = values[~atom] if (~atom).sum() > 1 else values
    # The last k gaps of an exponential tail span its decay length * (1 + ... + 1/k).
    k = min(8, len(spread) - 1)
    reach = _MARGIN_REACH / max((1 / np.arange(1, k + 1)).sum(), 1)
    down, up = reach * (spread[k] - spread[0]), reach * (spread[-1] - spread[-1 - k])
    if whole:
        down, up = np.ceil(down), np.ceil(up)
    below = np.maximum(lower[0] - down * ~atom[0], floor)
    return below, np.minimum(upper[-1] + up * ~atom[-1], ceiling)
