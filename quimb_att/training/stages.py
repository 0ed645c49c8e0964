"""The stages that improve one start. Each leaves the judges' favourite as the best."""

import math

from ..tree.rooted import Rooted
from ..tree.state import TreeState
from . import constants
from .history import Budget
from .recipe import Plan
from .refinement import BATCH
from .trainer import Trainer


def _gained(before: float, after: float) -> bool:
    return before - after > constants.TOLERANCE * after


def converge(trainer: Trainer, budget: Budget, tentative: bool = False) -> None:
    """Sweep until that gains little, and rewire until that changes little."""
    lowest, rewire, least = trainer.latest_nll, True, 0.0
    if trainer.is_brisk and not budget.root.limited:
        least = constants.BRISK_GAIN * len(trainer.task.sites.smooth)
    for _ in range(constants.MOST_SWEEPS):
        if budget.spent:
            break
        warm = trainer.warm
        plan = Plan(rewire, tentative=tentative)
        moved = trainer.sweep(budget, plan) / len(trainer.task.sites)
        rewire = not warm or moved > constants.SETTLED
        if warm and not _gained(lowest - least, trainer.latest_nll):
            break
        lowest = min(lowest, trainer.latest_nll)


def warm_up(trainer: Trainer, budget: Budget) -> None:
    """Fit a start gently: a full fit to untrained neighbours is mostly one to noise."""
    if not trainer.warm and budget.sweeps > 2:
        # It may take all the time, as nothing makes up for a bond that it leaves out.
        trainer.sweep(budget.overdrawn(), Plan(rewire=False, gentle=True))


def settle(trainer: Trainer, budget: Budget) -> None:
    """Bring a start to its first optimum."""
    warm_up(trainer, budget)
    converge(trainer, budget)


def settle_past(trainer: Trainer, budget: Budget) -> None:
    """`settle`, and drop the best so far unless it stays clearly the better.

    Where bonds are ample, a wrong pairing costs no likelihood, so it might win by luck.
    """
    before = trainer.jury.leader
    trainer.jury.demote_best()
    try:
        settle(trainer, budget)
    finally:
        after = trainer.jury.leader
        lost = after.nll == math.inf or trainer.jury.clearly_prefers(before, after)
        trainer.return_to(before if lost else after)


def try_rewiring(trainer: Trainer, budget: Budget) -> None:
    """Give up a structure that was held, but only for a clear gain."""
    held = trainer.jury.leader
    trainer.hold_structure(False)
    converge(trainer, budget)
    keep = not trainer.jury.clearly_prefers(trainer.jury.leader, held)
    trainer.return_to(held if keep else trainer.jury.leader)
    trainer.hold_structure(keep)


def search_strength(trainer: Trainer, budget: Budget) -> None:
    """Weaken the ridge while the judges gain, or else strengthen it."""
    first, (least, most) = trainer.strength, constants.STRENGTHS
    for factor in (1 / constants.STRENGTH_FACTOR, constants.STRENGTH_FACTOR):
        step = factor
        while least < trainer.strength * step < most and not budget.spent:
            before = trainer.jury.leader.nll
            trainer.scale_strength(step)
            converge(trainer, budget.part(most_sweeps=2), tentative=True)
            trainer.return_to_best()
            if not _gained(before, trainer.jury.leader.nll):
                break
            stride = trainer.jury.leader.nll < before * (1 - constants.STRIDE_GAIN)
            step = (
                factor**2
                if stride and least < trainer.strength * factor**2 < most
                else factor
            )
        if trainer.strength != first:
            return


def _pruned(trainer: Trainer) -> TreeState:
    cutoff = constants.WEAK_ROWS / trainer.sweep_total
    return Rooted.from_state(trainer.state).truncated(
        lambda weights: max(1, int((weights > cutoff).sum())),
        trainer.rules.frozen.bonds,
    )


def prune(trainer: Trainer, budget: Budget) -> None:
    """Try without the weak directions, which for some data are all noise."""
    if budget.spent:
        return
    trainer.go_on_from(_pruned)
    # Only the refitted tree may stay: the cut alone can make rare rows impossible.
    if trainer.snapshot().nll < trainer.jury.leader.nll * (1 + 2 * constants.TOLERANCE):
        before = trainer.jury.leader
        # With the noise gone, what is left needs less shrinking.
        while not budget.spent:
            trainer.sweep(budget, Plan(rewire=False, grow=False))
            weaker = trainer.strength * constants.RELAXATION
            if trainer.jury.leader is before or weaker < constants.STRENGTHS[0]:
                break
            trainer.scale_strength(constants.RELAXATION)
            before = trainer.jury.leader
    trainer.return_to_best()


def overfits(trainer: Trainer) -> bool:
    return trainer.jury.leader.nll > trainer.nll() * (1 + constants.OVERFIT)


def refinement_steps(trainer: Trainer) -> int:
    rows = trainer.rows
    draws = constants.EPOCHS * min(rows.total, 2 * len(rows))
    draws = min(draws, max(constants.MOST_DRAWS, len(rows)))
    return max(constants.LEAST_STEPS, int(draws / BATCH))


def refine(trainer: Trainer, budget: Budget) -> None:
    """Take small steps on all tensors: after sweeps on a batch, more and more."""
    steps, excess = refinement_steps(trainer), len(trainer.rows) / trainer.sweep_rows
    # Sweeps sized the bonds for their batch, and all rows support larger ones.
    widening = constants.WIDENING * excess**constants.WIDENING_POWER
    for _ in range(constants.REFINEMENTS if excess > 1 else 1):
        if budget.spent:
            break
        before = trainer.jury.leader.nll
        trainer.refine(steps, budget.part(constants.REFINING_SHARE), widening)
        if not _gained(before, trainer.jury.leader.nll):
            break
        steps, widening = 2 * steps, 1.0
    trainer.return_to_best()


def last_sweep(trainer: Trainer, budget: Budget) -> None:
    """Fit rows that nothing is held out from, so with no bond or pairing to choose."""
    if not budget.spent:
        trainer.sweep(budget, Plan(rewire=False, grow=False, whole=True))
