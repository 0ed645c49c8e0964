"""One run: it keeps a quimb network in step with a trainer, however the run ends."""

from __future__ import annotations

import contextlib
import operator
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import kernels
from ..backends import full_precision, resident
from ..inference.snapshot import check_site_sizes
from ..limits import check_bond, check_count, check_positive
from ..search.scores import read_score
from ..tree.frozen import Frozen
from ..tree.leaves import on_bases, with_bases
from ..tree.network import read_layout, read_state, write_state
from ..tree.state import TreeState
from .adaptive import DefaultRecipe
from .checkpoint import Checkpoint
from .history import Budget, Record, progress_bar
from .options import Callback, TrainingOptions
from .paper import BATCH_INTERVAL, PaperRecipe
from .recipe import Recipe
from .rules import Rules
from .sites import Sites
from .snapshot import Snapshot
from .task import Guide, Task
from .tomography import TomographyRecipe
from .trainer import Trainer

if TYPE_CHECKING:
    from tqdm import tqdm

    from ..born_tree import BornTree

DEFAULT_MAX_BOND = 48
# A column of more states raises it, up to this: each may be a class with a direction.
_MOST_CLASSES = 128
# Ending a run scores the tree twice, and makes it canonical in double precision. On
# trees of 3 to 15 million entries that took up to this many times as long as to read it
# and score it once.
_CLOSING_COST = 2.5


class _Stop(Exception):
    """A callback asked for the run to end."""


def read_rules(
    tn: BornTree, sites: Sites, options: TrainingOptions
) -> tuple[TreeState, Rules]:
    """The arrays of ``tn`` where they are to be trained, and the options for them."""
    state = read_state(tn, resident)
    check_site_sizes(tn.schema, state.size)
    if sites.measurements:
        state = state.astype(np.result_type(state.dtype, np.complex64))
    state, smooth = with_bases(state, sites.bases), tn.schema.smooth
    widest = max(0 if i in smooth else n for i, n in enumerate(tn.schema.sizes))
    labels = min(widest, _MOST_CLASSES)
    cap = (
        options.max_bond
        or tn.bond_limit
        or max(DEFAULT_MAX_BOND, labels, state.max_bond)
    )
    return state, Rules(
        check_bond("max_bond", cap),
        bool(options.rewire),
        options.restart is None or bool(options.restart),
        tn.clustered,
        options.brisk,
        options.batch_size,
        read_score(options.score),
        Frozen.of(state, tn.sites, options.frozen),
    )


class BMIGuidedOptimizer:
    """Fit a tree's tensors and structure to data, in place.

    The centre walks to whichever neighbouring bond has waited longest. At each
    bond, the three pairings of its four branches are fitted, and the one with
    the least bond mutual information (BMI) stays.

    Parameters
    ----------
    tn : BornTree
    data : array_like or data frame
        The training rows. Missing cells are drawn from the model for each sweep.
    learning_rate : float, optional
        Selects the recipe of :meth:`paper`.
    batch_interval : int
        For that recipe alone.
    **options
        Those of :class:`TrainingOptions`. It makes one run, so ``n_starts`` must be 1.

    Attributes
    ----------
    callbacks : list of callable
    stop_reason : {"converged", "max_sweeps", "max_time", "callback", "interrupt"}
        Why the last ``run`` ended.
    """

    def __init__(
        self,
        tn: BornTree,
        data: Any,
        *,
        learning_rate: float | None = None,
        batch_interval: int = BATCH_INTERVAL,
        **options: Any,
    ) -> None:
        if not hasattr(tn, "schema") or not hasattr(tn, "tensor_map"):
            raise TypeError(
                f"tn is a {type(tn).__name__}: convert it with BornTree.from_tn."
            )
        self.tn, self._options = tn, TrainingOptions.read(options)
        if self._options.n_starts > 1:
            raise ValueError("An optimizer makes one run: pass n_starts to optimize.")
        self._task = (
            data
            if isinstance(data, Task)
            else Task.read(tn.schema, data, self._options)
        )
        measured = self._task.sites.measurements
        self._recipe: Recipe = TomographyRecipe() if measured else DefaultRecipe()
        if learning_rate is not None:
            rate = check_positive("learning_rate", learning_rate)
            steps = check_count("batch_interval", batch_interval)
            self._recipe = PaperRecipe(rate, steps)
        self.callbacks: list[Callback] = list(self._options.callbacks)  # type: ignore[arg-type]
        self.stop_reason: str | None = None
        self._rng = np.random.default_rng(self._options.seed)
        self._checkpoint = Checkpoint(self._options.checkpoint, self._task)
        self._first_record = len(tn.history)
        self._bar: tqdm | None = None
        self._chosen: Snapshot | None = None
        self._read()

    @classmethod
    def paper(
        cls,
        tn: BornTree,
        data: Any,
        *,
        max_bond: int,
        learning_rate: float,
        batch_interval: int = BATCH_INTERVAL,
        **options: Any,
    ) -> BMIGuidedOptimizer:
        """The recipe of Harada, Okubo and Kawashima (arXiv:2408.10669).

        Each step makes one gradient step on the merged tensor, then ten on each
        tensor of each of the three splits, at a fixed rate. Bonds are kept at
        ``max_bond``, nothing is regularised, and all rows are one batch by
        default. With a ``batch_size``, a new batch is drawn for each sweep, and after
        every ``batch_interval`` steps of it. ``options`` are the class's own.
        """
        # None would mean the default recipe, or no cap.
        options["learning_rate"] = check_positive("learning_rate", learning_rate)
        options["max_bond"] = check_bond("max_bond", max_bond)
        return cls(tn, data, batch_interval=batch_interval, **options)

    @property
    def history(self) -> list[Record]:
        """One record for each of this optimizer's sweeps and refinements."""
        return self._trainer.history.records[self._first_record :]

    @property
    def best(self) -> BornTree:
        """A copy of the best tree on validation rows so far, or else the latest."""
        return self._copy_holding(self._trainer.jury.best)

    @property
    def chosen(self) -> BornTree:
        """As ``best``, but from before a run took in the rows that it held out."""
        return self._copy_holding(self._chosen)

    @property
    def _guide(self) -> Guide | None:
        return self._trainer.conclusion

    def _copy_holding(self, snapshot: Snapshot | None) -> BornTree:
        tn = self.tn.copy()
        if snapshot is not None:
            write_state(tn, self._finished(snapshot.state), self._inds)
        return tn

    def _finished(self, state: TreeState) -> TreeState:
        """``state`` in the tree's own dtype, and canonical to that precision."""
        state = on_bases(state.astype(self._dtype), self._task.sites.bases)
        return self._trainer.rules.frozen.restore(state)

    def _read(self) -> None:
        """Start from what ``tn`` holds now."""
        start = time.perf_counter()
        state, rules = read_rules(self.tn, self._task.sites, self._options)
        self._inds, self._dtype = read_layout(self.tn).inds, state.dtype
        setting = self._task, rules, self._recipe, self._rng, self.tn.history
        with kernels.serial_blas():
            self._trainer = Trainer(state, *setting, self._on_record, self._on_step)
        self._seen, self._all_changed = self._contents(), True
        self._reading_time = time.perf_counter() - start

    def _contents(self) -> list[object]:
        return [part for t in self.tn.tensor_map.values() for part in (t.data, t.inds)]

    def _publish(self, finished: bool = False) -> None:
        """Write the trainer's state into ``tn``: all of it, or what has changed."""
        trainer = self._trainer
        state, changed = trainer.state, trainer.walk.take_changes()
        if finished:
            write_state(self.tn, self._finished(state), self._inds)
        else:
            nodes = None if self._all_changed else changed
            unit = replace(on_bases(state, self._task.sites.bases), exponent=0.0)
            write_state(self.tn, unit, self._inds, nodes, self._dtype)
        self.tn.history = tuple(trainer.history.records)
        self._seen, self._all_changed = self._contents(), finished

    def _on_step(self) -> None:
        if self._bar is not None:
            self._bar.update(0)

    def _on_record(self) -> None:
        if self._bar is not None:
            record = self._trainer.history.records[-1]
            shown = {"train": record.train_nll, "valid": record.valid_nll}
            shown = {name: nll for name, nll in shown.items() if nll is not None}
            self._bar.set_postfix(shown, refresh=False)
            self._bar.update()
        if self.callbacks or self._checkpoint.path is not None:
            self._publish()
        if self._checkpoint.path is not None:
            self._checkpoint.save(self.best)
        stops = [callback(self) is True for callback in self.callbacks]
        if any(stops):
            raise _Stop

    @contextlib.contextmanager
    def _working(self) -> Iterator[Trainer]:
        """Take up the user's edits of ``tn``, and leave it whole however this ends."""
        contents = self._contents()
        if len(contents) != len(self._seen) or not all(
            map(operator.is_, contents, self._seen, strict=True)
        ):
            self._read()
        trainer = self._trainer
        try:
            with (
                kernels.serial_blas(),
                full_precision(trainer.state.tensors[0]),
                trainer.history.timing(),
                contextlib.suppress(_Stop),
            ):
                yield trainer
        except KeyboardInterrupt, SystemExit, MemoryError:
            trainer.recover()
            self._publish()
            raise
        except Exception:
            # The tree stays as it was last written, and the next call reads it again.
            self._seen = []
            raise

    def step(self) -> bool:
        """Update one bond and move on. Returns whether it was rewired."""
        rewired = False
        with self._working() as trainer:
            rewired = trainer.step()
        self._publish()
        return rewired

    def sweep(self) -> Record:
        """Step until every bond has been reached."""
        with self._working() as trainer:
            trainer.sweep(Budget())
        self._publish(finished=True)
        return self.history[-1]

    def run(
        self,
        max_sweeps: int | None = None,
        max_time: float | None = None,
        progbar: bool | None = None,
    ) -> BornTree:
        """Train until nothing is gained or a limit is reached, and return ``tn``.

        With validation rows, ``tn`` is left as the best tree on them. Ctrl-C ends
        the run early, and keeps its progress. The arguments are as in
        :class:`TrainingOptions`, and by default as the optimizer was given them.
        """
        options, records = self._options, len(self.history)
        max_sweeps = options.max_sweeps if max_sweeps is None else max_sweeps
        budget = Budget(max_sweeps, options.max_time if max_time is None else max_time)
        if not self.history:
            # The first run's limit also covers the optimizer's reading of the tree.
            budget.reserve(self._reading_time)
        show = options.progbar if progbar is None else progbar
        self.stop_reason, self._chosen = "callback", None
        try:
            with (
                progress_bar(show, total=max_sweeps, unit="sweep") as self._bar,
                self._working() as trainer,
            ):
                if self._task.afresh:
                    trainer.start_over(self._recipe.afresh)
                start = time.perf_counter() - self._reading_time
                trainer.consider()
                budget.reserve(_CLOSING_COST * (time.perf_counter() - start))
                self._chosen = self._recipe.run(trainer, budget)
                self.stop_reason = budget.verdict
        except KeyboardInterrupt:
            self.stop_reason = "interrupt"
            self._trainer.consider()
        finally:
            self._bar = None
        trained = len(self.history) > records
        if trained or self.stop_reason != "max_time":
            with kernels.serial_blas():
                self._trainer.return_to_best()
                self._publish(finished=True)
        if trained:
            self._checkpoint.save(self.tn, finished=self.stop_reason != "interrupt")
        return self.tn
