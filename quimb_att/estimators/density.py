"""A table's density, and the filling of its holes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..data.frames import Frame
from .base import BornEstimator, RandomState, documented, in_order, seed_of


@documented
class BornTreeDensity(DensityMixin, BornEstimator):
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
        return self.model_.sample(n_samples, given=given, seed=seed_of(random_state))


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BornTreeImputer(OneToOneFeatureMixin, TransformerMixin, BornEstimator):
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

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        if self.strategy not in ("mean", "mode", "sample"):
            raise ValueError(
                f"strategy must be 'mean', 'mode' or 'sample', not {self.strategy!r}."
            )
        super()._fit(X, y, sample_weight)
        self._inputs = Frame(X).sites if self.model_.schema.dtypes else ()

    def transform(self, X: Any) -> Any:
        """Return a copy of ``X`` with no holes. A frame stays a frame."""
        X = self._check(X)
        seed = seed_of(self.random_state)
        filled = self.model_.impute(X, method=self.strategy, seed=seed)
        # Later steps of a pipeline take the columns by position.
        by_name = Frame.accepts(X) and self._inputs
        return in_order(filled, self._inputs) if by_name else filled
