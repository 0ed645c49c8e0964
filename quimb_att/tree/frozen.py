"""Branches whose shape and isometries a search must leave as they are."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..backends import Array, astype, to_backend, to_host
from .state import TreeState
from .topology import NO_NODE, Topology


def read_groups(groups: Any) -> list[tuple[Hashable, ...]]:
    """The option ``frozen``, as a list of tuples."""
    groups = () if groups is None else groups
    members = list(groups) if isinstance(groups, Iterable) else [groups]
    for group in members:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise TypeError(
                f"frozen takes groups of sites, as in [(0, 1, 2)], not {groups!r}."
            )
    return list(map(tuple, members))


def _branch(topology: Topology, leaves: set[int]) -> list[tuple[int, int]] | None:
    """The nodes that hold just these leaves, with their edges up, children first."""
    outside = next(leaf for leaf in range(topology.n_leaves) if leaf not in leaves)
    root = topology.ends[outside][0]
    counts = dict.fromkeys(leaves, 1)
    nodes = []
    for node, up in [*reversed(topology.descent(root)), (root, outside)]:
        a, b = topology.others(node, up)
        if a in counts and b in counts:
            counts[up] = counts[a] + counts[b]
            nodes.append((node, up))
    return nodes if len(nodes) == len(leaves) - 1 else None


def _is_isometry(tensor: Array) -> bool:
    rows = to_host(tensor).reshape(len(tensor), -1)
    error = abs(rows @ rows.conj().T - np.eye(len(rows))).max()
    return bool(error < 100 * np.finfo(rows.dtype).eps)


@dataclass(frozen=True, eq=False)
class Frozen:
    """For each frozen node, children first: its edges ``(up, a, b)`` and isometry."""

    legs: dict[int, list[int]] = field(default_factory=dict)
    tensors: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        state: TreeState,
        sites: Sequence[Hashable],
        groups: Iterable[Iterable[Hashable]],
    ) -> Frozen:
        """The branches of ``state`` that hold these groups of sites."""
        topology, leaf_of = state.topology, {site: i for i, site in enumerate(sites)}
        ups: dict[int, int] = {}
        for group in groups:
            if unknown := [site for site in group if site not in leaf_of]:
                raise ValueError(f"frozen names {unknown[0]!r}, which is not a site.")
            leaves = {leaf_of[site] for site in group}
            if len(leaves) < 2:
                continue
            whole = list(enumerate([NO_NODE] * len(topology.legs)))
            nodes = _branch(topology, leaves) if len(leaves) < len(sites) else whole
            if nodes is None:
                raise ValueError(
                    f"The frozen sites {group} are not one branch of the tree. Make "
                    "them one with from_data(structure=...), or see tn.bipartitions()."
                )
            ups |= nodes
        if not ups:
            return cls()
        free = set(range(len(topology.legs))) - ups.keys()
        if not free:
            raise ValueError("The frozen branches leave no tensor free to change.")
        order = [node for node, _ in topology.descent(min(free))[::-1] if node in ups]
        # A QR factorisation may flip the signs of what is an isometry already.
        if not all(_is_isometry(state.facing(node, ups[node])) for node in order):
            state = state.normalised(min(free))
        return cls(
            {node: [ups[node], *topology.others(node, ups[node])] for node in order},
            {node: state.facing(node, ups[node]) for node in order},
        )

    def __bool__(self) -> bool:
        return bool(self.legs)

    @property
    def bonds(self) -> set[int]:
        """The bonds inside the branches, and those that they hang from."""
        return {legs[0] for legs in self.legs.values()}

    @property
    def edges(self) -> set[int]:
        """Those bonds, and the branches' sites."""
        return {edge for legs in self.legs.values() for edge in legs}

    def nearest_free(self, topology: Topology, node: int) -> int:
        while node in self.legs:
            node = topology.across(node, self.legs[node][0])
        return node

    def restore(self, state: TreeState) -> TreeState:
        """``state`` projected onto the branches' isometries, canonical at norm one.

        That is the same vector, if only the branches' gauge has changed.
        """
        centre = state.topology.middle() if state.centre is None else state.centre
        state = state.normalised(self.nearest_free(state.topology, centre))
        if not self:
            return state
        own = {
            node: astype(to_backend(tensor, state.tensors[0]), state.dtype)
            for node, tensor in self.tensors.items()
        }

        def project(state: TreeState) -> None:
            for node, legs in self.legs.items():
                tensor = state.facing(node, legs[0])
                if state.topology.others(node, legs[0]) != legs[1:]:
                    tensor = tensor.swapaxes(1, 2)
                rows = own[node].reshape(len(own[node]), -1)
                rest = rows.conj() @ tensor.reshape(len(tensor), -1).T
                state.absorb(state.topology.across(node, legs[0]), legs[0], rest)
                state.topology.legs[node], state.tensors[node] = list(legs), own[node]

        project(state)
        # What the projection lost has spoilt the gauge, and mending it turns bases.
        state = state.salvaged().normalised(state.centre)
        project(state)
        return state
