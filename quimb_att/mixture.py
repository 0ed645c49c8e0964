"""A weighted sum of trees with different structures."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np

from .archive import PathLike, write_archive
from .born_tree import BornTree
from .data import Schema
from .limits import check_count
from .queries import Queries, Seed
from .training.ensemble import Member, Task, mixture_weights, train_member
from .training.history import Budget
from .training.optimizer import progress_bar, read_settings, read_tables
from .training.schedule import hold_out
from .tree.network import read_layout, read_state, write_state
from .tree.rooted import Rooted


class BornMixture(Queries):
    """``p(x) = sum(weights[i] * p_i(x))`` over Born trees on the same columns.

    Trees that overfit in different ways average to a better model than any one.

    Parameters
    ----------
    trees : sequence of BornTree
    weights : array_like, optional
        Positive, and by default equal. They are scaled to sum to one.
    """

    def __init__(self, trees: Iterable[BornTree], weights: Any = None) -> None:
        self.trees = tuple(trees)
        if not self.trees or not all(isinstance(tree, BornTree) for tree in self.trees):
            raise ValueError("A mixture needs one or more BornTree objects.")
        if any(tree.schema != self.schema for tree in self.trees):
            raise ValueError("The trees of a mixture must read the same columns alike.")
        weights = (
            np.ones(len(self.trees)) if weights is None else np.array(weights, float)
        )
        if (
            weights.shape != (len(self.trees),)
            or not (np.isfinite(weights) & (weights > 0)).all()
        ):
            raise ValueError(
                f"weights must be {len(self.trees)} positive numbers, not {weights}."
            )
        self.weights = (
            weights if abs(weights.sum() - 1) < 1e-14 else weights / weights.sum()
        )

    @classmethod
    def from_data(
        cls, data: Any, *, n_trees: int | None = None, seed: Seed = None, **options: Any
    ) -> Self:
        """Starting trees for these columns, each clustered on its own resample.

        Parameters
        ----------
        data : array_like or data frame
        n_trees : int, optional
            By default 8, or 4 for more than 256 columns.
        seed : int or numpy.random.Generator, optional
        **options
            As in :meth:`BornTree.from_data`.
        """
        if n_trees is not None:
            check_count("n_trees", n_trees)
        starts = BornTree._starts(data, seed=seed, **options)
        first = next(starts)
        n_trees = n_trees or (8 if first.nsites <= 256 else 4)
        return cls([first, *(next(starts) for _ in range(n_trees - 1))])

    @property
    def schema(self) -> Schema:
        """How each column of the data maps to the states of a site."""
        return self.trees[0].schema

    @property
    def sites(self) -> tuple[Hashable, ...]:
        return self.schema.sites

    def __repr__(self) -> str:
        return f"BornMixture(trees={len(self.trees)}, sites={len(self.sites)})"

    def copy(self) -> Self:
        return type(self)([tree.copy() for tree in self.trees], self.weights)

    def apply_to_arrays(self, function: Any) -> None:
        """Apply ``function`` to every array of every tree, as quimb does."""
        for tree in self.trees:
            tree.apply_to_arrays(function)

    def _components(self) -> tuple[list[Rooted], np.ndarray]:
        return [tree._rooted() for tree in self.trees], self.weights

    def _any_array(self) -> Any:
        return self.trees[0]._any_array()

    def optimize(
        self,
        data: Any,
        *,
        valid: Any = None,
        weights: Any = None,
        max_bond: int | None = None,
        rewire: bool = True,
        batch_size: int | None = None,
        max_sweeps: int | None = None,
        max_time: float | None = None,
        seed: Seed = None,
        progbar: bool | None = None,
        checkpoint: PathLike | None = None,
        parallel: Executor | None = None,
    ) -> Self:
        """Train every tree, and weigh them on rows that none was trained on.

        The arguments are those of :meth:`BornTree.optimize`. ``max_sweeps`` is
        for each tree, ``max_time`` for all, and a checkpoint follows each tree.

        Parameters
        ----------
        parallel : concurrent.futures.Executor, optional
            Trains the trees at once, with the same result as without it. Each
            then has the whole of ``max_time``.
        """
        budget, rng = Budget(max_sweeps, max_time), np.random.default_rng(seed)
        rows, held, offsets = read_tables(self.schema, data, valid, weights)
        split = hold_out(rows, budget, rng) if held is None else None
        task = Task(self.schema.sizes, rows, held, split, offsets, max_sweeps)
        jobs = [
            (
                task,
                read_state(tree),
                tree.history,
                read_settings(tree, max_bond, rewire, batch_size, variant=index > 0),
                int(rng.integers(1 << 62)),
            )
            for index, tree in enumerate(self.trees)
        ]

        def members() -> Iterator[Member]:
            if parallel is not None:
                futures = [
                    parallel.submit(train_member, *job, max_time) for job in jobs
                ]
                yield from (future.result() for future in futures)
                return
            for done, job in enumerate(jobs):
                share = max(budget.seconds / (len(jobs) - done), 1e-9)
                yield train_member(*job, share)

        logs = []
        with (
            progress_bar(progbar, total=len(jobs), unit="tree") as bar,
            contextlib.suppress(KeyboardInterrupt),
        ):
            for tree, member in zip(self.trees, members(), strict=True):
                write_state(tree, member.state, read_layout(tree).inds)
                tree.history = member.history
                logs.append(member.logs)
                self._weigh(logs, task)
                if checkpoint is not None:
                    self.save(checkpoint)
                bar.update()
                if member.interrupted:
                    break
        return self

    def _weigh(self, logs: list[Any], task: Task) -> None:
        """Weigh the trees trained so far. Any that never were get almost nothing."""
        weights = np.array([1.0 if tree.history else 1e-9 for tree in self.trees])
        if task.judges is not None:
            weights[: len(logs)] = len(logs) * mixture_weights(
                np.array(logs), task.judges.weights
            )
        self.weights = weights / weights.sum()

    def save(self, path: PathLike) -> None:
        """Write the whole model to one file, atomically. :func:`load` reads it."""
        headers, parts = zip(*(tree._pack() for tree in self.trees), strict=True)
        arrays = {
            f"{index}.{name}": array
            for index, part in enumerate(parts)
            for name, array in part.items()
        }
        write_archive(
            path, "mixture", {"trees": headers}, {**arrays, "weights": self.weights}
        )

    @classmethod
    def _unpack(
        cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> Self:
        trees = []
        for index, own in enumerate(header["trees"]):
            prefix = f"{index}."
            part = {
                k.removeprefix(prefix): a
                for k, a in arrays.items()
                if k.startswith(prefix)
            }
            trees.append(BornTree._unpack(own, part))
        return cls(trees, arrays["weights"])
