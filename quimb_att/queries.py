"""The exact queries, on the user's own columns and values."""

import math
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .backends import Array, to_backend, values_to_backend
from .data import Given, Reader, Schema, Shots
from .data.bitstrings import with_tally
from .data.codes import spans
from .data.errors import RowError
from .data.indexed import Indexed
from .data.options import Options, best_values
from .data.shots import basis_tables, check_fit, read_bases
from .data.weights import checked_weights
from .inference.evidence import refuse_impossible
from .inference.forest import Forest
from .inference.information import pair_information
from .inference.marginals import n_entries, refuse_large_table
from .labelled import cell_frame, marginal_series, pair_frame, posterior_frame
from .limits import Seed, check_count, check_memory, check_positive
from .parallel import Parallel, executor_for, results

_MOST_ROWS = 100_000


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

    def _within(self, given: Given) -> Forest:
        """The trees, given the evidence's sets and ranges."""
        forest, _ = self._forest().within(given.masks)
        refuse_impossible(np.array([forest is not None]))
        assert forest is not None
        return forest

    def _scores(
        self, data: Any, given: Any, unseen: str, parallel: Parallel
    ) -> tuple[Reader, Iterator[np.ndarray]]:
        """The data's pieces, and their log-probabilities in turn."""
        schema, values = self.schema, None
        if isinstance(given, Mapping):
            evidence = Given.read(schema, given)
            schema, forest = evidence.schema, self._within(evidence)
            forest.allowing(evidence.states)
            known, values = list(evidence.states), list(evidence.states.values())
        else:
            forest, known = (
                self._forest(),
                [] if given is None else self._positions(given),
            )
        reader = Reader(schema, data, unseen=unseen, given=known, partial=True)
        if reader.tables and given:
            raise ValueError("Shots in other bases than Z cannot take given=.")
        forest = forest.through(reader.tables)
        jobs = (partial(forest.log_prob, *piece, known, values) for piece in reader)
        return reader, results(jobs, executor_for(parallel))

    def _evidence(
        self, data: Any, given: Any, unseen: str = "score"
    ) -> tuple[Schema, Forest, np.ndarray]:
        """The columns and trees under ``given``, and the codes of rows with holes."""
        evidence = Given.read(self.schema, given, as_sets=True)
        schema, forest = evidence.schema, self._within(evidence)
        if evidence.masks:
            logs = schema.encode(data, unseen=unseen, partial=True).log_density
            if logs is not None and (clashes := np.isneginf(logs)).any():
                row = int(clashes.argmax())
                raise RowError(
                    f"The evidence in row {row} is impossible: one of its own cells "
                    "contradicts given.",
                    row,
                )
        everything = range(len(schema.sites))
        return (
            schema,
            forest,
            schema.encode(data, unseen=unseen, given=everything, partial=True).codes,
        )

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
        data : array_like, data frame, dict or Shots
            Continuous columns give a density, and a shot is given its bases.
        given : sequence of sites or dict, optional
            Condition on each row's own cells at these sites, or on this evidence.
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
        if self.schema.holds_tally(data):
            weights = with_tally(data, weights, None)[1]
        if weights is None:
            return -float(sum(logs.sum() for logs in pieces)) / len(reader)
        weights, total = checked_weights(weights, len(reader)), 0.0
        for rows, logs in zip(reader.spans, pieces, strict=True):
            total += weights[rows] @ np.where(weights[rows] > 0, logs, 0)
        return -float(total / weights.sum())

    def cell_log_prob(
        self, data: Any, *, unseen: str = "score", labelled: bool = False
    ) -> Any:
        """The log of each cell's probability, given the rest of its row.

        Parameters
        ----------
        data : array_like, data frame or dict
            Continuous columns give a density.
        unseen : {"score", "missing"}
            As in :meth:`log_prob`.
        labelled : bool
            Return a pandas frame.

        Returns
        -------
        array, shape (rows, sites)
            In the order of ``sites``. It is NaN in a hole, and where the rest of the
            row is impossible.
        """
        schema, forest = self.schema, self._forest()
        codes, inside = schema.encode_each(data, unseen)
        pieces = (forest.cell_log_prob(codes[rows]) for rows in spans(*codes.shape))
        logs = np.concatenate(list(pieces)) + inside
        # A new label has no code either, but has a score.
        logs[(codes < 0) & (inside == 0)] = np.nan
        return cell_frame(schema, logs, data) if labelled else self._result(logs)

    def probability(self, event: Any = None, /, given: Any = None) -> float:
        """The probability of some evidence, or of one piece of it given another.

        Parameters
        ----------
        event : dict
            Site to a value, a set of values, or ``slice(low, high)`` with both ends
            included. One value of a column with no step has probability zero.
        given : dict, optional
            What is known of other sites. With no ``event``, it is the event.
        """
        if event is None:
            event, given = given, None
        masks = Given.read(self.schema, event, as_sets=True, far=True).masks
        known = Given.read(self.schema, given, as_sets=True)
        if both := masks.keys() & known.masks.keys():
            raise ValueError(
                f"The site {self.schema.sites[min(both)]!r} is in both the event and "
                "given. Divide the probability of their overlap by that of given."
            )
        return min(1.0, math.exp(self._within(known).within(masks)[1]))

    def sample(
        self,
        n: int,
        *,
        given: Any = None,
        bases: Any = None,
        seed: Seed = None,
        parallel: Parallel = None,
    ) -> Any:
        """Draw ``n`` exact, independent rows, in the form of the training data.

        Parameters
        ----------
        n : int
        given : dict, optional
            Evidence, as in :meth:`probability`, that every row obeys.
        bases : array_like or "random", optional
            Measure the state in these bases, as in :class:`Shots`, or in random Pauli
            bases. The result is then a ``Shots``.
        seed : int or numpy.random.Generator, optional
        parallel : executor, Dask client, int or bool, optional
            Draws the pieces of a long sample at once, with the same result.
        """
        n, schema = check_count("n", n, 0), self.schema
        width, rng = len(schema.sites), np.random.default_rng(seed)
        check_memory(12 * n * width, f"{n:,} samples", "Draw them in several calls.")
        if bases is not None:
            if given:
                raise ValueError("Give either bases or given, not both.")
            return self._measure(n, bases, rng)
        evidence = Given.read(schema, given)
        codes = self._sample_codes(n, evidence, rng, parallel)
        values = {schema.sites[i]: value for i, value in evidence.values.items()}
        return self._rows(evidence.schema.decode(codes, rng, values))

    def _measure(self, n: int, bases: Any, rng: np.random.Generator) -> Shots:
        shape = check_count("n", n), len(self.schema.sites)
        if isinstance(bases, str) and bases == "random":
            if set(self.schema.sizes) != {2}:
                raise ValueError("Random Pauli bases need qubits: pass unitaries.")
            bases = rng.choice(list("XYZ"), shape)
        check_fit(bases := read_bases(bases, *shape), self.schema.sizes)
        firsts, tables = basis_tables(bases)
        outcomes = self._forest().through(tables).measure(firsts, rng)
        return Shots(outcomes, bases, eigenvalues=False)

    def _sample_codes(
        self,
        n: int,
        evidence: Given,
        rng: np.random.Generator,
        parallel: Parallel = None,
    ) -> np.ndarray:
        width = len(self.schema.sites)
        forest = self._within(evidence).allowing(states := evidence.states)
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
        return codes

    def most_probable(
        self, k: int = 1, *, given: Any = None, max_time: float = 10.0
    ) -> tuple[Any, Any]:
        """The ``k`` likeliest whole rows, proved so by a search with exact bounds.

        Parameters
        ----------
        k : int
            At most 100,000. There are fewer rows if fewer are possible.
        given : dict, optional
            Evidence, as in :meth:`probability`, that every row obeys.
        max_time : float
            If the proof would take more seconds than this, or over 1 GB, it returns
            the best rows found, and warns how much likelier another could be.

        Returns
        -------
        rows
            In the form of the training data, the likeliest first.
        log_probs : array
            Their ``log_prob(rows, given=given)``.
        """
        if check_count("k", k) > _MOST_ROWS:
            raise ValueError(f"k={k} is past the limit of {_MOST_ROWS:,}.")
        seconds = check_positive("max_time", max_time)
        evidence = Given.read(self.schema, given)
        schema, states = evidence.schema, evidence.states
        options = [
            Options.of(Indexed(1) if i in states else column, k)
            for i, column in enumerate(schema.columns)
        ]
        sizes = [1 if i in states else size for i, size in enumerate(schema.sizes)]
        gains = list(map(Options.gains, options, sizes, strict=True))
        forest = self._within(evidence).allowing(states)
        codes, scores, ceiling = forest.likeliest(k, states, gains, seconds)
        columns, scores = best_values(options, codes, scores, k)
        if ceiling > scores[-1]:
            warnings.warn(
                "The search ended before the proof. The last row's log-probability "
                f"is {scores[-1]:.4g}, and one that was not found may have up to "
                f"{ceiling:.4g}. Raise max_time, or give more evidence.",
                stacklevel=2,
            )
        values = {schema.sites[i]: value for i, value in evidence.values.items()}
        return self._rows(schema.assemble(columns, values)), self._result(scores)

    def marginal(self, sites: Any, *, given: Any = None, labelled: bool = False) -> Any:
        """The probability table of some sites, with one axis for each.

        ``schema.labels(site)`` names the entries of an axis.

        Parameters
        ----------
        sites : site or sequence of sites
        given : dict, optional
            Evidence, as in :meth:`probability`.
        labelled : bool
            Return a pandas Series, indexed by the sites' values.
        """
        schema, leaves = self.schema, self._positions(sites)
        refuse_large_table([len(schema.labels(schema.sites[i])) for i in leaves])
        evidence = Given.read(schema, given)
        # The table of a label that shares its state must show that label alone.
        own = {schema.sites[i]: v for i, v in evidence.values.items() if i in leaves}
        columns = Given.read(evidence.schema, own, as_sets=True).schema
        table = self._within(evidence).marginal(leaves, evidence.states, schema.bins)
        for axis, leaf in enumerate(leaves):
            table = columns.expand(leaf, table, axis)
        if labelled:
            return marginal_series(schema, [schema.sites[i] for i in leaves], table)
        return self._result(table)

    def posteriors(
        self,
        data: Any,
        *,
        given: Any = None,
        unseen: str = "score",
        labelled: bool = False,
    ) -> dict[Hashable, Any]:
        """Every cell's distribution given its row's observed cells, in one pass.

        Parameters
        ----------
        data : array_like, data frame or dict
        given : dict, optional
            Evidence that holds in every row, as in :meth:`probability`.
        unseen : {"score", "missing"}
            As in :meth:`log_prob`.
        labelled : bool
            Return pandas frames, with a column for each value.

        Returns
        -------
        dict
            Site to an array of shape ``(rows, values)``. An observed cell is certain.
        """
        schema, forest, codes = self._evidence(data, given, unseen)
        tables = [
            np.zeros((len(codes), n)) for n in n_entries(schema.sizes, schema.bins)
        ]
        for rows, own, parts in forest.posteriors(codes):
            for i, (states, part) in enumerate(zip(own.T, parts, strict=True)):
                if (bins := schema.bins.get(i)) is not None:
                    part = np.add.reduceat(
                        part, np.unique(bins, return_index=True)[1], 1
                    )
                table, shown = tables[i][rows], states if bins is None else bins[states]
                table[np.arange(len(table)), shown] = 1
                table[states < 0] = part
        found = {
            site: schema.expand(i, tables[i], 1) for i, site in enumerate(schema.sites)
        }
        if labelled:
            return {s: posterior_frame(schema, s, t, data) for s, t in found.items()}
        return {site: self._result(table) for site, table in found.items()}

    def impute(
        self, data: Any, *, method: str = "sample", given: Any = None, seed: Seed = None
    ) -> Any:
        """A copy of ``data`` with every missing cell filled.

        Parameters
        ----------
        data : array_like, data frame or dict
            A column that it lacks is added.
        method : {"sample", "mode", "mean"}
            Draw each row's holes together from their exact conditional, or give
            each its most probable value (the median if continuous), or its mean
            where the column is numeric.
        given : dict, optional
            Evidence that holds in every row, as in :meth:`probability`.
        seed : int or numpy.random.Generator, optional
        """
        if method not in ("sample", "mode", "mean"):
            raise ValueError(
                f"method must be 'sample', 'mode' or 'mean', not {method!r}. For a "
                "number, 'mode' gives the median."
            )
        schema, forest, codes = self._evidence(data, given)
        rng = np.random.default_rng(seed)
        if method == "sample":
            return self._rows(schema.fill(data, forest.complete(codes, rng), rng))
        return self._rows(schema.fill_expected(data, forest.posteriors(codes), method))

    def pairwise_mutual_information(self, *, labelled: bool = False) -> Any:
        """The exact mutual information of every two sites, in nats.

        A quantity counts by its bins. With ``labelled``, the result is a pandas frame.

        Returns
        -------
        array, shape (sites, sites)
            In the order of ``sites``. The diagonal holds each site's entropy.
        """
        schema = self.schema
        joint = self._forest().pair_marginals(schema.bins)
        table = pair_information(joint, n_entries(schema.sizes, schema.bins))
        return pair_frame(schema, table) if labelled else self._result(table)
