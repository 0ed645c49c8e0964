"""What happens at one bond: steps (iii) to (v) of the paper."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .pair import PAIRINGS, Merged, Pair
from .ridge import Ridge
from .solver import ConjugateGradients, FixedRate, Solver

# Bonds barely grow from one, so sweeps leave two.
LEAST_BOND = 2
X = dict(
    dim=32,
    dp=1,
    cut=1.0,
    margin=0.0005,
    lam=0.0,
    passes=4,
    tol=3e-4,
    screen=0.0,
    temp=0.0,
)


@dataclass(frozen=True)
class Recipe:
    """How a step fits, sizes and rewires a bond.

    Attributes
    ----------
    solver : callable
        Improves one tensor.
    updates : int
        How many single-tensor updates each candidate gets.
    max_bond : int
    cutoff : float or None
        The Schmidt weight under which a direction is noise. With None the
        merged tensor is updated and every bond is kept at ``max_bond``.
    margin : float
        How much less information, in nats, a new pairing needs to carry.
    """

    solver: Solver
    updates: int
    max_bond: int
    cutoff: float | None = None
    margin: float = 0.0
    temperature: float = 0.0

    @classmethod
    def paper(cls, max_bond: int, learning_rate: float) -> Recipe:
        return cls(FixedRate(learning_rate), 2 * 10, max_bond)

    @classmethod
    def adaptive(cls, max_bond: int, ridge: Ridge, temperature: float = 0.0) -> Recipe:
        solver = ConjugateGradients(ridge, X["passes"], X["tol"])
        return cls(
            solver,
            2,
            max_bond,
            X["cut"] * 4 * ridge.floor,
            X["margin"],
            temperature or X["temp"],
        )

    def _fitted(self, pair: Pair, weights: np.ndarray) -> Pair:
        pair = pair.improved(self.solver, weights, self.updates)
        if self.cutoff is None:
            return pair
        entries = pair.centre.matrix.shape[1] + pair.isometry.matrix.shape[1]
        return pair.truncated(
            self.cutoff * max(1, (entries / X["dim"])) ** X["dp"],
            self.max_bond,
            LEAST_BOND,
        )

    def step(
        self, pair: Pair, weights: np.ndarray, rewire: bool, rng: np.random.Generator
    ) -> tuple[Pair, bool]:
        """The pair after one step, and whether its pairing changed."""
        if self.cutoff is None:
            size, merged = (
                self.max_bond,
                Merged.from_pair(pair).improved(self.solver, weights),
            )
            best = self._fitted(merged.split(PAIRINGS[0], size, rng), weights)
        else:
            size = min(self.max_bond, pair.size + max(2, pair.size // 3))
            pair = pair.truncated(0.0, size, size).grown(size, weights, rng)
            best = self._fitted(pair, weights)
        if not rewire:
            return best, False
        if self.cutoff is not None:
            size = min(
                self.max_bond,
                max(
                    size,
                    *(len(b.message) for h in best[:2] for b in h[1:] if not b.is_site),
                    0,
                ),
            )
            merged = Merged.from_pair(best)

        def score(p):
            return p.information(weights) + (
                X["lam"] * p.loss(weights) if X["lam"] else 0
            )

        current, least = best, score(best) - self.margin
        for order in PAIRINGS[1:]:
            rival = merged.split(order, size, rng)
            luck = self.temperature * rng.logistic()
            # Fitting adds to a bond's information, so it cannot rescue this one.
            if (
                self.cutoff is not None
                and rival.information(weights) + luck
                > current.information(weights) + X["screen"]
            ):
                continue
            rival = self._fitted(rival, weights)
            information = score(rival) + luck
            if information < least:
                best, least = rival, information
        return best, best is not current
