"""Training data as distinct rows with weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import kernels
from ..data.codes import distinct_rows

PSEUDO_COUNT = 0.2
# The most that made-up rows may weigh, as a share of the real ones.
_PSEUDO_SHARE = 0.1
_LEAST_PSEUDO_ROWS = 256


@dataclass(frozen=True, eq=False)
class Rows:
    """``codes`` of shape ``(rows, sites)``, and how many times each counts.

    ``draws`` is how many independent rows each stands for, if not its weight.
    """

    codes: np.ndarray
    weights: np.ndarray
    draws: np.ndarray | None = None

    @classmethod
    def merged(cls, pieces: Sequence[Rows]) -> Rows:
        """All these rows, with repeats merged. Their order does not matter."""
        codes = np.concatenate([piece.codes for piece in pieces])
        weights = np.concatenate([piece.weights for piece in pieces])
        draws = np.concatenate(
            [p.weights if p.draws is None else p.draws for p in pieces]
        )
        if not weights.all():
            codes, weights, draws = (x[weights > 0] for x in (codes, weights, draws))
        first, inverse = distinct_rows(codes)
        return cls(
            codes[first], np.bincount(inverse, weights), np.bincount(inverse, draws)
        )

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: np.ndarray) -> Rows:
        return Rows(self.codes[which], self.weights[which])

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def has_holes(self) -> bool:
        return bool(self.codes.min() < 0)

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values) / self.total

    def thinned(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """The weights that remain if each drawn row is kept with this chance."""
        counts = (self.weights if self.draws is None else self.draws).clip(max=2.0**53)
        return self.weights * (rng.binomial(counts.astype(np.int64), share) / counts)

    def reweighted(self, weights: np.ndarray) -> Rows:
        return Rows(self.codes, weights)[weights > 1e-9 * self.weights]

    def split(
        self, share: float, most: int, rng: np.random.Generator
    ) -> tuple[Rows, Rows]:
        """The rest, and a random ``share`` of the counted rows, or about ``most``."""
        held = self.thinned(min(share, most / self.total), rng)
        return self.reweighted(self.weights - held), self.reweighted(held)

    def batch(self, size: int, rng: np.random.Generator) -> Rows:
        """At most ``size`` rows whose weighted means are unbiased."""
        if size >= len(self):
            return self
        # Priority sampling: heavy rows are always in, and light ones stand for others.
        priorities = self.weights / (1 - rng.random(len(self)))
        order = np.argpartition(-priorities, size)
        chosen = np.sort(order[:size])
        weights = np.maximum(self.weights[chosen], priorities[order[size]])
        return Rows(self.codes[chosen], weights)

    def counts(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """For each site, the weight on each of its states."""
        starts = np.cumsum([0, *sizes])
        return np.split(kernels.tally(self.codes, self.weights, starts), starts[1:-1])

    def smoothed(self, sizes: Sequence[int], rng: np.random.Generator) -> Rows:
        """Add a light row for each state of each site.

        Maximum likelihood gives probability zero to what training never showed.
        Each new row is a real, complete one with that one cell changed. Where
        they would far outnumber the real ones, each has several such cells.
        """
        sites = np.repeat(np.arange(len(sizes)), sizes)
        states = np.arange(len(sites)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        count = min(len(sites), max(len(self) // 2, _LEAST_PSEUDO_ROWS, max(sizes)))
        # A site's states go to different rows, in an order that changes.
        order = np.argsort(rng.permutation(len(sizes))[sites], kind="stable")
        donors = rng.choice(len(self), count, p=self.weights / self.total)
        codes = self.codes[donors]
        codes[np.arange(len(sites)) % count, sites[order]] = states[order]
        codes = codes[(codes != self.codes[donors]).any(1)]
        weight = min(PSEUDO_COUNT, _PSEUDO_SHARE * self.total / max(len(codes), 1))
        return Rows(
            np.concatenate([self.codes, codes]),
            np.concatenate([self.weights, np.full(len(codes), weight)]),
        )

    def repeated(self, copies: np.ndarray) -> Rows:
        """Each row as this many copies, which share its weight."""
        return Rows(self.codes, self.weights / copies)[
            np.repeat(np.arange(len(self)), copies)
        ]
