"""Pass partly observed rows through a tree.

Densities square rounding errors, so all this is in double precision.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import Any

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, all_to_host, contiguous, picked, to_backend, to_host
from ..data.errors import RowError
from ..tree.rooted import Rooted, trampoline
from ..tree.state import to_front
from .chunks import by_leaf
from .messages import (
    BLANK,
    IDENTITY,
    VECTOR,
    Message,
    Part,
    code_weights,
    combine,
    groups,
)

DOUBTFUL = 1e-10
"""Rounding adds about 1e-14 to a trace, so one below this has few true digits."""

# Rows go in groups of one kind where a density costs a tensor more multiply-adds than
# this. Sorting them takes as long as it saves at bond 8, and is 7 times as fast at 25.
_GROUPED_WORK = 20_000


def double(rooted: Rooted) -> Rooted:
    return rooted.astype(np.result_type(rooted.dtype, float))


def row_bytes(rooted: Rooted, keep: bool) -> int:
    """The memory that ``Evidence`` may need for each row."""
    held = most = 0
    for out, a, b, (k, i, j) in rooted.steps:
        held += k if out == rooted.top else k * k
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
        self.rooted, self.rows = rooted, len(codes)
        states = by_leaf(codes, rooted.n_leaves)
        self.states = to_backend(states, rooted.like)
        self._every = np.arange(self.rows)
        self._grouped = rooted.density_work > _GROUPED_WORK
        #: By edge, whether each row has a hole below it.
        self.holes = dict(enumerate(states < 0))
        self.up: dict[int, Message] = {}
        xp, least = ar.get_namespace(rooted.like), rooted.ones(1, self.rows)[0].real
        for (out, a, b, _), tensor in rooted:
            self.holes[out] = self.holes[a] | self.holes[b]
            from_a, from_b = self.message(a), self.message(b)
            seen = (from_a.kinds != IDENTITY) | (from_b.kinds != IDENTITY)
            self.up[out] = BLANK
            if len(rows := self._rows(seen)):
                sides, last = (tensor, from_a, from_b), out == rooted.top
                self.up[out], trace = combine(*sides, rows, self.rows, last)
                least = xp.minimum(least, trace)
            if not keep:
                self.up.pop(a, None), self.up.pop(b, None)
        log_prob = self.up[rooted.top].logs + 0 * least
        self.log_prob, self._least = all_to_host([log_prob, least])
        self.doubtful = self._least < DOUBTFUL

    def _rows(self, wanted: bool | np.ndarray) -> np.ndarray:
        """The rows to work on, if these are wanted."""
        if isinstance(wanted, bool):
            return self._every[: wanted * self.rows]
        return (
            np.flatnonzero(wanted) if self._grouped else self._rows(bool(wanted.any()))
        )

    def message(self, edge: int) -> Message:
        if edge in self.up:
            return self.up[edge]
        if (count := np.count_nonzero(holes := self.holes[edge])) == self.rows:
            return BLANK
        mixed = bool(count) and not self._grouped
        part = Part(self.rooted.leaf_message(edge, self.states[edge], mixed), not mixed)
        if count and self._grouped:
            return Message({VECTOR: part}, np.where(holes, IDENTITY, VECTOR))
        return Message.of(part)

    def _by_row(
        self,
        message: Message,
        edge: int,
        rows: np.ndarray,
        weights: Callable[[Part], Array],
    ) -> Array:
        """The ``weights`` of an edge's parts, with these ``rows`` on the last axis."""
        own, size = groups(message.kinds, rows), self.rooted.sizes[edge]
        parts = [weights(message.part(some, size, self.rooted.like)) for some in own]
        if len(parts) == 1:
            return parts[0]
        joined = ar.do("concatenate", parts, axis=-1)
        return picked(joined, np.concatenate(own).argsort())

    def log_weights(self) -> np.ndarray:
        """``log_prob`` shared out between the states of the top edge."""
        if self.rooted.sizes[top := self.rooted.top] == 1:
            return self.log_prob[:, None]
        shares = to_host(self._by_row(self.up[top], top, self._every, Part.diagonal)).T
        with np.errstate(divide="ignore"):
            return self.log_prob[:, None] + np.log(shares.clip(0))

    def _start(self) -> Message:
        return Message.of(Part(self.rooted.ones(1, self.rows), True))

    def _descend(
        self, wanted: Mapping[int, Any], diagonal: Callable[[int], bool]
    ) -> Iterator[tuple[int, Message, Array]]:
        """Each edge's message from above and its trace, for its ``wanted`` rows."""
        above = {self.rooted.top: self._start()}
        for (out, a, b, _), tensor in reversed(list(self.rooted)):
            parent = above.pop(out, None)
            for edge, sibling, axis in ((a, b, 1), (b, a, 2)):
                if parent is not None and len(rows := self._rows(wanted[edge])):
                    sides = to_front(tensor, axis), parent, self.message(sibling)
                    message, trace = combine(*sides, rows, self.rows, diagonal(edge))
                    if edge >= self.rooted.n_leaves:
                        above[edge] = message
                    yield edge, message, trace

    def _hole_weights(self, leaf: int, above: Message) -> Array:
        """``(codes, holes)`` probabilities, for the rows that lack this cell."""
        holes = np.flatnonzero(self.holes[leaf])
        return self._by_row(
            above, leaf, holes, partial(code_weights, self.rooted, leaf)
        )

    def posteriors(self) -> list[np.ndarray]:
        """For each leaf, the ``(holes, states)`` probabilities of its missing cells."""
        rooted = self.rooted
        tables = [
            rooted.ones(0, rooted.n_codes(i)).real for i in range(rooted.n_leaves)
        ]
        for edge, above, _ in self._descend(self.holes, rooted.is_one_hot):
            if edge < rooted.n_leaves:
                tables[edge] = self._hole_weights(edge, above).clip(0).T
        return all_to_host(tables)

    def without_each(self) -> tuple[np.ndarray, np.ndarray]:
        """``(rows, leaves)`` log-probabilities with one more cell summed out.

        They come with the rows for which any of them is doubtful.
        """
        n_leaves, like = self.rooted.n_leaves, self.rooted.like
        every = dict.fromkeys(self.holes, True)
        logs, least = [like] * n_leaves, self.rooted.ones(1, self.rows)[0].real
        for edge, above, trace in self._descend(every, lambda edge: edge < n_leaves):
            least = ar.do("minimum", least, trace)
            if edge < n_leaves:
                logs[edge] = above.logs + 0 * least
        *logs, least = all_to_host([*logs, least])
        # Complete rows send only vectors, whose rounding errors are not squared.
        limit = np.where(self.holes[self.rooted.top], DOUBTFUL, DOUBTFUL**2)
        return np.stack(logs, 1), np.minimum(least, self._least) < limit

    def _visit(
        self, states: Array, uniforms: Array, edge: int, above: Message
    ) -> Generator[Any, Message, Message]:
        """Draw the holes below ``edge`` into ``states``, and send up the result."""
        rooted = self.rooted
        if edge < rooted.n_leaves:
            holes = np.flatnonzero(self.holes[edge])
            weights = contiguous(self._hole_weights(edge, above))
            states[edge][holes] = kernels.choose(weights, uniforms[edge][holes])
            return Message.of(Part(rooted.leaf_message(edge, states[edge]), True))
        (_, a, b, _), tensor = rooted.below[edge]
        sent = {a: self.message(a), b: self.message(b)}
        for child, sibling, axis in ((a, b, 1), (b, a, 2)):
            if len(rows := self._rows(self.holes[child])):
                sides = to_front(tensor, axis), above, sent[sibling]
                down = combine(*sides, rows, self.rows, rooted.is_one_hot(child))[0]
                sent[child] = yield self._visit(states, uniforms, child, down)
        return combine(tensor, sent[a], sent[b], self._every, self.rows)[0]

    def complete(self, uniforms: np.ndarray) -> np.ndarray:
        """The rows with each hole drawn from its exact joint conditional."""
        states, uniforms = ar.do("copy", self.states), to_backend(uniforms, self.states)
        trampoline(self._visit(states, uniforms, self.rooted.top, self._start()))
        return to_host(states).T
