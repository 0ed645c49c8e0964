"""Open a saved model or classifier."""

from __future__ import annotations

import importlib
from typing import Any

from ..archive import PathLike, read_archive
from .model import GTN

CLASSIFIERS = ("MPSClassifier", "SBSClassifier", "EPSClassifier")


def load(path: PathLike) -> Any:
    """Read the `GTN` or classifier whose ``save`` wrote ``path``."""
    name = read_archive(path)[0].removeprefix("gtn.")
    if name not in CLASSIFIERS:
        return GTN.load(path)
    return getattr(importlib.import_module(".estimators", __package__), name).load(path)
