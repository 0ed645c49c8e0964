"""What the scikit-learn classifiers share: checks and fitting."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from .backends import Params, require
from .inputs import Columns, check_unmasked, column_names, in_order
from .layers import FeatureMap
from .model import GTN
from .settings import Epoch, Training

require("sklearn", "A scikit-learn estimator")

from sklearn.base import ClassifierMixin  # noqa: E402
from sklearn.utils import Tags, check_array, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

from ..io.estimators import SavedEstimator  # noqa: E402

_LEAST_IMAGE_SIDE = 8
# The model finds NaN itself, and says where.
_CHECKS = {"allow_nd": True, "ensure_all_finite": False}


def _upgraded(header: dict[str, Any], arrays: Params) -> dict[str, Any]:
    """The header of a file from version 0.2, which lists each fitted attribute."""
    as_objects = {"objects": arrays["classes"].tolist()}
    fitted = {
        "classes_": as_objects if header["objects"] else {"array": "classes"},
        "n_features_in_": header["n_features_in"],
    }
    if header["names"] is not None:
        fitted["feature_names_in_"] = {"objects": header["names"]}
    model = header["model"] | {"columns": header["names"]}
    return header | {"model_kind": "gtn.model", "model": model, "fitted": fitted}


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class GTNClassifier(ClassifierMixin, SavedEstimator):
    """The base of the scikit-learn classifiers.

    ``X`` is ``(rows, sites)``, ``(rows, height, width)`` or ``(rows, height,
    width, channels)``, on any scale. Labels may be of any kind.

    Parameters
    ----------
    features : {"linear", "trig", "learned", "conv"} or FeatureMap
    image_shape : (height, width), optional
        Unflattens rows. Flat rows whose length is a square of at least 64 are
        taken as square images.
    sequences : bool
        Read ``X`` as ``(rows, steps, channels)``: a line of vectors.
    epochs, batch_size, learning_rate, dropout, weight_decay, label_smoothing, \
validation_fraction, patience, max_time, backend, device
        See `Training`.
    random_state : int or numpy.random.RandomState, optional
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    model_ : GTN
        The fitted model. ``model_.network()`` is its quimb network.
    classes_ : ndarray
    history_ : list of Epoch
    """

    features: str | FeatureMap = "linear"
    image_shape: tuple[int, int] | None = None
    sequences: bool = False
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    dropout: float = Training.dropout
    weight_decay: float = Training.weight_decay
    label_smoothing: float = Training.label_smoothing
    validation_fraction: float = Training.validation_fraction
    patience: int | None = None
    max_time: float | None = None
    backend: str | None = None
    device: str | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    _build: ClassVar[Callable[..., GTN]]

    def _layout(self, row: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
        """The shape of the sites and the channels, for rows of this shape."""
        size = math.prod(row)
        if self.image_shape is not None:
            shape = tuple(self.image_shape)
            fits = len(row) == 1 or row[:2] == shape
            if len(shape) != 2 or min(shape) < 1 or size % math.prod(shape) or not fits:
                raise ValueError(f"Rows of shape {row} are not {shape} images.")
            return shape, size // math.prod(shape)
        if self.sequences:
            if len(row) > 2:
                raise ValueError(f"Sequences are (steps, channels), not {row}.")
            return row[:1], size // row[0]
        if len(row) > 3:
            raise ValueError(f"Images are (height, width, channels), not {row}.")
        if len(row) == 3 and row[0] in (1, 3) and row[2] > 4:
            raise ValueError(
                f"Rows of shape {row} seem to have their channels first: pass "
                "np.moveaxis(X, 1, -1), or set image_shape if they do not."
            )
        side = math.isqrt(size)
        if len(row) == 1 and side * side == size and side >= _LEAST_IMAGE_SIDE:
            return (side, side), 1
        return row[:2], math.prod(row[2:])

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train a new model. An error or Ctrl-C leaves any earlier one in place.

        ``X_val`` and ``y_val`` replace the rows held out by ``validation_fraction``.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, X_val, y_val)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(
        self, X: ArrayLike, y: ArrayLike, X_val: Any, y_val: ArrayLike | None
    ) -> None:
        check_unmasked(X)
        columns = column_names(X)
        x, y = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        valid = None
        if y_val is not None:
            if unseen := np.setdiff1d(y_val, self.classes_).tolist():
                raise ValueError(f"y_val has classes that y lacks: {unseen}.")
            rows = self._rows(X_val, x.ndim == 2, columns or tuple(range(x[0].size)))
            valid = rows, np.searchsorted(self.classes_, y_val)
        seed = check_random_state(self.random_state).randint(2**31)
        rng = np.random.default_rng(seed)
        shape, channels = self._layout(x.shape[1:])
        build = type(self)._build
        options = self._parameters_of(build) | {"features": self.features, "seed": rng}
        model = build(shape, len(self.classes_), channels=channels, **options)
        settings = self._parameters_of(Training)
        model.columns = columns
        self.model_ = model.fit(
            x, codes, valid=valid, seed=rng, progbar=self.verbose, **settings
        )

    def _parameters_of(self, function: Callable[..., object]) -> dict[str, Any]:
        names = inspect.signature(function).parameters
        return {k: v for k, v in self.get_params().items() if k in names}

    def _rows(
        self, X: ArrayLike, fitted_flat: bool, columns: Columns | None
    ) -> np.ndarray:
        """Checked rows. Flat and shaped rows can stand in for each other."""
        check_unmasked(X)
        names = column_names(X)
        ndim = len(X.shape) if hasattr(X, "shape") else np.asarray(X).ndim
        if fitted_flat and ndim <= 2:
            rows = validate_data(self, X, reset=False, **_CHECKS)
        else:
            rows = check_array(X, **_CHECKS)
        if columns == tuple(range(rows[0].size)) and set(names or ()) != set(columns):
            # As everywhere in scikit-learn, a model of arrays goes by position.
            return rows
        return in_order(rows, names, columns)

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        space = self.model_.architecture.space
        flat = self.n_features_in_ == space.sites * space.dim
        return self.model_.scores(self._rows(X, flat, self.model_.columns))

    @property
    def history_(self) -> list[Epoch]:
        """The record of each epoch."""
        check_is_fitted(self)
        return self.model_.history

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The contraction for each class, or for two classes the log-odds."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """``p(y | x)``, with columns in the order of ``classes_``."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`, without underflow."""
        return log_softmax(self._scores(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest label of each row."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _saved_params(self) -> dict[str, object]:
        return self.get_params() | {"device": self.device and str(self.device)}

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: Params) -> Self:
        if "fitted" not in header:
            header = _upgraded(header, arrays)
        self = super()._unpack(header, arrays)
        a, width = self.model_.architecture, self.n_features_in_
        if self.classes_.shape != (a.n_classes,) or a.space.sites * a.space.dim % width:
            raise ValueError(f"its classes or its {width} columns are not its model's")
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
