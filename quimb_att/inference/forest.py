"""Queries on states, for a weighted sum of trees. One tree is a case of it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from .. import kernels
from ..data import MISSING, Encoded
from ..data.codes import Posteriors, spans
from ..data.errors import renumbered
from ..limits import Seed
from ..tree.rooted import Rooted
from ..tree.state import ZeroStateError
from . import likelihood, marginals, sampling
from .conditioning import conditioned
from .evidence import double, refuse_impossible
from .likeliest import Found, likeliest


@dataclass(frozen=True, eq=False)
class Forest:
    """Normalised trees on sites of these ``sizes``. It pickles, for executors."""

    trees: Sequence[Rooted]
    weights: np.ndarray
    sizes: Sequence[int]

    def _mixed(
        self, score: Callable[..., np.ndarray], *arguments: object
    ) -> np.ndarray:
        logs = [score(tree, *arguments) for tree in self.trees]
        if len(logs) == 1:
            return logs[0]
        return logsumexp(np.stack(logs, -1), -1, self.weights)

    def _shares(self, codes: np.ndarray) -> np.ndarray:
        """The ``(trees, rows)`` weights given each row's evidence."""
        logs = np.array([likelihood.evidence_log_prob(t, codes) for t in self.trees])
        refuse_impossible(np.isfinite(logs).any(0))
        return softmax(logs + np.log(self.weights)[:, None], 0)

    def _hole_shares(self, codes: np.ndarray) -> np.ndarray:
        """As ``_shares``, for the rows with holes. One tree checks its own evidence."""
        if len(self.trees) == 1:
            return np.ones((1, len(codes)))
        return self._shares(np.where(codes.min(1, keepdims=True) < 0, codes, MISSING))

    def through(self, tables: Mapping[int, np.ndarray]) -> Forest:
        """The trees as measured in other bases: see `Rooted.through`."""
        return replace(self, trees=[tree.through(tables) for tree in self.trees])

    def within(self, masks: Mapping[int, np.ndarray]) -> tuple[Forest | None, float]:
        """The distribution given a mask on some sites, and the log-probability of that.

        A mask has the share of each state that is allowed. If the probability is zero,
        there is no such distribution.
        """
        if not masks:
            return self, 0.0
        peaks = np.array([mask.max() for mask in masks.values()])
        if not peaks.all():
            return None, -np.inf
        scaled = {leaf: mask / mask.max() for leaf, mask in masks.items()}
        trees, logs = [], []
        for tree, weight in zip(self.trees, self.weights, strict=True):
            with contextlib.suppress(ZeroStateError):
                given, log = conditioned(tree, scaled, check=True)
                trees.append(replace(given, source=double(given).to_state()))
                logs.append(log + np.log(weight) + np.log(peaks).sum())
        if not trees:
            return None, -np.inf
        forest = Forest(trees, softmax(logs).clip(1e-300), self.sizes)
        return forest, float(logsumexp(logs))

    def allowing(self, given: Mapping[int, int]) -> Forest:
        """The trees that allow this evidence, with their weights given it."""
        if not given:
            return self
        row = np.full((1, len(self.sizes)), MISSING, np.int16)
        row[0, list(given)] = list(given.values())
        shares = self._shares(row)[:, 0]
        possible = np.flatnonzero(shares).tolist()
        return Forest([self.trees[i] for i in possible], shares[possible], self.sizes)

    def log_prob(
        self,
        rows: slice,
        encoded: Encoded,
        known: Sequence[int] = (),
        values: Sequence[int] | None = None,
    ) -> np.ndarray:
        """Of these ``rows`` of the data, given their ``known`` sites.

        Those hold ``values``, or else each row's own cells.
        """
        codes, log_density = encoded
        logs = 0.0 if log_density is None else log_density
        if known:
            if values is not None:
                cells, codes = codes[:, known], codes.copy()
                clashes = ((cells != MISSING) & (cells != values)).any(1)
                logs = np.where(clashes, -np.inf, logs)
                codes[:, known] = values
            evidence = np.full_like(codes if values is None else codes[:1], MISSING)
            evidence[:, known] = codes[: len(evidence), known]
            normaliser = self._mixed(likelihood.evidence_log_prob, evidence)
            with renumbered(range(rows.start, rows.stop)):
                refuse_impossible(np.isfinite(normaliser))
            logs = logs - normaliser
        return logs + self.code_log_prob(codes)

    def code_log_prob(self, codes: np.ndarray) -> np.ndarray:
        """Of each row's observed states."""
        return self._mixed(likelihood.log_prob, codes)

    def log_prob_by_state(self, codes: np.ndarray, site: int) -> np.ndarray:
        """``(rows, states)`` log-probabilities, with ``site`` in each of its states."""
        return self._mixed(likelihood.log_prob_by_state, codes, site)

    def cell_log_prob(self, codes: np.ndarray) -> np.ndarray:
        """Of each state given the rest of its row, or NaN if that is impossible."""
        rest = self._mixed(likelihood.without_each, codes)
        whole = self._mixed(likelihood.evidence_log_prob, codes)[:, None]
        return (whole - np.where(np.isfinite(rest), rest, np.nan)).clip(max=0)

    def likeliest(
        self,
        count: int,
        given: Mapping[int, int],
        gains: Sequence[np.ndarray],
        seconds: float,
    ) -> Found:
        """See `likeliest`. Every tree must allow ``given``, whose sites get state 0."""
        trees = [conditioned(tree, given)[0] if given else tree for tree in self.trees]
        return likeliest(trees, self.weights, gains, count, seconds)

    def sample(self, n: int, given: Mapping[int, int], seed: Seed) -> np.ndarray:
        """``n`` rows of states. Every tree must allow ``given``."""
        rng, width = np.random.default_rng(seed), len(self.sizes)
        if len(self.trees) == 1:
            return likelihood.sample_given(self.trees[0], n, width, given, rng)
        codes = np.empty((n, width), np.int16)
        chosen = rng.choice(len(self.trees), n, p=self.weights)
        for index in np.unique(chosen):
            rows = np.flatnonzero(chosen == index)
            tree = self.trees[index]
            codes[rows] = likelihood.sample_given(tree, len(rows), width, given, rng)
        return codes

    def measure(self, firsts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each cell, in the basis whose codes begin at ``firsts``."""
        outcomes = np.empty(firsts.shape, np.int16)
        chosen = rng.choice(len(self.trees), len(firsts), p=self.weights)
        for index in np.unique(chosen):
            rows, tree = chosen == index, self.trees[index]
            outcomes[rows] = sampling.measure(tree, firsts[rows], self.sizes[0], rng)
        return outcomes

    def marginal(
        self, leaves: Sequence[int], given: Mapping[int, int], bins: marginals.Bins
    ) -> np.ndarray:
        forest = self.allowing(given)
        return forest._summed(marginals.marginal, leaves, given, bins)

    def pair_marginals(self, bins: marginals.Bins) -> np.ndarray:
        return self._summed(marginals.pair_marginals, len(self.sizes), bins)

    def _summed(
        self, table: Callable[..., np.ndarray], *arguments: object
    ) -> np.ndarray:
        pairs = zip(self.trees, self.weights, strict=True)
        return np.asarray(sum(w * table(tree, *arguments) for tree, w in pairs))

    def posteriors(self, codes: np.ndarray) -> Iterator[Posteriors]:
        """Each hole's distribution given its row, for a piece of the rows at a time."""
        for rows in spans(len(codes), sum(self.sizes) // 2):
            with renumbered(range(rows.start, rows.stop)):
                yield Posteriors(rows, codes[rows], self._posteriors(codes[rows]))

    def _posteriors(self, codes: np.ndarray) -> list[np.ndarray]:
        if len(self.trees) == 1:
            return likelihood.posteriors(self.trees[0], codes)
        holes = codes.T < 0
        tables = [
            np.zeros(shape) for shape in zip(holes.sum(1), self.sizes, strict=True)
        ]
        for tree, share in zip(self.trees, self._hole_shares(codes), strict=True):
            parts = likelihood.posteriors(tree, codes, strict=False)
            for table, own, part in zip(tables, holes, parts, strict=True):
                table += share[own, None] * part
        return tables

    def complete(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A copy of ``codes`` with its holes drawn from their exact conditional."""
        if len(self.trees) == 1:
            return likelihood.complete(self.trees[0], codes, rng)
        chosen = kernels.choose(self._hole_shares(codes), rng.random(len(codes)))
        codes = codes.copy()
        for index in np.unique(chosen):
            rows = chosen == index
            codes[rows] = likelihood.complete(self.trees[index], codes[rows], rng)
        return codes
