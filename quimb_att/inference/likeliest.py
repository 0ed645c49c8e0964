"""The likeliest rows of states, by a beam that widens until bounds prove them.

Max-product does not apply, since a bond is summed before the amplitude is squared.
"""

import time
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..backends import picked, to_host
from ..data.codes import distinct_rows
from ..tree.rooted import Rooted, trampoline
from ..tree.state import to_front
from .bounds import branch_bounds
from .evidence import double
from .likelihood import evidence_log_prob
from .messages import Part, code_weights, contract

_FIRST_WIDTH, _WIDENING, _LEAST_WIDENING, _MOST_BYTES = 32, 6, 1.5, 1 << 30
# A state with less of its site's density is what rounding leaves of an impossible one.
_ROUNDING = 1e-14
# Log-probabilities this close are a tie.
_TIE = 1e-9


class Found(NamedTuple):
    """Rows of states, best first. No other row scores above ``ceiling``."""

    codes: np.ndarray
    scores: np.ndarray
    ceiling: float


class _Scaled(NamedTuple):
    """The messages of a beam's rows, and the log of each one's scale."""

    part: Part
    logs: np.ndarray

    def __call__(self, rows: np.ndarray) -> _Scaled:
        array, pure = self.part
        return _Scaled(Part(picked(array, rows), pure), self.logs[rows])


def _through(tensor: np.ndarray, a: _Scaled, b: _Scaled, diagonal: bool) -> _Scaled:
    part, _, logs = contract(tensor, a.part, b.part, diagonal)
    return _Scaled(part, a.logs + b.logs + logs)


class _Beam:
    """A search of one tree, which sets its sites in turn and keeps the best bounds."""

    _ceiling: float

    def __init__(self, rooted: Rooted, gains: Sequence[np.ndarray]) -> None:
        rooted = double(Rooted.from_state(rooted.to_state().mapped(to_host)))
        self.rooted, weights = rooted.in_schmidt_basis()
        self.gains = [*gains, *[np.zeros(1)] * (rooted.n_leaves - len(gains))]
        self.bounds = branch_bounds(self.rooted, weights, [*map(np.exp, self.gains)])

    @property
    def row_bytes(self) -> int:
        """A row holds its states, and a density for each edge above its next site."""
        rooted, held = self.rooted, {self.rooted.top: 0}
        for out, a, b, (k, i, j) in reversed(rooted.steps):
            held[a], held[b] = (held[out] + 2 * k * k + size**2 for size in (i, j))
        most = max(held[i] + 2 * rooted.n_codes(i) for i in range(rooted.n_leaves))
        return 16 * (most + 2 * rooted.n_leaves)

    def _set(self, leaf: int, above: _Scaled) -> tuple[np.ndarray, _Scaled]:
        weights = code_weights(self.rooted, leaf, above.part)
        logs = np.log(weights * (weights > _ROUNDING)) + self.gains[leaf][:, None]
        scores = (logs + above.logs).ravel()
        kept = np.flatnonzero(scores > self._floor)
        if len(kept) > self._width:
            kept = kept[np.argpartition(-scores[kept], self._width)]
            self._ceiling = max(self._ceiling, scores[kept[self._width]])
            kept = kept[: self._width]
        # An empty beam has nothing to pass on, so the best row goes through.
        states, parents = divmod(
            kept if len(kept) else scores.argmax()[None], logs.shape[1]
        )
        self._trail.append((leaf, states, parents))
        part = Part(self.rooted.leaf_message(leaf, states), True)
        return parents, _Scaled(part, self.gains[leaf][states])

    def _visit(self, edge: int, above: _Scaled) -> Generator[Any, Any, Any]:
        """Set the sites below ``edge``. Returns each new row's old row and message."""
        rooted = self.rooted
        if edge < rooted.n_leaves:
            return self._set(edge, above)
        (_, a, b, _), tensor = rooted.below[edge]
        density, log = self.bounds[b]
        bound = _Scaled(Part(density), np.array([log]))(np.zeros(len(above.logs), int))
        to_a = _through(to_front(tensor, 1), above, bound, rooted.is_one_hot(a))
        first, from_a = yield self._visit(a, to_a)
        to_b = _through(to_front(tensor, 2), above(first), from_a, rooted.is_one_hot(b))
        second, from_b = yield self._visit(b, to_b)
        return first[second], _through(tensor, from_a(second), from_b, False)

    def run(self, width: int, floor: float) -> tuple[np.ndarray, float]:
        """Rows that may score above ``floor``, and a bound on all the others."""
        self._width, self._floor, self._ceiling = width, floor, floor
        self._trail: list[tuple[int, np.ndarray, np.ndarray]] = []
        start = _Scaled(Part(self.rooted.ones(1, 1), True), np.zeros(1))
        with np.errstate(divide="ignore"):
            rows = np.arange(len(trampoline(self._visit(self.rooted.top, start))[0]))
        codes = np.empty((len(rows), self.rooted.n_leaves), np.int16)
        for leaf, states, parents in reversed(self._trail):
            codes[:, leaf], rows = states[rows], parents[rows]
        return codes, self._ceiling


def likeliest(
    trees: Sequence[Rooted],
    weights: np.ndarray,
    gains: Sequence[np.ndarray],
    count: int,
    seconds: float,
) -> Found:
    """The ``count`` rows with the most log-probability plus ``gains`` of their states.

    A row that every tree left out scores at most the weighted sum of their bounds.
    """
    deadline = time.perf_counter() + seconds
    beams = [_Beam(tree, gains) for tree in trees]
    widest = _MOST_BYTES // max(beam.row_bytes for beam in beams)
    codes = np.empty((0, len(gains)), np.int16)
    width, floor = max(_FIRST_WIDTH, 2 * count), -np.inf
    while True:
        began = time.perf_counter()
        found, ceilings = zip(*(beam.run(width, floor) for beam in beams), strict=True)
        codes = np.concatenate([codes, *(own[:, : len(gains)] for own in found)])
        codes = codes[distinct_rows(codes)[0]]
        logs = np.array([evidence_log_prob(tree, codes) for tree in trees])
        scores = logsumexp(logs, 0, weights[:, None])
        scores += sum(own[states] for own, states in zip(gains, codes.T, strict=True))
        best = np.argsort(-scores, kind="stable")[:count]
        best = best[np.isfinite(scores[best])]
        codes, scores = codes[best], scores[best]
        floor = scores[-1] if len(best) == count else -np.inf
        ceiling = float(logsumexp(ceilings, b=weights))
        if ceiling <= floor + _TIE:
            return Found(codes, scores, -np.inf)
        now = time.perf_counter()
        # The last pass is as wide as the time and the memory that are left allow.
        factor = min(_WIDENING, widest / width, (deadline - now) / (now - began))
        if factor < _LEAST_WIDENING:
            return Found(codes, scores, ceiling)
        width = int(factor * width)
