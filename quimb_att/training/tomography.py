"""The recipe for shots in many bases, which learns a state with its phases.

A shot's amplitude is as linear in each tensor as a row's, so the sweeps are the
default's. But the noise of each entry is known here, so no shots are held out.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..backends import Array, to_host
from ..inference.likelihood import log_prob
from ..search.likelihood import Batch, Likelihood
from ..search.pair import Half
from ..search.scores import NAMED_SCORES, ROUNDING, Selection, is_users
from ..tree.algebra import added, real_parts
from ..tree.moves import compress
from ..tree.rooted import Rooted
from ..tree.state import TreeState, ZeroStateError
from ..tree.truncation import Truncation
from . import constants, stages
from .adaptive import DefaultRecipe, GrowAndTrim
from .history import Budget, OnWork
from .recipe import Plan
from .ridge import Ridge
from .rows import Rows
from .snapshot import Snapshot
from .solver import ConjugateGradients
from .starts.rivals import Starts
from .trainer import Trainer

_LAST = Plan(rewire=False, grow=False, whole=True)
# A part of a state under this share of its norm is rounding.
_ROUNDING = 1e-4


@dataclass
class _OnFixedBases(GrowAndTrim):
    def improve_leaf(
        self, site: int, table: Array, centre: Half
    ) -> tuple[Array, Array]:
        return table, centre.tensor


def _converge(trainer: Trainer, budget: Budget, plan: Plan, patience: int) -> None:
    """Sweep until so many in a row have gained nothing."""
    lowest, idle = trainer.latest_nll, 0
    for _ in range(constants.MOST_SWEEPS):
        if budget.spent or idle == patience:
            break
        trainer.sweep(budget, plan)
        gained = trainer.latest_nll < lowest - constants.SHOTS_TOLERANCE
        lowest, idle = min(lowest, trainer.latest_nll), 0 if gained else idle + 1


def _cut_to(state: TreeState, bond: int) -> TreeState:
    compress(state, Truncation(bond, _ROUNDING))
    return state.normalised()


def _parts(state: TreeState) -> Iterator[TreeState]:
    """The real part and then the imaginary one, each at norm one, unless it is zero."""
    for part in real_parts(state.normalised()):
        try:
            part.canonize(zero=_ROUNDING**2)
        except ZeroStateError:
            continue
        if 10**part.exponent > _ROUNDING:
            yield _cut_to(part, state.max_bond)


def _alikeness(state: TreeState) -> float:
    """The log of the squared sum of its amplitudes."""
    sums = {site: np.ones_like(table[:1]) for site, table in state.tables.items()}
    rooted = Rooted.from_state(replace(state, tables=sums))
    return log_prob(rooted, np.zeros((1, len(sums)), np.int16)).item()


def _refitted(trainer: Trainer, part: TreeState, budget: Budget) -> TreeState:
    """A real state after one more sweep, made real again."""
    silent = trainer.beside(trainer.task.rows, None)
    silent.go_on_from(lambda _: part)
    silent.sweep(budget.apart(1.0), _LAST)
    return next(_parts(silent.state.mapped(to_host)))


def _simplest(trainer: Trainer, budget: Budget) -> TreeState | None:
    """A real state, or two with one phase between them, if the shots ask for no more.

    Half of a fit's noise is imaginary. And few shots may bear on a phase, as on a GHZ
    state's, where sweeps cannot pass the zeros that each of those puts in the way.
    """
    state, rows = trainer.state.mapped(to_host), trainer.task.rows
    assert isinstance(rows, Rows)

    def cost(own: TreeState) -> float:
        return rows.total * trainer.nll(rows, Rooted.from_state(own))

    # Akaike's price for the imaginary parts is one nat for each free entry.
    price = sum(tensor.size for tensor in state.tensors)
    price -= sum(state.size(bond) ** 2 for bond in state.topology.bonds)
    bar, parts = cost(state) + price, [*_parts(state)]
    if min(map(cost, parts)) > bar + price + constants.REFIT_REACH:
        return None
    parts = [_refitted(trainer, part, budget) for part in parts]
    # Where no shot tells two signs apart, amplitudes of one sign win.
    prices = constants.PHASE_PRICE * np.argsort([-_alikeness(p) for p in parts])
    offers = [(cost(part) + own, part) for part, own in zip(parts, prices, strict=True)]
    if len(parts) == 2:
        for angle in np.pi * np.array([-3, -2, -1, 1, 2, 3]) / 8:
            mixed = added(parts[0], parts[1], 1j * math.tan(angle))
            mixed = _cut_to(mixed, state.max_bond)
            offers.append((cost(mixed) + constants.PHASE_PRICE, mixed))
    least, best = min(offers, key=lambda offer: offer[0])
    return best if least < bar else None


class TomographyRecipe(DefaultRecipe):
    """Sweeps that rewire by entanglement, since one basis may show no information."""

    learns_leaves = False
    first_strength = constants.SHOTS_STRENGTH

    def afresh(self, starts: Starts) -> TreeState:
        return starts.measured()

    def sweep(
        self, trainer: Trainer, batch: Rows, plan: Plan, on_work: OnWork
    ) -> tuple[Likelihood, Selection | None]:
        rules, total = trainer.rules, trainer.sweep_total
        ridge = Ridge(trainer.strength, total, constants.SHOTS_NOISE, int(plan.grow))
        passes = constants.GENTLE_PASSES if plan.gentle else constants.PASSES
        solver = ConjugateGradients(ridge, passes, on_work, 1 / total)
        like, own = trainer.state.tensors[0], is_users(rules.score)
        rows = Batch.of(batch.codes, like, batch.weights, keep_scales=own)
        setting = ridge, rules.max_bond, plan.grow, trainer.rng, on_work
        objective = _OnFixedBases(rows, solver, 2, *setting, {})
        if not (plan.rewire and trainer.warm):
            return objective, None
        if own:
            return objective, Selection(rules.score, ROUNDING)
        entropy = NAMED_SCORES["entropy"]
        return objective, Selection(entropy, constants.SHOTS_TIE, screen=True)

    def run(self, trainer: Trainer, budget: Budget) -> Snapshot | None:
        if budget.spent:
            return None
        # A tree that was trained on rows has a ridge for rows.
        trainer.scale_strength(self.first_strength / trainer.strength)
        stages.warm_up(trainer, budget)
        growing = budget.part(constants.CHOOSING_SHARE, max(1, budget.sweeps - 1))
        _converge(trainer, growing, Plan(), constants.SHOTS_PATIENCE)
        if trainer.sweep_rows < len(trainer.rows):
            _converge(trainer, growing, Plan(whole=True), 1)
        if not budget.spent:
            trainer.sweep(budget, _LAST)
        if budget.seconds > 0 and not trainer.rules.frozen:
            trainer.go_on_from(lambda own: _simplest(own, budget))
            trainer.consider()
        return trainer.jury.best
