"""Training data as distinct rows with weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .. import kernels
from ..data.codes import distinct_rows
from . import constants

_LEAST_PSEUDO_ROWS = 256


def smoothed_marginal(counts: np.ndarray) -> np.ndarray:
    return (counts + 0.5) / (counts + 0.5).sum()


@dataclass(frozen=True, eq=False)
class Rows:
    """``codes`` of shape ``(rows, sites)``, and how many times each counts.

    ``draws`` is how many independent observations each stands for, by default one. A
    split never divides one observation.
    """

    codes: np.ndarray
    weights: np.ndarray
    draws: np.ndarray | None = None

    @classmethod
    def joined(cls, pieces: Sequence[Rows]) -> Rows:
        """All these rows, in their order."""
        parts = [(piece.codes, piece.weights, piece.observations) for piece in pieces]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def merged(cls, pieces: Sequence[Rows]) -> Rows:
        """All these rows, with repeats merged. Their order does not matter."""
        rows = cls.joined(pieces)
        rows = rows if rows.weights.all() else rows[rows.weights > 0]
        first, inverse = distinct_rows(rows.codes)
        sums = (np.bincount(inverse, x) for x in (rows.weights, rows.observations))
        return cls(rows.codes[first], *sums)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: np.ndarray) -> Rows:
        return Rows(self.codes[which], self.weights[which], self.observations[which])

    @property
    def observations(self) -> np.ndarray:
        return np.ones(len(self)) if self.draws is None else self.draws

    @property
    def evidence(self) -> float:
        """How many independent rows of equal weight they are worth."""
        return self.total**2 / float(self.weights @ (self.weights / self.observations))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def has_holes(self) -> bool:
        return bool(self.codes.min() < 0)

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values) / self.total

    def standard_error(self, values: np.ndarray) -> float:
        """Of ``mean(values)``."""
        squares = np.square(self.weights * (values - self.mean(values)))
        return float((squares / self.observations).sum()) ** 0.5 / self.total

    def _divided(self, taken: np.ndarray) -> tuple[Rows, Rows]:
        """What is left once so many observations of each row are taken, and those."""
        each = self.weights / self.observations
        rest, held = (
            Rows(self.codes, each * draws, draws)[draws > 0]
            for draws in (self.observations - taken, taken.astype(float))
        )
        return rest, held

    def split(
        self, share: float, most: int, rng: np.random.Generator
    ) -> tuple[Rows, Rows]:
        """The rest, and a random ``share`` of the observations, or about ``most``."""
        draws = self.observations.clip(max=2.0**53)
        share = min(share, most / draws.sum())
        return self._divided(rng.binomial(draws.astype(np.int64), share))

    def folds(self, count: int, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
        """Splits that between them hold out every observation once."""
        whole, odd = np.divmod(self.observations, count)
        # What does not divide evenly is dealt out like cards.
        cards = rng.permutation(np.repeat(np.arange(len(self)), odd.astype(int)))
        hands = [np.bincount(cards[i::count], None, len(self)) for i in range(count)]
        splits = [self._divided(whole + hand) for hand in hands]
        return [(rest, held) for rest, held in splits if len(rest) and len(held)]

    def batch(self, size: int, rng: np.random.Generator) -> Rows:
        """At most ``size`` rows whose weighted means are unbiased."""
        if size >= len(self):
            return self
        # Priority sampling: heavy rows are always in, and light ones stand for others.
        priorities = self.weights / (1 - rng.random(len(self)))
        order = np.argpartition(-priorities, size)
        chosen = np.sort(order[:size])
        weights = np.maximum(self.weights[chosen], priorities[order[size]])
        return Rows(self.codes[chosen], weights, self.observations[chosen])

    def counts(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """For each site, the weight on each of its states."""
        starts = np.cumsum([0, *sizes])
        return np.split(kernels.tally(self.codes, self.weights, starts), starts[1:-1])

    def smoothed(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator,
        choices: Mapping[int, np.ndarray],
    ) -> Rows:
        """Add light rows for each state of each site, or for just its ``choices``.

        Maximum likelihood gives probability zero to what training never showed.
        Each new row is a real, complete one with that one cell changed. Where
        they would far outnumber the real ones, each has several such cells.
        """
        sizes = [len(choices[i]) if i in choices else n for i, n in enumerate(sizes)]
        sites = np.repeat(np.arange(len(sizes)), sizes)
        states = np.arange(len(sites)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        for site, own in choices.items():
            states[sites == site] = own
        if not len(sites):
            return self
        count = min(len(sites), max(len(self) // 2, _LEAST_PSEUDO_ROWS, max(sizes)))
        # One such row would leave the state unlikely beside any other donor.
        copies = max(1, _LEAST_PSEUDO_ROWS // count)
        # A site's states go to different rows, in an order that changes.
        order = np.argsort(rng.permutation(len(sizes))[sites], kind="stable")
        donors = rng.choice(len(self), (copies, count), p=self.weights / self.total)
        codes = self.codes[donors]
        codes[:, np.arange(len(sites)) % count, sites[order]] = states[order]
        codes = codes[(codes != self.codes[donors]).any(2)]
        most = constants.PSEUDO_SHARE * self.total / max(len(codes), 1)
        weights = np.full(len(codes), min(constants.PSEUDO_COUNT / copies, most))
        return Rows(
            np.concatenate([self.codes, codes]), np.append(self.weights, weights)
        )

    def repeated(self, copies: np.ndarray) -> Rows:
        """Each row as this many copies, which share its weight."""
        each = Rows(self.codes, self.weights / copies, self.observations / copies)
        return each[np.repeat(np.arange(len(self)), copies)]
