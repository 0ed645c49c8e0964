"""Finding strange rows, and the cells that make them so.

A sharp density sees a broken relation. But it also takes any rare value for strange,
however near it lies to common ones. So a second tree learns the rows with noise added
to their numbers, which makes it a measure of distance, and a third takes the columns
one by one. Any of them may find a row strange.

A model finds no row strange that it has learned. So each fold of the rows is kept from
one set of these models, and the sets' scores are pooled.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import softmax
from sklearn.base import OutlierMixin

from ..born_tree import BornTree
from ..data.codes import spans
from ..data.column import Column
from ..data.weights import checked_weights
from ..inference.forest import Forest
from ..inference.yardstick import Yardstick, standard_scores
from ..labelled import explanation_frame
from ..limits import check_count
from ..mixture import BornMixture
from .base import BornEstimator, documented, rows_of, seed_of

# Up to so many rows there are three folds, and then two: each set needs enough rows.
_FEW_ROWS = 5000
# Of a fold's rows, so many show what an ordinary score is.
_MOST_HELD = 1000
# Later sweeps only sharpen the density, which ranks rows no better.
_SWEEPS = 10
# The noise, in each column's standard deviations. From 0.3 to 0.6, it lifts the mean
# AUROC on validation rows from 0.80 to 0.84.
_BLUR, _MOST_BLURRED = 0.5, 50_000
# Few rows are each blurred up to so many times, until there are so many.
_COPIES, _LEAST_BLURRED = 40, 10_000
# The noise for the columns taken one by one.
_LIGHT_BLUR = 0.1
# In deviations, the head start of the sharp tree, the columns alone and the blurred
# tree. The first two have longer tails. With these, they add 0.006 to that AUROC.
_LEADS = 2.0, 0.5, 0.0
# With contamination="auto", about this share of ordinary rows are flagged.
_FALSE_ALARMS = 0.01
# A quantile with fewer rows below it is set by one odd row.
_LEAST_BELOW = 4
# A column of numbers with up to so many values is not blurred: they may be codes.
_FEW_VALUES = 8

Rows = tuple[np.ndarray, np.ndarray]


def _is_amount(column: Column) -> bool:
    return column.is_quantity or (
        column.measure == "number" and column.n_states > _FEW_VALUES
    )


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BornTreeOutlierDetector(OutlierMixin, BornEstimator):
    """Scores how strange each row is, on mixed columns with holes, and says why.

    ``offset_`` is the score below which a row is an outlier. ``n_trees`` counts for
    each of up to three folds of the rows, and is one by default.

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
        folds = np.array_split(order, min(len(order), 2 + (len(order) < _FEW_ROWS)))
        rests = [np.setdiff1d(order, fold) for fold in folds]
        self._fit_sharp(X, rests, weights, rng)
        self._fit_scales(rows_of(X, np.sort(order[:_MOST_BLURRED])))
        self._blurred = [self._fit_blurred(X, rest, weights, rng) for rest in rests]
        held = [rows_of(X, np.sort(fold[:_MOST_HELD])) for fold in folds]
        ordinary = self._calibrate(held, rng)
        if isinstance(share, float):
            self.offset_ = float(np.quantile(self.score_samples(X), share))
        else:
            # A few rows do not reach so far out, so a normal tail bounds them.
            normal = stats.t.ppf(_FALSE_ALARMS, max(len(folds[-1]) - 1, 3))
            # These rows met one fold's models, and a new row may be flagged by any.
            share = max(_FALSE_ALARMS / len(folds), _LEAST_BELOW / len(ordinary))
            lowest = np.quantile(ordinary, min(share, _FALSE_ALARMS))
            self.offset_ = float(min(lowest, normal))

    def _fit_sharp(
        self,
        X: Any,
        rests: list[np.ndarray],
        weights: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """``model_`` mixes the folds' models, which all read the columns alike."""
        forests: list[tuple[Sequence[BornTree], np.ndarray]] = []
        for rest in rests:
            own = weights * np.isin(range(len(weights)), rest)
            model = self._start(
                X, self._columns(X), own, rng, n_trees=self.n_trees or 1
            )
            sweeps = self.max_sweeps or _SWEEPS
            self._optimize(
                model, rows_of(X, rest), weights[rest], rng, max_sweeps=sweeps
            )
            mixture = model if isinstance(model, BornMixture) else BornMixture([model])
            forests.append((mixture.trees, mixture.weights))
        trees, shares = zip(*forests, strict=True)
        self.model_ = BornMixture(itertools.chain(*trees), np.concatenate(shares))

    @property
    def _sharp(self) -> list[BornMixture]:
        """Each fold's part of ``model_``."""
        trees, weights = self.model_.trees, self.model_.weights
        parts = np.split(np.arange(len(trees)), len(self._blurred))
        return [BornMixture([trees[i] for i in own], weights[own]) for own in parts]

    def _numbers(self, X: Any) -> np.ndarray:
        """The rows as floats: a quantity's value, or a label's state."""
        schema = self.model_.schema
        codes = schema.encode(X, partial=True).codes
        numbers = np.where(codes < 0, np.nan, codes)
        for i, cells in enumerate(schema.cells(X, partial=True)):
            if _is_amount(schema.columns[i]):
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
        """Blurred copies of these rows, and their weights."""
        rows = rng.permutation(rows)[:_MOST_BLURRED]
        least = min(_LEAST_BLURRED, _COPIES * len(rows)) * bool(self._scales.any())
        copies = np.arange(max(len(rows), least)) % len(rows)
        numbers = self._numbers(rows_of(X, rows))[copies]
        noise = blur * self._scales * rng.normal(size=numbers.shape)
        return numbers + noise, weights[rows[copies]]

    def _fit_scales(self, X: Any) -> None:
        numbers = np.ma.masked_invalid(self._numbers(X))
        sizes = np.ma.filled(abs(numbers).max(0), 0) + 1e-300
        self._scales = np.ma.filled((numbers / sizes).std(0), 0) * sizes
        self._scales *= list(map(_is_amount, self.model_.schema.columns))

    def _fit_blurred(
        self, X: Any, rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> list[Any]:
        """An untrained tree, whose columns are independent, and one for any numbers."""
        columns, trees = self.model_.schema.columns, []
        specs = {
            i: "continuous" if _is_amount(c) else c.size for i, c in enumerate(columns)
        }
        for blur in [_LIGHT_BLUR] + [_BLUR] * bool(self._scales.any()):
            noisy, own = self._noisy(X, rows, weights, blur, rng)
            trees.append(self._start(noisy, specs, own, rng, n_trees=1))
        for tree in trees[1:]:
            self._optimize(tree, noisy, own, rng, brisk=True)
        return trees

    def _views(self, X: Any, fold: int) -> list[tuple[Forest, Rows]]:
        """A fold's models, with the rows' codes and their ``log p(value | state)``."""
        numbers = self._numbers(X)
        views = (self._sharp[fold], X), *((t, numbers) for t in self._blurred[fold])
        return [(m._forest(), m.schema.encode_each(data)) for m, data in views]

    def _calibrate(self, held: list[Any], rng: np.random.Generator) -> np.ndarray:
        """Learn what is usual from each fold's rows, and return their own scores."""
        self._yardsticks = [
            [tuple(Yardstick.fit(forest, *rows, rng)) for forest, rows in views]
            for views in map(self._views, held, itertools.count(), strict=False)
        ]
        logs = map(BornMixture.cell_log_prob, self._sharp, held, strict=True)
        self._usual = np.ma.median(np.ma.masked_invalid(np.vstack([*logs])), 0).filled(
            0
        )
        scores = [self._fold_scores(rows, fold) for fold, rows in enumerate(held)]
        return np.concatenate(scores).min(1)

    def _fold_scores(self, X: Any, fold: int) -> np.ndarray:
        """``(rows, models)`` scores, each with its lead."""
        views = zip(self._yardsticks[fold], self._views(X, fold), strict=True)
        scores = [
            standard_scores(Yardstick(*own), forest, *rows)
            for own, (forest, rows) in views
        ]
        # With no numbers to blur, the sharp tree stands in for the blurred one.
        scores += scores[: len(_LEADS) - len(scores)]
        return np.transpose(scores) + _LEADS

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's score: lower is stranger.

        It counts standard deviations from the ordinary rows that have the same holes.
        """
        X, folds = self._check(X), range(len(self._blurred))
        scores = np.array([self._fold_scores(X, fold) for fold in folds])
        # A training row shows in one fold's score alone. Single columns learn no row.
        sharp, alone, blurred = scores.transpose(2, 1, 0)
        return np.min([sharp.min(1), alone.mean(1), blurred.min(1)], 0)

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
        if getattr(X, "shape", (1,))[0] == 0:
            return explanation_frame(X, np.zeros(0, int), [], *np.zeros((3, 0)))
        X, schema, sharp = self._check(X), self.model_.schema, self._sharp
        surprises = self._usual - np.mean([m.cell_log_prob(X) for m in sharp], 0)
        ranked = np.argsort(-surprises, 1, kind="stable")[:, : check_count("top", top)]
        rows, ranks = np.nonzero(~np.isnan(np.take_along_axis(surprises, ranked, 1)))
        places, cells = ranked[rows, ranks], schema.cells(X, partial=True)
        codes = schema.encode(X, partial=True).codes[rows]
        forests = [model._forest() for model in sharp]
        values, expected = np.empty((2, len(rows)), object)
        for i in np.unique(places).tolist():
            lines, column = np.flatnonzero(places == i), schema.columns[i]
            values[lines] = cells[i].taking(rows[lines]).to_numpy().tolist()
            for some in spans(len(lines), column.size * len(self.model_.trees)):
                logs = [f.log_prob_by_state(codes[lines[some]], i) for f in forests]
                posterior = softmax(np.mean(np.clip(logs, -1e300, None), 0), 1)
                usual = column.expect(posterior, "mode", False).written()
                expected[lines[some]] = usual.to_numpy().tolist()
        sites = [schema.sites[i] for i in places]
        return explanation_frame(
            X, rows, sites, values, expected, surprises[rows, places]
        )
