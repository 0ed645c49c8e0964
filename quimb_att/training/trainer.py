"""Sweeps and refinements on plain arrays, with their history and best result."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import autoray as ar
import numpy as np

from ..backends import to_host
from ..data.codes import piece_rows
from ..inference.likelihood import log_prob
from ..search.objective import Objective
from ..search.scores import is_users
from ..search.walk import Walk
from ..tree.leaves import wide_sites
from ..tree.moves import compress
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from ..tree.truncation import Truncation
from . import constants
from .calibration import calibrate
from .filling import Filler, Teacher, taught
from .history import Budget, History, OnWork, Record, TimeUp
from .jury import Jury
from .leaf_fit import narrow_new_leaves
from .recipe import Plan, Recipe
from .refinement import Refiner, minibatches, widened
from .ridge import Ridge
from .rows import Rows
from .rules import Rules
from .snapshot import Snapshot
from .starts.rivals import Start, Starts
from .stream import Stream
from .task import Guide, Split, Task

# Widening, a few steps and truncating take as long as this many multiply-adds an entry.
_REFINING_COST = 10_000
# The training NLL is taken on at most this many rows, or fewer if they have holes.
_SCORED_ROWS, _SCORED_PARTIAL_ROWS = 16384, 1024


class Trainer:
    """One tree under training. Only its own methods change it.

    It calls ``on_record`` after each sweep or refinement, and ``on_step`` during them.

    Attributes
    ----------
    jury : Jury
        The rows to choose on, and the best tree on them.
    folds : list of Trainer
        Under cross-validation, those whose held-out rows are the judges.
    teachers : sequence of Teacher
        They fill the mostly missing sites.
    starts : Starts
        What the training rows suggest.
    held_bonds : set of int
        They are fitted, but not rewired.
    conclusion : Guide or None
        What a whole run has found to suit the rows.
    strength : float
        Of the ridge in the next sweep.
    marginals_nll : float
        Of the product of the marginals, on the training rows.
    latest_nll : float
        Of the last record, on the judges or else on the training rows.
    warm : bool
        Whether the tensors have been fitted, so that their BMI means something.
    """

    def __init__(
        self,
        state: TreeState,
        task: Task,
        rules: Rules,
        recipe: Recipe,
        rng: np.random.Generator,
        records: Sequence[Record] = (),
        on_record: Callable[[], None] = lambda: None,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.task, self.rules, self.recipe, self.rng = task, rules, recipe, rng
        self._on_record, self._on_step = on_record, on_step
        self.history, self.warm = History(records), bool(records)
        self.strength = recipe.first_strength and (
            (records and records[-1].ridge) or recipe.first_strength
        )
        self._given = state.topology.copy()
        self.held_bonds: set[int] = set()
        self.folds: list[Trainer] = []
        self.conclusion: Guide | None = None
        self.teachers: Sequence[Teacher] = ()
        self.restart(recipe.prepared(state, rules, len(task.rows)))
        self.use(task.rows, task.valid)

    @property
    def state(self) -> TreeState:
        return self.walk.state

    @property
    def rewires(self) -> bool:
        """A guided tree has its own clustering, and so is worth no more moves."""
        spared = self.task.guide is not None and not is_users(self.rules.score)
        return self.rules.rewire and not spared

    @property
    def rows(self) -> Rows | Stream:
        """The rows in training, with a copy for each filling of one that has holes."""
        return self._filler.rows

    def use(self, rows: Rows | Stream, valid: Rows | None) -> None:
        """Train on ``rows`` from now on, and judge on ``valid``."""
        self._train_on(rows)
        self.jury, self.folds = Jury(valid), []
        most = _SCORED_PARTIAL_ROWS if self._filler.has_holes else _SCORED_ROWS
        if isinstance(rows, Stream):
            most = min(most, piece_rows(len(self.task.sites)))
        self._scored = rows.batch(most, self.rng)
        self.marginals_nll = self.task.sites.marginals_nll(self._scored)
        self.latest_nll = math.inf

    def _train_on(self, rows: Rows | Stream) -> None:
        self._source, rows = rows, taught(rows, self.teachers, self.rng)
        self._filler, self._sweeping = Filler(rows), False
        setting = self.task, self.rules, self._given, self.state.dtype, self.rng
        self.starts = Starts(rows, *setting)

    def cross_validate(self, splits: Sequence[Split]) -> None:
        """Judge by one more tree for each split, which all do as this one does."""
        self.use(self._source, Rows.joined([held for _, held in splits]))
        self.folds = [self.beside(rest, held) for rest, held in splits]
        self.learn_from(self.teachers)

    def beside(
        self, rows: Rows | Stream, valid: Rows | None, teaching: bool = False
    ) -> Trainer:
        """A silent trainer of a copy of the tree, on other rows."""
        teaching = teaching or self.task.teaching
        task = replace(self.task, rows=rows, valid=valid, split=None, teaching=teaching)
        return Trainer(self.state.copy(), task, self.rules, self.recipe, self.rng)

    def learn_from(self, teachers: Sequence[Teacher]) -> None:
        """Have these fill their sites from now on."""
        for member in (self, *self.folds) if teachers else ():
            member.teachers = teachers
            member._train_on(member._source)

    def hold_structure(self, held: bool) -> None:
        """Rewire no bond that passes the four-point test, or else free them all."""
        for member in (self, *self.folds):
            tested = (
                member.starts.tested_bonds(member.state.topology) if held else set()
            )
            member.held_bonds = tested

    def conclude(self, guide: Guide) -> None:
        self.conclusion = guide

    def restart(self, state: TreeState) -> None:
        """Go on from another state."""
        rules, recipe, fixed = self.rules, self.recipe, self.rules.frozen.bonds
        state = rules.frozen.restore(state)
        free = [bond for bond in state.topology.bonds if bond not in fixed]
        if any(state.size(bond) > rules.max_bond for bond in free):
            smaller = state.mapped(to_host)
            compress(smaller, Truncation(rules.max_bond, 0.0), free)
            state = rules.frozen.restore(smaller.to_backend(state.tensors[0]))
        self.walk = Walk(state, self.rng, fixed, recipe.revisit, recipe.most_entries)
        self._sweeping = False

    def go_on_from(self, make: Callable[[Trainer], TreeState | None]) -> bool:
        """Restart from what ``make`` gives for this trainer, if it gives anything."""
        if (state := make(self)) is None:
            return False
        self.restart(state.to_backend(self.state.tensors[0]))
        for fold in self.folds:
            if not fold.go_on_from(make):
                fold.start_over(Starts.linked)
        return True

    def start_over(self, make: Start) -> bool:
        """Go on from one of the untrained ``starts``, if there is one of that kind."""
        if started := self.go_on_from(lambda trainer: make(trainer.starts)):
            self.warm, self.latest_nll = False, math.inf
            guide = self.task.guide
            self.strength = guide.strength if guide else self.recipe.first_strength
        return started

    def recover(self) -> None:
        """Make the state whole again after an interrupt."""
        self.restart(self.state.salvaged())

    def return_to(self, snapshot: Snapshot) -> None:
        """Go back to ``snapshot``, and take it for the best."""
        self.jury.appoint(snapshot)
        self.strength, self.latest_nll = snapshot.strength, snapshot.nll
        self.restart(snapshot.state)
        for fold, state in zip(self.folds, snapshot.folds, strict=True):
            fold.restart(state)

    def return_to_best(self) -> None:
        if self.jury.best is not None:
            self.return_to(self.jury.best)

    def scale_strength(self, factor: float) -> None:
        self.strength *= factor

    def assess(self, least_gain: float) -> float:
        """Return the `gain`. Past ``least_gain``, a tree that links sites is warm."""
        gain = self.gain()
        self.warm = gain > least_gain and any(
            weights[1:].sum() >= 1e-6
            for weights in Rooted.from_state(self.state).in_schmidt_basis()[1].values()
        )
        return gain

    def gain(self) -> float:
        """The share of the marginals' NLL that the state saves on training rows."""
        return 1 - self.nll() / max(self.marginals_nll, 1e-9)

    def nll(self, rows: Rows | None = None, rooted: Rooted | None = None) -> float:
        """Of the state, or its ``rooted`` form, by default on the training rows."""
        rows, rooted = rows or self._scored, rooted or Rooted.from_state(self.state)
        return -rows.mean(log_prob(rooted, rows.codes))

    def _batch_rows(self, whole: bool) -> int:
        n_rows, given = len(self.rows), self.rules.batch_size
        return min(given or self.recipe.batch_rows(self.state, n_rows, whole), n_rows)

    @property
    def sweep_rows(self) -> int:
        """How many distinct rows a sweep uses."""
        return self._batch_rows(self._sweeping and self._orders[0].whole)

    @property
    def _is_smooth(self) -> bool:
        return self.task.sites.smooth_share(self.marginals_nll) > constants.SMOOTH_SHARE

    @property
    def is_brisk(self) -> bool:
        """Whether many rows of mostly smooth sites make the last small gains slow."""
        brisk, many = self.rules.brisk, self.task.rows.total > constants.BRISK_ROWS
        return self._is_smooth and (many if brisk is None else bool(brisk))

    def ridge(self, rows: float) -> Ridge:
        """The prior at its present strength, for a fit to so many ``rows``."""
        if self._is_smooth and not self.is_brisk:
            return Ridge(self.strength, rows, constants.SMOOTH_NOISE)
        return Ridge(self.strength, rows)

    @property
    def needs_refinement(self) -> bool:
        """Whether only a refinement can take in all rows.

        It cannot improve a leaf, so a tree with leaves takes a whole sweep if it can.
        """
        leaves = bool(wide_sites(self.state))
        return self._batch_rows(whole=leaves) < len(self.rows)

    @property
    def sweep_total(self) -> float:
        """How many rows those count for."""
        return self.rows.total * self.sweep_rows / len(self.rows)

    def _on_new_batch(self) -> Objective:
        batch = self._filler.draw(
            self.sweep_rows, lambda: Rooted.from_state(self.state), self.rng
        )
        self._batch = batch
        objective, self._selection = self.recipe.sweep(self, batch, *self._orders)
        self._batch_steps = 0
        return objective

    def _begin_sweep(self, plan: Plan, on_work: OnWork) -> None:
        plan = plan._replace(rewire=plan.rewire and self.rewires)
        self._orders, self._families = (plan, on_work), set()
        if self.recipe.learns_leaves:
            if plan.rewire and not is_users(self.rules.score):
                self._families = self.starts.family_bonds(self.state.topology)
            narrow_new_leaves(self.state, self.task.sites, self.rules.frozen.edges)
        self._sweeping, self._rewirings, self._mended = True, 0, False
        self.walk.begin(self._on_new_batch())

    def _step(self) -> bool:
        stale = self._batch_steps >= self.recipe.batch_interval
        if stale and self.sweep_rows < len(self.rows):
            self.walk.follow(self._on_new_batch())
        self._batch_steps += 1
        choice = self.walk.step(self._selection, self.held_bonds | self._families)
        rewired = choice is not None and choice.pairing > 0
        if choice is not None and rewired:
            bar = constants.DECISIVE_SHARE * choice.scores[0] - constants.DECISIVE_NATS
            self._mended |= choice.scores[choice.pairing] < bar
        self._rewirings += rewired
        self._on_step()
        return rewired

    def _calibrate(self) -> None:
        if self.recipe.learns_leaves and self.task.sites.smooth:
            calibrate(self.state, self._batch, self.task.sites, self.rules.frozen.edges)
            self.walk.note_changes()

    def _end_sweep(self) -> Record:
        self._calibrate()
        self._sweeping, self.warm = False, True
        return self._record("sweep", self._rewirings)

    def step(self) -> bool:
        """Update the next bond. Returns whether it was rewired."""
        if not self._sweeping:
            self._begin_sweep(Plan(), lambda cost: None)
        rewired = self._step()
        if not self.walk.waiting:
            self._end_sweep()
        return rewired

    def sweep(self, budget: Budget, plan: Plan | None = None) -> int:
        """Step until every bond has been reached, or the time is up.

        Returns the number of rewirings. With no ``plan``, it finishes a begun sweep.
        """
        steps, hurried = 0, True
        with contextlib.suppress(TimeUp):
            for fold in self.folds:
                fold._sweep_like(self, plan or Plan(), budget)
            if plan is not None or not self._sweeping:
                self._begin_sweep(plan or Plan(), budget.check_time)
            while not steps or self.walk.waiting:
                budget.check_time()
                self._step()
                steps += 1
                if plan and plan.tentative and self._is_vain(steps):
                    break
            hurried = False
        budget.count_sweep(hurried)
        if not steps:
            self._sweeping = False
            return 0
        return self._end_sweep().rewirings

    def _is_vain(self, steps: int) -> bool:
        """Whether the first ``steps`` of a sweep show that it will gain too little."""
        bonds, judges = steps + len(self.walk.waiting), self.jury.judges
        part = math.ceil(bonds / constants.GLANCES)
        if steps % part or part < constants.GLANCE_BONDS or judges is None:
            return False
        # Folds sweep one by one, and smooth sites are calibrated only at the end.
        if self.folds or self.task.sites.smooth:
            return False
        lead = constants.TOLERANCE * steps / bonds
        return not self.snapshot().may_beat(self.jury.leader, judges, lead)

    def _sweep_like(self, leader: Trainer, plan: Plan, budget: Budget) -> None:
        self.strength, self.warm = leader.strength, leader.warm
        self._begin_sweep(plan, budget.check_time)
        self._step()
        while self.walk.waiting:
            budget.check_time()
            self._step()
        self._calibrate()

    def refine(self, steps: int, budget: Budget, widening: float = 1.0) -> None:
        """Anneal all tensors together for ``steps``, or for the time that is left."""
        state, frozen = self.state, self.rules.frozen
        if not budget.affords(_REFINING_COST * sum(map(ar.size, state.tensors))):
            budget.count_sweep(hurried=True)
            return
        if widening > 1:
            state = widened(state, widening, self.rules.max_bond, frozen, self.rng)
        ridge = self.ridge(self.rows.total)
        refiner = Refiner(state, ridge, frozen)
        seconds, taken = budget.seconds, 0

        def progress() -> float:
            nonlocal taken
            taken += 1
            hurry = 1 - budget.seconds / seconds if 0 < seconds < math.inf else 0.0
            return max(taken / steps, hurry) if seconds > 0 else 1.0

        batches = (
            codes
            for rows, draws in self._filler.windows(lambda: refiner.rooted, self.rng)
            for codes in minibatches(
                self.task.sites.smoothed(rows, self.rng), draws, self.rng
            )
        )
        while refiner.round(batches, progress):
            self._on_step()
        self.restart(refiner.rooted.truncated(ridge.bond_size, frozen.bonds))
        self.warm = True
        budget.count_sweep(hurried=taken < steps)
        self._record("refine", 0, steps)

    def judged(self, score: Callable[[Trainer, np.ndarray], np.ndarray]) -> np.ndarray:
        """``score(trainer, codes)`` for all judges, by trainers that never saw them."""
        panel = [(member, member.jury.judges) for member in self.folds or [self]]
        return np.concatenate([score(t, own.codes) for t, own in panel if own])

    def snapshot(
        self, rooted: Rooted | None = None, refined_steps: int = 0
    ) -> Snapshot:
        """The state, or its ``rooted`` form, as the judges score it."""

        def score(member: Trainer, codes: np.ndarray) -> np.ndarray:
            own = rooted if member is self else None
            return log_prob(own or Rooted.from_state(member.state), codes)

        logs, nll = None, math.inf
        if (judges := self.jury.judges) is not None:
            logs = self.judged(score)
            nll = -judges.mean(logs)
        folds = tuple(fold.state.copy() for fold in self.folds)
        return Snapshot(
            self.state.copy(), nll, self.strength, logs, folds, refined_steps
        )

    def consider(self, refined_steps: int = 0, rewired: bool = False) -> Rooted:
        """Show the state to the jury. Returns its rooted form."""
        rooted = Rooted.from_state(self.state)
        snapshot = self.snapshot(rooted, refined_steps)
        self.jury.hear(snapshot, rewired, rewired and self._mended)
        return rooted

    def _record(self, stage: str, rewirings: int, refined_steps: int = 0) -> Record:
        rooted = self.consider(refined_steps, rewirings > 0)
        valid_nll = None if self.jury.judges is None else self.jury.latest.nll
        train_nll = self.nll(rooted=rooted)
        if self.rules.frozen and train_nll == math.inf:
            raise ValueError("A frozen branch gives some of the rows probability zero.")
        self.latest_nll = train_nll if valid_nll is None else valid_nll
        train_offset, valid_offset = self.task.offsets
        record = self.history.add(
            stage,
            train_nll + train_offset,
            None if valid_nll is None else valid_nll + valid_offset,
            rewirings,
            self.strength,
        )
        self._on_record()
        return record
