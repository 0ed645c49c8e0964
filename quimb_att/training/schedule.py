"""The order of a run's sweeps and refinements, and when it stops."""

from __future__ import annotations

import itertools
import math

from .history import Budget
from .refinement import BATCH
from .trainer import Trainer

# A sweep that gains less than this share of the NLL has converged.
_TOLERANCE = 1e-3
_STRENGTH_FACTOR = 1.6
_STRENGTHS = (0.05, 8.0)
_MOST_SWEEPS = 40
_PAPER_PATIENCE = 10
_PAPER_SWEEPS = 1000
_HELD_SHARE = 0.12
_LEAST_HELD, _MOST_HELD = 10, 5000
_LEAST_STEPS = 512
Z = dict(temp=0.02, cool=0.6, wide=1.3, drop=0.75, ep=16)


def _best(trainer: Trainer) -> float:
    return math.inf if trainer.best is None else trainer.best.nll


def _converge(trainer: Trainer, budget: Budget, least: int) -> None:
    """Sweep at one strength until a sweep gains little."""
    previous, rewire = math.inf, True
    for count in range(1, _MOST_SWEEPS + 1):
        if budget.spent:
            return
        warm = trainer.warm
        record = trainer.sweep(budget, rewire)
        nll = record.train_nll if record.valid_nll is None else record.valid_nll
        if warm:
            rewire = record.rewirings > 0.02 * len(trainer.sizes)
            trainer.temperature *= Z["cool"]
        if count >= least and not previous - nll > _TOLERANCE * (
            nll - trainer.offsets[1]
        ):
            return
        previous = nll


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
            _converge(trainer, budget, 1)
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
    sweeps = budget.part(0.6 if trainer.sweep_rows == len(trainer.rows) else 0.25)
    trainer.temperature = 0.0 if trainer.warm else Z["temp"]
    _converge(trainer, sweeps, 2 if trainer.warm else 4)
    trainer.temperature = 0.0
    _search_strength(trainer, sweeps)
    trainer.return_to_best()
    if trainer.state.topology.bonds:
        _refine(trainer, budget)


def run_default(trainer: Trainer, budget: Budget) -> None:
    """Train with no settings to choose.

    Without validation rows, some are held out to choose on, and the last
    sweeps or refinement take every row.
    """
    rows = trainer.rows
    if trainer.valid is not None:
        _select(trainer, budget)
        return
    rest, held = rows.split(min(_HELD_SHARE, _MOST_HELD / rows.total), trainer.rng)
    if held.total < _LEAST_HELD or not len(rest) or budget.sweeps < 4:
        _converge(trainer, budget, 4)
        return
    try:
        trainer.use(rest, held)
        _select(trainer, budget.part(0.8, spare_sweeps=1))
        steps = trainer.best.refined_steps if trainer.best else 0
    except BaseException:
        trainer.rows, trainer.valid = rows, None
        raise
    trainer.use(rows, None)
    if steps or trainer.sweep_rows < len(rows):
        trainer.refine(steps or len(rows) // BATCH * 4, 1.0, budget.part(0.95))
    else:
        trainer.sweep(budget)
        _converge(trainer, budget, 1)


def run_paper(trainer: Trainer, budget: Budget) -> None:
    """Sweep until the budget ends or ten sweeps gain nothing.

    Under a limit, only validation rows can stop it early.
    """
    limited = math.isfinite(budget.sweeps) or math.isfinite(budget.seconds)
    least, waited = math.inf, 0
    for _ in itertools.count() if limited else range(_PAPER_SWEEPS):
        if budget.spent or waited >= _PAPER_PATIENCE:
            return
        record = trainer.sweep(budget)
        if record.valid_nll is not None or not limited:
            nll = record.train_nll if record.valid_nll is None else record.valid_nll
            waited = 0 if nll < least - 1e-5 else waited + 1
            least = min(least, nll)
