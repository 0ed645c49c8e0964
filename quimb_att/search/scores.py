"""The walk's second seam: which of a bond's three pairings stays."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import entr

from .. import kernels
from ..backends import dtype_of, in_double, to_host
from ..tree.moves import PAIRINGS, unfold
from ..tree.truncation import Truncation
from .objective import Objective
from .pair import Merged, Pair

ROUNDING = 1e-6
"""Scores that differ by less are a tie, and the current pairing stays."""


class Candidate:
    """One way to pair a bond's four branches. Each figure is computed when first read.

    A candidate is a ``Pair``, or else a split that has yet to be made.
    """

    def __init__(
        self,
        objective: Objective,
        source: Pair | tuple[Merged, Sequence[int], Truncation],
    ) -> None:
        self._objective, self._source = objective, source

    @functools.cached_property
    def pair(self) -> Pair:
        """The two tensors."""
        if isinstance(self._source, Pair):
            return self._source
        merged, pairing, truncation = self._source
        return merged.split(pairing, truncation)

    @functools.cached_property
    def bmi(self) -> float:
        """The mutual information across the bond on the sweep's rows, in nats."""
        return self._objective.bmi(self.pair)

    @functools.cached_property
    def nll(self) -> float:
        """The whole tree's negative log-likelihood of the sweep's rows, in nats."""
        return self._objective.nll(self.pair)

    @functools.cached_property
    def _weights(self) -> tuple[np.ndarray, float]:
        """The squared Schmidt values that stay, and the share of those that do not."""
        if isinstance(self._source, Pair):
            matrix, size = self._source.centre.matrix, None
        else:
            # This needs no split, which saves most of a search for low entropy.
            merged, pairing, truncation = self._source
            matrix, size = unfold(merged.tensor, pairing), truncation.max_bond
        matrix = in_double(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T)
        weights = to_host(kernels.eigenvalues(matrix @ matrix.conj().T)).clip(0)
        kept = weights[:size].sum()
        return weights[:size] / kept, float(1 - kept / weights.sum())

    @property
    def schmidt_values(self) -> np.ndarray:
        """The bond's Schmidt values, largest first. Their squares sum to one."""
        return np.sqrt(self._weights[0])

    @property
    def entropy(self) -> float:
        """The bond's von Neumann entropy, in nats."""
        return float(entr(self._weights[0]).sum())

    @property
    def discarded(self) -> float:
        """The share of the squared norm that the split drops."""
        if isinstance(self._source, Pair):
            rounding = 30 * np.finfo(dtype_of(self._source.centre.tensor)).eps
            return max(0.0, float(self._source.discarded) - float(rounding))
        return self._weights[1]


class Score(Protocol):
    """A function of one candidate. The lowest wins."""

    def __call__(self, candidate: Candidate, /) -> float: ...


def _bmi(candidate: Candidate) -> float:
    return candidate.bmi


def _entropy(candidate: Candidate) -> float:
    return candidate.entropy


NAMED_SCORES: dict[str, Score] = {"bmi": _bmi, "entropy": _entropy}


def read_score(score: str | Score) -> Score:
    """The function that the option ``score`` stands for."""
    if callable(score):
        return score
    if not isinstance(score, str) or score not in NAMED_SCORES:
        raise ValueError(
            f"score must be 'bmi', 'entropy' or a function, not {score!r}."
        )
    return NAMED_SCORES[score]


def is_users(score: Score) -> bool:
    return score not in NAMED_SCORES.values()


class Choice(NamedTuple):
    """The pair that stays, its place in ``PAIRINGS``, and the pairings' scores."""

    pair: Pair
    pairing: int = 0
    scores: Sequence[float] = ()


@dataclass(frozen=True)
class Selection:
    """A rival wins if ``score + noise < current - tie - margin * abs(current)``.

    Attributes
    ----------
    score : Score
    tie, margin : float
    jitter : float
        The scale of the noise, which is logistic.
    screen : bool
        Whether a rival that loses before it is refitted is dropped at once. That suits
        a score which fitting raises.
    least : float
        A pairing that scores this has no rivals.
    """

    score: Score
    tie: float = 0.0
    margin: float = 0.0
    jitter: float = 0.0
    screen: bool = False
    least: float = -math.inf

    def _of(self, candidate: Candidate) -> float:
        value = self.score(candidate)
        try:
            return float(value)
        except TypeError, ValueError:
            raise TypeError(f"score must return one number, not {value!r}.") from None

    def choose(
        self,
        objective: Objective,
        current: Pair,
        merged: Merged,
        truncation: Truncation,
        rng: np.random.Generator,
    ) -> Choice:
        """Set ``current`` against the other two splits of ``merged``."""
        own = self._of(Candidate(objective, current))
        if own <= self.least:
            return Choice(current)
        size = abs(own) if math.isfinite(own) else 0.0
        best, scores = Choice(current), [own]
        bar = own - self.tie - self.margin * size
        for index in (1, 2):
            rival = Candidate(objective, (merged, PAIRINGS[index], truncation))
            scores.append(self._of(rival) if self.screen else -math.inf)
            noise = self.jitter * rng.logistic()
            if scores[-1] + noise > own:
                continue
            pair = objective.refit(rival.pair)
            scores[-1] = self._of(Candidate(objective, pair))
            if scores[-1] + noise < bar:
                best, bar = Choice(pair, index), scores[-1] + noise
        if any(map(math.isnan, scores)) and is_users(self.score):
            raise ValueError("score returned NaN, so no pairing is the lowest.")
        return best._replace(scores=scores)
