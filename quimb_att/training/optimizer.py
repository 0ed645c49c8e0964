"""The optimizer that users hold: it keeps a quimb network in step with training."""

from __future__ import annotations

import contextlib
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import kernels
from ..limits import Seed, check_bond, check_memory, check_positive
from ..tree.network import read_layout, write_state
from ..tree.random import feasible_sizes
from ..tree.state import TreeState
from .history import Budget, Record, progress_bar
from .inputs import read_settings, read_tables, read_tree
from .schedule import run_default, run_paper
from .start import single_precision
from .trainer import Settings, Trainer

Callback = Callable[["BMIGuidedOptimizer"], Any]


class _Stop(Exception):
    """A callback asked for the run to end."""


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
    valid : array_like or data frame, optional
        Rows that choose the regularisation, and the tree that ``run`` leaves.
    weights, valid_weights : array_like, optional
        One for each row of ``data``, and of ``valid``. Whole numbers count
        repeats, and others are relative.
    max_bond : int, optional
        A cap: the data size each bond. By default the one given to
        ``from_data``, or else 48.
    rewire : bool
        Whether the structure may change.
    restart : bool
        Whether ``run`` also tries the clustered structure, when an untrained
        tree has another. It keeps whichever validates better.
    batch_size : int, optional
        The rows drawn for each sweep. By default as many as is quick.
    callbacks : callable or sequence of callables
        Each gets this optimizer after every sweep, with ``tn`` up to date.
        One that returns True ends ``run``.
    seed : int or numpy.random.Generator, optional
    learning_rate : float, optional
        Selects the recipe of :meth:`paper`.

    Attributes
    ----------
    stop_reason : {"converged", "max_sweeps", "max_time", "callback", "interrupt"}
        Why the last ``run`` ended.
    """

    def __init__(
        self,
        tn: Any,
        data: Any,
        *,
        valid: Any = None,
        weights: Any = None,
        valid_weights: Any = None,
        max_bond: int | None = None,
        rewire: bool = True,
        restart: bool = True,
        batch_size: int | None = None,
        callbacks: Callback | Iterable[Callback] = (),
        seed: Seed = None,
        learning_rate: float | None = None,
    ) -> None:
        if not hasattr(tn, "schema"):
            raise TypeError(
                f"tn is a {type(tn).__name__}: convert it with BornTree.from_tn."
            )
        self.tn = tn
        self.callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        self.stop_reason: str | None = None
        settings = read_settings(
            tn, max_bond, rewire, batch_size, learning_rate, restart=bool(restart)
        )
        self._exact = learning_rate is not None
        state = self._read()
        rows, held, offsets = read_tables(
            tn.schema, data, valid, weights, valid_weights
        )
        if self._exact:
            _check_fixed_bonds(state, settings, len(rows))
        rng = np.random.default_rng(seed)
        self._trainer = Trainer(state, tn.schema.sizes, settings, rng, tn.history)
        self._trainer.use(rows, held)
        self._trainer.offsets = offsets
        self._first_record = len(tn.history)

    @classmethod
    def paper(
        cls,
        tn: Any,
        data: Any,
        *,
        max_bond: int,
        learning_rate: float,
        batch_size: int | None = None,
        seed: Seed = None,
        **options: Any,
    ) -> BMIGuidedOptimizer:
        """The recipe of Harada, Okubo and Kawashima (arXiv:2408.10669).

        Each step makes one gradient step on the merged tensor, then ten on each
        tensor of each of the three splits, at a fixed rate. Bonds are kept at
        ``max_bond``, nothing is regularised, and all rows are one batch by
        default. ``options`` are the class's own.
        """
        return cls(
            tn,
            data,
            max_bond=check_bond("max_bond", max_bond),
            learning_rate=check_positive("learning_rate", learning_rate),
            batch_size=batch_size,
            seed=seed,
            **options,
        )

    @property
    def history(self) -> list[Record]:
        """One record for each of this optimizer's sweeps and refinements."""
        return self._trainer.history[self._first_record :]

    @property
    def best(self) -> Any:
        """A copy of the best tree on validation rows so far, or else the latest."""
        tn, best = self.tn.copy(), self._trainer.best
        if best is not None:
            write_state(tn, best.state.finished(self._dtype), self._inds)
        return tn

    def _read(self) -> TreeState:
        self._inds = read_layout(self.tn).inds
        state = read_tree(self.tn)
        self._dtype, self._seen = state.dtype, self._contents()
        # Sampling noise is far above single precision's rounding.
        return state if self._exact else state.astype(single_precision(state.dtype))

    def _contents(self) -> list[Any]:
        return [part for t in self.tn.tensor_map.values() for part in (t.data, t.inds)]

    def _publish(self, state: TreeState | None = None) -> None:
        """Write ``state`` into ``tn``, or else what the walk has changed."""
        walker = self._trainer.walker
        nodes = walker.changed if state is None else None
        write_state(self.tn, state or walker.state, self._inds, nodes, self._dtype)
        walker.changed = set() if state is None else set(range(len(state.tensors)))
        self.tn.history = tuple(self._trainer.history)
        self._seen = self._contents()

    def _notify(self) -> None:
        """Tell the callbacks that a sweep has ended."""
        if self.callbacks:
            self._publish()
            stops = [callback(self) is True for callback in self.callbacks]
            if any(stops):
                raise _Stop

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Take up the user's edits of ``tn``, and leave it whole however this ends."""
        trainer, contents = self._trainer, self._contents()
        if len(contents) != len(self._seen) or not all(
            map(operator.is_, contents, self._seen)
        ):
            trainer.restart(self._read())
            trainer.best = None
        trainer.on_record, trainer.on_step = self._notify, lambda: None
        trainer.clock = time.perf_counter()
        try:
            with kernels.serial_blas(), contextlib.suppress(_Stop):
                yield
        except BaseException:
            trainer.recover()
            self._publish()
            raise
        finally:
            trainer.seconds += time.perf_counter() - trainer.clock

    def step(self) -> bool:
        """Update one bond and move on. Returns whether it was rewired."""
        trainer = self._trainer
        with self._working():
            rewired = trainer.step()
            if not trainer.walker.waiting:
                trainer.end_sweep()
        self._publish()
        return rewired

    def sweep(self) -> Record:
        """Step until every bond has been reached."""
        with self._working():
            self._trainer.sweep(Budget())
        self._publish(self._trainer.state.finished(self._dtype))
        return self.history[-1]

    def run(
        self,
        max_sweeps: int | None = None,
        max_time: float | None = None,
        progbar: bool | None = None,
    ) -> Any:
        """Train until nothing is gained or a limit is reached, and return ``tn``.

        With validation rows, ``tn`` is left as the best tree on them. Ctrl-C ends
        the run early, and keeps its progress.

        Parameters
        ----------
        max_sweeps : int, optional
            A refinement counts as one.
        max_time : float, optional
            In seconds.
        progbar : bool, optional
            By default it shows in a terminal or a notebook.
        """
        budget, trainer = Budget(max_sweeps, max_time), self._trainer
        self.stop_reason = "callback"
        with progress_bar(progbar, total=max_sweeps, unit="sweep") as bar:

            def on_record() -> None:
                record = trainer.history[-1]
                shown = {"train": record.train_nll, "valid": record.valid_nll}
                bar.set_postfix(
                    {k: v for k, v in shown.items() if v is not None}, refresh=False
                )
                bar.update()
                self._notify()

            try:
                with self._working():
                    trainer.on_record, trainer.on_step = (
                        on_record,
                        lambda: bar.update(0),
                    )
                    trainer.consider()
                    (run_paper if self._exact else run_default)(trainer, budget)
                    self.stop_reason = budget.verdict
            except KeyboardInterrupt:
                self.stop_reason = "interrupt"
                trainer.consider()
        trainer.return_to_best()
        self._publish(trainer.state.finished(self._dtype))
        return self.tn


def _check_fixed_bonds(state: TreeState, settings: Settings, rows: int) -> None:
    topology = state.topology
    wanted = [state.size(leaf) for leaf in range(topology.n_leaves)]
    sizes = feasible_sizes(topology, wanted + [settings.max_bond] * len(topology.bonds))
    batch, largest = min(rows, settings.batch_size or rows), max(sizes)
    entries = sum(sizes[a] * sizes[b] * sizes[c] for a, b, c in topology.legs)
    entries += batch * (sum(sizes[topology.n_leaves :]) + largest**2) + 4 * largest**4
    check_memory(
        entries * state.dtype.itemsize,
        f"The paper's recipe at bond {settings.max_bond} on {batch:,} rows",
        "Lower max_bond or batch_size.",
    )
