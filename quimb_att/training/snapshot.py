"""A tree at one point of a run, and how it compares with another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..tree.state import TreeState
from . import constants
from .rows import Rows


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state, how it scored, and how it was made.

    Attributes
    ----------
    nll : float
        On the judging rows, or infinite if there are none.
    logs : ndarray or None
        Each judging row's log-probability.
    folds : tuple of TreeState
        Under cross-validation, the states that gave those.
    """

    state: TreeState
    nll: float
    strength: float
    logs: np.ndarray | None = None
    folds: tuple[TreeState, ...] = ()
    refined_steps: int = 0

    def beats(self, other: Snapshot, judges: Rows, errors: float, share: float) -> bool:
        """Whether it gains this many standard errors, and this share of the NLL."""
        assert self.logs is not None and other.logs is not None
        least = constants.LEAST_LOG
        gains = self.logs.clip(least) - other.logs.clip(least)
        bar = max(errors * judges.standard_error(gains), share * self.nll)
        return judges.mean(gains) > bar
