"""Train the trees of a mixture apart, and then weigh them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .. import kernels
from ..inference.likelihood import log_prob
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from .history import Budget, Record
from .rows import Rows
from .schedule import run_default
from .start import single_precision
from .trainer import Settings, Trainer

# Each tree's weight counts this many made-up rows.
_PRIOR_ROWS = 10.0


@dataclass(frozen=True)
class Task:
    """What every tree of a mixture trains on. It pickles, for other processes."""

    sizes: Sequence[int]
    rows: Rows
    valid: Rows | None
    split: tuple[Rows, Rows] | None
    offsets: tuple[float, float]
    max_sweeps: int | None

    @property
    def judges(self) -> Rows | None:
        """The rows that no tree had seen when it was scored."""
        return self.valid if self.split is None else self.split[1]


@dataclass(frozen=True)
class Member:
    """A tree after training, and its log-probabilities of the judging rows."""

    state: TreeState
    history: list[Record]
    logs: np.ndarray | None
    interrupted: bool


def train_member(
    task: Task,
    state: TreeState,
    history: Sequence[Record],
    settings: Settings,
    seed: int,
    max_time: float | None,
) -> Member:
    """Train one tree. The same arguments give the same result anywhere."""
    with kernels.serial_blas():
        working = state.astype(single_precision(state.dtype))
        trainer = Trainer(
            working,
            task.sizes,
            settings,
            np.random.default_rng(seed),
            history,
        )
        trainer.use(task.rows, task.valid)
        trainer.offsets = task.offsets
        trainer.consider()
        chosen, interrupted = None, False
        try:
            chosen = run_default(trainer, Budget(task.max_sweeps, max_time), task.split)
        except KeyboardInterrupt:
            interrupted = True
            trainer.recover()
            trainer.consider()
        trainer.return_to_best()
        logs = None
        if task.judges is not None:
            scored = trainer.state if chosen is None else chosen.state
            logs = log_prob(Rooted.from_state(scored), task.judges.codes)
        return Member(
            trainer.state.finished(state.dtype), trainer.history, logs, interrupted
        )


def mixture_weights(logs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The likeliest weights for ``(trees, rows)`` log-probabilities, by EM."""
    logs = np.maximum(logs, np.finfo(np.float32).min)
    weights = np.full(len(logs), 1 / len(logs))
    for _ in range(200):
        weights = softmax(logs + np.log(weights)[:, None], 0) @ counts + _PRIOR_ROWS
        weights /= weights.sum()
    return weights
