"""Open a saved model or classifier."""

from __future__ import annotations

import importlib
from typing import Any

from ..archive import PathLike, read_archive
from .backends import Params
from .model import GTN, KIND

CLASSIFIERS = ("MPSClassifier", "SBSClassifier", "EPSClassifier")


def unpack(kind: str, header: dict[str, Any], arrays: Params) -> Any:
    """The `GTN` or classifier in what `read_archive` returned."""
    if kind == KIND:
        return GTN.from_state(header, arrays)
    name = kind.removeprefix("gtn.")
    if name not in CLASSIFIERS:
        raise ValueError(f"The file holds a {kind!r}, not a GTN or its classifier.")
    estimators = importlib.import_module(".estimators", __package__)
    return getattr(estimators, name)._unpack(header, arrays)


def load(path: PathLike) -> Any:
    """Read the `GTN` or classifier whose ``save`` wrote ``path``."""
    return unpack(*read_archive(path))
