"""A quantity's density in fine pieces: sloped inside its bins, and with its repeats."""

from typing import NamedTuple

import numpy as np

N_STATES = 512
"""About how many states a smooth column has."""

# Each costs two pieces.
_MOST_REPEATS = 4096
# A real value must be seen so often to be sampled as itself.
_REAL_REPEATS = 2
# A repeated whole value keeps this share of its count less this discount. The rest is
# spread over its piece. These are the pairs to choose from.
_KEPT = [(share, 1.0) for share in (0.25, 0.5, 0.75)] + [(1, d) for d in (1, 0.5, 0.05)]
# They must gain this many nats in all, beyond what chance gives.
_LEAST_GAIN = 5.0


class Pieces(NamedTuple):
    """Stretches between ``edges``, with the rows in each and its bin.

    ``fixed`` pieces are atoms, gaps and margins, which are never cut.
    """

    edges: np.ndarray
    weights: np.ndarray
    bins: np.ndarray
    fixed: np.ndarray

    def holding(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values, side="right") - 1

    def cut_at(self, cuts: np.ndarray) -> tuple[Pieces, np.ndarray]:
        """The same density on more pieces, and each one's old piece."""
        edges = np.union1d(self.edges, cuts)
        old = self.holding(edges[:-1])
        weights = self.weights[old] * (np.diff(edges) / np.diff(self.edges)[old])
        return Pieces(edges, weights, self.bins[old], self.fixed[old]), old


def arcsine(ranks: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1, on the scale where a basis resolves equally everywhere."""
    return np.arcsin(np.sqrt(ranks.clip(0, 1))) * (2 / np.pi)


def _slopes(pieces: Pieces) -> np.ndarray:
    """How much the log-density rises across each piece, by its neighbours'.

    It takes the gentler of its two sides, so a cliff or a peak tilts nothing.
    """
    widths, free = np.diff(pieces.edges), ~pieces.fixed
    logs = np.log(np.where(free, pieces.weights, 1)) - np.log(widths)
    rises = np.diff(logs) * (free[1:] & free[:-1])
    reach = widths[1:] / 2 + widths[:-1] / 2
    before = np.r_[0, rises * (widths[1:] / reach)]
    after = np.r_[rises * (widths[:-1] / reach), 0]
    return np.where(
        before * after > 0, np.where(abs(before) < abs(after), before, after), 0
    )


def sloped(pieces: Pieces, whole: bool) -> Pieces:
    """Cut into about ``N_STATES``, which are finest in the tails."""
    weights = pieces.weights * ~pieces.fixed
    spans = np.diff(arcsine(np.r_[0, weights.cumsum()] / weights.sum()))
    counts, widths = (
        np.ceil(N_STATES * spans).astype(int).clip(1),
        np.diff(pieces.edges),
    )
    old = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(old)) - (counts.cumsum() - counts)[old]) / counts[old]
    offsets = shares * widths[old]
    fine, old = pieces.cut_at(
        pieces.edges[old] + (np.floor(offsets) if whole else offsets)
    )
    middles = (fine.edges[:-1] + np.diff(fine.edges) / 2 - pieces.edges[old]) / widths[
        old
    ]
    weights = fine.weights * np.exp(_slopes(pieces)[old] * middles)
    totals = np.bincount(old, weights)[old]
    return fine._replace(
        weights=weights * pieces.weights[old] / (totals + (totals == 0))
    )


def _kept_counts(
    coarse: Pieces, fine: Pieces, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """How much of each whole value's count stays on it, by leaving one row out."""
    piece, own = coarse.holding(values), fine.holding(values)
    spread = fine.weights[own] / np.diff(fine.edges)[own] / coarse.weights[piece]
    totals = np.bincount(piece, counts)[piece]

    def kept(counts: np.ndarray, share: float, discount: float) -> np.ndarray:
        return share * (counts - discount) * (counts > 1)

    def score(*choice: float) -> float:
        rest = totals - np.bincount(piece, kept(counts, *choice))[piece]
        rest += kept(counts, *choice) - (left := kept(counts - 1, *choice)) - 0.5
        return float(counts @ np.log(left + rest.clip(0.5) * spread))

    best = max(_KEPT, key=lambda choice: score(*choice))
    return kept(counts, *best) * (score(*best) > score(0, 0) + _LEAST_GAIN)


def with_repeats(
    coarse: Pieces,
    fine: Pieces,
    values: np.ndarray,
    counts: np.ndarray,
    extents: tuple[np.ndarray, np.ndarray] | None,
) -> tuple[Pieces, np.ndarray]:
    """``fine`` with a piece for each value that recurs beyond chance, and those values.

    A whole value's piece is one step wide. A real one stands for its ``extents``, half
    way to its neighbours, as a rounded value does.
    """
    free = ~coarse.fixed[coarse.holding(values)]
    values, counts = values[free], counts[free]
    if not (counts > 1).any():
        return fine, values[:0]
    if extents is None:
        lower, upper = values - 0.5, values + 0.5
        kept = _kept_counts(coarse, fine, values, counts)
    else:
        lower, upper = (end[free] for end in extents)
        kept = counts * (counts >= _REAL_REPEATS)
    chosen = np.sort(np.argsort(-kept, kind="stable")[:_MOST_REPEATS])
    chosen = chosen[kept[chosen] > 0]
    if not len(chosen):
        return fine, values[:0]
    piece, n = coarse.holding(values), len(coarse.weights)
    taken = kept[chosen] / np.bincount(piece, counts)[piece[chosen]]
    fine = fine.cut_at(np.r_[lower[chosen], upper[chosen]])[0]
    # A repeated real value is one piece, however wide.
    after = np.searchsorted(lower[chosen], fine.edges) - 1
    edges = fine.edges[(after < 0) | (fine.edges >= upper[chosen][after])]
    starts = np.searchsorted(fine.edges, edges[:-1])
    weights, old = np.add.reduceat(fine.weights, starts), coarse.holding(edges[:-1])
    own = np.searchsorted(edges, lower[chosen])
    if extents is not None:
        weights[own] = 0
    # What a piece keeps for new values is never quite nothing.
    left = (1 - np.bincount(piece[chosen], taken, n)).clip(1e-6) * coarse.weights
    totals = np.bincount(old, weights, n)
    weights *= (left / (totals + (totals == 0)))[old]
    weights[own] += taken * coarse.weights[piece[chosen]]
    return Pieces(edges, weights, fine.bins[starts], fine.fixed[starts]), values[chosen]


def fine_states(pieces: Pieces, values: np.ndarray) -> np.ndarray:
    """Join pieces that hold next to nothing, and those past the values to the last."""
    lower, upper = pieces.edges[:-1], pieces.edges[1:]
    weights = pieces.weights * ~pieces.fixed
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    starts = np.diff(np.floor(N_STATES * arcsine(ranks))) > 0
    starts &= (upper[:-1] > values[0]) & (lower[1:] < values[-1]) & ~pieces.fixed[1:]
    # A bin may begin with a piece that has no weight, which cannot stand alone.
    new_bin = np.diff(pieces.bins) > 0
    starts &= ~(np.r_[True, new_bin[:-1]] & (pieces.weights[:-1] == 0))
    return np.r_[0, (starts | new_bin).cumsum()]
