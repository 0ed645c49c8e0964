"""What the estimators share: their settings, their input checks and training."""

import copy
import math
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..born_tree import BornTree
from ..data.arrays import Matrix
from ..data.codes import spans
from ..data.frames import Frame
from ..data.text import find_name
from ..io.estimators import SavedEstimator
from ..mixture import BornMixture
from ..training.options import NAMES, TrainingOptions
from ..tree.structures import Structure

RandomState = int | np.random.RandomState | None

# By default, the trees of a mixture train on about this many cells between them.
_MIXTURE_CELLS, _MOST_TREES = 40_000, 8
# On larger tables a job still takes a few trees, if they train on at most this many.
_JOB_CELLS = 3_000_000

_PARAMETERS = """
    n_trees : int, optional
        How many trees to mix. By default a small table, where one tree is noisy and
        more are cheap, gets up to 8, and one of millions of cells gets one.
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


def documented(cls: Any) -> Any:
    """Append the parameters and attributes that all the estimators share."""
    cls.__doc__ = (cls.__doc__ or "").rstrip() + textwrap.dedent(_PARAMETERS)
    return cls


def seed_of(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def as_table(X: Any) -> Any:
    """Return a frame that narwhals and scikit-learn take: not a wrapper or a batch."""
    X = nw.to_native(X, pass_through=True)
    pa = nw.dependencies.get_pyarrow()
    return pa.table(X) if pa and isinstance(X, pa.RecordBatch) else X


def in_order(X: Any, names: Sequence[Hashable]) -> Any:
    """Return those of these columns that the frame has, in this order."""
    own = Frame(X).sites
    if tuple(own) == tuple(names):
        return X
    places = {name: place for place, name in enumerate(own)}
    order = [places[name] if name in places else find_name(name, own) for name in names]
    frame = nw.from_native(as_table(X), eager_only=True)
    return frame[:, [place for place in order if place >= 0]].to_native()


def rows_of(X: Any, rows: np.ndarray) -> Any:
    if not Frame.accepts(X):
        return X[rows]
    return nw.from_native(as_table(X), eager_only=True)[rows].to_native()


def new_site(X: Any, name: str) -> Any:
    """The site for one more column: a free name like this, or the next position."""
    if not Frame.accepts(X):
        return X.shape[1]
    taken = Frame(X).sites
    while find_name(name, taken) >= 0:
        name += "_"
    return name


def with_column(X: Any, site: Any, values: np.ndarray) -> Any:
    """Return ``X`` with one more column, at its `new_site`."""
    if Frame.accepts(X):
        frame = nw.from_native(as_table(X), eager_only=True)
        column = nw.new_series(site, values, backend=frame.implementation)
        return frame.with_columns(column).to_native()
    if X.dtype.kind not in "biuf" or values.dtype.kind not in "iuf":
        X, values = X.astype(object), values.astype(object)
    return np.column_stack([X, values])


def _holds_bits(X: np.ndarray) -> bool:
    def takes_only(low: int) -> bool:
        pieces = (X[rows] for rows in spans(*X.shape))
        return all(((x == low) | (x == 1) | (x != x)).all() for x in pieces)

    return X.dtype.kind in "biuf" and (takes_only(0) or takes_only(-1))


@dataclass(eq=False, repr=False, kw_only=True)
class BornEstimator(SavedEstimator):
    """An estimator whose ``model_`` is a tree or a mixture."""

    n_trees: int | None = None
    max_bond: int | None = None
    structure: Structure = "mutual_info"
    columns: Any = None
    max_sweeps: int | None = None
    max_time: float | None = None
    random_state: RandomState = None
    verbose: bool = False

    _saved_private: ClassVar[tuple[str, ...]] = ("_inputs", "_labels")
    #: How many trees this job takes on a table that is neither small nor huge.
    _usual_trees: ClassVar[int] = 1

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
            return (
                validate_data(self, as_table(X), skip_check_array=True) if reset else X
            )
        if is_frame and set(Frame(X).sites) == set(range(self.n_features_in_)):
            X = in_order(X, range(self.n_features_in_))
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

    def _start(
        self,
        data: Any,
        columns: dict[Any, Any],
        weights: ArrayLike | None,
        rng: np.random.Generator,
        missing: Any = "sum",
        n_trees: int | None = None,
    ) -> BornTree | BornMixture:
        n_trees = n_trees or self.n_trees
        if n_trees is None:
            cells = max(1, math.prod(data.shape))
            usual = min(self._usual_trees, _JOB_CELLS // cells)
            n_trees = max(1, usual, min(_MIXTURE_CELLS // cells, _MOST_TREES))
        start: Any = partial(BornMixture.from_data, n_trees=n_trees)
        return (BornTree.from_data if n_trees == 1 else start)(
            data,
            structure=self.structure,
            max_bond=self.max_bond,
            columns=columns,
            missing=missing,
            weights=weights,
            seed=rng,
        )

    def _optimize(
        self,
        model: BornTree | BornMixture,
        data: Any,
        weights: ArrayLike | None,
        rng: np.random.Generator,
        **limits: Any,
    ) -> None:
        shared = {k: v for k, v in self.get_params(deep=False).items() if k in NAMES}
        own = {"weights": weights, "seed": rng, "progbar": bool(self.verbose)}
        if model._train(data, TrainingOptions.read(shared | own | limits)):
            # A half-trained fold must not pass for a fitted one.
            raise KeyboardInterrupt

    def _train(
        self,
        data: Any,
        columns: dict[Any, Any],
        weights: ArrayLike | None,
        missing: Any = "sum",
        **options: Any,
    ) -> None:
        rng = np.random.default_rng(seed_of(self.random_state))
        weights = None if weights is None else np.asarray(weights)
        self.model_ = self._start(data, columns, weights, rng, missing)
        self._optimize(self.model_, data, weights, rng, **options)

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
            What to predict. Estimators that predict nothing ignore it.
        sample_weight : array_like, shape (rows,), optional
            The relative weight of each row.
        """
        # A fit that is refused or interrupted leaves the estimator as it was.
        fitted = copy.copy(self)
        fitted._fit(X, y, sample_weight)
        self.__dict__ = dict(vars(fitted))
        return self
