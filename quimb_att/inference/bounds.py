"""Upper bounds on what any completion of a branch can contribute to a probability.

Each edge gets a matrix ``U`` with ``gain(x) * conj(m) @ m.T <= U`` in the order of
positive matrices, for the message ``m`` of every setting ``x`` of the sites below it.
The sum over all settings would do, and is the marginal. A join is far tighter: for
independent sites it is the maximum.
"""

from collections.abc import Sequence

import numpy as np

from .. import kernels
from ..backends import picked
from ..tree.rooted import Rooted
from .messages import Part

# A leaf's states are told apart in up to so many groups, as a tensor tries all pairs.
_GROUPS = 8
# Keeps a direction of no weight from being scaled up past what doubles can hold.
_FLOOR = 1e-6


def _leaf_bounds(rooted: Rooted, leaf: int, gains: np.ndarray) -> np.ndarray:
    """A few densities, such that each state's lies under one of them."""
    members = np.array_split(np.arange(len(gains)), min(_GROUPS, len(gains)))
    if leaf not in rooted.tables:
        inside = [np.isin(np.arange(len(gains)), own) for own in members]
        return (np.stack(inside, 1) * gains[:, None]).astype(rooted.dtype)
    bounds = []
    for own in members:
        rows = rooted.tables[leaf][own] * gains[own, None] ** 0.5
        # A row lies under the group's sum times its leverage in that sum.
        leverages = (abs(np.linalg.svd(rows, full_matrices=False)[0]) ** 2).sum(1)
        bounds.append(leverages.max() * rows.conj().T @ rows)
    return np.stack(bounds, -1)


def _join(densities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One density above all these, which is least where the ``weights`` are large.

    For two it is ``(A + B + abs(A - B)) / 2``.
    """
    if densities.ndim == 2:
        return densities.real.max(1, keepdims=True).astype(densities.dtype)
    roots = (weights + _FLOOR) ** 0.5
    stack = np.moveaxis(densities, -1, 0) * (scale := np.outer(roots, roots))
    while half := len(stack) // 2:
        first, second = stack[:half], stack[half : 2 * half]
        values, vectors = np.linalg.eigh(first - second)
        excess = vectors * values.clip(0)[:, None] @ vectors.conj().swapaxes(1, 2)
        stack = np.concatenate([second + excess, stack[2 * half :]])
    return (stack[0] / scale)[..., None]


def branch_bounds(
    rooted: Rooted, weights: dict[int, np.ndarray], gains: Sequence[np.ndarray]
) -> dict[int, tuple[np.ndarray, float]]:
    """Each edge's bound as one density of trace one, and the log of its scale.

    The tree is in the Schmidt basis, with these ``weights``. ``gains`` has a factor for
    each state of each leaf.
    """
    sets = {leaf: _leaf_bounds(rooted, leaf, own) for leaf, own in enumerate(gains)}
    bounds = {}

    def settle(edge: int, densities: np.ndarray, log: float) -> None:
        joined = _join(densities, weights.get(edge, np.ones(len(densities))))
        trace = max(float(Part(joined).diagonal().sum()), 1e-300)
        bounds[edge] = joined / trace, log + np.log(trace)

    for leaf, own in sets.items():
        settle(leaf, own, 0.0)
    for (out, a, b, _), tensor in rooted:
        (on_a, log_a), (on_b, log_b) = (
            (sets[edge], 0.0) if edge in sets else bounds[edge] for edge in (a, b)
        )
        from_a, from_b = np.indices((on_a.shape[-1], on_b.shape[-1])).reshape(2, -1)
        pairs = picked(on_a, from_a), picked(on_b, from_b)
        settle(out, kernels.sandwich(tensor, *pairs), log_a + log_b)
    return bounds
