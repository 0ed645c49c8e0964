"""The order of a run's sweeps and refinements, and when it stops."""

from __future__ import annotations

import math
from collections.abc import Sequence

import autoray as ar
import numpy as np

from ..tree.rooted import Rooted
from .couplings import Couplings
from .history import Budget
from .refinement import BATCH
from .rows import Rows
from .stream import Stream
from .task import Split
from .trainer import Plan, Snapshot, Trainer

# A sweep that gains less than this share of the NLL has converged.
_TOLERANCE = 1e-3
# Rewiring stops once a sweep makes fewer moves than this for each site.
_SETTLED = 0.02
# A tree whose NLL is this share above that of the marginals is given up.
_WORSE_THAN_MARGINALS = 0.02
# Under a time limit, a new start may take this share of what is left. Beside its
# couplings, it takes as long as this many multiply-adds for each entry.
_START_SHARE, _START_COST = 0.5, 2000
# The search for the ridge's strength: its step, and its bounds.
_STRENGTH_FACTOR = 1.6
_STRENGTHS = (0.03, 8.0)
_MOST_SWEEPS = 60
# Without a limit, the sweeps of a run take about this many steps in all.
_LEAST_SWEEPS, _STEPS = 10, 12_000
# Without validation rows, this share is held out, and within these numbers of rows.
_HELD_SHARE = 0.12
_LEAST_HELD, _MOST_HELD = 10, 5000
# The length of a refinement.
_LEAST_STEPS, _EPOCHS = 512, 16
# More rows than this get a single epoch.
_MOST_DRAWS = 1 << 21
# Held rows under this share of all are not worth a last pass.
_SPARE_SHARE = 0.02
# Pruning tries without each direction whose squared Schmidt value is under this / rows.
_WEAK = 30
# A refinement starts on bonds this many times as large.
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
        plan = Plan(rewire, temperature=temperatures[count] if hot else 0.0)
        moved = trainer.sweep(budget, plan) / len(trainer.task.sizes)
        rewire = hot or not warm or moved > _SETTLED
        gain, lowest = lowest - trainer.latest_nll, min(lowest, trainer.latest_nll)
        if warm and not hot and not gain > _TOLERANCE * lowest:
            break


def _settle(trainer: Trainer, budget: Budget, clustered: bool) -> None:
    """Bring a tree to its first optimum. A start that is far off anneals longer."""
    if trainer.warm:
        _converge(trainer, budget)
        return
    if budget.sweeps > 2:
        # A full fit to untrained neighbours is mostly a fit to noise, hence gentle. It
        # may take all the time, since nothing makes up for a bond that it leaves out.
        trainer.sweep(budget.overdrawn(), Plan(rewire=False, gentle=True))
    hottest, count = _NEAR_ANNEALING if clustered else _FAR_ANNEALING
    count = int(min(count, 0.6 * budget.sweeps)) * trainer.rules.rewire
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
            trainer.scale_strength(factor)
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
    spared = trainer.rules.frozen.bonds
    trainer.restart(rooted.truncated(lambda w: max(1, (w > cutoff).sum()), spared))
    # Only the refitted tree may stay: the cut alone can make rare rows impossible.
    if trainer.nll(trainer.valid) < _best(trainer) * (1 + 2 * _TOLERANCE):
        trainer.sweep(budget, Plan(rewire=False, grow=False))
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
    rules = trainer.rules
    restart = (
        rules.restart and rules.may_recluster and not (trainer.warm or rules.clustered)
    )
    most = (
        math.inf
        if budget.limited
        else max(_LEAST_SWEEPS, _STEPS // len(trainer.task.sizes))
    )
    _settle(trainer, sweeps.part(0.4 if restart else 1.0, most / 2), rules.clustered)
    # Local moves can leave a far-off start with its clusters in pieces.
    if restart and sweeps.sweeps > 4 and _start_over(trainer, budget, recluster=True):
        _settle(trainer, sweeps.part(most_sweeps=most / 2), clustered=True)
    trainer.return_to_best()
    _search_strength(trainer, sweeps.part(most_sweeps=most / 2))
    if len(trainer.state.topology.bonds) > len(rules.frozen.bonds):
        _prune(trainer, budget.part(most_sweeps=budget.sweeps - 1))
        _refine(trainer, budget)


def _last_sweep(trainer: Trainer, budget: Budget) -> None:
    """Fit rows that nothing is held out from, so with no bond allowed to grow."""
    state, gain = trainer.state.copy(), trainer.gain()
    rewirings = trainer.sweep(budget, Plan(rewire=budget.sweeps > 1, grow=False))
    if rewirings and trainer.gain() < gain - _TOLERANCE:
        # A pairing can carry little information because it lost some.
        trainer.restart(state)
        trainer.sweep(budget, Plan(rewire=False, grow=False))


def hold_out(
    rows: Rows | Stream, budget: Budget, rng: np.random.Generator
) -> Split | None:
    """Rows to train on and rows to choose on, if there are enough for both."""
    rest, held = rows.split(_HELD_SHARE, _MOST_HELD, rng)
    if held.total < _LEAST_HELD or not len(rest) or budget.sweeps < 8:
        return None
    return rest, held


def _start_over(trainer: Trainer, budget: Budget, recluster: bool) -> bool:
    """Go on from the product of the marginals, if there is time to make it."""
    cost = Couplings.cost(trainer.task.sizes, len(trainer.rows))
    cost += _START_COST * sum(map(ar.size, trainer.state.tensors))
    if affordable := budget.affords(cost / _START_SHARE):
        trainer.start_over(recluster)
    return affordable


def run(trainer: Trainer, budget: Budget) -> Snapshot | None:
    """Train with no settings to choose. Returns the best on the judging rows.

    Without validation rows, some are held out to choose on (as in the task's
    ``split``, if it has one), and the last sweep or refinement takes every row.
    """
    if budget.spent:
        return None
    rows = trainer.task.rows
    if not trainer.assess(_TOLERANCE) > -_WORSE_THAN_MARGINALS:
        # As for a random tree, the marginals are a better start than this.
        _start_over(trainer, budget, recluster=False)
    if trainer.valid is not None:
        _select(trainer, budget)
        return trainer.best
    split = trainer.task.split or hold_out(rows, budget, trainer.rng)
    if split is None:
        _settle(trainer, budget, trainer.rules.clustered)
        return None
    spare = split[1].total < _SPARE_SHARE * rows.total
    try:
        trainer.use(*split)
        if not trainer.warm:
            # A start that has seen the held rows would pass its noise as signal.
            _start_over(trainer, budget, recluster=trainer.rules.clustered)
        _select(trainer, budget if spare else budget.part(0.8, budget.sweeps - 2))
        chosen = trainer.best
    finally:
        # A callback or Ctrl-C may end the run on a trial that lost.
        trainer.return_to_best()
        trainer.use(rows, None)
    if spare:
        return chosen
    steps = chosen.refined_steps if chosen else 0
    if steps or trainer.sweep_rows < len(rows):
        trainer.refine(steps or len(rows) // BATCH * 4, budget.part(0.95))
    else:
        _last_sweep(trainer, budget)
    return chosen
