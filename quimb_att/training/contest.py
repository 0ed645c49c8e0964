"""Starts compete on the judging rows.

Where bonds are ample, a wrong structure costs little likelihood. So a start that says
more about the structure loses only to one that is clearly better. The user's own says
most, then one from relations, then one from the four-point test, then a clustering.
"""

from collections.abc import Callable
from dataclasses import replace

import autoray as ar

from ..tree.state import TreeState
from . import constants, stages
from .history import Budget
from .recipe import Plan
from .snapshot import Snapshot
from .starts.couplings import Couplings
from .starts.grafting import regrafting_cost
from .starts.rivals import Start, Starts
from .trainer import Trainer

# Beside its couplings, a start takes as long as this many multiply-adds an entry.
_START_COST = 2000
# The search for a rival start takes up to about 2 ms a site.
_SEARCH_COST = 3e7
# The sweeps of one trial, and the fewest that must be left to go on with its winner.
_TRIAL_SWEEPS, _SWEEPS_AFTER = 2, 3
_STANDING = (Starts.given, Starts.constrained, Starts.hidden, Starts.linked)


def _has_time(trainer: Trainer, budget: Budget, cost: float = 0.0) -> bool:
    cost += Couplings.cost(trainer.task.sites.sizes, len(trainer.rows))
    cost += regrafting_cost(len(trainer.task.sites))
    cost += _START_COST * sum(map(ar.size, trainer.state.tensors))
    return budget.affords(cost * (1 + len(trainer.folds)) / constants.START_SHARE)


def has_time_to_search(trainer: Trainer, budget: Budget) -> bool:
    """For relations, a hidden tree or classes, none of which can be cut short."""
    return _has_time(trainer, budget, _SEARCH_COST * len(trainer.task.sites))


def start_over(trainer: Trainer, budget: Budget, start: Start) -> bool:
    """Go on from ``start``, if the rows suggest one and there is time to make it."""
    return _has_time(trainer, budget) and trainer.start_over(start)


def own_start(trainer: Trainer) -> Start:
    """The kind of start that a run takes first."""
    return Starts.linked if trainer.rules.clustered else Starts.given


def _rivals(trainer: Trainer) -> list[Start]:
    rules = trainer.rules
    allowed = {
        Starts.hidden: rules.may_reshape and (rules.restart or rules.clustered),
        Starts.linked: rules.may_reshape and not rules.clustered,
        Starts.constrained: not rules.frozen,
    }
    return [start for start in allowed if allowed[start]]


def _try_out(trainer: Trainer, budget: Budget) -> Snapshot:
    """Two sweeps, on small bonds: where they are ample, any structure fits."""
    stages.warm_up(trainer, budget)
    gentle = trainer.jury.latest
    if not budget.spent:
        trainer.sweep(budget, Plan(rewire=False))
    return min(trainer.jury.latest, gentle, key=lambda snapshot: snapshot.nll)


def choose_start(trainer: Trainer, budget: Budget) -> Start:
    """Try the trainer's own start and then each rival, and go on from the winner."""
    winner = own_start(trainer)
    if budget.sweeps < 2 * _TRIAL_SWEEPS + _SWEEPS_AFTER:
        return winner
    holder, lead = _try_out(trainer, budget), constants.CLEAR_GAIN
    for start in _rivals(trainer):
        if budget.sweeps < _TRIAL_SWEEPS + _SWEEPS_AFTER:
            break
        if not (has_time_to_search(trainer, budget) and trainer.start_over(start)):
            continue
        rival = _try_out(trainer, budget)
        if start is not Starts.linked:
            lead = (
                constants.TESTED_GAIN
                if start is Starts.hidden
                else constants.CLEAR_GAIN
            )
        if _STANDING.index(start) < _STANDING.index(winner):
            wins = not trainer.jury.clearly_prefers(holder, rival, lead)
        else:
            wins = trainer.jury.clearly_prefers(rival, holder, lead)
        if wins:
            winner, holder = start, rival
    trainer.return_to(holder)
    return winner


def classed(trainer: Trainer) -> TreeState | None:
    """The rows' mixture of products, on the structure that the trainer has now."""
    return trainer.starts.classed(trainer.state.topology)


def counted(trainer: Trainer) -> TreeState | None:
    """The rows' own table, for a tree that is one tensor on many labels."""
    return trainer.starts.counted(trainer.state)


def _try_classes(trainer: Trainer, budget: Budget) -> bool:
    """A mixture of products is quick to judge. With many small classes it often wins,
    since a sweep then has more entries to fit than rows.
    """
    holder, judges = trainer.jury.leader, trainer.jury.judges
    assert judges is not None
    logs = trainer.judged(lambda member, codes: member.starts.classed_log_prob(codes))
    mixture = replace(holder, logs=logs, nll=-judges.mean(logs))
    if not (
        trainer.jury.clearly_prefers(mixture, holder) and trainer.go_on_from(classed)
    ):
        return False
    trainer.consider()
    made = trainer.jury.leader
    trainer.sweep(budget, Plan(rewire=False, grow=False))
    if trainer.jury.leader is not made:
        stages.converge(trainer, budget)
    trainer.return_to_best()
    return trainer.jury.leader is made and made is not holder


def _try_counts(trainer: Trainer) -> bool:
    """A leaf has few directions, and a table keeps a relation of any rank."""
    holder = trainer.jury.leader
    if trainer.go_on_from(counted):
        trainer.consider()
        trainer.return_to_best()
    return trainer.jury.leader is not holder


def challenge(
    trainer: Trainer, budget: Budget
) -> Callable[[Trainer], TreeState | None] | None:
    """Set a trained tree against models that are made in one go.

    Returns how to make the winner, if it is one of those as it was made.
    """
    guide = trainer.task.guide
    if trainer.rules.frozen or budget.spent or not has_time_to_search(trainer, budget):
        return None
    by_classes = (guide is None or guide.made is classed) and _try_classes(
        trainer, budget
    )
    if _try_counts(trainer):
        return counted
    return classed if by_classes else None
