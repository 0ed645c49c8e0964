"""The few contrasts of very many labels that the other sites depend on."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..rows import Rows
from .classes import indicators

# Rounds of subspace iteration. A relation that passes noise stands out after these.
_ROUNDS = 5
# Noise reaches its mean edge, and seldom this much further.
_PAST_NOISE = 1.15


def related_contrasts(
    rows: Rows,
    marginals: Sequence[np.ndarray],
    site: int,
    most: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """As ``contrast_table``, by correspondence analysis against all other sites.

    Of at most ``most``, it keeps those that correlate beyond chance, or else one.
    """
    sizes, roots = [*map(len, marginals)], np.sqrt(np.concatenate(marginals))
    own = np.repeat(np.arange(len(sizes)), sizes) == site
    cells = indicators(rows.codes, sizes) @ sparse.diags_array(1 / roots)
    weighted = sparse.diags_array(rows.weights / rows.total) @ cells[:, own]
    cross, ground = (weighted.T @ cells[:, ~own]).tocsr(), roots[own]
    span = rng.standard_normal((sizes[site], min(most, sizes[site] - 1)))
    for _ in range(_ROUNDS):
        span = (
            cross @ (cross.T @ (span - np.outer(ground, ground @ span))) + 1e-9 * span
        )
        span = np.linalg.qr(np.c_[ground, span])[0][:, 1:]
    reach = cross.T @ span
    squares, axes = np.linalg.eigh(reach.T @ reach)
    noise = np.sqrt(cross.shape).sum() ** 2 / rows.evidence
    kept = max(1, (squares > _PAST_NOISE * noise).sum())
    table = span @ axes[:, -kept:] / ground[:, None]
    return np.pad(table, ((0, 1), (0, 0))).astype(np.float32)
