"""The exact queries, on the user's own columns and values.

They are written for a weighted sum of trees, of which one tree is a case.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from . import kernels
from .data import MISSING, Schema
from .inference import likelihood, marginals, sampling
from .inference.evidence import refuse_impossible
from .inference.information import pair_information
from .limits import Seed, check_count, check_memory
from .training.rows import checked_weights
from .tree.network import to_backend
from .tree.rooted import Rooted


class Queries:
    """What a distribution over rows answers. None of it changes the model.

    Missing cells are NaN, None or masked. Arrays come back on the model's backend.
    """

    @property
    def schema(self) -> Schema:
        """How each column maps to the states of a site."""
        raise NotImplementedError

    def _components(self) -> tuple[list[Rooted], np.ndarray]:
        """The trees, and their weights."""
        raise NotImplementedError

    def _any_array(self) -> Any:
        raise NotImplementedError

    def _result(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            return array
        return to_backend(array, self._any_array())

    def _positions(self, sites: Any) -> list[int]:
        schema = self.schema
        if (
            isinstance(sites, str)
            or not isinstance(sites, Iterable)
            or (isinstance(sites, tuple) and sites in schema.sites)
        ):
            sites = [sites]
        sites = list(sites)
        positions = [schema.position(site) for site in sites]
        if len(set(positions)) < len(positions):
            raise ValueError(f"A site appears twice in {sites}.")
        return positions

    def _log_prob(
        self, codes: np.ndarray, score: Any = likelihood.log_prob
    ) -> np.ndarray:
        trees, weights = self._components()
        logs = [score(tree, codes) for tree in trees]
        return logs[0] if len(logs) == 1 else logsumexp(logs, 0, weights[:, None])

    def _shares(self, codes: np.ndarray) -> tuple[list[Rooted], np.ndarray]:
        """The trees, and their ``(trees, rows)`` weights given each row's evidence."""
        trees, weights = self._components()
        logs = np.array([likelihood.evidence_log_prob(tree, codes) for tree in trees])
        refuse_impossible(np.isfinite(logs).any(0))
        return trees, softmax(logs + np.log(weights)[:, None], 0)

    def _given(self, given: Any) -> tuple[dict[int, int], list[Rooted], np.ndarray]:
        """Evidence as states, and the trees that allow it with their weights."""
        if given is None:
            return {}, *self._components()
        if not hasattr(given, "keys"):
            raise TypeError(f"given must map sites to values, not be {given!r}.")
        states = self.schema.encode_given(dict(given))
        row = np.full((1, len(self.schema.sites)), MISSING, np.int16)
        row[0, list(states)] = list(states.values())
        trees, shares = self._shares(row)
        possible = np.flatnonzero(shares[:, 0])
        return states, [trees[i] for i in possible], shares[possible, 0]

    def _scores(self, data: Any, given: Any, unseen: str) -> np.ndarray:
        schema = self.schema
        if isinstance(given, Mapping):
            states, _, _ = self._given(given)
            known, values = list(states), list(states.values())
        else:
            known, values = [] if given is None else self._positions(given), None
        codes, log_density = schema.encode(data, unseen=unseen, given=known)
        logs = np.zeros(len(codes)) if log_density is None else log_density
        if known:
            if values is not None:
                cells = codes[:, known]
                logs[((cells != MISSING) & (cells != values)).any(1)] = -np.inf
                codes[:, known] = values
            evidence = np.full_like(codes if values is None else codes[:1], MISSING)
            evidence[:, known] = codes[: len(evidence), known]
            normaliser = self._log_prob(evidence, likelihood.evidence_log_prob)
            refuse_impossible(np.isfinite(normaliser))
            logs = logs - normaliser
        return logs + self._log_prob(codes)

    def log_prob(self, data: Any, *, given: Any = None, unseen: str = "score") -> Any:
        """The natural log of each row's probability, with missing cells summed out.

        Parameters
        ----------
        data : array_like or data frame
            Continuous columns give a density.
        given : sequence of sites or dict, optional
            Condition on each row's own cells at these sites, or on these values.
        unseen : {"score", "missing"}
            Whether a label that training never showed gets a low score or is
            summed out.

        Returns
        -------
        array, shape (rows,)
        """
        return self._result(self._scores(data, given, unseen))

    def nll(self, data: Any, *, weights: Any = None) -> float:
        """Minus the mean of ``log_prob``, in nats a row."""
        logs = self._scores(data, None, "score")
        if weights is None:
            return -float(logs.mean())
        weights = checked_weights(weights, len(logs))
        return -float(np.average(logs[weights > 0], weights=weights[weights > 0]))

    def sample(self, n: int, *, given: Any = None, seed: Seed = None) -> Any:
        """Draw ``n`` exact, independent rows, in the form of the training data.

        Parameters
        ----------
        n : int
        given : dict, optional
            Site to value: the rows are drawn conditional on these.
        seed : int or numpy.random.Generator, optional
        """
        n, schema, rng = (
            check_count("n", n, 0),
            self.schema,
            np.random.default_rng(seed),
        )
        width = len(schema.sites)
        check_memory(12 * n * width, f"{n:,} samples", "Draw them in several calls.")
        states, trees, shares = self._given(given)
        if len(trees) == 1:
            codes = sampling.sample(trees[0], n, width, states, rng)
        else:
            codes = np.empty((n, width), np.int16)
            chosen = rng.choice(len(trees), n, p=shares)
            for index, tree in enumerate(trees):
                rows = np.flatnonzero(chosen == index)
                codes[rows] = sampling.sample(tree, len(rows), width, states, rng)
        return self._result(
            schema.decode(codes, rng, None if given is None else dict(given))
        )

    def marginal(self, sites: Any, *, given: Any = None) -> Any:
        """The probability table of some sites, with one axis for each.

        ``schema.labels(site)`` names the entries of an axis.

        Parameters
        ----------
        sites : site or sequence of sites
        given : dict, optional
            Site to value: the table is conditional on these.
        """
        schema, leaves = self.schema, self._positions(sites)
        marginals.refuse_large_table(
            [len(schema.labels(schema.sites[i])) for i in leaves]
        )
        states, trees, shares = self._given(given)
        table = np.asarray(
            sum(
                share * marginals.marginal(tree, leaves, states)
                for tree, share in zip(trees, shares, strict=True)
            )
        )
        for axis, leaf in enumerate(leaves):
            table = schema.expand(leaf, table, axis)
        return self._result(table)

    def _row_shares(self, codes: np.ndarray) -> tuple[list[Rooted], np.ndarray]:
        """As ``_shares``, for the rows with holes. One tree checks its own evidence."""
        trees, _ = self._components()
        if len(trees) == 1:
            return trees, np.ones((1, len(codes)))
        return self._shares(np.where(codes.min(1, keepdims=True) < 0, codes, MISSING))

    def _posteriors(self, codes: np.ndarray) -> list[np.ndarray]:
        trees, shares = self._row_shares(codes)
        tables = [np.zeros((len(codes), size)) for size in self.schema.sizes]
        for tree, share in zip(trees, shares, strict=True):
            parts = likelihood.posteriors(tree, codes, strict=len(trees) == 1)
            for table, part in zip(tables, parts, strict=True):
                table += share[:, None] * part
        return tables

    def posteriors(self, data: Any, *, unseen: str = "score") -> dict[Hashable, Any]:
        """Every cell's distribution given its row's observed cells, in one pass.

        Returns
        -------
        dict
            Site to an array of shape ``(rows, values)``. An observed cell is certain.
        """
        schema = self.schema
        tables = self._posteriors(schema.encode(data, unseen=unseen).codes)
        return {
            site: self._result(schema.expand(position, tables[position], 1))
            for position, site in enumerate(schema.sites)
        }

    def _completed(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        trees, shares = self._row_shares(codes)
        if len(trees) == 1:
            return likelihood.complete(trees[0], codes, rng)
        chosen = kernels.choose(shares, rng.random(len(codes)))
        codes = codes.copy()
        for index in np.unique(chosen):
            rows = chosen == index
            codes[rows] = likelihood.complete(trees[index], codes[rows], rng)
        return codes

    def impute(self, data: Any, *, method: str = "sample", seed: Seed = None) -> Any:
        """A copy of ``data`` with every missing cell filled.

        Parameters
        ----------
        data : array_like or data frame
        method : {"sample", "mode", "mean"}
            Draw each row's holes together from their exact conditional, or give
            each its most probable value (the median if continuous), or its mean
            where the column is numeric.
        seed : int or numpy.random.Generator, optional
        """
        if method not in ("sample", "mode", "mean"):
            raise ValueError(
                f"method must be 'sample', 'mode' or 'mean', not {method!r}."
            )
        schema, rng = self.schema, np.random.default_rng(seed)
        codes = schema.encode(data).codes
        if method == "sample":
            return self._result(schema.fill(data, self._completed(codes, rng), rng))
        return self._result(schema.fill_expected(data, self._posteriors(codes), method))

    def pairwise_mutual_information(self) -> Any:
        """The exact mutual information of every two sites' states, in nats.

        Returns
        -------
        array, shape (sites, sites)
            In the order of ``sites``. The diagonal holds each site's entropy.
        """
        sizes = self.schema.sizes
        joint = sum(
            weight * marginals.pair_marginals(tree, len(sizes))
            for tree, weight in zip(*self._components(), strict=True)
        )
        return self._result(pair_information(np.asarray(joint), sizes))
