"""A table of labels as the rows count it, with a model to fall back on."""

import numpy as np

from ..rows import Rows

# The least and the most of a row that each seen cell gives up.
_DISCOUNTS = 0.05, 0.95


def counted_table(rows: Rows, fallback: np.ndarray) -> np.ndarray:
    """Probabilities by absolute discounting (Ney, Essen and Kneser 1994).

    Each seen cell gives up a part of one row. What a label of the longest axis loses is
    spread over its unseen cells as ``fallback`` has it, which is overwritten.
    """
    rows = Rows.merged([rows])
    codes = np.pad(rows.codes, ((0, 0), (0, fallback.ndim - rows.codes.shape[1])))
    once, twice = ((rows.observations == count).sum() for count in (1, 2))
    discount = np.clip(once / max(once + 2 * twice, 1), *_DISCOUNTS)
    lost = discount * rows.weights / rows.observations.clip(1)
    axis = int(np.argmax(fallback.shape))
    by_label = np.moveaxis(fallback, axis, 0)
    spread = np.bincount(codes[:, axis], lost, len(by_label)) + _DISCOUNTS[0]
    fallback[tuple(codes.T)] = 0
    by_label += 1e-6 / fallback.size
    by_label *= (spread / by_label.sum((1, 2)))[:, None, None]
    fallback[tuple(codes.T)] += rows.weights - lost
    return fallback
