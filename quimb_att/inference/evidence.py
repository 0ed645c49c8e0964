"""Pass partly observed rows through a tree.

A subtree that every row observes sends a vector. One that no row observes
sends the identity, because its tensors are isometries. Only the others need a
density. Densities square rounding errors, so all this is in double precision.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import (
    Array,
    all_to_host,
    astype,
    contiguous,
    dtype_of,
    to_backend,
    to_host,
)
from ..data.errors import RowError
from ..tree.rooted import Rooted, trampoline
from ..tree.state import to_front
from .chunks import by_leaf

DOUBTFUL = 1e-10
"""Rounding adds about 1e-14 to a trace, so one below this has few true digits."""

# Up to this size, all the products of a table's columns are formed at once.
_PAIRED_SIZE = 64


class Message(NamedTuple):
    """A density (see ``kernels.density``), or a vector if ``pure``."""

    array: Array
    pure: bool = False

    def density(self) -> Array:
        if self.pure:
            return self.array.conj()[:, None] * self.array
        return self.array


def combine(
    tensor: Array, a: Message, b: Message, diagonal: bool = False
) -> tuple[Message, Array]:
    """The message out of the first axis at trace one, and its trace before."""
    if a.pure and b.pure:
        vector = kernels.message(tensor, a.array, b.array, rescale=False)
        squares = (vector * vector.conj()).real
        if not diagonal:
            trace = squares.sum(0)
            return Message(vector * _inverse(trace) ** 0.5, True), trace
        out = astype(squares, dtype_of(tensor))
    else:
        if a.pure:
            tensor, a, b = tensor.swapaxes(1, 2), b, a
        out = kernels.sandwich(tensor, a.array, b.array, diagonal, b.pure)
    trace = (out.real if diagonal else _diagonal(out)).sum(0).clip(0)
    out *= _inverse(trace)
    return Message(out), trace


def _diagonal(density: Array) -> Array:
    return density.real.diagonal(0, 0, 1).T


def _inverse(trace: Array) -> Array:
    return (trace > 1e-300) / trace.clip(1e-300)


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
    # Each table's site has a full density, and one at a time a weight for each code.
    shapes = [table.shape for table in rooted.tables.values()]
    leaves += sum(size**2 for _, size in shapes) + max(
        (n for n, _ in shapes), default=0
    )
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
    doubtful : ndarray
        True where rounding may have swamped a row's answers: see ``conditioning``.
    """

    def __init__(self, rooted: Rooted, codes: np.ndarray, keep: bool) -> None:
        self.rooted = rooted
        states = by_leaf(codes, rooted.n_leaves)
        self.states = to_backend(states, rooted.like)
        self.rows = len(codes)
        holes: Any = states < 0
        self.has_holes = dict(enumerate(holes.any(1).tolist()))
        self.all_holes = dict(enumerate(holes.all(1).tolist()))
        self.up: dict[int, Message] = {}
        xp, least = ar.get_namespace(rooted.like), rooted.ones(1, self.rows)[0].real
        log_prob = 0 * least
        for (out, a, b, _), tensor in rooted:
            self.has_holes[out] = self.has_holes[a] or self.has_holes[b]
            self.all_holes[out] = self.all_holes[a] and self.all_holes[b]
            if not self.all_holes[out]:
                self.up[out], trace = combine(tensor, self.message(a), self.message(b))
                if not keep:
                    self.up.pop(a, None), self.up.pop(b, None)
                least = xp.minimum(least, trace)
                with np.errstate(divide="ignore"):
                    log_prob += xp.log(trace)
        self.log_prob, least = all_to_host([log_prob, least])
        self.doubtful = least < DOUBTFUL

    def message(self, edge: int) -> Message:
        if edge in self.up:
            return self.up[edge]
        if self.all_holes[edge]:
            return Message(self.rooted.ones(self.rooted.sizes[edge], self.rows))
        leaf = self.rooted.leaf_message(edge, self.states[edge], self.has_holes[edge])
        return Message(leaf, not self.has_holes[edge])

    def log_weights(self) -> np.ndarray:
        """``log_prob`` shared out between the states of the top edge."""
        if self.rooted.sizes[self.rooted.top] == 1:
            return self.log_prob[:, None]
        shares = to_host(_diagonal(self.up[self.rooted.top].density())).T
        with np.errstate(divide="ignore"):
            return self.log_prob[:, None] + np.log(shares.clip(0))

    def _start(self) -> Message:
        return Message(self.rooted.ones(1, self.rows), True)

    def _down(
        self, tensor: Array, above: Message, edge: int, sibling: Message
    ) -> Message:
        one_hot = edge < self.rooted.n_leaves and edge not in self.rooted.tables
        return combine(tensor, above, sibling, one_hot)[0]

    def _hole_weights(self, leaf: int, above: Message) -> Array:
        """``(codes, holes)`` probabilities, for the rows that lack this cell."""
        array = above.array[..., self.states[leaf] < 0]
        if leaf not in self.rooted.tables:
            return array.real
        if above.pure:
            return self.rooted.leaf_weights(leaf, contiguous(array))
        table = self.rooted.tables[leaf]
        if table.shape[1] > _PAIRED_SIZE:
            weights = 0 * table[:, :1].real
            for column, row in zip(table.T, array, strict=True):
                weights = weights + (column.conj()[:, None] * (table @ row)).real
            return weights
        pairs = (table.conj()[:, :, None] * table[:, None]).reshape(len(table), -1)
        return (pairs @ array.reshape(pairs.shape[1], -1)).real

    def posteriors(self) -> list[np.ndarray]:
        """For each leaf, the ``(holes, states)`` probabilities of its missing cells."""
        above = {self.rooted.top: self._start()}
        for (out, a, b, _), tensor in reversed(list(self.rooted)):
            parent = above.pop(out, None)
            for edge, sibling, axis in ((a, b, 1), (b, a, 2)):
                if parent is not None and self.has_holes[edge]:
                    facing = to_front(tensor, axis)
                    above[edge] = self._down(
                        facing, parent, edge, self.message(sibling)
                    )
        tables = [
            self._hole_weights(leaf, above[leaf]).clip(0).T
            if leaf in above
            else self.rooted.ones(0, self.rooted.n_codes(leaf)).real
            for leaf in range(self.rooted.n_leaves)
        ]
        return all_to_host(tables)

    def _visit(
        self, states: Array, uniforms: Array, edge: int, above: Message
    ) -> Generator[Any, Message, Message]:
        """Draw the holes below ``edge`` into ``states``, and send up the result."""
        rooted = self.rooted
        if edge < rooted.n_leaves:
            weights, holes = (
                contiguous(self._hole_weights(edge, above)),
                states[edge] < 0,
            )
            states[edge][holes] = kernels.choose(weights, uniforms[edge][holes])
            return Message(rooted.leaf_message(edge, states[edge]), True)
        (_, a, b, _), tensor = rooted.below[edge]
        from_a, from_b = self.message(a), self.message(b)
        if self.has_holes[a]:
            to_a = self._down(to_front(tensor, 1), above, a, from_b)
            from_a = yield self._visit(states, uniforms, a, to_a)
        if self.has_holes[b]:
            to_b = self._down(to_front(tensor, 2), above, b, from_a)
            from_b = yield self._visit(states, uniforms, b, to_b)
        return combine(tensor, from_a, from_b)[0]

    def complete(self, uniforms: np.ndarray) -> np.ndarray:
        """The rows with each hole drawn from its exact joint conditional."""
        states, uniforms = ar.do("copy", self.states), to_backend(uniforms, self.states)
        trampoline(self._visit(states, uniforms, self.rooted.top, self._start()))
        return to_host(states).T
