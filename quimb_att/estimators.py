"""Born trees as scikit-learn estimators."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import (
    ClassifierMixin,
    DensityMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .born_tree import BornTree
from .data import Reader
from .data.arrays import Matrix
from .data.codes import spans
from .data.frames import Frame
from .data.indexed import is_spins
from .data.text import find_name
from .io.estimators import SavedEstimator
from .mixture import BornMixture
from .training.options import NAMES, TrainingOptions
from .tree.structures import Structure

__all__ = ["BornTreeClassifier", "BornTreeDensity", "BornTreeImputer"]

RandomState = int | np.random.RandomState | None

# By default, the trees of a mixture train on about this many cells between them.
_MIXTURE_CELLS = 40_000

_PARAMETERS = """
    n_trees : int, optional
        How many trees to mix. By default a small table, where one tree is noisy and
        more are cheap, gets up to 8, and one of over 20,000 cells gets one.
    max_bond : int, optional
        The largest bond dimension. By default it is chosen from the data.
    structure : str
        The starting tree, as in ``BornTree.from_data``.
    columns : dict or entry, optional
        How to read the columns, as in ``BornTree.from_data``. By default an array's
        columns are read as a frame's are, unless it holds only bits or spins.
    max_sweeps : int, optional
        Stop after this many sweeps.
    max_time : float, optional
        Stop after this many seconds.
    random_state : int or numpy.random.RandomState, optional
        The source of randomness.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    model_ : BornTree or BornMixture
        The trained network, for drawing, saving and other queries.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, where ``X`` had any.
"""


def _documented(cls: Any) -> Any:
    """Append the parameters and attributes that all the estimators share."""
    cls.__doc__ = (cls.__doc__ or "").rstrip() + _PARAMETERS
    return cls


def _seed(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def _table(X: Any) -> Any:
    """Return a frame that narwhals and scikit-learn take: not a wrapper or a batch."""
    X = nw.to_native(X, pass_through=True)
    pa = nw.dependencies.get_pyarrow()
    return pa.table(X) if pa and isinstance(X, pa.RecordBatch) else X


def _in_order(X: Any, names: Sequence[Hashable]) -> Any:
    """Return those of these columns that the frame has, in this order."""
    own = Frame(X).sites
    if tuple(own) == tuple(names):
        return X
    places = {name: place for place, name in enumerate(own)}
    order = [places[name] if name in places else find_name(name, own) for name in names]
    frame = nw.from_native(_table(X), eager_only=True)
    return frame[:, [place for place in order if place >= 0]].to_native()


def _holds_bits(X: np.ndarray) -> bool:
    def takes_only(low: int) -> bool:
        pieces = (X[rows] for rows in spans(*X.shape))
        return all(((x == low) | (x == 1) | (x != x)).all() for x in pieces)

    return X.dtype.kind in "biuf" and (takes_only(0) or takes_only(-1))


@dataclass(eq=False, repr=False, kw_only=True)
class _BornEstimator(SavedEstimator):
    """What the estimators share: their settings, input checks and training."""

    n_trees: int | None = None
    max_bond: int | None = None
    structure: Structure = "mutual_info"
    columns: Any = None
    max_sweeps: int | None = None
    max_time: float | None = None
    random_state: RandomState = None
    verbose: bool = False

    _saved_private = ("_inputs", "_labels")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check(self, X: Any, reset: bool = False) -> Any:
        """Return ``X`` as a frame or an array, whichever the model takes."""
        if not reset:
            check_is_fitted(self, "model_")
        is_frame = Frame.accepts(X) and len(X.shape) == 2
        if is_frame and (reset or self.model_.schema.dtypes):
            # The schema matches columns by name, where scikit-learn wants one order.
            return validate_data(self, _table(X), skip_check_array=True) if reset else X
        if is_frame and set(Frame(X).sites) == set(range(self.n_features_in_)):
            X = _in_order(X, range(self.n_features_in_))
        if isinstance(X, np.ma.MaskedArray):
            numeric = X.dtype.kind in "biuf"
            X = np.ma.filled(X.astype(float if numeric else object), np.nan)
        elif isinstance(X, list | tuple) and np.ndim(X) == 2:
            X = Matrix(X).values
        return validate_data(
            self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan"
        )

    def _columns(self, X: Any) -> dict[Any, Any]:
        """Return ``columns`` as a mapping, with an entry for all other columns."""
        if self.columns is not None and not isinstance(self.columns, Mapping):
            return {...: self.columns}
        # As physical indices, a value above a fold's largest could not be scored.
        default = None if Frame.accepts(X) or _holds_bits(X) else "auto"
        return {...: default, **(self.columns or {})}

    def _train(
        self, data: Any, columns: dict[Any, Any], weights: ArrayLike | None
    ) -> None:
        rng = np.random.default_rng(_seed(self.random_state))
        weights = None if weights is None else np.asarray(weights)
        n_trees = self.n_trees
        if n_trees is None:
            n_trees = int(np.clip(_MIXTURE_CELLS // np.prod(data.shape), 1, 8))
        start: Any = partial(BornMixture.from_data, n_trees=n_trees)
        model = (BornTree.from_data if n_trees == 1 else start)(
            data,
            structure=self.structure,
            max_bond=self.max_bond,
            columns=columns,
            weights=weights,
            seed=rng,
        )
        shared = {k: v for k, v in self.get_params(deep=False).items() if k in NAMES}
        own = {"weights": weights, "seed": rng, "progbar": bool(self.verbose)}
        if model._train(data, TrainingOptions.read(shared | own)):
            # A half-trained fold must not pass for a fitted one.
            raise KeyboardInterrupt
        self.model_ = model

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        X = self._check(X, reset=True)
        self._train(X, self._columns(X), sample_weight)

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the distribution of the rows of ``X``.

        Parameters
        ----------
        X : array_like or data frame, shape (rows, columns)
            The training data, which may have holes.
        y : array_like, shape (rows,)
            The classes, for a classifier. The other estimators ignore it.
        sample_weight : array_like, shape (rows,), optional
            The relative weight of each row.
        """
        # A fit that is refused or interrupted leaves the estimator as it was.
        fitted = copy.copy(self)
        fitted._fit(X, y, sample_weight)
        self.__dict__ = dict(vars(fitted))
        return self


@_documented
class BornTreeDensity(DensityMixin, _BornEstimator):
    """A density over rows of labels, numbers and dates, with exact samples.

    Parameters
    ----------
    """

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-density, with its missing cells summed out."""
        X = self._check(X)
        return np.asarray(self.model_.log_prob(X), float)

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log-density of the rows: higher is better."""
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(self.score_samples(X), weights=weights))

    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomState = None,
        *,
        given: Mapping[Hashable, Any] | None = None,
    ) -> Any:
        """Draw independent rows, in the form of the training data.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int or numpy.random.RandomState, optional
            The source of randomness. By default each call draws new rows.
        given : dict, optional
            Values that some columns must have.
        """
        check_is_fitted(self, "model_")
        return self.model_.sample(n_samples, given=given, seed=_seed(random_state))


@_documented
class BornTreeClassifier(ClassifierMixin, _BornEstimator):
    """A classifier that models the label as one more leaf of the tree.

    Its probabilities are the exact conditional given a row's observed cells. A
    feature's label that training never showed counts as missing. In ``model_``, the
    site ``label_site_`` holds the class, or for arrays its position in ``classes_``.

    Parameters
    ----------
    """

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        X = self._check(X, reset=True)
        if y is None:
            raise ValueError(
                "BornTreeClassifier requires y to be passed, but the target y is None."
            )
        name, y = getattr(y, "name", None), column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        if (holes := Matrix(y[:, None]).cells(0).holes).any():
            raise ValueError(f"y is missing (NaN) in row {holes.argmax()}: drop it.")
        check_classification_targets(y)
        self.classes_, index = np.unique(y, return_inverse=True)

        columns = self._columns(X)
        if Frame.accepts(X):
            name = name if name and isinstance(name, str) else "label"
            while name in Frame(X).sites:
                name += "_"
            self.label_site_, labels = name, self.classes_.tolist()
        else:
            self.label_site_, labels = X.shape[1], list(range(len(self.classes_)))
            if columns[...] is None and is_spins(X, X != X):
                columns[...] = "auto"
        columns[self.label_site_] = labels if Frame.accepts(X) else max(2, len(labels))
        self._labels = np.array(labels)
        self._train(self._joined(X, self._labels[index]), columns, sample_weight)

    def _joined(self, X: Any, labels: np.ndarray) -> Any:
        """Return ``X`` with the label's column added."""
        if Frame.accepts(X):
            frame = nw.from_native(_table(X), eager_only=True)
            library = frame.implementation
            column = nw.new_series(self.label_site_, labels, backend=library)
            return frame.with_columns(column).to_native()
        if X.dtype.kind in "biuf" and labels.dtype.kind == "i":
            labels = labels.astype(np.min_scalar_type(len(self.classes_)))
            return np.column_stack([X, labels])
        return np.column_stack([X.astype(object), labels.astype(object)])

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log-probability of each of ``classes_``, for each row."""
        X = self._check(X)
        schema, forest = self.model_.schema, self.model_._forest()
        site = schema.position(self.label_site_)
        joined = self._joined(X, np.full(len(X), self._labels[0]))
        pieces = Reader(
            schema,
            joined,
            unseen="missing",
            given=range(len(schema.sites)),
            partial=True,
        )
        joint = np.concatenate(
            [forest.log_prob_by_state(piece.codes, site) for _, piece in pieces]
        )
        return log_softmax(joint[:, : len(self.classes_)].clip(-1e300), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of ``classes_``, for each row."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class BornTreeImputer(OneToOneFeatureMixin, TransformerMixin, _BornEstimator):
    """Fills each missing cell from its exact conditional, given the rest of its row.

    Parameters
    ----------
    strategy : {"mean", "mode", "sample"}
        ``"mean"`` takes a number's mean and a label's mode. ``"mode"`` takes the
        most probable value, or a quantity's median. ``"sample"`` draws a row's holes
        jointly, as multiple imputation needs.
    """

    strategy: str = "mean"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _train(
        self, data: Any, columns: dict[Any, Any], weights: ArrayLike | None
    ) -> None:
        if self.strategy not in ("mean", "mode", "sample"):
            raise ValueError(
                f"strategy must be 'mean', 'mode' or 'sample', not {self.strategy!r}."
            )
        super()._train(data, columns, weights)
        self._inputs = Frame(data).sites if Frame.accepts(data) else ()

    def transform(self, X: Any) -> Any:
        """Return a copy of ``X`` with no holes. A frame stays a frame."""
        X = self._check(X)
        seed = _seed(self.random_state)
        filled = self.model_.impute(X, method=self.strategy, seed=seed)
        # Later steps of a pipeline take the columns by position.
        by_name = Frame.accepts(X) and self._inputs
        return _in_order(filled, self._inputs) if by_name else filled
