"""A tree at one point of a run, and how it compares with another."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..tree.state import TreeState
from . import constants
from .rows import Rows

# Stands for the log of zero, so that differences stay numbers.
_LEAST_LOG = -1e30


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

    def _gain(self, other: Snapshot, judges: Rows) -> tuple[float, float]:
        """The mean gain over ``other``, and how much less it may well be."""
        assert self.logs is not None and other.logs is not None
        gains = self.logs.clip(_LEAST_LOG) - other.logs.clip(_LEAST_LOG)
        if judges.evidence < constants.LEAST_JUDGES:
            return judges.mean(gains), math.inf
        errors = stdtrit(judges.evidence - 1, constants.CONFIDENCE)
        return judges.mean(gains), errors * judges.standard_error(gains)

    def clearly_beats(self, other: Snapshot, judges: Rows, lead: float) -> bool:
        """Whether its gain is past chance, and past the share ``lead`` of its NLL."""
        gain, doubt = self._gain(other, judges)
        return gain > max(doubt, lead * self.nll)

    def may_beat(self, other: Snapshot, judges: Rows, lead: float) -> bool:
        """Whether its true gain may well be past the share ``lead`` of its NLL."""
        gain, doubt = self._gain(other, judges)
        return gain + constants.HOPE * doubt > lead * other.nll

    def safely_beats(self, other: Snapshot, judges: Rows) -> bool:
        """Whether it gains, and is unlikely to be much worse on new rows."""
        gain, doubt = self._gain(other, judges)
        if self.nll == math.inf:
            return False
        # Very few judges may lack the rows that it has come to find unlikely.
        doubt += self.nll * constants.UNSEEN_ROWS / judges.evidence**2
        return gain > max(0.0, doubt - constants.SAFE_LOSS * self.nll)
