"""A canonical tree hung from one edge, as a list of contractions."""

import functools
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import autoray as ar
import numpy as np
from numpy.typing import DTypeLike

from .. import kernels
from ..backends import Array, all_to_host, astype, contiguous, dtype_of, to_backend
from ..kernels import Program, Routes, Step, Tour
from .plan import hang, levels
from .state import TreeState, apply_on_axis
from .topology import Topology


def _batches(steps: list[Step]) -> list[list[int]]:
    groups = levels(
        [s[:3] for s in steps], lambda i: kernels.size_class(steps[i].shape)
    )
    return [group for level in groups for group in level.values()]


@dataclass(frozen=True, eq=False)
class Rooted:
    """Isometries ``(out, a, b)`` in the order of `hang`, under one unit matrix.

    That matrix is the last tensor, of shape ``(1, a, b)``. ``nodes`` has the
    topology's node for each of the others, and ``tables`` is as in ``TreeState``.
    ``source``, if known, is the same vector in the user's own numbers, which no change
    of gauge has rounded.
    """

    steps: list[Step]
    tensors: list[Array]
    nodes: list[int]
    tables: dict[int, Array] = field(default_factory=dict)
    source: TreeState | None = None

    @classmethod
    def from_state(cls, state: TreeState, edge: int | None = None) -> Rooted:
        """Hang ``state`` from ``edge``, by default one at its centre."""
        state = state.copy()
        root = state.canonize(None if edge is None else state.topology.ends[edge][0])
        *joins, top = hang(state.topology, root, edge)
        steps, tensors = [], []
        for out, a, b, node in joins:
            tensor = state.facing(node, top.b if node == root else out)
            if tensor.shape[1] > tensor.shape[2]:
                # The kernels' inner loop runs over the last axis.
                tensor, a, b = tensor.swapaxes(1, 2), b, a
            if node == root:
                rest, tensor = kernels.isometry(tensor)
            steps.append(Step(out, a, b, tuple(tensor.shape)))
            tensors.append(contiguous(tensor))
        tensors.append(contiguous(rest.T[None]))
        steps.append(Step(*top[:3], tuple(tensors[-1].shape)))
        return cls(steps, tensors, [join.node for join in joins], state.tables)

    def to_state(self) -> TreeState:
        """The same amplitudes on the original topology, with no gauge assumed."""
        legs = [[step.out, step.a, step.b] for step in self.steps[:-1]]
        legs[-1][0] = self.steps[-1].b
        tensors = self.tensors[:-1]
        tensors[-1] = apply_on_axis(self.tensors[-1][0].T, tensors[-1], 0)
        order = np.argsort(self.nodes)
        topology = Topology(legs[i] for i in order)
        return TreeState(topology, [tensors[i] for i in order], tables=self.tables)

    @functools.cached_property
    def _opened(self) -> dict[int, Rooted]:
        return {}

    def opened(self, leaf: int) -> Rooted:
        """The tree whose top carries an amplitude for each state of ``leaf``.

        The leaf's own edge is left with size one.
        """
        if leaf not in self._opened:
            hung = Rooted.from_state(self.to_state(), leaf)
            top, tables = hung.tensors[-1].swapaxes(0, 2), dict(self.tables)
            top = contiguous(
                apply_on_axis(tables.pop(leaf), top, 0) if leaf in tables else top
            )
            steps = [*hung.steps[:-1], hung.steps[-1]._replace(shape=tuple(top.shape))]
            self._opened[leaf] = Rooted(
                steps, [*hung.tensors[:-1], top], hung.nodes, tables
            )
        return self._opened[leaf]

    def ones(self, size: int, rows: int) -> Array:
        """A message of ones, in the tensors' dtype and on their device."""
        return ar.do("ones", (size, rows), like=self.like)

    def leaf_message(self, leaf: int, states: Array, holes: bool = False) -> Array:
        """The vectors of these ``states``, or with ``holes`` their densities."""
        if leaf not in self.tables:
            return kernels.one_hot(states, self.sizes[leaf], self.like, holes)
        vectors = kernels.look_up(self.tables[leaf], states)
        if not holes:
            return vectors
        vectors = vectors * (states >= 0)
        identity = ar.do("eye", len(vectors), like=vectors)[:, :, None]
        return vectors.conj()[:, None] * vectors + identity * (states < 0)

    def is_one_hot(self, edge: int) -> bool:
        return edge < self.n_leaves and edge not in self.tables

    def n_codes(self, leaf: int) -> int:
        return len(self.tables[leaf]) if leaf in self.tables else self.sizes[leaf]

    def leaf_weights(self, leaf: int, above: Array) -> Array:
        """``(codes, rows)`` squared amplitudes, from the vectors sent to a leaf."""
        if leaf in self.tables:
            above = self.tables[leaf] @ above
        return abs(above) ** 2

    def through(self, tables: Mapping[int, np.ndarray]) -> Rooted:
        """The same state, where a code picks a row of these tables on the states."""
        if not tables:
            return self
        rooted = self.astype(np.result_type(self.dtype, np.complex64))
        own = dict(rooted.tables)
        for site, table in tables.items():
            table = to_backend(table.astype(rooted.dtype), self.like)
            own[site] = table @ own[site] if site in own else table
        return Rooted(self.steps, rooted.tensors, self.nodes, own)

    def with_tensors(self, tensors: list[Array]) -> Rooted:
        return Rooted(self.steps, tensors, self.nodes, self.tables)

    def astype(self, dtype: DTypeLike) -> Rooted:
        if dtype == self.dtype:
            return self
        tables = {site: astype(table, dtype) for site, table in self.tables.items()}
        return replace(
            self, tensors=[astype(t, dtype) for t in self.tensors], tables=tables
        )

    def __iter__(self) -> Iterator[tuple[Step, Array]]:
        return zip(self.steps, self.tensors, strict=True)

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.tensors[0])

    @property
    def like(self) -> Array:
        """An array on the tensors' device."""
        return self.tensors[0]

    @property
    def row_bytes(self) -> int:
        """The memory of one row's messages, on all edges."""
        return self.dtype.itemsize * sum(self.sizes.values())

    @property
    def n_leaves(self) -> int:
        return len(self.steps) + 1

    @property
    def top(self) -> int:
        """The edge of size one that carries the amplitude."""
        return self.steps[-1].out

    @functools.cached_property
    def below(self) -> dict[int, tuple[Step, Array]]:
        """For each inner edge, the step and the tensor that make it."""
        return {step.out: (step, tensor) for step, tensor in self}

    @functools.cached_property
    def sizes(self) -> dict[int, int]:
        return {
            edge: size
            for step in self.steps
            for edge, size in zip(step[:3], step.shape, strict=True)
        }

    def compiled(self, keep: bool) -> Program:
        """The steps for the kernels. Only a backward pass must ``keep`` messages."""
        batches = functools.partial(_batches, self.steps)
        return Program.from_steps(self.steps, keep, batches, self.tables)

    @functools.cached_property
    def program(self) -> Program:
        return self.compiled(keep=False)

    @functools.cached_property
    def tour(self) -> Tour:
        return Tour.of(self.steps, self.program)

    @functools.cached_property
    def _routes(self) -> dict[bool, Routes]:
        return {}

    def routes(self, both_ways: bool) -> Routes:
        """For rows with holes. Their scores need only the way up."""
        if both_ways not in self._routes:
            found = Routes.of(self.steps, self.flat, self.tables, both_ways)
            self._routes[both_ways] = found
        return self._routes[both_ways]

    @functools.cached_property
    def flat(self) -> Array:
        return ar.do("concatenate", [tensor.ravel() for tensor in self.tensors])

    def in_schmidt_basis(self) -> tuple[Rooted, dict[int, Array]]:
        """The same state in each inner edge's Schmidt basis, and their weights."""
        weights = {self.top: self.ones(1, 1)[0].real}
        bases: dict[int, Array] = {}
        tensors = []
        for step, tensor in reversed(list(self)):
            if step.out in bases:
                tensor = apply_on_axis(bases.pop(step.out).T, tensor, 0)
            weighted = tensor * (weights[step.out] ** 0.5)[:, None, None]
            for axis, edge in ((1, step.a), (2, step.b)):
                if edge >= self.n_leaves:
                    matrix = weighted.swapaxes(0, axis).reshape(step.shape[axis], -1)
                    values, bases[edge] = kernels.principal(matrix @ matrix.conj().T)
                    weights[edge] = values.clip(0)
                    tensor = apply_on_axis(bases[edge].conj().T, tensor, axis)
            tensors.append(tensor)
        return self.with_tensors(tensors[::-1]), weights

    def truncated(
        self, size: Callable[[np.ndarray], int], spared: Collection[int] = ()
    ) -> TreeState:
        """The state with each bond cut to the ``size`` of its Schmidt weights."""
        rooted, weights = self.in_schmidt_basis()
        edges = [edge for edge in weights if edge not in spared]
        spectra = all_to_host([weights[edge] for edge in edges])
        kept = dict(zip(edges, map(size, spectra), strict=True))
        tensors = [
            tensor[tuple(slice(kept.get(edge)) for edge in step[:3])]
            for step, tensor in rooted
        ]
        return rooted.with_tensors(tensors).to_state()

    def messages(self, states: Array) -> dict[int, Array]:
        """Each edge's message from below, for complete ``(leaves, rows)`` states."""
        up = {leaf: self.leaf_message(leaf, row) for leaf, row in enumerate(states)}
        for step, tensor in self:
            up[step.out] = kernels.message(tensor, up[step.a], up[step.b])
        return up

    def environments(self) -> dict[int, Array]:
        """Each edge's ``[bra, ket]`` density from above, with all sites summed."""
        above, tensordot = (
            {self.top: self.ones(1, 1)},
            ar.get_namespace(self.like).tensordot,
        )
        for step, tensor in reversed(list(self)):
            ket = apply_on_axis(above[step.out], tensor, 0)
            bra = tensor.conj()
            above[step.a] = tensordot(bra, ket, ((0, 2), (0, 2)))
            above[step.b] = tensordot(bra, ket, ((0, 1), (0, 1)))
        return above


def trampoline[Result](visit: Generator[Any, Any, Result]) -> Result:
    """Run a recursion written as generators that yield their sub-calls.

    A chain of thousands of sites is deeper than Python's own stack. The generator
    must not be a closure: calling itself is a cycle, which keeps its arrays alive.
    """
    stack = [visit]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result
