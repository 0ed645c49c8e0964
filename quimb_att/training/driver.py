"""The driver: every run for a tree or a mixture, and the choice between them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import kernels
from ..backends import resident
from ..inference.likelihood import log_prob
from ..inference.snapshot import rooted_form
from ..parallel import executor_for, results
from ..tree.network import read_layout, read_state, write_state
from . import constants
from .adaptive import MOST_SWEPT_ROWS
from .checkpoint import Checkpoint, Saveable
from .history import Budget, progress_bar
from .levels import share_out
from .optimizer import BMIGuidedOptimizer, read_rules
from .options import TrainingOptions
from .rows import Rows
from .schedule import hold_out
from .task import Guide, Task

if TYPE_CHECKING:
    from ..born_tree import BornTree

_EM_ROUNDS = 200
# The weight of a tree that has never been trained, beside one that has.
_UNTRAINED = 1e-9


class Outcome(NamedTuple):
    """A tree after its run, and its log-probabilities of the judging rows."""

    tree: BornTree
    logs: np.ndarray | None
    nll: float
    interrupted: bool
    guide: Guide | None


def _run(
    tree: BornTree, task: Task, judges: Rows | None, options: TrainingOptions
) -> Outcome:
    """Make one of several runs. The same arguments give the same result anywhere."""
    optimizer = BMIGuidedOptimizer(tree, task, **vars(options))
    optimizer.run()
    logs, nll = None, tree.history[-1].train_nll if tree.history else math.inf
    if judges is not None:
        chosen = rooted_form(optimizer.chosen).through(task.sites.measurements)
        logs = log_prob(chosen, judges.codes)
        own = task.judges or judges
        nll = -own.mean(logs if own is judges else log_prob(chosen, own.codes))
    stopped = optimizer.stop_reason == "interrupt"
    return Outcome(tree, logs, nll, stopped, optimizer._guide)


def mixture_weights(
    logs: np.ndarray, counts: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The weights for ``(trees, rows)`` log-probabilities, by EM.

    A prior draws them towards ``shares``, unless the rows want a tree gone.
    """
    logs = np.maximum(logs, np.finfo(np.float32).min)
    likelihoods, shares = np.exp(logs - logs.max(0)), shares / shares.sum()

    def fitted(prior: np.ndarray) -> np.ndarray:
        weights = shares
        for _ in range(_EM_ROUNDS):
            weights = weights * (likelihoods @ (counts / (weights @ likelihoods)))
            weights = weights + prior + _UNTRAINED
            weights /= weights.sum()
        return weights

    useful = fitted(0 * shares) > constants.USELESS_WEIGHT * shares
    return fitted(constants.MIXTURE_PRIOR * shares * useful)


class _Runs:
    """The runs of several trees or starts, and the best that each tree has had."""

    def __init__(
        self,
        trees: Sequence[BornTree],
        levels: Sequence[int],
        task: Task,
        options: TrainingOptions,
        budget: Budget,
    ) -> None:
        self._rng = rng = np.random.default_rng(options.seed)
        self._executor = executor_for(options.parallel)
        if self._executor is not None and options.callbacks:
            raise ValueError(
                "callbacks run in this process, so they cannot have parallel."
            )
        for tree in trees:
            read_rules(tree, task.sites, options)
        if task.valid is None:
            task = replace(task, split=hold_out(task.rows, budget, rng))
        self._trees, self._levels, self._task = trees, levels, task
        self._options, self._budget = options, budget
        self._starts = [tree.copy() for tree in trees]
        self._shares: list[float] = []
        self._best: list[Outcome] = []

    def _tasks(self) -> Iterator[Task]:
        for count, end in zip(
            self._levels, itertools.accumulate(self._levels), strict=True
        ):
            level = self._starts[end - count : end]
            score = partial(_scores, level) if all(t.history for t in level) else None
            for task, share in share_out(self._task, count, score, self._rng):
                self._shares.append(share)
                yield task

    def _jobs(self, place: int, task: Task) -> Iterator[Callable[[], Outcome]]:
        options, budget = self._options, self._budget
        guide = self._best[0].guide if place else None
        # A tree's time goes roughly as the root of its rows.
        costs = np.repeat(np.power(self._levels, -0.5), self._levels)
        costs[0] *= constants.FIRST_TREE_COST
        ends = options.n_starts == 1 and len(self._task.rows) <= MOST_SWEPT_ROWS
        for start in range(options.n_starts):
            seed, limit = int(self._rng.integers(1 << 62)), options.max_time
            if self._executor is None and limit:
                if budget.seconds <= 0:
                    return
                left = options.n_starts * costs[place:].sum() - start * costs[place]
                share = costs[place] / left * (constants.OVERTIME if ends else 1)
                limit = budget.part(min(share, 1.0)).time_limit
            own = replace(
                options, n_starts=1, parallel=None, checkpoint=None, progbar=False
            )
            yield partial(
                _run,
                self._starts[place].copy(),
                replace(task, variant=place + start > 0, afresh=start > 0, guide=guide),
                self._task.judges,
                replace(own, seed=seed, max_time=limit),
            )

    def outcomes(self) -> Iterator[tuple[Outcome, bool]]:
        """Each run's outcome, and whether its tree has adopted it."""
        tasks, count = enumerate(self._tasks()), itertools.count()
        # The others wait for the first tree, which guides them.
        for batch in itertools.islice(tasks, 1), tasks:
            timely = itertools.takewhile(lambda _: self._has_time(), batch)
            jobs = itertools.chain.from_iterable(itertools.starmap(self._jobs, timely))
            for outcome in results(jobs, self._executor):
                place = next(count) // self._options.n_starts
                better = place == len(self._best) or outcome.nll < self._best[place].nll
                if better:
                    self._best[place:] = [outcome]
                    _adopt(self._trees[place], outcome.tree)
                yield outcome, better

    def _has_time(self) -> bool:
        return self._executor is not None or self._budget.seconds > 0

    def weights(self) -> np.ndarray:
        """For all the trees, of which the first few have had a run."""
        weights = np.repeat(1 / np.array(self._levels), self._levels)
        done = len(self._best)
        weights[:done] = np.maximum(self._shares[:done], _UNTRAINED)
        weights *= [1.0 if tree.history else _UNTRAINED for tree in self._trees]
        if len(weights) > 1 and (judges := self._task.judges) is not None:
            logs = np.array([outcome.logs for outcome in self._best])
            own = weights[:done]
            own[:] = own.sum() * mixture_weights(logs, judges.weights, own)
        return weights / weights.sum()


def _scores(trees: Sequence[BornTree], codes: np.ndarray) -> np.ndarray:
    return np.array([log_prob(rooted_form(tree), codes) for tree in trees])


def train(
    model: Saveable,
    trees: Sequence[BornTree],
    data: Any,
    options: TrainingOptions,
    levels: Sequence[int] = (1,),
    reweigh: Callable[[np.ndarray], None] = lambda weights: None,
) -> bool:
    """Leave each of the model's ``trees`` as the best of its runs.

    The trees of one of the ``levels`` share the rows out. ``reweigh`` gets their
    weights whenever one has changed. Ctrl-C keeps the progress made, and the result
    says whether it came.
    """
    budget = Budget(options.max_sweeps, options.max_time)
    task = Task.read(model.schema, data, options)
    if task.sites.measurements and model is not trees[0]:
        raise TypeError("A mixture cannot learn from shots in other bases than Z.")
    options = replace(
        options, valid=None, weights=None, valid_weights=None, counts=None
    )
    if model is trees[0] and options.n_starts == 1:
        options = replace(options, max_time=budget.time_limit)
        optimizer = BMIGuidedOptimizer(trees[0], task, **vars(options))
        optimizer.run()
        return optimizer.stop_reason == "interrupt"

    checkpoint = Checkpoint(options.checkpoint, task)
    runs = _Runs(trees, levels, task, options, budget)
    records, interrupted = _count_records(trees), False
    total = len(trees) * options.n_starts
    with (
        progress_bar(options.progbar, total=total, unit="tree") as bar,
        # The limit is the whole process's, so a pool's threads cannot hold it.
        kernels.serial_blas(),
    ):
        try:
            for outcome, adopted in runs.outcomes():
                if adopted:
                    reweigh(runs.weights())
                    if _count_records(trees) > records:
                        checkpoint.save(model)
                bar.update()
                if interrupted := outcome.interrupted:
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
