"""How low a row's log-probability is, beside those of rows with the same holes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..data.codes import spans
from ..tree.rooted import Rooted
from .forest import Forest

# Ordinary rows are scored so many times in all, two thirds of them with more holes.
_TRIALS = 3000
# Related cells say less together than apart. A site is paired with so many that follow
# it among the leaves, as long as that makes no more than so many pairs.
_PAIRS_A_SITE, _MOST_PAIRS = 4, 400
# An ordinary row counts as at most so many deviations out, since some are not ordinary.
_REACH = 4


def _drawn_in(values: np.ndarray) -> np.ndarray:
    low, middle, high = np.quantile(values, [0.16, 0.5, 0.84])
    reach = _REACH * max(high - low, 1.0) / 2
    return values.clip(middle - reach, middle + reach)


def _row_logs(forest: Forest, codes: np.ndarray, inside: np.ndarray) -> np.ndarray:
    # The model may give a row probability zero, but scores must stay finite.
    return (forest.code_log_prob(codes) + inside.sum(1)).clip(-1e6)


def _near_pairs(rooted: Rooted, width: int) -> np.ndarray:
    below = {leaf: [leaf] * (leaf < width) for leaf in range(rooted.n_leaves)}
    for out, a, b, _ in rooted.steps:
        below[out] = below.pop(a) + below.pop(b)
    order, reach = below[rooted.top], min(_PAIRS_A_SITE, _MOST_PAIRS // width)
    pairs = [(a, b) for i, a in enumerate(order) for b in order[i + 1 :][:reach]]
    return np.array(pairs, int).reshape(-1, 2)


def _features(seen: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.hstack([seen, seen[:, pairs].all(2)])


class Yardstick(NamedTuple):
    """The mean and variance of a log-probability, as sums over a row's observed cells.

    Each has an entry for each site, and then for each of the ``pairs`` of sites.
    Rows come as ``codes``, and each cell's ``log p(value | state)`` as ``inside``.
    """

    pairs: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(
        cls,
        forest: Forest,
        codes: np.ndarray,
        inside: np.ndarray,
        rng: np.random.Generator,
    ) -> Yardstick:
        """From ordinary rows that the trees were not trained on."""
        width = codes.shape[1]
        pairs = _near_pairs(forest.trees[0], width)
        rows = np.arange(_TRIALS) % len(codes)
        hidden = rng.random((_TRIALS, width)) < rng.uniform(-0.4, 0.8, (_TRIALS, 1))
        codes = np.where(hidden, -1, codes[rows]).astype(np.int16)
        logs = _row_logs(forest, codes, np.where(codes < 0, 0, inside[rows]))
        x = _features(codes >= 0, pairs).astype(float)
        solver = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T)
        # The later fits are not led astray by the strangest rows.
        means = solver @ logs
        for _ in range(2):
            errors = _drawn_in(logs - x @ means)
            means += solver @ errors
        return cls(pairs, means, nnls(x, errors**2)[0])


def standard_scores(
    usual: Yardstick, forest: Forest, codes: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """Each row's log-probability, in standard deviations above the mean."""
    # Some cells add no variance in the fit, but none is quite without.
    variances, width = usual.variances.copy(), codes.shape[1]
    floor = max(variances.sum() / width, 0.1) / 4
    variances[:width] = np.maximum(variances[:width], floor)
    scores = np.empty(len(codes))
    for rows in spans(len(codes), len(usual.means)):
        seen, logs = codes[rows] >= 0, _row_logs(forest, codes[rows], inside[rows])
        x = _features(seen, usual.pairs)
        scores[rows] = (logs - x @ usual.means) / np.sqrt((x @ variances).clip(floor))
    return scores
