"""The order of a run's sweeps and refinements, and when it stops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..tree.rooted import Rooted
from .history import Budget
from .refinement import BATCH
from .rows import Rows
from .stream import Stream
from .trainer import Snapshot, Trainer

Split = tuple[Rows | Stream, Rows]

# A sweep that gains less than this share of the NLL has converged.
_TOLERANCE = 1e-3
_STRENGTH_FACTOR = 1.6
_STRENGTHS = (0.03, 8.0)
_MOST_SWEEPS = 60
# Without a limit, the sweeps of a run take about this many steps in all.
_LEAST_SWEEPS, _STEPS = 10, 12_000
_PAPER_PATIENCE = 10
_PAPER_SWEEPS = 1000
_HELD_SHARE = 0.12
_LEAST_HELD, _MOST_HELD = 10, 5000
# The length of a refinement.
_LEAST_STEPS, _EPOCHS = 512, 16
# More rows than this get a single epoch.
_MOST_DRAWS = 1 << 21
# Held rows under this share of all are not worth a last pass.
_SPARE_SHARE = 0.02
# A Schmidt weight, in rows, that noise can reach.
_WEAK = 30
_WIDENING = 1.25
# The first temperature, and how many sweeps it takes to fall to zero.
_NEAR_ANNEALING, _FAR_ANNEALING = (0.04, 2), (0.15, 20)


def _best(trainer: Trainer) -> float:
    return math.inf if trainer.best is None else trainer.best.nll


def _converge(
    trainer: Trainer, budget: Budget, temperatures: Sequence[float] = ()
) -> None:
    """Sweep at these temperatures, and then at zero until a sweep gains little."""
    lowest, rewire = trainer.latest_nll, True
    for count in range(_MOST_SWEEPS):
        if budget.spent:
            break
        hot, warm = count < len(temperatures), trainer.warm
        trainer.temperature = temperatures[count] if hot else 0.0
        moved = trainer.sweep(budget, rewire).rewirings / len(trainer.sizes)
        rewire = hot or not warm or moved > 0.02
        gain, lowest = lowest - trainer.latest_nll, min(lowest, trainer.latest_nll)
        if warm and not hot and not gain > _TOLERANCE * lowest:
            break
    trainer.temperature = 0.0


def _settle(trainer: Trainer, budget: Budget, clustered: bool) -> None:
    """Bring a tree to its first optimum. A start that is far off anneals longer."""
    if trainer.warm:
        _converge(trainer, budget)
        return
    if budget.sweeps > 2:
        # A full fit to untrained neighbours is mostly a fit to noise.
        trainer.passes = 1
        # Nothing later makes up for the bonds that this sweep did not reach.
        trainer.sweep(budget.overdrawn(), rewire=False)
    hottest, count = _NEAR_ANNEALING if clustered else _FAR_ANNEALING
    count = int(min(count, 0.6 * budget.sweeps)) * trainer.settings.rewire
    _converge(trainer, budget, np.linspace(hottest, 0, count, endpoint=False).tolist())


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
            _converge(trainer, budget.part(most_sweeps=2))
            trainer.return_to_best()
            if not before - _best(trainer) > _TOLERANCE * before:
                break
        if trainer.strength != first:
            return


def _prune(trainer: Trainer, budget: Budget) -> None:
    """Try without the weak directions, which for some data are all noise."""
    if budget.spent:
        return
    cutoff = _WEAK / trainer.sweep_total
    rooted = Rooted.from_state(trainer.state)
    trainer.restart(rooted.truncated(lambda weights: max(1, (weights > cutoff).sum())))
    # Only the refitted tree may stay: the cut alone can make rare rows impossible.
    if trainer.valid_nll() < _best(trainer) * (1 + 2 * _TOLERANCE):
        trainer.sweep(budget, rewire=False, grow=False)
    trainer.return_to_best()


def _refine(trainer: Trainer, budget: Budget) -> None:
    """Refine for longer and longer, while validation gains."""
    rows = trainer.rows
    draws = _EPOCHS * min(rows.total, 2 * len(rows))
    steps = max(_LEAST_STEPS, int(min(draws, max(_MOST_DRAWS, len(rows))) / BATCH))
    # Sweeps sized the bonds for their batch, and all rows support larger ones.
    widening = _WIDENING * (len(rows) / trainer.sweep_rows) ** 0.2
    for _ in range(1 if trainer.sweep_rows == len(rows) else 3):
        if budget.spent:
            break
        before = _best(trainer)
        trainer.refine(steps, budget.part(0.95), widening)
        if not before - _best(trainer) > 1.5 * _TOLERANCE * before:
            break
        steps, widening = 2 * steps, 1.0
    trainer.return_to_best()


def _select(trainer: Trainer, budget: Budget) -> None:
    """Find the structure, the strength and the tensors that ``valid`` likes best."""
    sweeps = budget.part(0.75 if trainer.sweep_rows == len(trainer.rows) else 0.3)
    settings = trainer.settings
    restart = (
        settings.restart
        and settings.rewire
        and not (trainer.warm or settings.clustered)
    )
    most = (
        math.inf if budget.limited else max(_LEAST_SWEEPS, _STEPS // len(trainer.sizes))
    )
    _settle(trainer, sweeps.part(0.4 if restart else 1.0, most / 2), settings.clustered)
    if restart and sweeps.sweeps > 4:
        # Local moves can leave a far-off start with its clusters in pieces.
        trainer.start_over(recluster=True)
        _settle(trainer, sweeps.part(most_sweeps=most / 2), clustered=True)
    trainer.return_to_best()
    _search_strength(trainer, sweeps.part(most_sweeps=most / 2))
    if trainer.state.topology.bonds:
        _prune(trainer, budget.part(most_sweeps=budget.sweeps - 1))
        _refine(trainer, budget)


def _last_sweep(trainer: Trainer, budget: Budget) -> None:
    """Fit rows that nothing is held out from, so with no bond allowed to grow."""
    state, gain = trainer.state.copy(), trainer.gain()
    rewirings = trainer.sweep(budget, rewire=budget.sweeps > 1, grow=False).rewirings
    if rewirings and trainer.gain() < gain - _TOLERANCE:
        # A pairing can carry little information because it lost some.
        trainer.restart(state)
        trainer.sweep(budget, rewire=False, grow=False)


def hold_out(
    rows: Rows | Stream, budget: Budget, rng: np.random.Generator
) -> Split | None:
    """Rows to train on and rows to choose on, if there are enough for both."""
    rest, held = rows.split(_HELD_SHARE, _MOST_HELD, rng)
    if held.total < _LEAST_HELD or not len(rest) or budget.sweeps < 8:
        return None
    return rest, held


def run_default(
    trainer: Trainer, budget: Budget, split: Split | None = None
) -> Snapshot | None:
    """Train with no settings to choose. Returns the best on the judging rows.

    Without validation rows, some are held out to choose on (as in ``split``, if
    given), and the last sweep or refinement takes every row.
    """
    if budget.spent:
        return None
    rows = trainer.distinct
    gain = trainer.gain()
    trainer.warm = gain > _TOLERANCE and not trainer.is_product()
    if not gain > -0.02:
        # As for a random tree, the marginals are a better start than this.
        trainer.start_over(recluster=False)
    if trainer.valid is not None:
        _select(trainer, budget)
        return trainer.best
    split = split or hold_out(rows, budget, trainer.rng)
    if split is None:
        _settle(trainer, budget, trainer.settings.clustered)
        return None
    spare = split[1].total < _SPARE_SHARE * rows.total
    try:
        trainer.use(*split)
        if not trainer.warm:
            # A start that has seen the held rows would pass its noise as signal.
            trainer.start_over(trainer.settings.clustered and trainer.settings.rewire)
        _select(trainer, budget if spare else budget.part(0.8, budget.sweeps - 2))
        chosen = trainer.best
    finally:
        trainer.use(rows, None)
    if spare:
        return chosen
    steps = chosen.refined_steps if chosen else 0
    if steps or trainer.sweep_rows < len(rows):
        trainer.refine(steps or len(rows) // BATCH * 4, budget.part(0.95))
    else:
        _last_sweep(trainer, budget)
    return chosen


def run_paper(trainer: Trainer, budget: Budget) -> None:
    """Sweep until the budget ends or ten sweeps gain nothing.

    Under a limit, only validation rows can stop it early.
    """
    limited = budget.limited
    lowest, waited = math.inf, 0
    for _ in itertools.count() if limited else range(_PAPER_SWEEPS):
        if budget.spent or waited >= _PAPER_PATIENCE:
            return
        trainer.sweep(budget)
        if trainer.valid is not None or not limited:
            waited = 0 if trainer.latest_nll < lowest - 1e-5 else waited + 1
            lowest = min(lowest, trainer.latest_nll)
