"""Choosing the states of a column of quantities, and the density inside them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .basis import default_size
from .binned import Binned
from .cells import Cells
from .context import Context
from .fine_pieces import Pieces, arcsine, fine_states, sloped, with_repeats
from .steps import DAY, Scale

MIN_BINS, MAX_BINS = 8, 32
"""The default number of bins is the cube root of the rows, within these."""

# An atom is a value so common that it gets a state and a probability of its own.
_MAX_ATOMS = 16
# Inside a bin, a piece holds this many times the root of the rows. At 1, a density is
# 0.004 nats from the truth on 15,000 rows, and from 3 up it is half that.
_PIECE_ROWS = 4

# In microseconds, the times that can be written: the years 1 to 9999, or one day.
_CALENDAR = (-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)
_TIME_RANGES = {"time": (0, DAY - 1)} | dict.fromkeys(
    ("date", "datetime", "utc"), _CALENDAR
)

# The tails reach past the data, and must stay below the largest number that is read.
_LARGEST_FITTED = 1e300
# Four pieces past each end of the data make a roughly exponential tail. These are their
# far edges, in units of the data's decay length, and their weights, in training rows.
_MARGIN_REACH = np.array([0.5, 1.5, 4.0, 12.0])
_MARGIN_WEIGHTS = np.array([0.3, 0.25, 0.1, 0.005])

# An empty stretch inside the data counts for this many rows, or between clusters for so
# few, since all of it goes with the last state of the lower one.
_GAP_WEIGHT, _PARTED_WEIGHT = 0.5, 0.02
# A gap parts clusters if it is this many times the ten beside it, as chance makes one
# in a million. Each side needs so many values, and a column has at most so many.
_PARTING, _LEAST_CLUSTER, _MOST_PARTINGS = 3, 5, 7
# Counts with a common factor up to this may be of a table given so many times.
_FEW_COPIES = 16


def is_discrete(counts: np.ndarray) -> bool:
    """Whether values with these counts are few, and unlikely to be joined by more."""
    # The share of rows whose value is unique estimates the chance of a new value.
    novelty = (counts == 1).sum() / counts.sum()
    repeats = novelty <= 0.02 and counts.sum() >= 3 * len(counts)
    return len(counts) == 1 or bool(len(counts) <= MAX_BINS and repeats)


def fit_bins(
    cells: Cells, stepped: bool, context: Context, n_bins: int | None = None
) -> Binned:
    """Cut a column at its quantiles, with a state for each heavily repeated value.

    Parameters
    ----------
    cells : Cells
        Numbers or times, not all missing.
    stepped : bool
        Whether to keep to the step that the values have, if any. Times always do.
    context : Context
    n_bins : int, optional
        The number of states, beside the repeated values'. By default the column is
        smooth, with many states in each bin.
    """
    if (huge := ~cells.holes & (abs(cells.values) > _LARGEST_FITTED)).any():
        raise cells.error(huge, "is too large to model. Rescale the column")
    scale = Scale.of(cells, stepped)
    step = scale.step
    values, counts = np.unique(scale.counted(cells.seen), return_counts=True)
    floor, ceiling = np.array(_natural_bounds(values * scale.unit)) / scale.unit
    floor, ceiling = (np.ceil(floor), np.rint(ceiling)) if step else (floor, ceiling)
    if cells.clock in _TIME_RANGES:
        first, last = scale.counted(np.array(_TIME_RANGES[cells.clock]))
        floor, ceiling = min(first, values[0]), max(last, values[-1])

    if len(values) == 1 or (cells.clock and n_bins is None and is_discrete(counts)):
        atom = np.ones(len(values), bool)
    else:
        atom = _find_atoms(counts)
    parted = _partings(values, atom) & (n_bins is None)
    bins = _assign_bins(counts, atom, parted, n_bins)
    lower, upper, apart = _extents(values, atom, parted, bool(step))
    cuts = (np.diff(bins) > 0) | apart | _fine_cuts(counts, bins)
    below, above = _margins(values, atom, lower, upper, bool(step), floor, ceiling)
    inner = np.r_[lower[0], upper[:-1][cuts], lower[1:][cuts], upper[-1]]
    edges = np.unique(np.r_[below, inner, above])
    coarse = fine = _weighed(edges, values, counts, bins, atom, parted)

    if smooth := n_bins is None and (~atom).sum() > 1:
        fine = sloped(coarse, bool(step))
    repeated = _without_copies(values, counts, cells, scale, context)
    extents = None if step else (lower, upper)
    fine, repeats = with_repeats(coarse, fine, values, repeated, extents)
    states = fine_states(fine, values) if smooth else fine.bins
    groups = fine.bins[np.unique(states, return_index=True)[1]]
    # Each atom is a block, and so is each cluster.
    blocks = np.zeros(groups[-1] + 1, int)
    blocks[bins] = np.where(atom, -atom.cumsum(), np.r_[0, parted.cumsum()])
    blocks = np.unique(blocks[groups], return_inverse=True)[1]
    dim = default_size(int(counts[~atom].sum()), context.width) + atom.sum()
    dim = min(max(dim, groups[-1] + 1), len(values), len(groups))
    return Binned(
        tuple(fine.edges.tolist()),
        tuple(fine.weights.tolist()),
        tuple(states.tolist()),
        tuple(fine.holding(values[atom]).tolist()),
        *scale,
        bounds=tuple(values[[0, -1]].tolist()),
        repeats=() if step else tuple(repeats.tolist()),
        blocks=tuple(blocks.tolist()) if smooth else (),
        groups=tuple(groups.tolist()) if smooth else (),
        dim=int(dim) * bool(smooth),
    )


def _without_copies(
    values: np.ndarray, counts: np.ndarray, cells: Cells, scale: Scale, context: Context
) -> np.ndarray:
    """The values' counts, less what a table given twice or resampled has added."""
    if counts.max() > 1 and (originals := context.originals) is not None:
        own = scale.counted(cells.values[originals & ~cells.holes])
        return np.bincount(np.searchsorted(values, own), minlength=len(values))
    common = np.gcd.reduce(counts)
    return counts // common if common <= _FEW_COPIES else counts


def _weighed(
    edges: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    bins: np.ndarray,
    atom: np.ndarray,
    parted: np.ndarray,
) -> Pieces:
    """The pieces between ``edges``, with the rows that they hold or may yet."""
    piece = np.searchsorted(edges, values, side="right") - 1
    weights = np.bincount(piece, counts, len(edges) - 1)
    piece_bins = np.zeros(len(weights), int)
    piece_bins[piece] = bins
    for empty in np.flatnonzero(weights == 0):
        # An empty piece joins a neighbour's bin, and never dilutes an atom.
        after = int(np.searchsorted(piece, empty))
        sides = [i for i in (after - 1, after) if 0 <= i < len(values)]
        host = min(sides, key=atom.__getitem__)
        piece_bins[empty] = bins[host]
        if len(sides) == 1:
            weights[empty] = _MARGIN_WEIGHTS[abs(empty - piece[host]) - 1]
        elif not atom[host]:
            weights[empty] = _PARTED_WEIGHT if parted[after - 1] else _GAP_WEIGHT
    fixed = np.bincount(piece[~atom], minlength=len(weights)) == 0
    return Pieces(edges, weights, piece_bins, fixed)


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


def _assign_bins(
    counts: np.ndarray, atom: np.ndarray, parted: np.ndarray, n_bins: int | None
) -> np.ndarray:
    """Return each distinct value's bin. Atoms and partings cut them.

    ``n_bins`` have equal counts. The default's narrow towards the tails.
    """
    rest = np.where(atom, 0, counts)
    ranks = (rest.cumsum() - rest / 2) / max(rest.sum(), 1)
    if n_bins is None:
        ranks = arcsine(ranks)
        by_rows = np.clip(round(counts.sum() ** (1 / 3)), MIN_BINS, MAX_BINS)
        n_bins = int(min(by_rows, max(2, rest.sum() // 10)))
    bins = np.floor(n_bins * ranks)
    return np.r_[0, ((np.diff(bins) > 0) | atom[1:] | atom[:-1] | parted).cumsum()]


def _fine_cuts(counts: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Mark the cuts inside states, which let the density follow skew and tails."""
    total, totals = counts.sum(), np.bincount(states, counts)
    rank = counts.cumsum() - counts / 2
    inside = (rank - (totals.cumsum() - totals)[states]) / totals[states]
    n_pieces = np.maximum(totals // max(20, _PIECE_ROWS * np.sqrt(total)), 1)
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


def _spans(values: np.ndarray, atom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each gap, how far the ten values below it and the ten above it reach."""
    padded = np.pad(values, 10, mode="edge")
    down, up = values - padded[:-20], padded[20:] - values
    return np.where(atom, 0, down)[:-1], np.where(atom, 0, up)[1:]


def _partings(values: np.ndarray, atom: np.ndarray) -> np.ndarray:
    """Mark the gaps between clusters, even if one is far more spread than the other."""
    span = np.minimum(*_spans(values, atom))
    span[:_LEAST_CLUSTER] = span[-_LEAST_CLUSTER:] = 0
    with np.errstate(over="ignore"):
        ratios = np.divide(np.diff(values), span, out=0 * span, where=span > 0)
    parted = np.zeros(len(span), bool)
    parted[np.argsort(-ratios, kind="stable")[:_MOST_PARTINGS]] = True
    return parted & (ratios > _PARTING)


def _extents(
    values: np.ndarray, atom: np.ndarray, parted: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the interval that each value stands for, and where two do not meet."""
    own_lower = values - 0.5 if whole else values
    own_upper = values + 0.5 if whole else _just_above(values)
    gaps = np.diff(values)
    reach_up, reach_down = np.r_[gaps / 2, 0], np.r_[0, gaps / 2]
    reach_up[:-1][atom[1:]] *= 2
    reach_down[1:][atom[:-1]] *= 2

    # A gap far wider than the ten on either side separates two clusters.
    span_down, span_up = _spans(values, atom)
    span = np.maximum(span_down, span_up)
    wide = (gaps > 2 * span) & (span > 0)
    reach_up[:-1][wide] = reach_down[1:][wide] = span[wide] / 10
    for reach, own in (reach_up[:-1], span_down), (reach_down[1:], span_up):
        reach[parted] = np.minimum(own / 10, gaps / 3)[parted]
    wide |= parted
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
