"""Independent training runs, to mix or to choose between."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from .. import kernels
from ..inference.likelihood import log_prob
from ..limits import Seed
from ..parallel import results
from ..tree.network import read_layout, write_state
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from .history import Budget, Record, progress_bar
from .inputs import read_settings, read_tables, read_tree
from .rows import Rows
from .schedule import Split, hold_out, run_default
from .start import single_precision
from .stream import Stream
from .trainer import Settings, Trainer

# Each tree's weight counts this many made-up rows.
_PRIOR_ROWS = 10.0


@dataclass(frozen=True)
class Task:
    """What every run trains on. It pickles, for other processes."""

    sizes: Sequence[int]
    rows: Rows | Stream
    valid: Rows | None
    split: Split | None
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
    train_nll: float
    interrupted: bool


def train_member(
    task: Task,
    state: TreeState,
    history: Sequence[Record],
    settings: Settings,
    seed: int,
    afresh: bool,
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
        if afresh:
            trainer.start_over(recluster=settings.rewire and settings.restart)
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
        trained = trainer.state.finished(state.dtype)
        return Member(trained, trainer.history, logs, trainer.train_nll(), interrupted)


def mixture_weights(logs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The likeliest weights for ``(trees, rows)`` log-probabilities, by EM."""
    logs = np.maximum(logs, np.finfo(np.float32).min)
    weights = np.full(len(logs), 1 / len(logs))
    for _ in range(200):
        weights = softmax(logs + np.log(weights)[:, None], 0) @ counts + _PRIOR_ROWS
        weights /= weights.sum()
    return weights


class Runs:
    """One run for each of ``trees``. A tree that is named again starts afresh.

    The other arguments are those of ``BornTree.optimize``.
    """

    def __init__(
        self,
        trees: Sequence[Any],
        data: Any,
        valid: Any,
        max_sweeps: int | None,
        max_time: float | None,
        progbar: bool | None,
        executor: Any,
        *,
        weights: Any = None,
        valid_weights: Any = None,
        max_bond: int | None = None,
        rewire: bool = True,
        restart: bool = True,
        batch_size: int | None = None,
        seed: Seed = None,
    ) -> None:
        self.trees, self.progbar, self.executor = trees, progbar, executor
        self.budget, rng = Budget(max_sweeps, max_time), np.random.default_rng(seed)
        self.max_time = max_time
        schema = trees[0].schema
        rows, held, offsets = read_tables(schema, data, valid, weights, valid_weights)
        split = hold_out(rows, self.budget, rng) if held is None else None
        self.task = Task(schema.sizes, rows, held, split, offsets, max_sweeps)
        self.inds = [read_layout(tree).inds for tree in trees]
        self.jobs = [
            partial(
                train_member,
                self.task,
                read_tree(tree),
                tree.history,
                read_settings(
                    tree, max_bond, rewire, batch_size, None, restart, index > 0
                ),
                int(rng.integers(1 << 62)),
                index > 0 and tree is trees[0],
            )
            for index, tree in enumerate(trees)
        ]

    def _timed_jobs(self) -> Iterator[Callable[[], Member]]:
        for done, job in enumerate(self.jobs):
            share = max(self.budget.seconds / (len(self.jobs) - done), 1e-9)
            yield partial(job, share if self.executor is None else self.max_time)

    def _each(self, take: Callable[[int, Member], None]) -> None:
        """Pass on each result in order, until all are in or the user interrupts."""
        with (
            progress_bar(self.progbar, total=len(self.jobs), unit="tree") as bar,
            contextlib.suppress(KeyboardInterrupt),
            # The limit is the whole process's, so a pool's threads cannot hold it.
            kernels.serial_blas(),
        ):
            for index, member in enumerate(results(self._timed_jobs(), self.executor)):
                take(index, member)
                bar.update()
                if member.interrupted:
                    break

    def _write(self, index: int, member: Member) -> None:
        write_state(self.trees[index], member.state, self.inds[index])
        self.trees[index].history = member.history

    def keep_best(self, changed: Callable[[], None]) -> None:
        """Leave the tree as the run that does best on the judging rows."""
        judges, scores = self.task.judges, []

        def take(index: int, member: Member) -> None:
            if judges is not None and member.logs is not None:
                scores.append(-judges.mean(member.logs))
            else:
                scores.append(member.train_nll)
            if np.argmin(scores) == index:
                self._write(index, member)
                changed()

        self._each(take)

    def mix(self, adopt: Callable[[np.ndarray], None]) -> None:
        """Train each tree, and pass on the weights of all after every one."""
        judges, logs = self.task.judges, []

        def take(index: int, member: Member) -> None:
            self._write(index, member)
            logs.append(member.logs)
            # A tree that was never trained gets almost nothing.
            weights = np.array([1.0 if tree.history else 1e-9 for tree in self.trees])
            if judges is not None:
                shares = mixture_weights(np.array(logs), judges.weights)
                weights[: len(logs)] = len(logs) * shares
            adopt(weights / weights.sum())

        self._each(take)
