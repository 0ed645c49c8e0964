"""The driver: every run for a tree or a mixture, and the choice between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .. import kernels
from ..backends import resident
from ..inference.likelihood import log_prob
from ..inference.snapshot import rooted_form
from ..parallel import executor_for, results
from ..tree.network import read_layout, read_state, write_state
from .checkpoint import Checkpoint, Saveable
from .history import Budget, progress_bar
from .optimizer import BMIGuidedOptimizer, read_rules
from .options import TrainingOptions
from .schedule import hold_out
from .task import Task

if TYPE_CHECKING:
    from ..born_tree import BornTree

# Each tree's weight counts this many made-up rows.
_PRIOR_ROWS = 10.0
_EM_ROUNDS = 200
# The weight of a tree that has never been trained, beside one that has.
_UNTRAINED = 1e-9


class Outcome(NamedTuple):
    """A tree after its run, and its log-probabilities of the judging rows."""

    tree: BornTree
    logs: np.ndarray | None
    nll: float
    interrupted: bool


def _run(tree: BornTree, task: Task, options: TrainingOptions) -> Outcome:
    """Make one of several runs. The same arguments give the same result anywhere."""
    optimizer = BMIGuidedOptimizer(tree, task, **vars(options))
    optimizer.run()
    logs, nll = None, tree.history[-1].train_nll if tree.history else math.inf
    if task.judges is not None:
        logs = log_prob(rooted_form(optimizer.chosen), task.judges.codes)
        nll = -task.judges.mean(logs)
    return Outcome(tree, logs, nll, optimizer.stop_reason == "interrupt")


def mixture_weights(logs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The likeliest weights for ``(trees, rows)`` log-probabilities, by EM."""
    logs = np.maximum(logs, np.finfo(np.float32).min)
    weights = np.full(len(logs), 1 / len(logs))
    for _ in range(_EM_ROUNDS):
        weights = softmax(logs + np.log(weights)[:, None], 0) @ counts + _PRIOR_ROWS
        weights /= weights.sum()
    return weights


def _weights(
    trees: Sequence[BornTree], best: Sequence[Outcome], task: Task
) -> np.ndarray:
    """For all ``trees``, of which the first few have had a run."""
    weights = np.array([1.0 if tree.history else _UNTRAINED for tree in trees])
    if len(trees) > 1 and task.judges is not None:
        logs = np.array([outcome.logs for outcome in best])
        weights[: len(best)] = len(best) * mixture_weights(logs, task.judges.weights)
    return weights / weights.sum()


def train(
    model: Saveable,
    trees: Sequence[BornTree],
    data: Any,
    options: TrainingOptions,
    reweigh: Callable[[np.ndarray], None] = lambda weights: None,
) -> bool:
    """Leave each of the model's ``trees`` as the best of its runs.

    ``reweigh`` gets their weights whenever one has changed. Ctrl-C keeps the progress
    made, and the result says whether it came.
    """
    budget = Budget(options.max_sweeps, options.max_time)
    task = Task.read(model.schema, data, options)
    options = replace(
        options, valid=None, weights=None, valid_weights=None, counts=None
    )
    if model is trees[0] and options.n_starts == 1:
        options = replace(options, max_time=budget.time_limit)
        optimizer = BMIGuidedOptimizer(trees[0], task, **vars(options))
        optimizer.run()
        return optimizer.stop_reason == "interrupt"

    rng, executor = np.random.default_rng(options.seed), executor_for(options.parallel)
    checkpoint = Checkpoint(options.checkpoint, task)
    if executor is not None and options.callbacks:
        raise ValueError("callbacks run in this process, so they cannot have parallel.")
    for tree in trees:
        read_rules(tree, options)
    if task.valid is None:
        task = replace(task, split=hold_out(task.rows, budget, rng))
    starts = [tree.copy() for tree in trees for _ in range(options.n_starts)]
    seeds = rng.integers(1 << 62, size=len(starts)).tolist()
    each = replace(options, n_starts=1, parallel=None, checkpoint=None, progbar=False)

    def jobs() -> Iterator[Callable[[], Outcome]]:
        for index, (start, seed) in enumerate(zip(starts, seeds, strict=True)):
            own = replace(each, seed=seed)
            if executor is None and options.max_time:
                if budget.seconds <= 0:
                    return
                own = replace(
                    own, max_time=budget.part(1 / len(starts[index:])).time_limit
                )
            afresh = index % options.n_starts > 0
            yield partial(
                _run, start, replace(task, variant=index > 0, afresh=afresh), own
            )

    best: list[Outcome] = []
    records, interrupted = _count_records(trees), False
    with (
        progress_bar(options.progbar, total=len(starts), unit="tree") as bar,
        # The limit is the whole process's, so a pool's threads cannot hold it.
        kernels.serial_blas(),
    ):
        try:
            for index, outcome in enumerate(results(jobs(), executor)):
                place, interrupted = index // options.n_starts, outcome.interrupted
                if place == len(best) or outcome.nll < best[place].nll:
                    best[place:] = [outcome]
                    _adopt(trees[place], outcome.tree)
                    reweigh(_weights(trees, best, task))
                    if _count_records(trees) > records:
                        checkpoint.save(model)
                bar.update()
                if interrupted:
                    break
        except KeyboardInterrupt:
            interrupted = True
    if not interrupted and _count_records(trees) > records:
        checkpoint.save(model, finished=True)
    return interrupted


def _count_records(trees: Sequence[BornTree]) -> int:
    return sum(len(tree.history) for tree in trees)


def _adopt(tree: BornTree, trained: BornTree) -> None:
    write_state(tree, read_state(trained, resident), read_layout(trained).inds)
    tree.history = trained.history
