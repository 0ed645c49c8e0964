"""Born machines on adaptive tensor trees, for quimb."""

import importlib
from typing import Any

# The kernels come first: they let quimb load where no cache can be written.
from . import datasets, kernels, search, synthesis  # noqa: F401
from .born_tree import BornTree
from .data import Bins, Schema, Shots
from .dmrg import TreeDMRG
from .drawing import centre_distances, draw_history
from .inference.amplitudes import amplitude_contraction_tree, amplitude_network
from .inference.loss import nll_loss
from .interop.operators import merge_edge, reconnect, three_way_split
from .interop.ordered import OrderedMPS
from .io import load
from .mixture import BornMixture
from .search import Candidate, Objective
from .training.history import Record
from .training.optimizer import BMIGuidedOptimizer
from .training.options import TrainingOptions
from .tree.network import NotATreeError
from .tree.structures import image_structure

__all__ = [
    "BMIGuidedOptimizer",
    "Bins",
    "BornMixture",
    "BornTree",
    "Candidate",
    "NotATreeError",
    "Objective",
    "OrderedMPS",
    "Record",
    "Schema",
    "Shots",
    "TrainingOptions",
    "TreeDMRG",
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
    "search",
    "synthesis",
    "three_way_split",
]
_ESTIMATORS = (
    "BornTreeClassifier",
    "BornTreeDensity",
    "BornTreeImputer",
    "BornTreeOutlierDetector",
    "BornTreeRegressor",
    "BornTreeSynthesizer",
)


def __getattr__(name: str) -> Any:
    """Import on first use what needs an optional dependency."""
    if name == "gtn":
        return importlib.import_module(".gtn", __name__)
    if name in _ESTIMATORS:
        return getattr(importlib.import_module(".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
