"""The rows that choose between trees, and the tree that they like best so far."""

import math
from dataclasses import replace

from . import constants
from .rows import Rows
from .snapshot import Snapshot


class Jury:
    """Compares the snapshots of one run on its ``judges``, if it has any.

    Attributes
    ----------
    best : Snapshot or None
        The best tree on the judges, or without them the latest.
    latest : Snapshot
        The tree that it last heard of.
    """

    def __init__(self, judges: Rows | None) -> None:
        self.judges = judges
        self.best: Snapshot | None = None

    @property
    def leader(self) -> Snapshot:
        """``best``, once any tree has been scored."""
        assert self.best is not None
        return self.best

    def appoint(self, snapshot: Snapshot) -> None:
        self.best = snapshot

    def demote_best(self) -> None:
        """Keep the best only until another tree has been scored."""
        self.best = replace(self.leader, nll=math.inf)

    def clearly_prefers(
        self, rival: Snapshot, holder: Snapshot, lead: float = constants.CLEAR_GAIN
    ) -> bool:
        return self.judges is not None and rival.clearly_beats(
            holder, self.judges, lead
        )

    def hear(self, latest: Snapshot, rewired: bool, mended: bool) -> None:
        """Keep ``latest`` if it is the best.

        Where the bonds are ample, a wrong pairing costs no likelihood. So a tree that
        was just ``rewired`` wins a tie, and one that a decisive move has ``mended``
        wins unless it is clearly worse.
        """
        self.latest = latest
        lowest = math.inf if self.best is None else self.best.nll
        if lowest == math.inf or latest.nll < lowest * (1 + constants.TIE * rewired):
            self.best = replace(latest, nll=min(latest.nll, lowest))
        elif rewired and mended and not self.clearly_prefers(self.leader, latest):
            self.best = latest
