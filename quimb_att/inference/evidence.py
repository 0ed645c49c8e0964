"""Pass partly observed rows through a tree.

A subtree that every row observes sends a vector. One that no row observes
sends the identity, because its tensors are isometries. Only the others need a
density. Densities square rounding errors, so all this is in double precision.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from .. import kernels
from ..data.errors import RowError
from ..tree.rooted import Rooted, trampoline
from .chunks import by_leaf

# A conditional probability below this is rounding error around zero.
_ROUNDING = 1e-14
TO_A, TO_B = (1, 0, 2), (2, 0, 1)


class Message(NamedTuple):
    """A density (see ``kernels.density``), or a vector if ``pure``."""

    array: np.ndarray
    pure: bool = False

    def density(self) -> np.ndarray:
        if self.pure:
            return self.array.conj()[:, None] * self.array
        return self.array


def combine(
    tensor: np.ndarray, a: Message, b: Message, diagonal: bool = False
) -> tuple[Message, np.ndarray]:
    """The message out of the first axis at trace one, and its trace before."""
    if a.pure and b.pure:
        vector = kernels.message(tensor, a.array, b.array, rescale=False)
        squares = vector.real**2 + vector.imag**2
        if not diagonal:
            trace = squares.sum(0)
            return Message(vector * _inverse(trace) ** 0.5, True), trace
        out = squares.astype(tensor.dtype)
    else:
        if a.pure:
            tensor, a, b = tensor.transpose(0, 2, 1), b, a
        out = kernels.sandwich(tensor, a.array, b.array, diagonal, b.pure)
    trace = (out.real.sum(0) if diagonal else np.einsum("iir->r", out.real)).clip(0)
    out *= _inverse(trace)
    return Message(out), trace


def _inverse(trace: np.ndarray) -> np.ndarray:
    return (trace > 1e-300) / np.maximum(trace, 1e-300)


def double(rooted: Rooted) -> Rooted:
    return rooted.astype(np.result_type(rooted.dtype, float))


def row_bytes(rooted: Rooted, keep: bool) -> int:
    """The memory that ``Evidence`` may need for each row."""
    held = most = 0
    for _, a, b, (k, i, j) in rooted.steps:
        held += k * k
        most = max(most, held)
        if not keep:
            held -= i * i * (a >= rooted.n_leaves) + j * j * (b >= rooted.n_leaves)
    leaves = sum(rooted.sizes[leaf] for leaf in range(rooted.n_leaves))
    return 24 * most + (32 if keep else 4) * leaves


def refuse_impossible(possible: np.ndarray) -> None:
    if not possible.all():
        row = int(np.argmin(possible))
        where = f" in row {row}" if len(possible) > 1 else ""
        raise RowError(
            f"The evidence{where} is impossible: the model gives it probability zero.",
            row,
        )


class Evidence:
    """The upward messages of some rows, and what follows from them.

    Only the passes back down need it to ``keep`` them.

    Attributes
    ----------
    log_prob : ndarray
        Of each row's observed cells.
    possible : ndarray
        False where that probability is zero to within rounding.
    """

    def __init__(self, rooted: Rooted, codes: np.ndarray, keep: bool) -> None:
        self.rooted = rooted
        states = by_leaf(codes, rooted.n_leaves)
        self.states = kernels.beside(states, rooted.like)
        self.rows = len(codes)
        holes: Any = states < 0
        self.has_holes = dict(enumerate(holes.any(1).tolist()))
        self.all_holes = dict(enumerate(holes.all(1).tolist()))
        self.up: dict[int, Message] = {}
        log_prob = np.zeros_like(rooted.like, float, shape=(self.rows,))
        least = log_prob + 1
        for (out, a, b, _), tensor in rooted:
            self.has_holes[out] = self.has_holes[a] or self.has_holes[b]
            self.all_holes[out] = self.all_holes[a] and self.all_holes[b]
            if not self.all_holes[out]:
                self.up[out], trace = combine(tensor, self.message(a), self.message(b))
                if not keep:
                    self.up.pop(a, None), self.up.pop(b, None)
                least = np.minimum(least, trace)
                with np.errstate(divide="ignore"):
                    log_prob += np.log(trace)
        self.log_prob, least = kernels.all_to_host([log_prob, least])
        self.possible = least > _ROUNDING

    def message(self, edge: int) -> Message:
        if edge in self.up:
            return self.up[edge]
        size, dtype = self.rooted.sizes[edge], self.rooted.dtype
        if self.all_holes[edge]:
            return Message(self.rooted.ones(size, self.rows))
        leaf = kernels.one_hot(self.states[edge], size, dtype)
        return Message(leaf, not self.has_holes[edge])

    def log_weights(self) -> np.ndarray:
        """``log_prob`` shared out between the states of the top edge."""
        if self.rooted.sizes[self.rooted.top] == 1:
            return self.log_prob[:, None]
        density = self.up[self.rooted.top].density()
        with np.errstate(divide="ignore"):
            shares = np.log(np.einsum("iir->ri", density.real).clip(0))
        return self.log_prob[:, None] + kernels.to_host(shares)

    def _start(self) -> Message:
        return Message(self.rooted.ones(1, self.rows), True)

    def _down(
        self, tensor: np.ndarray, above: Message, edge: int, sibling: Message
    ) -> Message:
        return combine(tensor, above, sibling, edge < self.rooted.n_leaves)[0]

    def posteriors(self) -> list[np.ndarray]:
        """For each leaf, the ``(rows, states)`` probabilities of its cell."""
        above = {self.rooted.top: self._start()}
        for (out, a, b, _), tensor in reversed(list(self.rooted)):
            parent = above.pop(out, None)
            for edge, sibling, axes in ((a, b, TO_A), (b, a, TO_B)):
                if parent is not None and self.has_holes[edge]:
                    facing = tensor.transpose(axes)
                    above[edge] = self._down(
                        facing, parent, edge, self.message(sibling)
                    )
        tables = []
        for leaf in range(self.rooted.n_leaves):
            table = self.message(leaf).array.real
            if leaf in above:
                table = np.where(self.states[leaf] < 0, above[leaf].array.real, table)
            tables.append(table.clip(0).T)
        return kernels.all_to_host(tables)

    def _visit(
        self, states: np.ndarray, uniforms: np.ndarray, edge: int, above: Message
    ) -> Generator[Any, Message, Message]:
        """Draw the holes below ``edge`` into ``states``, and send up the result."""
        rooted = self.rooted
        if edge < rooted.n_leaves:
            weights = kernels.contiguous(above.array.real)
            drawn = kernels.choose(weights, uniforms[edge])
            states[edge] = np.where(states[edge] < 0, drawn, states[edge])
            return Message(
                kernels.one_hot(states[edge], len(weights), rooted.dtype), True
            )
        (_, a, b, _), tensor = rooted.below[edge]
        from_a, from_b = self.message(a), self.message(b)
        if self.has_holes[a]:
            to_a = self._down(tensor.transpose(TO_A), above, a, from_b)
            from_a = yield self._visit(states, uniforms, a, to_a)
        if self.has_holes[b]:
            to_b = self._down(tensor.transpose(TO_B), above, b, from_a)
            from_b = yield self._visit(states, uniforms, b, to_b)
        return combine(tensor, from_a, from_b)[0]

    def complete(self, uniforms: np.ndarray) -> np.ndarray:
        """The rows with each hole drawn from its exact joint conditional."""
        states, uniforms = (
            self.states.copy(),
            kernels.beside(uniforms, self.rooted.like),
        )
        trampoline(self._visit(states, uniforms, self.rooted.top, self._start()))
        return kernels.to_host(states).T
