"""The move: merge two tensors, split them another way, and reconnect the halves.

The public operators, training, ``disentangle`` and the conversions all run this.
A half has the bond as its first axis.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import autoray as ar
from quimb.tensor import decomp

from ..backends import Array, contiguous
from .state import TreeState, unit
from .topology import Topology
from .truncation import Truncation

PAIRINGS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
"""Orders of the branches ``a, b, c, d`` for ``ab|cd``, ``ac|bd`` and ``ad|bc``."""

MAX_MERGE = 2**26
"""The most entries that two merged tensors may have."""


class TooLargeError(ValueError):
    """A move would need a tensor past its limit."""


def merge(left: Array, right: Array) -> Array:
    """``sum(left[k, a, b] * right[k, c, d])`` as ``[a, b, c, d]``, for any rank."""
    matrix = left.reshape(len(left), -1).T @ right.reshape(len(right), -1)
    return matrix.reshape(*left.shape[1:], *right.shape[1:])


def unfold(merged: Array, order: Sequence[int], n_left: int = 2) -> Array:
    """A matrix with the first ``n_left`` axes of ``order`` as its rows."""
    rows = math.prod(merged.shape[axis] for axis in order[:n_left])
    return ar.do("transpose", merged, tuple(order)).reshape(rows, -1)


def split(
    merged: Array, order: Sequence[int], n_left: int = 2, **options: Any
) -> tuple[Array, Array]:
    """Undo `merge`, between the first ``n_left`` axes of ``order`` and the others.

    The ``options`` are those of quimb's ``array_split``.
    """
    # quimb compiles its SVD once for each memory layout.
    matrix = contiguous(unfold(merged, order, n_left))
    left, _, right = decomp.array_split(matrix, **options)
    shape = [merged.shape[axis] for axis in order]
    return left.T.reshape(-1, *shape[:n_left]), right.reshape(-1, *shape[n_left:])


def reconnect(
    state: TreeState, bond: int, centre: Array, isometry: Array, edges: Sequence[int]
) -> int:
    """Put two halves on ``bond``, and return the centre's node.

    ``edges`` are the centre's two other edges, and then the isometry's.
    """
    topology, legs, tensors = state.topology, state.topology.legs, state.tensors
    near, far = topology.ends[bond]
    if edges[0] not in legs[near]:
        near, far = far, near
    placed = [bond, *edges[:2]], [bond, *edges[2:]], centre, isometry
    legs[near], legs[far], tensors[near], tensors[far] = placed
    topology.follow_legs(near, far)
    state.centre = near
    return near


def compress(
    state: TreeState,
    truncation: Truncation,
    only: Iterable[int] | None = None,
    keep_norm: bool = True,
) -> None:
    """Truncate bonds one by one, each in the canonical form around it."""
    chosen = set(state.topology.bonds if only is None else only)
    options = truncation.options(state.tensors[0])
    for _, edge in state.topology.descent(0):
        if edge in chosen:
            node = state.move_centre(state.topology.ends[edge])
            rest, isometry = split(state.facing(node, edge), (0, 1, 2), 1, **options)
            rest, lost = unit(rest)
            state.centre = state.hand_over(node, edge, isometry, rest)
            if not keep_norm:
                state.exponent = state.exponent + lost


def _gather(
    state: TreeState, bond: int, pair: Sequence[int], truncation: Truncation, limit: int
) -> None:
    """Make the move on ``bond`` that puts the edges ``pair`` on the centre."""
    ends = state.topology.ends[bond]
    state.move_centre(ends)
    left, right = (state.facing(node, bond) for node in ends)
    if math.prod(shape := (*left.shape[1:], *right.shape[1:])) > limit:
        raise TooLargeError(
            f"The new structure needs a tensor of shape {shape}, past the limit of "
            f"{limit:,} entries."
        )
    edges = [edge for node in ends for edge in state.topology.others(node, bond)]
    order = sorted(range(4), key=lambda axis: edges[axis] not in pair)
    centre, isometry = split(merge(left, right), order, **truncation.options(left))
    reconnect(state, bond, unit(centre)[0], isometry, [edges[axis] for axis in order])


def restructure(
    state: TreeState,
    target: Topology,
    truncation: Truncation,
    limit: int,
    root: int = 0,
) -> TreeState:
    """The same vector on ``target``, assembled from its leaves to ``root``.

    The result has the node, edge and axis numbers of ``target``. No tensor on
    the way may have more than ``limit`` entries.
    """
    state = state.copy()
    topology = state.topology
    edge_of = {leaf: leaf for leaf in range(target.n_leaves)}
    # The target's node for each node that is in its final place.
    placed: dict[int, int] = {}

    def holder(edge: int) -> int:
        return next(node for node in topology.ends[edge] if node not in placed)

    for goal, up in reversed(target.descent(root)):
        children = (edge_of[edge] for edge in target.others(goal, up))
        # Carrying the subtree to the site crosses only cuts that a chain needs.
        fixed, moving = sorted(
            children, key=lambda e: (e >= target.n_leaves, state.size(e))
        )
        path = topology.path(holder(moving), [holder(fixed)])
        for edge, onward in zip(path, [*path[1:], fixed], strict=False):
            _gather(state, edge, (moving, onward), truncation, limit)
        node = holder(fixed)
        (edge_of[up],) = set(topology.legs[node]) - {fixed, moving}
        placed[node] = goal
    placed[holder(edge_of[target.legs[root][0]])] = root

    tensors = list(state.tensors)
    for node, goal in placed.items():
        axes = [topology.legs[node].index(edge_of[edge]) for edge in target.legs[goal]]
        tensors[goal] = ar.do("transpose", state.tensors[node], tuple(axes))
    centre = None if state.centre is None else placed[state.centre]
    return TreeState(target.copy(), tensors, centre, state.exponent, state.tables)
