"""Saving for the scikit-learn estimators. Only they import this, and scikit-learn."""

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .parameters import pack, unpack
from .registry import Arrays, Header, Packed, Saved, class_of, kind_of


class SavedEstimator(Saved, BaseEstimator):
    """An estimator made of parameters, a `Saved` ``model_`` and plain attributes."""

    model_: Any
    #: What to save besides public attributes, which end in an underscore.
    _saved_private: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _is_saved(cls, name: str) -> bool:
        if name.startswith("_"):
            return name in ("_sklearn_output_config", *cls._saved_private)
        return name.endswith("_") and name != "model_"

    def _saved_params(self) -> dict[str, object]:
        return self.get_params()

    def _pack(self) -> Packed:
        check_is_fitted(self, "model_")
        model, arrays = self.model_._pack()
        fitted = {k: v for k, v in vars(self).items() if self._is_saved(k)}
        header = {"model_kind": kind_of(type(self.model_)), "model": model}
        for group, values in (("params", self._saved_params()), ("fitted", fitted)):
            header[group] = packed = {}
            for name, value in values.items():
                try:
                    packed[name] = pack(value, arrays)
                except TypeError as error:
                    raise TypeError(f"{name} cannot be saved. {error}") from error
        return header, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        self = cls(**{k: unpack(v, arrays) for k, v in header["params"].items()})
        self.model_ = class_of(header["model_kind"])._unpack(header["model"], arrays)
        for name in filter(cls._is_saved, header["fitted"]):
            setattr(self, name, unpack(header["fitted"][name], arrays))
        names = getattr(self, "feature_names_in_", None)
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError(
                f"it has {len(names)} names for {self.n_features_in_} columns"
            )
        return self
