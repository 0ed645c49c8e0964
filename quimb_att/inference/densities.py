"""`Evidence` as array expressions, for a GPU: all rows at once, on full densities."""

from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, all_to_host, contiguous, picked, to_backend, to_host
from ..tree.rooted import Rooted, trampoline
from ..tree.state import to_front
from .chunks import by_leaf
from .evidence import Evidence, double
from .messages import Part, code_weights, contract


class _Message(NamedTuple):
    """A part at trace one, and the logarithm of the scale that was taken out."""

    part: Part
    logs: Any = 0.0


class DenseEvidence(Evidence):
    """A branch with no hole in any row sends vectors, and a blank one the identity."""

    @staticmethod
    def prepared(rooted: Rooted, both_ways: bool) -> tuple[Rooted, int]:
        held = most = 0
        for out, a, b, (k, i, j) in rooted.steps:
            held += k if out == rooted.top else k * k
            most = max(most, held)
            if not both_ways:
                held -= i * i * (a >= rooted.n_leaves) + j * j * (b >= rooted.n_leaves)
        leaves = sum(rooted.sizes[leaf] for leaf in range(rooted.n_leaves))
        # Each table's site has a density, and one at a time a weight for each code.
        shapes = [table.shape for table in rooted.tables.values()]
        leaves += sum(size**2 for _, size in shapes)
        leaves += max((n for n, _ in shapes), default=0)
        return double(rooted), 24 * most + (32 if both_ways else 4) * leaves

    def _ascend(self, keep: bool) -> None:
        rooted, states = self.rooted, by_leaf(self.codes, self.rooted.n_leaves)
        self._states = to_backend(states, rooted.like)
        self._holes = states < 0
        # By edge, whether any cell below it is missing, and whether any is not.
        self._open = dict(enumerate(self._holes.any(1).tolist()))
        self._seen = dict(enumerate((~self._holes.all(1)).tolist()))
        self._up: dict[int, _Message] = {}
        self._least = rooted.ones(1, len(self.codes))[0].real
        for (out, a, b, _), tensor in rooted:
            self._open[out] = self._open[a] or self._open[b]
            self._seen[out] = self._seen[a] or self._seen[b] or out == rooted.top
            if self._seen[out]:
                sides = self._from_below(a), self._from_below(b)
                self._up[out] = self._sent(tensor, *sides, out == rooted.top, True)
            if not keep:
                self._up.pop(a, None), self._up.pop(b, None)

    def _fetched(self, arrays: list[Array]) -> list[np.ndarray]:
        *found, self.least = all_to_host([*arrays, self._least])
        return found

    def _sent(
        self, tensor: Array, a: _Message, b: _Message, diagonal: bool, watched: bool
    ) -> _Message:
        part, traces, logs = contract(tensor, a.part, b.part, diagonal)
        if watched:
            self._least = ar.do("minimum", self._least, traces)
        return _Message(part, a.logs + b.logs + logs)

    def _from_below(self, edge: int) -> _Message:
        rooted = self.rooted
        if edge in self._up:
            return self._up[edge]
        if not self._seen[edge]:
            return _Message(Part(rooted.ones(rooted.sizes[edge], len(self.codes))))
        mixed = self._open[edge]
        array = rooted.leaf_message(edge, self._states[edge], mixed)
        return _Message(Part(array, not mixed))

    def _start(self) -> _Message:
        return _Message(Part(self.rooted.ones(1, len(self.codes)), True))

    def _descend(
        self, wanted: Mapping[int, bool], diagonal: Callable[[int], bool], watched: bool
    ) -> Iterator[tuple[int, _Message]]:
        """The message from above to each ``wanted`` leaf."""
        above = {self.rooted.top: self._start()}
        for (out, a, b, _), tensor in reversed(list(self.rooted)):
            for edge, sibling, axis in ((a, b, 1), (b, a, 2)):
                if wanted[edge]:
                    sides = (
                        to_front(tensor, axis),
                        above[out],
                        self._from_below(sibling),
                    )
                    above[edge] = self._sent(*sides, diagonal(edge), watched)
                    if edge < self.rooted.n_leaves:
                        yield edge, above.pop(edge)
            above.pop(out, None)

    def _hole_weights(self, leaf: int, above: _Message) -> Array:
        """``(codes, holes)`` probabilities, for the rows that lack this cell."""
        array, pure = above.part
        part = Part(picked(array, np.flatnonzero(self._holes[leaf])), pure)
        return code_weights(self.rooted, leaf, part)

    def log_weights(self) -> np.ndarray:
        self._ascend(keep=False)
        part, logs = self._up[self.rooted.top]
        shares, scales = self._fetched([part.diagonal().T, logs[:, None]])
        with np.errstate(divide="ignore"):
            return scales + np.log(shares.clip(0))

    def without_each(self) -> np.ndarray:
        self._ascend(keep=True)
        n_leaves, every = self.rooted.n_leaves, dict.fromkeys(self._open, True)
        found = dict(self._descend(every, lambda edge: edge < n_leaves, True))
        return np.stack(self._fetched([found[i].logs for i in range(n_leaves)]), 1)

    def posteriors(self) -> list[np.ndarray]:
        self._ascend(keep=True)
        rooted, sites = self.rooted, range(self.codes.shape[1])
        tables = [rooted.ones(0, rooted.n_codes(site)).real for site in sites]
        for leaf, above in self._descend(self._open, rooted.is_one_hot, False):
            tables[leaf] = self._hole_weights(leaf, above).clip(0).T
        return self._fetched(tables)

    def _visit(
        self, states: Array, uniforms: Array, edge: int, above: _Message
    ) -> Generator[Any, _Message, _Message]:
        """Draw the holes below ``edge`` into ``states``, and send up the result."""
        rooted = self.rooted
        if edge < rooted.n_leaves:
            holes = np.flatnonzero(self._holes[edge])
            weights = contiguous(self._hole_weights(edge, above))
            states[edge][holes] = kernels.choose(weights, uniforms[edge][holes])
            return _Message(Part(rooted.leaf_message(edge, states[edge]), True))
        (_, a, b, _), tensor = rooted.below[edge]
        sent = {a: self._from_below(a), b: self._from_below(b)}
        for child, sibling, axis in ((a, b, 1), (b, a, 2)):
            if self._open[child]:
                sides = to_front(tensor, axis), above, sent[sibling]
                down = self._sent(*sides, rooted.is_one_hot(child), False)
                sent[child] = yield self._visit(states, uniforms, child, down)
        return self._sent(tensor, sent[a], sent[b], False, False)

    def complete(self, rng: np.random.Generator) -> np.ndarray:
        self._ascend(keep=True)
        states = ar.do("copy", self._states)
        uniforms = to_backend(rng.random(self._holes.shape), states)
        trampoline(self._visit(states, uniforms, self.rooted.top, self._start()))
        self._fetched([])
        return to_host(states).T[:, : self.codes.shape[1]]
