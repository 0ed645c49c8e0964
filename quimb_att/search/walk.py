"""The one walk: at each bond, improve two tensors and keep their best pairing."""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from ..backends import Array, contiguous
from ..tree.moves import MAX_MERGE, PAIRINGS, reconnect
from ..tree.state import TreeState
from .objective import Objective
from .pair import Branch, Half, Merged, Message, Pair
from .scores import Choice, Selection

# With no bond, one step is a whole sweep, which would gain too little to go on.
_ROUNDS_ALONE = 3


class Walk:
    """A canonical state, and the bond to update next.

    Each bond holds one message, which points at the centre, so a step costs the same
    whatever the size of the tree. The centre goes on to the neighbouring bond that has
    waited longest.

    Parameters
    ----------
    state : TreeState
        The walk changes it in place.
    rng : numpy.random.Generator
        Picks the first bond, and breaks ties.
    frozen : collection of int
        The bonds that it never goes to.
    revisit : bool
        Rewiring leaves bonds behind that take several tours to find. If this is set,
        every bond on those tours is updated again. If not, the centre heads for the
        nearest bond that waits, and only passes through the others.
    most_entries : int
        A bond whose merged tensor would be larger is improved, but not rewired.

    Attributes
    ----------
    bond : int
    waiting : set of int
        The bonds that the walk has not reached since ``begin``.
    """

    def __init__(
        self,
        state: TreeState,
        rng: np.random.Generator,
        frozen: Collection[int] = (),
        revisit: bool = False,
        most_entries: int = MAX_MERGE,
    ) -> None:
        self.state, self._rng = state, rng
        self._revisit, self._most_entries = revisit, most_entries
        free = [bond for bond in state.topology.bonds if bond not in frozen]
        self._last_visit, self._steps = dict.fromkeys(free, 0), 0
        self.bond = int(rng.choice(free)) if free else 0
        self._centre = state.topology.ends[self.bond][0] if free else state.canonize()
        self.waiting: set[int] = set()
        self._waiting_leaves: set[int] = set()
        self._messages: dict[int, Message] = {}
        self._changed = set(range(len(state.tensors)))

    def note_changes(self) -> None:
        """Take it that others have written to any node."""
        self._changed.update(range(len(self.state.tensors)))

    def take_changes(self) -> set[int]:
        """The nodes that were written to since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def begin(self, objective: Objective) -> None:
        """Start a sweep for ``objective``."""
        self.follow(objective)
        self.waiting = set(self._last_visit)
        self._waiting_leaves = set(self.state.tables)

    def follow(self, objective: Objective) -> None:
        """Go on for ``objective``, by passing its messages to the centre."""
        topology = self.state.topology
        if self.state.centre != self._centre:
            # Moving it loses a start's spare directions, so only a sweep does.
            self.note_changes()
            self.state.canonize(self._centre)
        self._objective = objective
        self._messages.clear()
        for node, edge in reversed(topology.descent(self._centre)):
            tensor, a, b = self._half(node, edge)
            self._messages[edge] = objective.message(tensor, a.message, b.message)

    def step(
        self, selection: Selection | None, held: Collection[int] = ()
    ) -> Choice | None:
        """Update the next bond, if there is one.

        Only a ``selection`` rewires it, and only if it is not ``held``.
        """
        objective = self._objective
        if not self._last_visit:
            self._improve_leaves()
            for _ in range(_ROUNDS_ALONE if self.state.tables else 1):
                self._improve_alone()
                self._waiting_leaves = set(self.state.tables)
                self._improve_leaves()
            return None
        while not self._revisit and self.bond not in self.waiting:
            self._advance(self._pair())
        self._improve_leaves()
        other = self.state.topology.across(self._centre, self.bond)
        if not self._waiting_leaves.isdisjoint(self.state.topology.legs[other]):
            self._place(self._pair().shifted())
            self._improve_leaves()
        pair = self._pair()
        truncation, improved = objective.truncation(pair), objective.improve(pair)
        if isinstance(improved, Merged):
            current = objective.refit(improved.split(PAIRINGS[0], truncation))
        elif isinstance(improved, Pair):
            current = improved
        else:
            raise TypeError(
                "improve must return a Pair, or pair.merged().holding(tensor), "
                f"not {type(improved).__name__}."
            )
        choice = Choice(current)
        small = math.prod(current.merged_shape) <= self._most_entries
        if selection and small and self.bond not in held:
            merged = improved if isinstance(improved, Merged) else current.merged()
            choice = selection.choose(objective, current, merged, truncation, self._rng)
        self._advance(choice.pair)
        return choice

    def _branch(self, edge: int) -> Branch:
        if edge >= self.state.topology.n_leaves:
            return Branch(edge, self._messages[edge])
        if (table := self.state.tables.get(edge)) is not None:
            return Branch(edge, self._objective.leaf_message(edge, table))
        return Branch(edge, self._objective.site_message(edge, self.state.size(edge)))

    def _half(self, node: int, edge: int) -> Half:
        a, b = self.state.topology.others(node, edge)
        tensor = self.state.facing(node, edge)
        if tensor.shape[1] > tensor.shape[2]:
            # The kernels' inner loop runs over the last axis.
            tensor, a, b = tensor.swapaxes(1, 2), b, a
        return Half(contiguous(tensor), self._branch(a), self._branch(b))

    def _pair(self) -> Pair:
        other = self.state.topology.across(self._centre, self.bond)
        halves = self._half(self._centre, self.bond), self._half(other, self.bond)
        return Pair(*halves, self._objective.message, self._messages[self.bond])

    def _improve_alone(self) -> None:
        edge = self.state.topology.legs[self._centre][0]
        tensor, a, b = self._half(self._centre, edge)
        messages = self._branch(edge).message, a.message, b.message
        tensor = self._objective.improve_alone(tensor, messages)
        self.state.set_facing(self._centre, edge, self._as_stored(tensor, edge, a.edge))
        self._changed.add(self._centre)

    def _as_stored(self, tensor: Array, edge: int, second: int) -> Array:
        """A centre with these first two edges, in the order of ``facing``."""
        swapped = second != self.state.topology.others(self._centre, edge)[0]
        return tensor.swapaxes(1, 1 + swapped)

    def _improve_leaves(self) -> None:
        """Improve the tables on the centre, each once in a sweep."""
        state, node = self.state, self._centre
        for site in sorted(
            self._waiting_leaves.intersection(state.topology.legs[node])
        ):
            half = self._half(node, site)
            table, tensor = self._objective.improve_leaf(site, state.tables[site], half)
            state.set_leaf(site, table, self._as_stored(tensor, site, half.a.edge))
            self._waiting_leaves.remove(site)

    def _longest_waiting(self, pair: Pair) -> int:
        options: list[tuple[int, int, float, int]] = []
        for half in (pair.centre, pair.isometry):
            # Ties go onwards, away from the last bond, so a branch is finished.
            latest = max(self._last_visit.get(edge, 0) for edge in half.edges)
            options += [
                (self._last_visit[edge], latest, self._rng.random(), edge)
                for edge in half.edges
                if edge in self._last_visit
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
            if edge in self._last_visit:
                node = topology.across(node, edge)
                queue.extend(
                    (first, onward, node) for onward in topology.others(node, edge)
                )

    def _advance(self, pair: Pair) -> None:
        """Put ``pair`` on the bond, with its centre beside the bond that comes next."""
        self._steps += 1
        self._last_visit[self.bond] = self._steps
        self.waiting.discard(self.bond)
        edges = (*pair.centre.edges, *pair.isometry.edges)
        if not self._revisit and self.waiting and self.waiting.isdisjoint(edges):
            target = self._towards_waiting()
        else:
            target = self._longest_waiting(pair)
        if target in pair.isometry.edges:
            pair = pair.shifted()
        self._place(pair)
        self.bond = target

    def _place(self, pair: Pair) -> None:
        edges = (*pair.centre.edges, *pair.isometry.edges)
        self._messages[self.bond] = pair.message
        self._changed.update(self.state.topology.ends[self.bond])
        tensors = pair.centre.tensor, pair.isometry.tensor
        self._centre = reconnect(self.state, self.bond, *tensors, edges)
