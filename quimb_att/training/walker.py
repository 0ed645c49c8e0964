"""Walk the centre over a tree's bonds, keeping the rows' messages current."""

from __future__ import annotations

from collections import deque

import numpy as np

from .. import kernels
from ..inference.chunks import by_leaf
from ..tree.state import TreeState
from ..tree.topology import Topology
from .pair import Branch, Half, Pair
from .rows import Rows
from .solver import Solver, Surroundings


class Walker:
    """A canonical state, a batch of rows, and the bond to update next.

    Each bond holds one message, which points at the centre, so a step costs
    the same whatever the size of the tree. The centre is at an end of ``bond``.

    Attributes
    ----------
    waiting : set[int]
        The bonds that the walk has not reached since the batch was loaded.
    changed : set[int]
        The nodes that were written to. Its reader empties it.
    """

    def __init__(self, state: TreeState, rng: np.random.Generator) -> None:
        self.state = state
        self.rng = rng
        topology = state.topology
        self.visited = dict.fromkeys(topology.bonds, 0)
        self.clock = 0
        self.bond = int(rng.choice(topology.bonds)) if topology.bonds else 0
        self.centre = topology.ends[self.bond][0]
        self.messages: dict[int, np.ndarray] = {}
        self.waiting: set[int] = set()
        self.changed = set(range(len(state.tensors)))
        self._placing: list[tuple[int, list[int], np.ndarray]] = []

    def load(self, batch: Rows) -> None:
        """Pass a new batch of complete rows to the centre."""
        topology = self.state.topology
        if self.state.centre != self.centre:
            # Moving it loses a start's spare directions, so only a sweep does.
            self.state.canonize(self.centre)
            self.changed.update(range(len(topology.legs)))
        like, real = self.state.tensors[0], np.finfo(self.state.dtype).dtype
        self.states = kernels.beside(by_leaf(batch.codes, topology.n_leaves), like)
        self.weights = kernels.beside((batch.weights / batch.total).astype(real), like)
        self.messages.clear()
        for node, edge in reversed(topology.descent(self.centre)):
            self.messages[edge] = self._half(node, edge).message()
        self.waiting = set(topology.bonds)

    def _branch(self, edge: int) -> Branch:
        if edge >= len(self.states):
            return Branch(edge, self.messages[edge], False)
        size, dtype = self.state.size(edge), self.state.dtype
        return Branch(edge, kernels.one_hot(self.states[edge], size, dtype), True)

    def _half(self, node: int, edge: int) -> Half:
        a, b = self.state.topology.others(node, edge)
        tensor = kernels.contiguous(self.state.facing(node, edge))
        return Half(tensor, self._branch(a), self._branch(b))

    def pair(self) -> Pair:
        """The two tensors on the current bond."""
        other = self.state.topology.across(self.centre, self.bond)
        halves = self._half(self.centre, self.bond), self._half(other, self.bond)
        return Pair(*halves, self.messages[self.bond])

    def improve_centre(self, solver: Solver) -> None:
        """Update the centre alone, which is all that a tree with no bond has."""
        branches = map(self._branch, self.state.topology.legs[self.centre])
        _, messages, sites = zip(*branches, strict=True)
        tensor = kernels.contiguous(self.state.tensors[self.centre])
        around = Surroundings(messages, sites, self.weights)
        self.state.tensors[self.centre] = solver(tensor, around)
        self.changed.add(self.centre)

    def _longest_waiting(self, pair: Pair) -> int:
        options: list[tuple[int, int, float, int]] = []
        for half in (pair.centre, pair.isometry):
            # Ties go onwards, away from the last bond, so a branch is finished.
            latest = max(self.visited.get(edge, 0) for edge in half.edges)
            options += [
                (self.visited[edge], latest, self.rng.random(), edge)
                for edge in half.edges
                if edge in self.visited
            ]
        return min(options)[-1] if options else self.bond

    def _towards_waiting(self) -> int:
        """The first bond on the way to the nearest one that waits."""
        topology = self.state.topology
        queue = deque(
            (edge, edge, node)
            for node in topology.ends[self.bond]
            for edge in topology.others(node, self.bond)
        )
        while True:
            first, edge, node = queue.popleft()
            if edge in self.waiting:
                return first
            if edge in self.visited:
                node = topology.across(node, edge)
                queue.extend(
                    (first, onward, node) for onward in topology.others(node, edge)
                )

    def advance(self, pair: Pair, direct: bool) -> None:
        """Put ``pair`` on the bond, and go to the neighbour that has waited longest.

        Rewiring leaves bonds behind that this walk takes several tours to find.
        With ``direct``, it heads for the nearest once no neighbour waits.
        """
        self.clock += 1
        self.visited[self.bond] = self.clock
        self.waiting.discard(self.bond)
        edges = (*pair.centre.edges, *pair.isometry.edges)
        if direct and self.waiting and self.waiting.isdisjoint(edges):
            target = self._towards_waiting()
        else:
            target = self._longest_waiting(pair)
        if target in pair.isometry.edges:
            pair = pair.shifted()
        topology = self.state.topology
        nodes = list(topology.ends[self.bond])
        if pair.centre.a.edge not in topology.legs[nodes[0]]:
            nodes.reverse()
        self._placing = [
            (node, [self.bond, *half.edges], half.tensor)
            for node, half in zip(nodes, (pair.centre, pair.isometry), strict=True)
        ]
        for node, legs, tensor in self._placing:
            topology.set_legs(node, legs)
            self.state.tensors[node] = tensor
        self.changed.update(nodes)
        self.messages[self.bond] = pair.message
        self.centre = self.state.centre = nodes[0]
        self.bond = target
        self._placing = []

    def salvage(self) -> TreeState:
        """A whole state, wherever in a step an interrupt fell."""
        legs, tensors = list(self.state.topology.legs), list(self.state.tensors)
        for node, edges, tensor in self._placing:
            legs[node], tensors[node] = edges, tensor
        return TreeState(Topology(legs), tensors)
