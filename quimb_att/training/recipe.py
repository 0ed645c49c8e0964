"""What happens at one bond: steps (iii) to (v) of the paper."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .pair import PAIRINGS, Merged, Pair
from .ridge import Ridge
from .solver import ConjugateGradients, FixedRate, Solver

# In nats: a difference this small is rounding, and the current pairing stays.
_TIE = 1e-6
_MARGIN = 0.002
# Larger merged tensors, as between sites of very many states, are not rewired.
_MOST_MERGED_ENTRIES = 1 << 23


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
    ridge : Ridge or None
        Tells which directions of a bond are noise. With None the merged tensor
        is updated, and every bond is kept at ``max_bond``.
    temperature : float
        The relative noise on the information of rival pairings.
    """

    solver: Solver
    updates: int
    max_bond: int
    ridge: Ridge | None = None
    temperature: float = 0.0

    @classmethod
    def paper(cls, max_bond: int, learning_rate: float) -> Recipe:
        return cls(FixedRate(learning_rate), 2 * 10, max_bond)

    @classmethod
    def adaptive(
        cls, max_bond: int, ridge: Ridge, temperature: float, passes: int
    ) -> Recipe:
        return cls(ConjugateGradients(ridge, passes), 2, max_bond, ridge, temperature)

    def _fitted(self, pair: Pair, weights: np.ndarray) -> Pair:
        pair = pair.improved(self.solver, weights, self.updates)
        if self.ridge is None:
            return pair
        values, basis = pair.spectrum()
        entries = pair.centre.matrix.shape[1] + pair.isometry.matrix.shape[1]
        return pair.keeping(basis[:, : self.ridge.bond_size(values, entries)])

    def step(
        self,
        pair: Pair,
        weights: np.ndarray,
        rewire: bool,
        grow: bool,
        rng: np.random.Generator,
    ) -> tuple[Pair, bool]:
        """The pair after one step, and whether its pairing changed."""
        if self.ridge is None:
            size = self.max_bond
            merged = Merged.from_pair(pair).improved(self.solver, weights)
            current = self._fitted(merged.split(PAIRINGS[0], size, rng), weights)
        else:
            size = min(self.max_bond, pair.size + grow * max(1, pair.size // 3))
            current = self._fitted(pair.grown(size, weights, rng), weights)
            branches = [len(b.message) for half in current[:2] for b in half[1:]]
            if not rewire or math.prod(branches) > _MOST_MERGED_ENTRIES:
                return current, False
            size = min(self.max_bond, max(size, *branches) if grow else size)
            merged = Merged.from_pair(current)
        if not rewire:
            return current, False
        best, information = current, current.information(weights)
        least = information - _TIE - (_MARGIN * abs(information) if self.ridge else 0)
        for order in PAIRINGS[1:]:
            rival = merged.split(order, size, rng)
            luck = self.temperature * abs(information) * rng.logistic()
            # Fitting adds to a bond's information, so it cannot rescue this one.
            if self.ridge and rival.information(weights) + luck > information:
                continue
            rival = self._fitted(rival, weights)
            if (score := rival.information(weights) + luck) < least:
                best, least = rival, score
        return best, best is not current
