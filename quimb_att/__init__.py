"""Born machines on adaptive tensor trees, for quimb."""

import importlib
from typing import Any

from . import datasets
from .born_tree import BornTree
from .data import Bins, Schema
from .drawing import centre_distances, draw_history
from .inference.amplitudes import amplitude_contraction_tree, amplitude_network
from .inference.loss import nll_loss
from .loading import load
from .mixture import BornMixture
from .training.history import Record
from .training.optimizer import BMIGuidedOptimizer
from .tree.chain import OrderedMPS
from .tree.moves import merge_edge, reconnect, three_way_split
from .tree.network import NotATreeError
from .tree.structures import image_structure

__all__ = [
    "BMIGuidedOptimizer",
    "Bins",
    "BornMixture",
    "BornTree",
    "NotATreeError",
    "OrderedMPS",
    "Record",
    "Schema",
    "amplitude_contraction_tree",
    "amplitude_network",
    "centre_distances",
    "datasets",
    "draw_history",
    "image_structure",
    "load",
    "merge_edge",
    "nll_loss",
    "reconnect",
    "three_way_split",
]
_ESTIMATORS = ("BornTreeClassifier", "BornTreeDensity", "BornTreeImputer")


def __getattr__(name: str) -> Any:
    """Import on first use what needs an optional dependency."""
    if name == "gtn":
        return importlib.import_module(".gtn", __name__)
    if name in _ESTIMATORS:
        return getattr(importlib.import_module(".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
