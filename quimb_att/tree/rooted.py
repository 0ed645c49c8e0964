"""A canonical tree hung from one edge, as a list of contractions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..kernels import (
    Program,
    Step,
    all_to_host,
    contiguous,
    isometry,
    message,
    one_hot,
    principal,
)
from .state import TreeState, apply_on_axis
from .topology import Topology


@dataclass(frozen=True, eq=False)
class Rooted:
    """Isometries ``(out, a, b)``, children first, under one unit matrix.

    That matrix is the last tensor, of shape ``(1, a, b)``. It sits on an edge
    of the topology, which stays its ``b``, while ``a`` and ``out`` are new
    edges. ``nodes`` has the topology's node for each of the other tensors.
    """

    steps: list[Step]
    tensors: list[np.ndarray]
    nodes: list[int]

    @classmethod
    def from_state(cls, state: TreeState, edge: int | None = None) -> Rooted:
        """Hang ``state`` from ``edge``, by default one at its centre."""
        state = state.copy()
        topology = state.topology
        root = state.canonize(state.centre if edge is None else topology.ends[edge][0])
        if edge is None:
            edge = max(topology.legs[root])
        steps, tensors, nodes = [], [], []
        for node, out in [*reversed(topology.descent(root)), (root, edge)]:
            tensor = state.facing(node, out)
            a, b = topology.others(node, out)
            if tensor.shape[1] > tensor.shape[2]:
                # The kernels' inner loop runs over the last axis.
                tensor, a, b = tensor.transpose(0, 2, 1), b, a
            steps.append(Step(out, a, b, tensor.shape))
            tensors.append(contiguous(tensor))
            nodes.append(node)
        rest, tensors[-1] = isometry(tensors[-1])
        tensors.append(rest.T[None].copy())
        new = len(topology.ends)
        steps[-1] = steps[-1]._replace(out=new, shape=tensors[-2].shape)
        steps.append(Step(new + 1, new, edge, tensors[-1].shape))
        return cls(steps, tensors, nodes)

    def to_state(self) -> TreeState:
        """The same amplitudes on the original topology, with no gauge assumed."""
        legs = [[step.out, step.a, step.b] for step in self.steps[:-1]]
        legs[-1][0] = self.steps[-1].b
        tensors = self.tensors[:-1]
        tensors[-1] = apply_on_axis(self.tensors[-1][0].T, tensors[-1], 0)
        order = np.argsort(self.nodes)
        return TreeState(Topology(legs[i] for i in order), [tensors[i] for i in order])

    @functools.cached_property
    def _opened(self) -> dict[int, Rooted]:
        return {}

    def opened(self, leaf: int) -> Rooted:
        """The tree whose top carries an amplitude for each state of ``leaf``.

        The leaf's own edge is left with size one.
        """
        if leaf not in self._opened:
            hung = Rooted.from_state(self.to_state(), leaf)
            top = contiguous(hung.tensors[-1].transpose(2, 1, 0))
            steps = [*hung.steps[:-1], hung.steps[-1]._replace(shape=top.shape)]
            self._opened[leaf] = Rooted(steps, [*hung.tensors[:-1], top], hung.nodes)
        return self._opened[leaf]

    def ones(self, size: int, rows: int) -> np.ndarray:
        """A message of ones, on the tensors' device."""
        ones = np.zeros_like(self.like, shape=(size, rows))
        ones[:] = 1
        return ones

    def with_tensors(self, tensors: list[np.ndarray]) -> Rooted:
        return Rooted(self.steps, tensors, self.nodes)

    def astype(self, dtype: DTypeLike) -> Rooted:
        return self.with_tensors([t.astype(dtype, copy=False) for t in self.tensors])

    def __iter__(self) -> Iterator[tuple[Step, np.ndarray]]:
        return zip(self.steps, self.tensors, strict=True)

    @property
    def dtype(self) -> np.dtype:
        return self.tensors[0].dtype

    @property
    def like(self) -> np.ndarray:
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
    def below(self) -> dict[int, tuple[Step, np.ndarray]]:
        """For each inner edge, the step and the tensor that make it."""
        return {step.out: (step, tensor) for step, tensor in self}

    @functools.cached_property
    def sizes(self) -> dict[int, int]:
        return {
            edge: size
            for step in self.steps
            for edge, size in zip(step[:3], step.shape, strict=True)
        }

    @functools.cached_property
    def program(self) -> Program:
        return Program.from_steps(self.steps, self.n_leaves, keep=False)

    @functools.cached_property
    def flat(self) -> np.ndarray:
        return np.concatenate([tensor.ravel() for tensor in self.tensors])

    def in_schmidt_basis(self) -> tuple[Rooted, dict[int, np.ndarray]]:
        """The same state in each inner edge's Schmidt basis, and their weights."""
        weights = {self.top: np.ones(1, np.finfo(self.dtype).dtype)}
        bases: dict[int, np.ndarray] = {}
        tensors = []
        for step, tensor in reversed(list(self)):
            if step.out in bases:
                tensor = apply_on_axis(bases.pop(step.out).T, tensor, 0)
            weighted = tensor * np.sqrt(weights[step.out])[:, None, None]
            for axis, edge in ((1, step.a), (2, step.b)):
                if edge >= self.n_leaves:
                    matrix = weighted.swapaxes(0, axis).reshape(step.shape[axis], -1)
                    values, bases[edge] = principal(matrix @ matrix.conj().T)
                    weights[edge] = np.maximum(values, 0)
                    tensor = apply_on_axis(bases[edge].conj().T, tensor, axis)
            tensors.append(tensor)
        return self.with_tensors(tensors[::-1]), weights

    def truncated(self, size: Callable[[np.ndarray], int]) -> TreeState:
        """The state with each bond cut to the ``size`` of its Schmidt weights."""
        rooted, weights = self.in_schmidt_basis()
        spectra = all_to_host(list(weights.values()))
        kept = dict(zip(weights, map(size, spectra), strict=True))
        tensors = [
            tensor[tuple(slice(kept.get(edge)) for edge in step[:3])]
            for step, tensor in rooted
        ]
        return rooted.with_tensors(tensors).to_state()

    def messages(self, states: np.ndarray) -> dict[int, np.ndarray]:
        """Each edge's message from below, for complete ``(leaves, rows)`` states."""
        up = {
            leaf: one_hot(states[leaf], self.sizes[leaf], self.dtype)
            for leaf in range(self.n_leaves)
        }
        for step, tensor in self:
            up[step.out] = message(tensor, up[step.a], up[step.b])
        return up

    def environments(self) -> dict[int, np.ndarray]:
        """Each edge's ``[bra, ket]`` density from above, with all sites summed."""
        above = {self.top: np.ones((1, 1), self.dtype)}
        for step, tensor in reversed(list(self)):
            ket = apply_on_axis(above[step.out], tensor, 0)
            bra = tensor.conj()
            above[step.a] = np.tensordot(bra, ket, ((0, 2), (0, 2)))
            above[step.b] = np.tensordot(bra, ket, ((0, 1), (0, 1)))
        return above


def trampoline(visit: Generator[Any, Any, Any]) -> Any:
    """Run a recursion written as generators that yield their sub-calls.

    A chain of thousands of sites is deeper than Python's own stack. The generator
    must not be a closure: calling itself is a cycle, which keeps its arrays alive.
    """
    stack, result = [visit], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result
