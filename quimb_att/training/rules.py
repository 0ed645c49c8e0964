"""What one run may do to one tree."""

from __future__ import annotations

from dataclasses import dataclass

from ..search.scores import Score
from ..tree.frozen import Frozen


@dataclass(frozen=True)
class Rules:
    """The options as they apply to one tree.

    ``clustered`` says that its starting structure came from the training rows.
    """

    max_bond: int
    rewire: bool
    restart: bool
    clustered: bool
    batch_size: int | None
    score: Score
    frozen: Frozen

    @property
    def may_reshape(self) -> bool:
        return self.rewire and not self.frozen
