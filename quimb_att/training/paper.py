"""The recipe of Harada, Okubo and Kawashima (arXiv:2408.10669)."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..backends import Array, contiguous
from ..limits import check_memory
from ..search.likelihood import Batch, FixedRate, Likelihood, Vectors
from ..search.pair import Merged, Pair
from ..search.scores import ROUNDING, Selection, is_users
from ..tree.random import feasible_sizes, n_entries
from ..tree.state import TreeState, to_front
from ..tree.truncation import Truncation
from .history import Budget, OnWork
from .recipe import Plan, Recipe
from .rows import Rows
from .rules import Rules
from .trainer import Trainer

# Ten updates of each of a split's two tensors.
_UPDATES = 2 * 10
# The paper's interval on its digits, where a sweep takes about 6,000 steps.
BATCH_INTERVAL = 1000
# With no limit, a run ends after this many sweeps with no gain, or this many in all.
_PATIENCE, _MOST_SWEEPS, _LEAST_GAIN = 10, 1000, 1e-5


@dataclass
class _FixedBonds(Likelihood):
    """One gradient step on the merged tensor, and splits that keep ``limits``."""

    limits: Truncation

    def truncation(self, pair: Pair) -> Truncation:
        return self.limits

    def improve(self, pair: Pair) -> Merged:
        merged = pair.merged()
        a, b, c, d = merged.messages
        fused = (a.array[:, None] * b.array).reshape(-1, a.array.shape[1])
        # The kernels run fastest with the longest axis last: (c, d, a * b).
        tensor: Array = merged.tensor.reshape(len(fused), -1).T
        tensor = contiguous(tensor).reshape(len(c.array), len(d.array), -1)
        tensor = self.solver(tensor, c, d, Vectors(fused), self.batch.weights)
        return merged.holding(to_front(tensor, 2).reshape(merged.tensor.shape))


@dataclass
class PaperRecipe(Recipe):
    """Gradient steps at a fixed rate, on fixed bonds, with no prior."""

    learning_rate: float
    batch_interval: float = BATCH_INTERVAL
    revisit = True
    learns_leaves = False
    most_entries = np.iinfo(np.int64).max
    first_strength = 0.0

    def prepared(self, state: TreeState, rules: Rules, n_rows: int) -> TreeState:
        topology = state.topology
        wanted = [state.size(leaf) for leaf in range(topology.n_leaves)]
        sizes = feasible_sizes(
            topology, wanted + [rules.max_bond] * len(topology.bonds)
        )
        batch, largest = min(n_rows, rules.batch_size or n_rows), max(sizes)
        entries = n_entries(topology, sizes)
        entries += (
            batch * (sum(sizes[topology.n_leaves :]) + largest**2) + 4 * largest**4
        )
        check_memory(
            entries * state.dtype.itemsize,
            f"The paper's recipe at bond {rules.max_bond} on {batch:,} rows",
            "Lower max_bond or batch_size.",
        )
        return state

    def batch_rows(self, state: TreeState, n_rows: int, whole: bool) -> int:
        return n_rows

    def sweep(
        self, trainer: Trainer, batch: Rows, plan: Plan, on_work: OnWork
    ) -> tuple[Likelihood, Selection | None]:
        rules = trainer.rules
        like = trainer.state.tensors[0]
        rows = Batch.of(
            batch.codes, like, batch.weights, keep_scales=is_users(rules.score)
        )
        limits = Truncation(rules.max_bond, seed=trainer.rng)
        objective = _FixedBonds(rows, FixedRate(self.learning_rate), _UPDATES, limits)
        return objective, Selection(rules.score, ROUNDING) if plan.rewire else None

    def run(self, trainer: Trainer, budget: Budget) -> None:
        """Sweep until the budget ends or ten sweeps gain nothing.

        Under a limit, only validation rows can stop it early.
        """
        limited, lowest, waited = budget.limited, math.inf, 0
        for _ in itertools.count() if limited else range(_MOST_SWEEPS):
            if budget.spent or waited >= _PATIENCE:
                return
            trainer.sweep(budget)
            if trainer.jury.judges is not None or not limited:
                waited = 0 if trainer.latest_nll < lowest - _LEAST_GAIN else waited + 1
                lowest = min(lowest, trainer.latest_nll)
