"""Finding strange rows, and the cells that make them so.

A sharp density sees a broken relation. But it also takes any rare value for strange,
however near it lies to common ones. So a second tree learns the rows with noise added
to their numbers, which makes it a measure of distance, and a third takes the columns
one by one. Any of them may find a row strange.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import OutlierMixin

from ..data.codes import spans
from ..data.weights import checked_weights
from ..inference.yardstick import Yardstick, standard_scores
from ..labelled import explanation_frame
from ..limits import check_count
from ..training.constants import BRISK_ROWS
from .base import BornEstimator, documented, rows_of, seed_of

# The rows that show what an ordinary score is. They join the training at its end.
_HELD_SHARE, _MOST_HELD = 0.2, 1000
# Later sweeps only sharpen the density, which ranks rows no better.
_SWEEPS, _LAST_SWEEPS = 10, 2
# The noise, in each column's standard deviations. From 0.3 to 0.6, it lifts the mean
# AUROC on validation rows from 0.80 to 0.84.
_BLUR, _MOST_BLURRED = 0.5, 50_000
# The noise for the columns taken one by one.
_LIGHT_BLUR = 0.1
# In deviations, the head start of the sharp tree, the columns alone and the blurred
# tree. The first two have longer tails. With these, they add 0.006 to that AUROC.
_LEADS = 2.0, 0.5, 0.0
# With contamination="auto", about this share of ordinary rows are flagged.
_FALSE_ALARMS = 0.01

Rows = tuple[np.ndarray, np.ndarray]


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BornTreeOutlierDetector(OutlierMixin, BornEstimator):
    """Scores how strange each row is, on mixed columns with holes, and says why.

    ``offset_`` is the score below which a row is an outlier.

    Parameters
    ----------
    contamination : "auto" or float
        The share of the training rows to flag, up to 0.5. By default a row is flagged
        if it is stranger than about 99% of the ordinary rows that a fit has not seen.
    """

    contamination: float | str = "auto"

    _saved_private = ("_blurred", "_scales", "_yardsticks", "_usual")

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        share = self.contamination
        if share != "auto" and not (isinstance(share, float) and 0 < share <= 0.5):
            raise ValueError(
                f"contamination must be 'auto' or in (0, 0.5], not {share!r}."
            )
        X = self._check(X, reset=True)
        rng, n = np.random.default_rng(seed_of(self.random_state)), len(X)
        weights = (
            np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
        )
        order = rng.permutation(np.flatnonzero(weights))
        if len(order) < 2:
            raise ValueError(f"Outliers need more rows than n_samples={len(order)}.")
        count = int(np.clip(_HELD_SHARE * len(order), 1, _MOST_HELD))
        held, rest = map(np.sort, np.split(order, [count]))
        sweeps = {"max_sweeps": self.max_sweeps or _SWEEPS}

        self.model_ = self._start(
            X, self._columns(X), weights * np.isin(range(n), rest), rng
        )
        self._optimize(self.model_, rows_of(X, rest), weights[rest], rng, **sweeps)
        self._fit_blurred(X, rest, weights, rng)
        ordinary = self._calibrate(rows_of(X, held), rng)

        sweeps["max_sweeps"] = _LAST_SWEEPS
        self._optimize(self.model_, X, weights, rng, **sweeps)
        for tree in self._blurred[1:]:
            self._optimize(
                tree, *self._noisy(X, order, weights, _BLUR, rng), rng, **sweeps
            )
        if isinstance(share, float):
            self.offset_ = float(np.quantile(self.score_samples(X), share))
        else:
            # A few rows do not reach so far out, so a normal tail bounds them.
            normal = stats.t.ppf(_FALSE_ALARMS, max(count - 1, 3))
            self.offset_ = float(min(np.quantile(ordinary, _FALSE_ALARMS), normal))

    def _numbers(self, X: Any) -> np.ndarray:
        """The rows as floats: a quantity's value, or a label's state."""
        schema = self.model_.schema
        codes = schema.encode(X, partial=True).codes
        numbers = np.where(codes < 0, np.nan, codes)
        for i, cells in enumerate(schema.cells(X, partial=True)):
            if schema.columns[i].is_quantity:
                numbers[:, i] = schema.columns[i].numbers(cells)
        return numbers

    def _noisy(
        self,
        X: Any,
        rows: np.ndarray,
        weights: np.ndarray,
        blur: float,
        rng: np.random.Generator,
    ) -> Rows:
        """Enough blurred copies of these rows to train briskly, and their weights."""
        rows = rng.permutation(rows)[:_MOST_BLURRED]
        copies = np.arange(max(len(rows), (BRISK_ROWS + 1) * self._scales.any())) % len(
            rows
        )
        numbers = self._numbers(rows_of(X, rows))[copies]
        noise = blur * self._scales * rng.normal(size=numbers.shape)
        return numbers + noise, weights[rows[copies]]

    def _fit_blurred(
        self, X: Any, rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        """An untrained tree, whose columns are independent, and one for any numbers."""
        columns = self.model_.schema.columns
        numbers = np.ma.masked_invalid(self._numbers(rows_of(X, rows[:_MOST_BLURRED])))
        sizes = np.ma.filled(abs(numbers).max(0), 0) + 1e-300
        self._scales = np.ma.filled((numbers / sizes).std(0), 0) * sizes
        self._scales *= [column.is_quantity for column in columns]
        specs = {
            i: "continuous" if c.is_quantity else c.size for i, c in enumerate(columns)
        }
        self._blurred = []
        for blur in [_LIGHT_BLUR] + [_BLUR] * bool(self._scales.any()):
            noisy, own = self._noisy(X, rows, weights, blur, rng)
            self._blurred.append(self._start(noisy, specs, own, rng, n_trees=1))
        for tree in self._blurred[1:]:
            self._optimize(tree, noisy, own, rng)

    def _views(self, X: Any) -> list[tuple[Any, Rows]]:
        """Each model, with the rows' codes and their ``log p(value | state)``."""
        numbers = self._numbers(X)
        views = (self.model_, X), *((tree, numbers) for tree in self._blurred)
        return [(model, model.schema.encode_each(data)) for model, data in views]

    def _calibrate(self, held: Any, rng: np.random.Generator) -> np.ndarray:
        """Learn what is usual from these rows, and return their own scores."""
        self._yardsticks = [
            tuple(Yardstick.fit(model._forest(), *rows, rng))
            for model, rows in self._views(held)
        ]
        logs = np.ma.masked_invalid(self.model_.cell_log_prob(held))
        self._usual = np.ma.median(logs, 0).filled(0)
        return self._scores(held)

    def _scores(self, X: Any) -> np.ndarray:
        scores = [
            standard_scores(Yardstick(*own), model._forest(), *rows)
            for own, (model, rows) in zip(self._yardsticks, self._views(X), strict=True)
        ]
        # With no numbers to blur, the sharp tree stands in for the blurred one.
        scores += scores[: len(_LEADS) - len(scores)]
        return np.min(np.transpose(scores) + _LEADS, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's score: lower is stranger.

        It counts standard deviations from the ordinary rows that have the same holes.
        """
        return self._scores(self._check(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score less ``offset_``, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each outlier, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any, top: int = 3) -> Any:
        """Name each row's ``top`` strangest cells, and what they were expected to be.

        Returns
        -------
        pandas.DataFrame
            A line for each cell, a row's strangest first, under that row's index. It
            has the ``column`` and its ``value``; the median or likeliest label
            ``expected`` from the rest of the row; and the ``surprise``, which is how
            many nats the cell's ``cell_log_prob`` lies below its column's usual one.
        """
        X, schema = self._check(X), self.model_.schema
        surprises = self._usual - np.asarray(self.model_.cell_log_prob(X))
        ranked = np.argsort(-surprises, 1, kind="stable")[:, : check_count("top", top)]
        rows, ranks = np.nonzero(~np.isnan(np.take_along_axis(surprises, ranked, 1)))
        places, cells = ranked[rows, ranks], schema.cells(X, partial=True)
        codes, forest = (
            schema.encode(X, partial=True).codes[rows],
            self.model_._forest(),
        )
        values, expected = np.empty((2, len(rows)), object)
        for i in np.unique(places).tolist():
            lines, column = np.flatnonzero(places == i), schema.columns[i]
            values[lines] = cells[i].taking(rows[lines]).to_numpy().tolist()
            for some in spans(len(lines), column.size * len(forest.trees)):
                logs = forest.log_prob_by_state(codes[lines[some]], i).clip(-1e300)
                posterior = np.exp(logs - logs.max(1, keepdims=True))
                usual = column.expect(posterior, "mode", False).written()
                expected[lines[some]] = usual.to_numpy().tolist()
        sites = [schema.sites[i] for i in places]
        return explanation_frame(
            X, rows, sites, values, expected, surprises[rows, places]
        )
