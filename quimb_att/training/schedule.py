"""The default run: starts compete, held-out rows decide, and the start may stay."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from ..backends import to_host
from ..search.scores import NAMED_SCORES
from ..tree.moves import MAX_MERGE, restructure
from ..tree.state import TreeState
from ..tree.truncation import Truncation
from . import constants, contest, stages
from .history import Budget
from .rows import Rows
from .snapshot import Snapshot
from .starts.rivals import Starts
from .stream import Stream
from .task import Guide, Split
from .teaching import train_teachers
from .trainer import Trainer


def _begin(trainer: Trainer, budget: Budget, new_rows: bool = False) -> None:
    """Make an untrained start anew, if the trainer has other rows or a guide."""
    guide = trainer.task.guide
    if trainer.warm or not (new_rows or guide or trainer.teachers):
        return
    if not (guide and contest.start_over(trainer, budget, guide.start)):
        contest.start_over(trainer, budget, contest.own_start(trainer))


def _polish(trainer: Trainer, budget: Budget, batched: bool) -> None:
    """Prune, and then take in the rows or the detail that the sweeps have missed."""
    if not trainer.is_brisk:
        stages.prune(trainer, budget.part(1.0, budget.sweeps - 1))
    plain = trainer.task.guide is None and not trainer.state.tables
    noiseless = plain and trainer.strength < constants.NOISELESS_STRENGTH
    if (batched or (noiseless and stages.overfits(trainer))) and not trainer.folds:
        stages.refine(trainer, budget)
    elif trainer.task.valid is not None and trainer.sweep_rows < len(trainer.rows):
        # Where rows were held out, the sweep that takes those in does this.
        stages.last_sweep(trainer, budget)


def _select(trainer: Trainer, budget: Budget) -> None:
    """Find the structure, the strength and the tensors that the judges like best."""
    rules, guide, fresh = trainer.rules, trainer.task.guide, not trainer.warm
    batched = trainer.needs_refinement
    sweeps = budget.part(constants.BATCHED_SHARE if batched else constants.SWEEPS_SHARE)
    usual = max(
        constants.STAGE_SWEEPS, constants.STAGE_STEPS // len(trainer.task.sites)
    )
    most = math.inf if budget.limited else usual

    start = None
    if fresh:
        start = guide.start if guide else contest.choose_start(trainer, sweeps)
    # Mutual information can part true neighbours, so a tested structure is held.
    by_bmi = trainer.rewires and rules.score is NAMED_SCORES["bmi"]
    if by_bmi and start in (None, Starts.given, Starts.hidden):
        trainer.hold_structure(contest.has_time_to_search(trainer, budget))
    share = 0.5 if trainer.held_bonds else 1.0
    settle = stages.settle_past if fresh and trainer.rewires else stages.settle
    settle(trainer, sweeps.part(share, min(most, share * sweeps.sweeps)))
    trainer.return_to_best()

    if guide is None and trainer.held_bonds:
        stages.try_rewiring(trainer, sweeps.part(1.0, most))
    if guide is None and not trainer.is_brisk:
        stages.search_strength(trainer, sweeps.part(constants.SWEEPS_SHARE, 2 * most))
    made = contest.challenge(trainer, sweeps.part(1.0, most))
    if not made and len(trainer.state.topology.bonds) > len(rules.frozen.bonds):
        _polish(trainer, budget, batched)
    start = start or contest.own_start(trainer)
    weaker = max(
        trainer.strength * constants.MEMBER_STRENGTH, constants.NOISELESS_STRENGTH
    )
    trainer.conclude(Guide(start, min(trainer.strength, weaker), made))


@contextlib.contextmanager
def _no_worse_than_start(trainer: Trainer) -> Iterator[Snapshot]:
    """However the work in here ends, a tree that may be worse is then dropped."""
    trainer.consider()
    start = trainer.jury.latest
    # A trained tree may have seen the rows that are now held out, which flatters it.
    flattered = trainer.warm and trainer.task.valid is None and not trainer.folds
    if flattered:
        trainer.jury.demote_best()
    try:
        yield start
    finally:
        assert trainer.jury.judges is not None
        if trainer.task.valid is not None:
            # The user's own judges have the last word, however few they are.
            safe = trainer.jury.leader.nll <= start.nll
        else:
            safe = flattered or trainer.jury.leader.safely_beats(
                start, trainer.jury.judges
            )
        trainer.return_to(trainer.jury.leader if safe else start)


def _on_hidden_tree(trainer: Trainer) -> TreeState | None:
    state = trainer.state
    if (target := trainer.starts.hidden_topology(state.topology)) is None:
        return None
    state = state.salvaged().mapped(to_host)
    truncation = Truncation(state.max_bond, seed=trainer.rng)
    return restructure(state, target, truncation, MAX_MERGE)


def _take_in(trainer: Trainer, budget: Budget, chosen: Snapshot) -> None:
    """Fit the chosen tree to the rows that were held out too."""
    found = trainer.conclusion
    if budget.spent or found is None:
        return
    if found.made:
        trainer.go_on_from(found.made)
        return
    before, nll = trainer.state.copy(), trainer.nll()
    if found.start is Starts.hidden and trainer.held_bonds:
        trainer.go_on_from(_on_hidden_tree)
    if chosen.refined_steps or trainer.needs_refinement:
        steps = chosen.refined_steps or stages.refinement_steps(trainer) // 4
        trainer.refine(steps, budget.part(constants.REFINING_SHARE))
    else:
        stages.last_sweep(trainer, budget)
    # No rows are left to judge this, but a fit that has lost its way shows even so.
    if trainer.nll() > nll * (1 + constants.LOST_FIT):
        trainer.restart(before)
    trainer.consider()


def _with_held_rows(trainer: Trainer, budget: Budget, split: Split) -> Snapshot:
    rows, original = trainer.task.rows, trainer.state.copy()
    spare = (
        split[1].total < constants.SPARE_SHARE * rows.total and trainer.needs_refinement
    )
    choosing = budget.part(constants.CHOOSING_SHARE, budget.sweeps - 1)
    try:
        trainer.use(*split)
        # A start that has seen the held rows would pass its noise as signal.
        _begin(trainer, budget, new_rows=True)
        with _no_worse_than_start(trainer) as start:
            _select(trainer, budget if spare else choosing)
        chosen = trainer.jury.leader
    finally:
        trainer.use(rows, None)
    if chosen is start and trainer.task.guide is None:
        trainer.restart(original)
    elif chosen is not start and not spare:
        _take_in(trainer, budget, chosen)
    return chosen


def _cross_validated(trainer: Trainer, budget: Budget, splits: list[Split]) -> None:
    try:
        trainer.cross_validate(splits)
        # Each fold needs a start that has not seen its judges.
        for fold in trainer.folds:
            fold.start_over(contest.own_start(fold))
        _begin(trainer, budget)
        with _no_worse_than_start(trainer):
            _select(trainer, budget)
    finally:
        trainer.use(trainer.task.rows, None)


def hold_out(
    rows: Rows | Stream, budget: Budget, rng: np.random.Generator
) -> Split | None:
    """Rows to train on and rows to choose on, if there are enough for both."""
    # A row that is mostly holes can judge only that much.
    evidence = rows.evidence
    if isinstance(rows, Rows) and rows.has_holes:
        evidence *= rows.mean((rows.codes >= 0).mean(1))
    if evidence < constants.FEW_ROWS or budget.sweeps < constants.CHOOSING_SWEEPS:
        return None
    share = max(constants.HELD_SHARE, constants.LEAST_HELD / rows.evidence)
    rest, held = rows.split(share, constants.MOST_HELD, rng)
    return (rest, held) if len(rest) and len(held) else None


def run(trainer: Trainer, budget: Budget) -> Snapshot | None:
    """Train with no settings to choose. Returns the best on the task's judging rows.

    Without validation rows, some are held out to choose on (as in the task's
    ``split``, if it has one), and the last sweep or refinement takes every row. Few
    rows are cross-validated instead.
    """
    if budget.spent:
        return None
    rows, guide = trainer.task.rows, trainer.task.guide
    trainer.hold_structure(False)
    gain = trainer.assess(constants.TOLERANCE)
    if guide is None and not gain > -constants.WORSE_THAN_MARGINALS:
        # As for a random tree, the marginals are a better start than this.
        contest.start_over(trainer, budget, Starts.given)
    if not trainer.warm and budget.sweeps >= constants.CHOOSING_SWEEPS:
        trainer.learn_from(train_teachers(trainer, budget))
    if trainer.jury.judges is not None:
        _begin(trainer, budget)
        with _no_worse_than_start(trainer):
            _select(trainer, budget)
        return trainer.jury.best
    if split := trainer.task.split or hold_out(rows, budget, trainer.rng):
        return _with_held_rows(trainer, budget, split)
    if budget.sweeps < constants.CHOOSING_SWEEPS or isinstance(rows, Stream):
        _begin(trainer, budget)
        stages.settle(trainer, budget)
    elif splits := rows.folds(constants.FOLDS, trainer.rng):
        _cross_validated(trainer, budget, list(splits))
    return None
