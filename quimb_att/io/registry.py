"""The kinds of model that a file can hold, and the one way to save and load them."""

import pkgutil
from typing import Any, Self

import numpy as np

from .archive import PathLike, read_archive, write_archive

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
Packed = tuple[Header, Arrays]

# By name, so that an optional dependency is imported only for a file that needs it.
KINDS = {
    "tree": "BornTree",
    "mixture": "BornMixture",
    "density": "BornTreeDensity",
    "classifier": "BornTreeClassifier",
    "imputer": "BornTreeImputer",
    "regressor": "BornTreeRegressor",
    "outlier_detector": "BornTreeOutlierDetector",
    "synthesizer": "BornTreeSynthesizer",
    "gtn.model": "gtn.GTN",
    "gtn.MPSClassifier": "gtn.MPSClassifier",
    "gtn.SBSClassifier": "gtn.SBSClassifier",
    "gtn.EPSClassifier": "gtn.EPSClassifier",
}
_BY_CLASS = {name.rpartition(".")[2]: kind for kind, name in KINDS.items()}
# What a header that is not ours can raise in `_unpack`.
_NONSENSE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class Saved:
    """A class in `KINDS`. It gives a JSON header and named arrays, and takes them."""

    def _pack(self) -> Packed:
        raise NotImplementedError

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write the whole model to one file, atomically. `load` reads it."""
        write_archive(path, kind_of(type(self)), *self._pack())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """As :func:`quimb_att.load`, for a file that must hold this class."""
        return _read(path, cls)


def kind_of(cls: type) -> str:
    """The kind under which a class, or a user's subclass of it, is saved."""
    for base in cls.__mro__:
        if base.__module__.startswith("quimb_att.") and base.__name__ in _BY_CLASS:
            return _BY_CLASS[base.__name__]
    raise TypeError(f"{cls.__name__} is not a model of quimb_att: save it with pickle.")


def class_of(kind: str) -> type[Saved]:
    if kind not in KINDS:
        raise ValueError(f"its kind {kind!r} is unknown, or needs a newer quimb_att")
    return pkgutil.resolve_name(f"quimb_att:{KINDS[kind]}")


def load(path: PathLike) -> Any:
    """Read the model or estimator that ``save`` wrote to ``path``, on NumPy.

    Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, foreign or of a newer format.
    """
    return _read(path, None)


def _read(path: PathLike, cls: type[Saved] | None) -> Any:
    kind, header, arrays = read_archive(path)
    if cls and kind != kind_of(cls):
        raise ValueError(
            f"{path} holds a {kind!r}, not a {cls.__name__}: use att.load."
        )
    try:
        return (cls or class_of(kind))._unpack(header, arrays)
    except _NONSENSE as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"The model in {path} is not valid: {fault}") from error
