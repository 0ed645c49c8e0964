"""Prediction: the target is one more leaf, and the answer its exact conditional."""

import warnings
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..data import Reader
from ..data.arrays import Matrix
from ..data.cells import Cells
from ..data.codes import spans
from ..data.column import Column
from ..data.frames import Frame
from ..data.indexed import is_spins
from ..data.names import match_names
from ..data.weights import checked_weights
from .base import BornEstimator, documented, new_site, rows_of, seed_of, with_column

# The chance that holes at random pass for informative, in any column of a table.
_CHANCE = 1e-3
# A number to predict is cut into so many equal groups for that test.
_GROUPS = 5
# A regressor keeps this share of the rows back, within these numbers, to set its
# quantiles by. As learned, 90% intervals covered up to 95%. Fewer rows do no better.
_HELD_SHARE, _LEAST_HELD, _MOST_HELD = 0.06, 300, 2000
_SHARES = np.array([0, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 1])


def _informative_holes(
    X: Any, groups: np.ndarray, columns: dict[Any, Any]
) -> list[Hashable]:
    """The columns whose holes fall unevenly on the target's ``groups``, by a G-test."""
    table = Frame(X) if Frame.accepts(X) else Matrix(X)
    if isinstance(table, Matrix) and table.is_numeric and table.holes is None:
        return []
    totals, found = np.bincount(groups), []
    for position, site in enumerate(table.sites):
        spec = columns.get(site, columns[...])
        if isinstance(spec, str) and spec == "ignore":
            continue
        holes = np.bincount(groups[table.cells(position).holes], None, len(totals))
        if 0 < holes.sum() < len(groups):
            counts = np.array([holes, totals - holes])[:, totals > 0]
            test = stats.chi2_contingency(counts, False, "log-likelihood")
            if test.pvalue < _CHANCE / len(table.sites):
                found.append(site)
    return found


class _Predictor(BornEstimator):
    """A model of the features and the target together."""

    # On six tables, five trees err 5% less than one, and as little as boosting does.
    _usual_trees = 5

    def _target(self, X: Any, y: Any, default: str) -> Cells:
        """Check ``y``, and give it a site."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        name, y = getattr(y, "name", None), column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        self.label_site_ = new_site(X, (isinstance(name, str) and name) or default)
        if (cells := Matrix(y[:, None], ["y"]).cells(0)).holes.any():
            row = cells.holes.argmax()
            raise ValueError(f"y is missing (NaN) in row {row}: drop it.")
        return cells

    def _learn(
        self,
        X: Any,
        target: np.ndarray,
        spec: Any,
        groups: np.ndarray,
        weights: ArrayLike | None,
    ) -> None:
        columns = self._columns(X)
        if not Frame.accepts(X) and columns[...] is None and is_spins(X, X != X):
            columns[...] = "auto"
        missing = _informative_holes(X, groups, columns)
        columns[self.label_site_] = spec
        self._train(with_column(X, self.label_site_, target), columns, weights, missing)

    @property
    def _column(self) -> Column:
        schema = self.model_.schema
        return schema.columns[schema.position(self.label_site_)]

    def _warn_of_renaming(self, X: Any) -> None:
        """A feature under another name would be summed out unnoticed."""
        schema = self.model_.schema
        if not Frame.accepts(X):
            return
        names, features = (
            Frame(X).sites,
            [s for s in schema.sites if s != self.label_site_],
        )
        order, extra = match_names(names, schema.sites, schema.ignored, partial=True)
        absent = [s for s in features if order[schema.position(s)] < 0]
        if absent and extra:
            warnings.warn(
                f"X lacks the features {absent}, which are summed out, and has the "
                f"unknown columns {[names[i] for i in extra]}. If one was renamed, "
                "give it its name back, or else drop the unknown columns.",
                stacklevel=4,
            )

    def _log_posteriors(self, X: Any, n_states: int) -> Iterator[np.ndarray]:
        """For a piece of the rows at a time, those of the target's first states."""
        schema, forest = self.model_.schema, self.model_._forest()
        site = schema.position(self.label_site_)
        self._warn_of_renaming(X)
        pieces = Reader(
            schema,
            with_column(X, self.label_site_, np.full(len(X), self._labels[0])),
            unseen="missing",
            given=range(len(schema.sites)),
            partial=True,
            nearest=True,
        )
        for _, (codes, _) in pieces:
            for rows in spans(len(codes), n_states * len(forest.trees)):
                joint = forest.log_prob_by_state(codes[rows], site)
                yield log_softmax(joint[:, :n_states].clip(-1e300), axis=1)


@documented
class BornTreeClassifier(ClassifierMixin, _Predictor):
    """A classifier that models the label as one more leaf of the tree.

    Its probabilities are the exact conditional given a row's observed cells. A hole is
    summed out, unless training shows that its column's holes say something of the
    class. A feature's label that training never showed is summed out too. In
    ``model_``, the site ``label_site_`` holds the class, or for arrays its position in
    ``classes_``.

    Parameters
    ----------
    """

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        X = self._check(X, reset=True)
        self._target(X, y, "label")
        check_classification_targets(y := column_or_1d(y))
        self.classes_, index = np.unique(y, return_inverse=True)
        count, named = len(self.classes_), Frame.accepts(X)
        labels = self.classes_.tolist() if named else list(range(count))
        self._labels = np.array(labels, None if named else np.min_scalar_type(count))
        spec = labels if named else max(2, count)
        self._learn(X, self._labels[index], spec, index, sample_weight)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log-probability of each of ``classes_``, for each row."""
        X = self._check(X)
        return np.concatenate(list(self._log_posteriors(X, len(self.classes_))))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``, for each row."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]


@documented
class BornTreeRegressor(RegressorMixin, _Predictor):
    """Predicts a number's whole distribution, given whichever features a row has.

    Holes and new labels are treated as by :class:`BornTreeClassifier`. Predictions stay
    within the range of the training targets. In ``model_``, the site ``label_site_``
    holds the target.

    Parameters
    ----------
    """

    _saved_private = (*_Predictor._saved_private, "_levels")

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        X = self._check(X, reset=True)
        cells = self._target(X, y, "target").as_numbers()
        if cells.clock is not None:
            raise ValueError("y holds times: convert them to numbers, such as days.")
        target = cells.values.astype(float)
        self._labels = target[[target.argmin()]]
        cuts = np.quantile(target, np.arange(1, _GROUPS) / _GROUPS)
        groups, self._levels = np.searchsorted(cuts, target), _SHARES
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        weights = checked_weights(weights, len(X))
        count = min(int(_HELD_SHARE * np.count_nonzero(weights)), _MOST_HELD)
        if count < _LEAST_HELD:
            return self._learn(X, target, "auto", groups, sample_weight)
        rng = np.random.default_rng(seed_of(self.random_state))
        held = np.sort(rng.choice(np.flatnonzero(weights), count, replace=False))
        rest = weights * ~np.isin(np.arange(len(X)), held)
        self._learn(X, target, "auto", groups, rest)
        ranks = self._ranks(rows_of(X, held), target[held], rng)
        levels = np.quantile(
            ranks, _SHARES, weights=weights[held], method="inverted_cdf"
        )
        self._levels = np.r_[0, levels[1:-1].clip(0, 1), 1]

    def _ranks(
        self, X: Any, target: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Where each target lies in its row's conditional distribution, from 0 to 1."""
        states = self._column.encode(Cells.full(target), "score")[0]
        chances = np.concatenate(list(self._posteriors(X)))
        own = np.arange(len(states)), states
        return chances.cumsum(1)[own] - rng.random(len(states)) * chances[own]

    def _posteriors(self, X: Any) -> Iterator[np.ndarray]:
        X = self._check(X)
        return map(np.exp, self._log_posteriors(X, self._column.n_states))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's conditional mean."""
        means = [self._column.expect(p, "mean", False) for p in self._posteriors(X)]
        return Cells.joined(means).values.astype(float)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)
    ) -> np.ndarray:
        """Return quantiles of each row's conditional distribution. They never cross.

        Parameters
        ----------
        X : array_like or data frame, shape (rows, columns)
        quantiles : float or sequence of floats
            From 0 to 1. The default is the median, inside a 90% interval.

        Returns
        -------
        ndarray, shape (rows, quantiles), or (rows,) for one float
        """
        shares = np.asarray(quantiles, float)
        if shares.ndim > 1 or not (shares.size and (abs(shares - 0.5) <= 0.5).all()):
            raise ValueError(f"quantiles must lie from 0 to 1, not be {quantiles!r}.")
        levels = np.interp(shares.ravel(), _SHARES, self._levels)
        pieces = [
            np.transpose([self._column.quantile(p, q).values for q in levels])
            for p in self._posteriors(X)
        ]
        return np.concatenate(pieces).astype(float).reshape(-1, *shares.shape)
