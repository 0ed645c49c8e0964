"""The exact queries, on the user's own columns and values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .backends import Array, to_backend, values_to_backend
from .data import Reader, Schema
from .data.codes import spans
from .data.weights import checked_weights
from .inference.forest import Forest
from .inference.information import pair_information
from .inference.marginals import refuse_large_table
from .limits import Seed, check_count, check_memory
from .parallel import Parallel, executor_for, results


class Queries:
    """What a distribution over rows answers. None of it changes the model.

    Missing cells are NaN, None or masked. Arrays come back on the model's backend,
    except rows of values that it cannot hold exactly, which stay NumPy's.
    """

    @property
    def schema(self) -> Schema:
        """How each column maps to the states of a site."""
        raise NotImplementedError

    def _forest(self) -> Forest:
        raise NotImplementedError

    def _any_array(self) -> Array:
        raise NotImplementedError

    def _result(self, array: np.ndarray) -> Array:
        return to_backend(array, self._any_array())

    def _rows(self, rows: Any) -> Any:
        return values_to_backend(rows, self._any_array())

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

    def _states(self, given: Any) -> dict[int, int]:
        if given is None:
            return {}
        if not hasattr(given, "keys"):
            raise TypeError(f"given must map sites to values, not be {given!r}.")
        return self.schema.encode_given(dict(given))

    def _scores(
        self, data: Any, given: Any, unseen: str, parallel: Parallel
    ) -> tuple[Reader, Iterator[np.ndarray]]:
        """The data's pieces, and their log-probabilities in turn."""
        forest, values = self._forest(), None
        if isinstance(given, Mapping):
            states = self._states(given)
            forest.allowing(states)
            known, values = list(states), list(states.values())
        else:
            known = [] if given is None else self._positions(given)
        reader = Reader(self.schema, data, unseen=unseen, given=known)
        jobs = (partial(forest.log_prob, *piece, known, values) for piece in reader)
        return reader, results(jobs, executor_for(parallel))

    def log_prob(
        self,
        data: Any,
        *,
        given: Any = None,
        unseen: str = "score",
        parallel: Parallel = None,
    ) -> Any:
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
        parallel : executor, Dask client, int or bool, optional
            Scores the pieces of long data at once, with the same result.

        Returns
        -------
        array, shape (rows,)
        """
        reader, pieces = self._scores(data, given, unseen, parallel)
        logs = np.empty(len(reader))
        for rows, piece in zip(reader.spans, pieces, strict=True):
            logs[rows] = piece
        return self._result(logs)

    def nll(
        self, data: Any, *, weights: ArrayLike | None = None, parallel: Parallel = None
    ) -> float:
        """Minus the mean of :meth:`log_prob`, in nats a row."""
        reader, pieces = self._scores(data, None, "score", parallel)
        if weights is None:
            return -float(sum(logs.sum() for logs in pieces)) / len(reader)
        weights, total = checked_weights(weights, len(reader)), 0.0
        for rows, logs in zip(reader.spans, pieces, strict=True):
            total += weights[rows] @ np.where(weights[rows] > 0, logs, 0)
        return -float(total / weights.sum())

    def sample(
        self, n: int, *, given: Any = None, seed: Seed = None, parallel: Parallel = None
    ) -> Any:
        """Draw ``n`` exact, independent rows, in the form of the training data.

        Parameters
        ----------
        n : int
        given : dict, optional
            Site to value: the rows are drawn conditional on these.
        seed : int or numpy.random.Generator, optional
        parallel : executor, Dask client, int or bool, optional
            Draws the pieces of a long sample at once, with the same result.
        """
        n, schema = check_count("n", n, 0), self.schema
        width, rng = len(schema.sites), np.random.default_rng(seed)
        check_memory(12 * n * width, f"{n:,} samples", "Draw them in several calls.")
        states = self._states(given)
        forest = self._forest().allowing(states)
        pieces = spans(n, width)
        jobs = [
            partial(forest.sample, rows.stop - rows.start, states, own_seed)
            for rows, own_seed in zip(
                pieces, rng.integers(1 << 62, size=len(pieces)), strict=True
            )
        ]
        codes = np.empty((n, width), np.int16)
        drawn = results(jobs, executor_for(parallel))
        for rows, piece in zip(pieces, drawn, strict=True):
            codes[rows] = piece
        return self._rows(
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
        refuse_large_table([len(schema.labels(schema.sites[i])) for i in leaves])
        table = self._forest().marginal(leaves, self._states(given))
        for axis, leaf in enumerate(leaves):
            table = schema.expand(leaf, table, axis)
        return self._result(table)

    def posteriors(self, data: Any, *, unseen: str = "score") -> dict[Hashable, Any]:
        """Every cell's distribution given its row's observed cells, in one pass.

        Returns
        -------
        dict
            Site to an array of shape ``(rows, values)``. An observed cell is certain.
        """
        schema = self.schema
        tables = self._forest().posteriors(schema.encode(data, unseen=unseen).codes)
        return {
            site: self._result(schema.expand(position, tables[position], 1))
            for position, site in enumerate(schema.sites)
        }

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
        codes, forest = schema.encode(data).codes, self._forest()
        if method == "sample":
            return self._rows(schema.fill(data, forest.complete(codes, rng), rng))
        return self._rows(schema.fill_expected(data, forest.posteriors(codes), method))

    def pairwise_mutual_information(self) -> Any:
        """The exact mutual information of every two sites' states, in nats.

        Returns
        -------
        array, shape (sites, sites)
            In the order of ``sites``. The diagonal holds each site's entropy.
        """
        joint = self._forest().pair_marginals()
        return self._result(pair_information(joint, self.schema.sizes))
