"""The walk over a tree's bonds, and its three seams: objective, score and leaf."""

from ..tree.truncation import Truncation
from .leaves import Leaf, OneHot
from .likelihood import Batch, FixedRate, Likelihood, Solver, Vectors
from .objective import Objective
from .pair import Branch, Half, Merged, Pair
from .scores import Candidate, Score

__all__ = [
    "Batch",
    "Branch",
    "Candidate",
    "FixedRate",
    "Half",
    "Leaf",
    "Likelihood",
    "Merged",
    "Objective",
    "OneHot",
    "Pair",
    "Score",
    "Solver",
    "Truncation",
    "Vectors",
]
