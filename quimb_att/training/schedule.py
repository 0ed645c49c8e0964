"""The order of a run's sweeps and refinements, and when it stops."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..tree.topology import Topology
from .clustering import cluster, shared_information, wire_length
from .history import Budget
from .refinement import BATCH
from .rows import Rows
from .trainer import Snapshot, Trainer

# A sweep that gains less than this share of the NLL has converged.
_TOLERANCE = 1e-3
_STRENGTH_FACTOR = 1.6
_STRENGTHS = (0.03, 8.0)
_MOST_SWEEPS = 60
_PATIENCE = 4
_PAPER_PATIENCE = 10
_PAPER_SWEEPS = 1000
_HELD_SHARE = 0.12
_LEAST_HELD, _MOST_HELD = 10, 5000
_LEAST_STEPS = 512
Z = dict(temp=0.02, cool=0.6, wide=1.3, drop=0.75, ep=16, warm=768)


def _best(trainer: Trainer) -> float:
    return math.inf if trainer.best is None else trainer.best.nll


def _converge(trainer: Trainer, budget: Budget, least: int = 1) -> None:
    """Sweep at one strength until a sweep gains little.

    A structure that is still on the move gets a few more chances.
    """
    lowest, waited, rewire = trainer.latest_nll, 0, True
    for count in range(1, _MOST_SWEEPS + 1):
        if budget.spent:
            return
        warm = trainer.warm
        moved = trainer.sweep(budget, rewire).rewirings / len(trainer.sizes)
        restless = not warm or (moved > 0.1 and not trainer.temperature)
        if warm:
            rewire = moved > 0.02 or count < least
            trainer.temperature *= Z["cool"] * (trainer.temperature > 0.2 * Z["temp"])
        nll = trainer.latest_nll
        waited = 0 if lowest - nll > _TOLERANCE * nll else waited + 1
        lowest = min(lowest, nll)
        if count >= least and waited >= (_PATIENCE if restless else 1):
            return


def _settle(trainer: Trainer, budget: Budget) -> None:
    """Bring a tree that has not been trained to its first optimum."""
    if trainer.warm:
        _converge(trainer, budget)
        return
    if trainer.state.dtype.kind == "c" and budget.sweeps > 2:
        # Small steps keep the phases smooth. A sweep from here would scramble
        # them, and spend the bonds on entanglement that no probability shows.
        trainer.refine(Z["warm"], 1.0, budget.part(0.4))
    trainer.temperature = Z["temp"] if budget.sweeps > 8 else 0.0
    _converge(trainer, budget, 4)
    trainer.temperature = 0.0


def _clustered_rival(trainer: Trainer) -> Topology | None:
    """The clustered structure, if it keeps linked sites much closer."""
    topology = trainer.state.topology
    if trainer.warm or not (trainer.settings.rewire and trainer.settings.restarts):
        return None
    links = shared_information(trainer.rows, trainer.sizes, trainer.rng)
    rival = Topology.from_merges(cluster(links.copy()))
    much_closer = wire_length(rival, links) < 0.8 * wire_length(topology, links)
    return rival if much_closer else None


def _search_strength(trainer: Trainer, budget: Budget) -> None:
    """Weaken the ridge while validation gains, or else strengthen it."""
    first = trainer.strength
    for factor in (1 / _STRENGTH_FACTOR, _STRENGTH_FACTOR):
        while (
            _STRENGTHS[0] < trainer.strength * factor < _STRENGTHS[1]
            and not budget.spent
        ):
            before = _best(trainer)
            trainer.strength *= factor
            _converge(trainer, budget)
            trainer.return_to_best()
            if not before - _best(trainer) > _TOLERANCE * before:
                break
        if trainer.strength != first:
            return


def _refine(trainer: Trainer, budget: Budget) -> None:
    """Refine for longer and longer, while validation gains."""
    rows = trainer.rows
    steps = max(_LEAST_STEPS, int(Z["ep"] * min(rows.total, 2 * len(rows)) / BATCH))
    # Sweeps sized the bonds for their batch, and all rows support larger ones.
    widening = Z["wide"] * (len(rows) / trainer.sweep_rows) ** (1 / 3)
    trainer.strength *= Z["drop"]
    for _ in range(3):
        if budget.spent:
            break
        before = _best(trainer)
        trainer.refine(steps, widening, budget.part(0.95))
        if not before - _best(trainer) > 1.5 * _TOLERANCE * before:
            break
        steps, widening = 2 * steps, 1.0
    trainer.return_to_best()


def _select(trainer: Trainer, budget: Budget) -> None:
    """Find the structure, the strength and the tensors that ``valid`` likes best."""
    sweeps = budget.part(0.75 if trainer.sweep_rows == len(trainer.rows) else 0.3)
    rival = _clustered_rival(trainer)
    _settle(trainer, sweeps if rival is None else sweeps.part(0.4))
    if rival is not None and sweeps.sweeps > 4:
        # Local moves can leave a far-off start with its clusters in pieces.
        trainer.start_over(rival)
        _settle(trainer, sweeps)
    trainer.return_to_best()
    _search_strength(trainer, sweeps)
    if trainer.state.topology.bonds:
        _refine(trainer, budget)


def hold_out(
    rows: Rows, budget: Budget, rng: np.random.Generator
) -> tuple[Rows, Rows] | None:
    """Rows to train on and rows to choose on, if there are enough for both."""
    rest, held = rows.split(min(_HELD_SHARE, _MOST_HELD / rows.total), rng)
    if held.total < _LEAST_HELD or not len(rest) or budget.sweeps < 6:
        return None
    return rest, held


def run_default(
    trainer: Trainer, budget: Budget, split: tuple[Rows, Rows] | None = None
) -> Snapshot | None:
    """Train with no settings to choose. Returns the best on the judging rows.

    Without validation rows, some are held out to choose on (as in ``split``, if
    given), and the last sweeps or refinement take every row.
    """
    if budget.spent:
        return None
    rows = trainer.rows
    if trainer.is_worse_than_independence():
        trainer.start_over(trainer.state.topology)
    if trainer.valid is not None:
        _select(trainer, budget)
        return trainer.best
    split = split or hold_out(rows, budget, trainer.rng)
    if split is None:
        _settle(trainer, budget)
        return None
    try:
        trainer.use(*split)
        _select(trainer, budget.part(0.8, spare_sweeps=1))
        chosen = trainer.best
    finally:
        trainer.use(rows, None)
    steps = chosen.refined_steps if chosen else 0
    if steps or trainer.sweep_rows < len(rows):
        trainer.refine(steps or len(rows) // BATCH * 4, 1.0, budget.part(0.95))
    else:
        trainer.sweep(budget)
        _converge(trainer, budget)
    return chosen


def run_paper(trainer: Trainer, budget: Budget) -> None:
    """Sweep until the budget ends or ten sweeps gain nothing.

    Under a limit, only validation rows can stop it early.
    """
    limited = math.isfinite(budget.sweeps) or math.isfinite(budget.seconds)
    lowest, waited = math.inf, 0
    for _ in itertools.count() if limited else range(_PAPER_SWEEPS):
        if budget.spent or waited >= _PAPER_PATIENCE:
            return
        trainer.sweep(budget)
        if trainer.valid is not None or not limited:
            waited = 0 if trainer.latest_nll < lowest - 1e-5 else waited + 1
            lowest = min(lowest, trainer.latest_nll)
