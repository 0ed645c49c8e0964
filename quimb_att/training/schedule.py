"""A default run: starts compete, held-out rows decide, and no result is worse than the start."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import autoray as ar
import numpy as np

from ..backends import hosted
from ..inference.likelihood import complete
from ..search.scores import NAMED_SCORES
from ..tree.moves import MAX_MERGE, restructure
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from ..tree.truncation import Truncation
from . import constants
from .filling import rarely_seen, with_copies
from .history import Budget
from .refinement import BATCH
from .rows import Rows
from .snapshot import Snapshot
from .starts.couplings import Couplings
from .starts.rivals import Starts
from .stream import Stream
from .task import Split
from .trainer import Plan, Trainer

Start = Callable[[Starts], TreeState | None]

_SETTLED = 0.02
_WORSE_THAN_MARGINALS = 0.02
_START_SHARE, _START_COST = 0.5, 2000
_MOST_SWEEPS = 60
_LEAST_SWEEPS, _STEPS = 10, 12_000
_LEAST_STEPS, _EPOCHS = 512, 16
_MOST_DRAWS = 1 << 21
_SPARE_SHARE = 0.02
_WEAK = 30
_WIDENING = 1.25
_TOLERANCE = constants.TOLERANCE


def _best(trainer: Trainer) -> float:
    return math.inf if trainer.best is None else trainer.best.nll


def _clearly_better(trainer: Trainer, rival: Snapshot, holder: Snapshot) -> bool:
    assert trainer.judges is not None
    return rival.clearly_beats(holder, trainer.judges)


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


def _warm_up(trainer: Trainer, budget: Budget) -> None:
    if not trainer.warm and budget.sweeps > 2:
        # A full fit to untrained neighbours is mostly a fit to noise, hence gentle. It
        # may take all the time, since nothing makes up for a bond that it leaves out.
        trainer.sweep(budget.overdrawn(), Plan(rewire=False, gentle=True))


def _settle(trainer: Trainer, budget: Budget) -> None:
    _warm_up(trainer, budget)
    free = trainer.rules.rewire and not trainer.holds_structure
    count = int(min(len(constants.ANNEALING), 0.6 * budget.sweeps)) * free
    _converge(trainer, budget, constants.ANNEALING[:count])


def _start_over(trainer: Trainer, budget: Budget, start: Start) -> bool:
    """Go on from ``start``, if there is one and the time to make it."""
    cost = Couplings.cost(trainer.task.sizes, len(trainer.rows))
    cost += _START_COST * sum(map(ar.size, trainer.state.tensors))
    return budget.affords(cost / _START_SHARE) and trainer.start_over(start)


def _own_start(trainer: Trainer) -> Start:
    return Starts.linked if trainer.rules.clustered else Starts.given


def _contest(trainer: Trainer, budget: Budget) -> Start:
    """Try each kind of start for two sweeps, and go on from the winner."""
    rules, own = trainer.rules, _own_start(trainer)
    kinds: list[Start] = [Starts.given] * (own is Starts.given)
    kinds += [Starts.hidden] * (rules.may_reshape and (rules.restart or rules.clustered))
    kinds += [Starts.linked] * (rules.may_reshape or own is Starts.linked)
    kinds += [Starts.constrained] * (not rules.frozen)
    untrained = trainer.latest
    winner: tuple[Start, Snapshot] | None = None
    for kind in kinds:
        if budget.spent or (budget.sweeps < 5 and kind is not own):
            continue
        if kind is own:
            trainer.start_over(lambda _: None)
            trainer.return_to(untrained)
            trainer.warm = False
        elif not _start_over(trainer, budget, kind):
            continue
        _warm_up(trainer, budget)
        if len(kinds) > 1 and not budget.spent:
            trainer.sweep(budget, Plan(rewire=False))
        if winner is None or _clearly_better(trainer, trainer.latest, winner[1]):
            winner = kind, trainer.latest
    if winner is None:
        return own
    trainer.return_to(winner[1])
    return winner[0]


def _classed(trainer: Trainer) -> TreeState:
    return trainer.starts.classed(trainer.state.topology)


def _try_classes(trainer: Trainer, budget: Budget) -> bool:
    """If a mixture of products beats the tree, make it a tree, and try to improve it.

    Returns whether it stays as it was made.
    """
    holder = trainer.best
    if holder is None or trainer.judges is None or trainer.rules.frozen:
        return False
    if budget.spent or len(trainer.task.sizes) <= 3:
        return False
    logs = trainer.judged(lambda t, codes: t.starts.classes.log_prob(codes))
    mixture = replace(holder, logs=logs, nll=-trainer.judges.mean(logs))
    if not _clearly_better(trainer, mixture, holder):
        return False
    trainer.go_on_from(_classed)
    trainer.consider()
    made = trainer.best
    trainer.sweep(budget, Plan(rewire=False, grow=False))
    if trainer.best is not made:
        _converge(trainer, budget)
    trainer.return_to_best()
    return trainer.best is made is not holder


def _try_rewiring(trainer: Trainer, budget: Budget) -> None:
    """Give up a structure that was held, but only for a clear gain."""
    held = trainer.best
    if held is None or not trainer.rules.rewire:
        return
    trainer.hold_structure(False)
    _converge(trainer, budget)
    if trainer.best is not None and _clearly_better(trainer, trainer.best, held):
        trainer.return_to_best()
    else:
        trainer.hold_structure(True)
        trainer.return_to(held)


def _search_strength(trainer: Trainer, budget: Budget) -> None:
    """Weaken the ridge while validation gains, or else strengthen it."""
    first = trainer.strength
    for factor in (1 / constants.STRENGTH_FACTOR, constants.STRENGTH_FACTOR):
        while (
            constants.STRENGTHS[0] < trainer.strength * factor < constants.STRENGTHS[1]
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


def _pruned(trainer: Trainer) -> TreeState:
    cutoff, spared = _WEAK / trainer.sweep_total, trainer.rules.frozen.bonds
    rooted = Rooted.from_state(trainer.state)
    return rooted.truncated(lambda w: max(1, (w > cutoff).sum()), spared)


def _prune(trainer: Trainer, budget: Budget) -> None:
    """Try without the weak directions, which for some data are all noise."""
    best = trainer.best
    if budget.spent or best is None:
        return
    trainer.go_on_from(_pruned)
    trainer.consider()
    trainer.best = best
    # Only the refitted tree may stay: the cut alone can make rare rows impossible.
    if trainer.latest.nll < best.nll * (1 + 2 * _TOLERANCE):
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


def _taught(trainer: Trainer, budget: Budget) -> Rows | Stream:
    """The trainer's rows, with mostly missing columns filled by those that show them."""
    rows = source = trainer.source
    if isinstance(source, Stream) or trainer.task.teaching:
        return source
    for sites, shown in rarely_seen(source):
        rows = with_copies(source) if rows is source else rows
        task = replace(trainer.task, rows=source[shown], valid=None, split=None, teaching=True)
        teacher = Trainer(trainer.state.copy(), task, trainer.rules, trainer.recipe, trainer.rng)
        teacher.start_over(Starts.linked)
        run(teacher, budget.apart(0.1))
        codes = rows.codes.copy()
        codes[:, sites] = complete(Rooted.from_state(teacher.state), codes, trainer.rng)[:, sites]
        rows = replace(rows, codes=codes)
    return rows


@contextlib.contextmanager
def _first_fillings(trainer: Trainer, budget: Budget) -> Iterator[bool]:
    panel = trainer, *trainer.folds
    sources = [member.source for member in panel]
    taught = _taught(trainer, budget)
    if taught is sources[0]:
        yield False
        return
    try:
        for member in panel:
            member.train_on(taught if member is trainer else _taught(member, budget))
        yield True
    finally:
        for member, rows in zip(panel, sources, strict=True):
            member.train_on(rows)


def _select(trainer: Trainer, budget: Budget) -> Start | None:
    """Find the structure, the strength and the tensors that the judges like best."""
    sweeps = budget.part(0.75 if trainer.sweep_rows == len(trainer.rows) else 0.3)
    most = (
        math.inf
        if budget.limited
        else max(_LEAST_SWEEPS, _STEPS // len(trainer.task.sizes))
    )
    kind = None
    with _first_fillings(trainer, sweeps) as filled:
        if not trainer.warm:
            if filled and _start_over(trainer, budget, _own_start(trainer)):
                trainer.consider()
            kind = _contest(trainer, sweeps)
        trusted = kind in (None, Starts.given, Starts.hidden)
        trainer.hold_structure(
            trusted and trainer.rules.score is NAMED_SCORES["bmi"] and sweeps.sweeps >= 6
        )
        _settle(trainer, sweeps.part(0.6 if trainer.holds_structure else 1.0, min(most, sweeps.sweeps if trainer.holds_structure else math.inf) / 2))
        trainer.return_to_best()
        if kind is not None and _try_classes(trainer, sweeps.part(most_sweeps=most / 2)):
            return Starts.classed
    trainer.return_to_best()
    if trainer.holds_structure:
        _try_rewiring(trainer, sweeps.part(most_sweeps=most / 2))
    _search_strength(trainer, sweeps.part(most_sweeps=most / 2))
    if len(trainer.state.topology.bonds) > len(trainer.rules.frozen.bonds):
        _prune(trainer, budget.part(most_sweeps=budget.sweeps - 1))
        if not trainer.folds:
            _refine(trainer, budget)
    return kind


@contextlib.contextmanager
def _no_worse_than_start(trainer: Trainer) -> Iterator[Snapshot]:
    trainer.consider()
    start = trainer.latest
    try:
        yield start
    finally:
        # A callback or Ctrl-C may end the run on a trial that lost.
        best, judges = trainer.best, trainer.judges
        assert best is not None and judges is not None
        trainer.return_to(best if best.safely_beats(start, judges) else start)


def _last_sweep(trainer: Trainer, budget: Budget) -> None:
    """Fit rows that nothing is held out from, so with no bond allowed to grow."""
    state, gain = trainer.state.copy(), trainer.gain()
    rewirings = trainer.sweep(budget, Plan(rewire=budget.sweeps > 1, grow=False))
    if rewirings and trainer.gain() < gain - _TOLERANCE:
        # A pairing can carry little information because it lost some.
        trainer.restart(state)
        trainer.sweep(budget, Plan(rewire=False, grow=False))


def _on_hidden_tree(trainer: Trainer) -> TreeState | None:
    state = trainer.state
    if (target := trainer.starts.hidden_topology(state.topology)) is None:
        return None
    state = TreeState(state.topology, hosted(state.tensors))
    return restructure(state, target, Truncation(state.max_bond), MAX_MERGE)


def hold_out(
    rows: Rows | Stream, budget: Budget, rng: np.random.Generator
) -> Split | None:
    """Rows to train on and rows to choose on, if there are enough for both."""
    if rows.evidence < constants.FEW_ROWS or budget.sweeps < 8:
        return None
    share = max(constants.HELD_SHARE, constants.LEAST_HELD / rows.evidence)
    rest, held = rows.split(share, constants.MOST_HELD, rng)
    return (rest, held) if len(rest) and len(held) else None


def run(trainer: Trainer, budget: Budget) -> Snapshot | None:
    """Train with no settings to choose. Returns the best on the judging rows.

    Without validation rows, some are held out to choose on (as in the task's
    ``split``, if it has one), and the last sweep or refinement takes every row.
    """
    if budget.spent:
        return None
    rows = trainer.task.rows
    trainer.hold_structure(False)
    if not trainer.assess(_TOLERANCE) > -_WORSE_THAN_MARGINALS:
        # As for a random tree, the marginals are a better start than this.
        _start_over(trainer, budget, Starts.given)
    if trainer.judges is not None:
        with _no_worse_than_start(trainer):
            _select(trainer, budget)
        return trainer.best
    if budget.sweeps < 8:
        _settle(trainer, budget)
        return None
    split = trainer.task.split or hold_out(rows, budget, trainer.rng)
    if split is None:
        assert isinstance(rows, Rows)
        if not (folds := rows.folds(constants.FOLDS, trainer.rng)):
            return None
        try:
            trainer.cross_validate(folds)
            trainer.go_on_from(lambda t: t.state if t is trainer else _own_start(t)(t.starts))
            with _no_worse_than_start(trainer):
                _select(trainer, budget)
        finally:
            trainer.use(rows, None)
        return None
    spare = split[1].total < _SPARE_SHARE * rows.total
    original, warm = trainer.state.copy(), trainer.warm
    try:
        trainer.use(*split)
        if not warm:
            # A start that has seen the held rows would pass its noise as signal.
            _start_over(trainer, budget, _own_start(trainer))
        with _no_worse_than_start(trainer) as start:
            kind = _select(trainer, budget if spare else budget.part(0.8, budget.sweeps - 2))
        chosen = trainer.best
    finally:
        trainer.use(rows, None)
    if chosen is start:
        trainer.restart(original)
        return chosen
    if spare:
        return chosen
    if kind is Starts.classed:
        trainer.go_on_from(_classed)
        return chosen
    steps = chosen.refined_steps if chosen else 0
    moved = kind is Starts.hidden and trainer.holds_structure and not budget.spent and trainer.go_on_from(_on_hidden_tree)
    if not moved and (steps or trainer.sweep_rows < len(rows)):
        trainer.refine(steps or len(rows) // BATCH * 4, budget.part(0.95))
    else:
        _last_sweep(trainer, budget)
    return chosen
