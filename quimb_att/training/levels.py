"""The levels of a mixture. The trees of one level share the rows out between them.

No level beats one tree for all rows by much. But each errs in its own way, so their
average beats as many trees that all learn the same.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from . import constants
from .rows import Rows
from .sites import Sites
from .starts.classes import Classes
from .stream import Stream, most_held_rows
from .task import Task


def plan_levels(
    rows: Rows | Stream, sizes: Sequence[int], n_trees: int | None
) -> tuple[int, ...]:
    """How many trees each level has."""
    # Each cluster has to learn even the column that is seen least.
    seen = min(counts.sum() or rows.total for counts in rows.counts(sizes))
    most = max(1, int(rows.evidence * seen / rows.total / constants.CLUSTER_ROWS))
    wanted = (min(size, most) for size in itertools.cycle(constants.LEVEL_SIZES))
    if n_trees is None:
        return tuple(itertools.islice(wanted, constants.LEVELS))
    levels: list[int] = []
    while left := n_trees - sum(levels):
        levels.append(min(next(wanted), left))
    return tuple(levels)


class _Shared:
    """A task's training and judging rows end to end, so that one mask cuts both."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        rows = task.rows if task.split is None else task.split[0]
        if isinstance(rows, Stream):
            rows = rows.batch(most_held_rows(len(task.sites)), rng)
        self._task = task
        self.rows = Rows.joined([rows, task.judges] if task.judges else [rows])
        self.training = np.arange(len(self.rows)) < len(rows)

    def weight(self, members: np.ndarray) -> float:
        return float(self.rows.weights[members & self.training].sum())

    def suffices(self, members: np.ndarray) -> bool:
        """Whether a tree can be trained and judged on these rows."""
        sides = (
            [self.training, ~self.training] if self._task.judges else [self.training]
        )
        counts = [self.rows.observations[members & side].sum() for side in sides]
        return min(counts) >= constants.CLUSTER_JUDGES

    def task(self, members: np.ndarray) -> Task:
        task = self._task
        rest, held = (self.rows[members & s] for s in (self.training, ~self.training))
        if task.split is None:
            return replace(task, rows=rest, valid=task.valid and held)
        return replace(task, rows=Rows.merged([rest, held]), split=(rest, held))


def _halves(
    shared: _Shared, members: np.ndarray, sites: Sites, rng: np.random.Generator
) -> list[np.ndarray]:
    """The likelier of two classes for each row, with neither side left very small."""
    rows, own = shared.rows[members], shared.training[members]
    rows = replace(rows, codes=sites.bins(rows.codes))
    joint = Classes.fit(rows[own], sites.sizes, 2, rng).joint(rows.codes)
    odds = joint[:, 0] - joint[:, -1]
    ends = constants.LEAST_HALF, 1 - constants.LEAST_HALF
    low, high = np.quantile(
        odds[own], ends, weights=rows.weights[own], method="inverted_cdf"
    )
    first = members.copy()
    first[members] = odds > np.clip(0, low, high)
    return [first, members & ~first]


def share_out(
    task: Task,
    count: int,
    score: Callable[[np.ndarray], np.ndarray] | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Task, float]]:
    """The tasks of a level's ``count`` trees, and each one's share of its weight.

    Trees that are trained keep the rows that they ``score`` best, as ``(trees, rows)``.
    Else the largest cluster is halved, again and again.
    """
    if count == 1:
        yield task, 1.0
        return
    shared = _Shared(task, rng)
    everything = np.ones(len(shared.rows), bool)
    if score is not None:
        labels = score(shared.rows.codes).argmax(0)
        parts = [(labels == i, shared.weight(labels == i)) for i in range(count)]
        parts = [(m if shared.suffices(m) else everything, w) for m, w in parts]
    else:
        parts = [(everything, shared.weight(everything))]
    while len(parts) < count:
        parts.sort(key=lambda part: part[1])
        members, weight = parts.pop()
        halves = _halves(shared, members, task.sites, rng)
        if all(map(shared.suffices, halves)):
            scale = weight / shared.weight(members)
            parts += [(half, scale * shared.weight(half)) for half in halves]
        else:
            parts += [(members, weight / 2)] * 2
    for members, weight in parts:
        yield shared.task(members), weight / shared.weight(everything)
