"""Generalized tensor networks: graphical models, copied inputs, and classifiers.

After Glasser, Pancotti and Cirac, arXiv:1806.05964. The estimators and the torch
module load on first use, so importing this package needs none of the extras.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ..io import load
from .boltzmann import RBM, Boltzmann
from .custom import Custom
from .features import ConvFeatures, LearnedFeatures, LinearFeatures, TrigFeatures
from .graphical import FactorGraph
from .layouts import eps, from_network, mps, rbm, sbs, ttn
from .model import GTN
from .paths import string_paths
from .plaquettes import LinearHead, Plaquettes
from .settings import Epoch, Training
from .strings import Strings
from .tree import Tree

if TYPE_CHECKING:
    from .estimators import EPSClassifier as EPSClassifier
    from .estimators import MPSClassifier as MPSClassifier
    from .estimators import SBSClassifier as SBSClassifier
    from .module import GTNModule as GTNModule

_CLASSIFIERS = ("MPSClassifier", "SBSClassifier", "EPSClassifier")
_LAZY = dict.fromkeys(_CLASSIFIERS, "estimators") | {"GTNModule": "module"}

__all__ = [
    "GTN",
    "RBM",
    "Boltzmann",
    "ConvFeatures",
    "Custom",
    "Epoch",
    "FactorGraph",
    "LearnedFeatures",
    "LinearFeatures",
    "LinearHead",
    "Plaquettes",
    "Strings",
    "Training",
    "Tree",
    "TrigFeatures",
    "eps",
    "from_network",
    "load",
    "mps",
    "rbm",
    "sbs",
    "string_paths",
    "ttn",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
