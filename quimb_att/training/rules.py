"""What one run may do to one tree."""

from dataclasses import dataclass

from ..search.scores import Score, is_users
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
    brisk: bool | None
    batch_size: int | None
    score: Score
    frozen: Frozen

    @property
    def may_reshape(self) -> bool:
        """Whether a start may have another structure.

        A score of the user's own steers every move, unless restarts are allowed.
        """
        steered = is_users(self.score) and not self.restart
        return self.rewire and not self.frozen and not steered
