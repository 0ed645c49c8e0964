"""Change the structure of a canonical state while keeping its vector."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import quimb.tensor as qtn

from ..limits import check_count
from .state import TreeState, unit
from .topology import NO_NODE, Topology

DEFAULT_CUTOFF = 1e-10
# The most entries that two merged tensors may have.
MAX_MERGE = 2**26


@dataclass(frozen=True)
class Truncation:
    """Which singular values a split keeps, in quimb's terms."""

    max_bond: int | None = None
    cutoff: float = DEFAULT_CUTOFF
    cutoff_mode: str = "rel"

    def __post_init__(self) -> None:
        if self.max_bond is not None:
            check_count("max_bond", self.max_bond)
        if not 0 <= self.cutoff < 1:
            raise ValueError(f"cutoff must be in [0, 1), not {self.cutoff!r}.")

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An isometry, and the rest of ``matrix`` at norm one."""
        cutoff = self.cutoff
        if self.cutoff_mode == "rel":
            # Rounding noise would otherwise count as rank, and grow every bond.
            cutoff = max(cutoff, 10 * float(np.finfo(matrix.dtype).eps))
        left, right = qtn.tensor_split(
            # quimb compiles its SVD once for each memory layout.
            qtn.Tensor(np.ascontiguousarray(matrix), ("left", "right")),
            ["left"],
            method="svd",
            absorb="right",
            max_bond=self.max_bond,
            cutoff=cutoff,
            cutoff_mode=self.cutoff_mode,
            get="arrays",
        )
        return left, unit(right)


def route(topology: Topology, start: int, goals: Collection[int]) -> list[int]:
    """The edges from ``start`` to the nearest goal, searching no farther."""
    came_by = {start: NO_NODE}
    queue = deque([start])
    while (node := queue.popleft()) not in goals:
        for edge in topology.legs[node]:
            neighbour = topology.across(node, edge)
            if neighbour != NO_NODE and neighbour not in came_by:
                came_by[neighbour] = edge
                queue.append(neighbour)
    edges = []
    while node != start:
        edges.append(came_by[node])
        node = topology.across(node, came_by[node])
    return edges[::-1]


def centre_on(state: TreeState, edge: int) -> tuple[int, int]:
    """Move the centre to the nearer end of a bond; return it and the other end."""
    centre = state.canonize() if state.centre is None else state.centre
    for step in route(state.topology, centre, state.topology.ends[edge]):
        centre = state.isometrize(centre, step)
    state.centre = centre
    return centre, state.topology.across(centre, edge)


def merge(state: TreeState, edge: int, limit: int) -> tuple[np.ndarray, list[int]]:
    """The centre tensor on both ends of ``edge``, and the edge on each axis."""
    ends = centre_on(state, edge)
    left, right = (state.facing(node, edge) for node in ends)
    if left[0].size * right[0].size > limit:
        raise ValueError(
            f"The new structure needs a tensor of shape "
            f"{left.shape[1:] + right.shape[1:]}, past the limit of {limit:,} "
            "entries. Truncate with a smaller max_bond or a larger cutoff."
        )
    outer = [e for node in ends for e in state.topology.others(node, edge)]
    return np.tensordot(left, right, (0, 0)), outer


def split(
    state: TreeState,
    edge: int,
    merged: np.ndarray,
    outer: Sequence[int],
    pair: Collection[int],
    truncation: Truncation,
) -> int:
    """Undo `merge` with the edges ``pair`` together on the new centre."""
    axes = sorted(range(4), key=lambda axis: outer[axis] in pair)
    merged = merged.transpose(axes)
    a, b, c, d = merged.shape
    isometry, centre = truncation.split(merged.reshape(a * b, c * d))
    first, second = state.topology.ends[edge]
    state.topology.set_legs(first, [outer[axes[0]], outer[axes[1]], edge])
    state.topology.set_legs(second, [edge, outer[axes[2]], outer[axes[3]]])
    state.tensors[first] = isometry.reshape(a, b, -1)
    state.tensors[second] = centre.reshape(-1, c, d)
    state.centre = second
    return second


def compress(
    state: TreeState, truncation: Truncation, only: Iterable[int] | None = None
) -> None:
    """Truncate bonds one by one, each in the canonical form around it."""
    chosen = set(state.topology.bonds if only is None else only)
    for _, edge in state.topology.descent(0):
        if edge in chosen:
            node, neighbour = centre_on(state, edge)
            tensor = state.facing(node, edge)
            isometry, rest = truncation.split(tensor.reshape(len(tensor), -1).T)
            state.set_facing(node, edge, isometry.T.reshape(-1, *tensor.shape[1:]))
            state.absorb(neighbour, edge, rest)
            state.centre = neighbour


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
        path = route(topology, holder(moving), [holder(fixed)])
        for edge, onward in zip(path, [*path[1:], fixed], strict=False):
            merged, outer = merge(state, edge, limit)
            split(state, edge, merged, outer, (moving, onward), truncation)
        node = holder(fixed)
        (edge_of[up],) = set(topology.legs[node]) - {fixed, moving}
        placed[node] = goal
    placed[holder(edge_of[target.legs[root][0]])] = root

    tensors = list(state.tensors)
    for node, goal in placed.items():
        axes = [topology.legs[node].index(edge_of[edge]) for edge in target.legs[goal]]
        tensors[goal] = state.tensors[node].transpose(axes)
    centre = None if state.centre is None else placed[state.centre]
    return TreeState(target.copy(), tensors, centre)
