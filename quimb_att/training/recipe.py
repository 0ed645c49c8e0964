"""What a way to train must supply."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..search.objective import Objective
from ..search.scores import Selection
from ..tree.state import TreeState
from .history import Budget, OnWork
from .rows import Rows
from .rules import Rules
from .snapshot import Snapshot
from .starts.rivals import Starts

if TYPE_CHECKING:
    from .trainer import Trainer


class Plan(NamedTuple):
    """What one sweep may do. A recipe reads the parts that it has a use for.

    A ``gentle`` sweep fits each tensor only a little. A ``whole`` one takes as many
    rows as memory allows, however slow that is. A ``tentative`` one is given up once
    the judges see that it will gain too little.
    """

    rewire: bool = True
    grow: bool = True
    gentle: bool = False
    whole: bool = False
    tentative: bool = False


class Recipe(Protocol):
    """A way to train: the default, or the paper's.

    Attributes
    ----------
    revisit, most_entries
        As in ``Walk``.
    batch_interval : float
        The most steps on one batch. Every sweep also starts on a new one.
    first_strength : float
        Of the ridge, for an untrained tree. Zero if the recipe has none.
    learns_leaves : bool
        Whether wide sites are swept on a few directions, which its objective improves.
    """

    revisit: bool
    most_entries: int
    batch_interval: float
    first_strength: float
    learns_leaves: bool

    def afresh(self, starts: Starts) -> TreeState | None:
        """Where each run but the first of several starts."""
        return starts.linked()

    def prepared(self, state: TreeState, rules: Rules, n_rows: int) -> TreeState:
        """``state`` in the precision to work in, or an error if it is too large."""

    def batch_rows(self, state: TreeState, n_rows: int, whole: bool) -> int:
        """How many distinct rows a sweep takes, unless the user has said."""

    def sweep(
        self, trainer: Trainer, batch: Rows, plan: Plan, on_work: OnWork
    ) -> tuple[Objective, Selection | None]:
        """What a sweep on ``batch`` improves, and how it rewires."""

    def run(self, trainer: Trainer, budget: Budget) -> Snapshot | None:
        """Train to the end. Returns the best tree on the task's judging rows."""
