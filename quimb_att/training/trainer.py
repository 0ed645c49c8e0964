"""Sweeps and refinements on plain arrays, with their history and best result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.codes import piece_rows
from ..inference.likelihood import log_prob
from ..tree.regroup import Truncation, compress
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from .clustering import cluster
from .couplings import Couplings, smoothed_marginal
from .filling import Filler
from .history import Budget, Record
from .recipe import Recipe
from .refinement import Refiner, minibatches, widened
from .ridge import Ridge
from .rows import Rows
from .start import product_state
from .stream import Stream
from .walker import Walker

FIRST_STRENGTH = 0.6
PASSES = 4
# A share of the validation NLL.
_TIE = 5e-4
_MOST_SWEEP_ROWS = 16384
_LEAST_SWEEP_ROWS = 1024
_MESSAGE_ENTRIES = 1 << 26
_SCORED_ROWS = 16384
_SCORED_PARTIAL_ROWS = 1024


@dataclass(frozen=True)
class Settings:
    """What the user chose. A ``learning_rate`` selects the paper's recipe.

    ``states`` counts each site's states that stand for a value. ``clustered``
    says that the starting structure came from the training rows, and ``variant``
    that the tree is one of several that should differ.
    """

    states: tuple[int, ...]
    max_bond: int
    rewire: bool = True
    batch_size: int | None = None
    learning_rate: float | None = None
    restart: bool = False
    clustered: bool = False
    variant: bool = False


@dataclass(frozen=True)
class Snapshot:
    """A state, how it scored, and how it was made."""

    state: TreeState
    nll: float
    strength: float
    refined_steps: int = 0


class Trainer:
    """One tree under training.

    Attributes
    ----------
    best : Snapshot or None
        The best tree on ``valid``, or without it the latest.
    strength : float
        Of the ridge in the next sweep.
    latest_nll : float
        Of the last record, on ``valid`` or else on the training rows.
    warm : bool
        Whether the tensors have been fitted, so that their BMI means something.
    temperature : float
        The relative noise in the next sweep's choice of pairings.
    passes : int
        The most conjugate-gradient passes in its updates.
    """

    def __init__(
        self,
        state: TreeState,
        sizes: Sequence[int],
        settings: Settings,
        rng: np.random.Generator,
        history: Sequence[Record] = (),
    ) -> None:
        self.sizes, self.settings, self.rng = sizes, settings, rng
        self.history = list(history)
        self.strength = (history and history[-1].ridge) or FIRST_STRENGTH
        self.temperature, self.passes = 0.0, PASSES
        self.offsets = (0.0, 0.0)
        self.on_record: Callable[[], None] = lambda: None
        self.on_step: Callable[[], None] = lambda: None
        self.best: Snapshot | None = None
        self.seconds = history[-1].seconds if history else 0.0
        self.clock = time.perf_counter()
        self.warm = bool(history)
        self.restart(state)

    def restart(self, state: TreeState) -> None:
        """Go on from another state."""
        state = state.copy()
        state.canonize(state.centre)
        if (
            max(map(state.size, state.topology.bonds), default=0)
            > self.settings.max_bond
        ):
            smaller = state.to_host()
            compress(smaller, Truncation(self.settings.max_bond, 0.0))
            state = smaller.beside(state)
        self.walker = Walker(state, self.rng)
        self.sweeping = False

    def start_over(self, recluster: bool) -> None:
        """Go on from the product of the marginals."""
        settings = self.settings
        couplings = Couplings.measure(self.rows, self.sizes, self.rng, settings.variant)
        topology = (
            cluster(couplings.links()) if recluster else self.state.topology.copy()
        )
        dtype = self.state.dtype
        state = product_state(topology, couplings, settings.max_bond, dtype, self.rng)
        self.restart(state.beside(self.state))
        self.warm, self.latest_nll, self.strength = False, math.inf, FIRST_STRENGTH

    def is_product(self) -> bool:
        _, weights = Rooted.from_state(self.state).in_schmidt_basis()
        return all(w[1:].sum() < 1e-6 for w in weights.values())

    def gain(self) -> float:
        """The share of the marginals' NLL that the state saves on training rows."""
        counts, total = self.scored.counts(self.sizes), self.scored.total
        independent = -sum(c @ np.log(smoothed_marginal(c)) for c in counts) / total
        return 1 - self.train_nll() / max(independent, 1e-9)

    def valid_nll(self) -> float:
        assert self.valid is not None
        return self._nll(Rooted.from_state(self.state), self.valid)

    def train_nll(self) -> float:
        return self._nll(Rooted.from_state(self.state), self.scored)

    @property
    def state(self) -> TreeState:
        return self.walker.state

    def use(self, rows: Rows | Stream, valid: Rows | None) -> None:
        """Train on ``rows`` from now on, and judge on ``valid``."""
        self.filler = Filler(rows)
        self.distinct, self.rows, self.valid = rows, self.filler.rows, valid
        most = _SCORED_PARTIAL_ROWS if self.filler.has_holes else _SCORED_ROWS
        if isinstance(rows, Stream):
            most = min(most, piece_rows(len(self.sizes)))
        self.scored = rows.batch(most, self.rng)
        self.best, self.latest_nll, self.sweeping = None, math.inf, False

    @property
    def sweep_rows(self) -> int:
        """How many distinct rows a sweep uses."""
        size = self.settings.batch_size
        if size is None and self.settings.learning_rate is None:
            components = sum(map(self.state.size, self.state.topology.bonds))
            size = _MESSAGE_ENTRIES // max(components, 1)
            size = max(_LEAST_SWEEP_ROWS, min(size, _MOST_SWEEP_ROWS))
        return min(size or len(self.rows), len(self.rows))

    @property
    def sweep_total(self) -> float:
        """How many rows those count for."""
        return self.rows.total * self.sweep_rows / len(self.rows)

    def _begin_sweep(self) -> None:
        settings = self.settings
        batch = self.filler.draw(
            self.sweep_rows, lambda: Rooted.from_state(self.state), self.rng
        )
        if settings.learning_rate is None:
            ridge = Ridge(self.strength, self.sweep_total)
            self.recipe = Recipe.adaptive(
                settings.max_bond, ridge, self.temperature, self.passes
            )
            batch = batch.smoothed(self.settings.states, self.rng)
        else:
            self.recipe = Recipe.paper(settings.max_bond, settings.learning_rate)
        self.walker.load(batch)
        self.rewirings = 0
        self.sweeping = True

    def step(self, rewire: bool = True, grow: bool = True) -> bool:
        """Update the next bond. Returns whether it was rewired."""
        if not self.sweeping:
            self._begin_sweep()
        walker, recipe = self.walker, self.recipe
        if not walker.visited:
            for _ in range(recipe.updates):
                walker.improve_centre(recipe.solver)
            return False
        # The default passes through the bonds that this sweep has already fitted.
        direct = recipe.ridge is not None
        while direct and walker.bond not in walker.waiting:
            walker.advance(walker.pair(), direct)
        # An underfitted bond carries little information, whatever its pairing.
        rewire = rewire and self.settings.rewire and (self.warm or not direct)
        pair, rewired = recipe.step(
            walker.pair(), walker.weights, rewire, grow, self.rng
        )
        walker.advance(pair, direct)
        self.rewirings += rewired
        return rewired

    def end_sweep(self) -> Record:
        self.sweeping, self.warm, self.passes = False, True, PASSES
        return self._record("sweep", self.rewirings)

    def sweep(self, budget: Budget, rewire: bool = True, grow: bool = True) -> Record:
        """Step until every bond has been reached, or the time is up."""
        while True:
            self.step(rewire, grow)
            self.on_step()
            if not self.walker.waiting or budget.seconds <= 0:
                budget.count_sweep()
                return self.end_sweep()

    def refine(self, steps: int, budget: Budget, widening: float = 1.0) -> Record:
        """Anneal all tensors together for ``steps``, or for the time that is left."""
        state = self.state
        if widening > 1:
            state = widened(state, widening, self.settings.max_bond, self.rng)
        ridge = Ridge(self.strength, self.rows.total)
        refiner = Refiner(state, ridge)
        seconds, taken = budget.seconds, 0

        def progress() -> float:
            nonlocal taken
            taken += 1
            hurry = 1 - budget.seconds / seconds if 0 < seconds < math.inf else 0.0
            return max(taken / steps, hurry) if seconds > 0 else 1.0

        batches = (
            codes
            for rows, draws in self.filler.windows(lambda: refiner.rooted, self.rng)
            for codes in minibatches(
                rows.smoothed(self.settings.states, self.rng), draws, self.rng
            )
        )
        while refiner.round(batches, progress):
            self.on_step()
        self.restart(refiner.rooted.truncated(ridge.bond_size))
        self.warm = True
        budget.count_sweep(hurried=taken < steps)
        return self._record("refine", 0, steps)

    def _nll(self, rooted: Rooted, rows: Rows) -> float:
        return -rows.mean(log_prob(rooted, rows.codes))

    def consider(
        self, refined_steps: int = 0, rewired: bool = False
    ) -> tuple[Rooted, float | None]:
        """Score the state on ``valid``, and keep it if it is the best."""
        rooted = Rooted.from_state(self.state)
        nll = None if self.valid is None else self._nll(rooted, self.valid)
        lowest = math.inf if self.best is None else self.best.nll
        # Where the bonds are ample, a wrong pairing costs no likelihood. So a tie
        # goes to the tree whose information flows better.
        bar = lowest * (1 + _TIE) if rewired else lowest
        if nll is None or self.best is None or nll < bar:
            lowest = lowest if nll is None else min(nll, lowest)
            self.best = Snapshot(
                self.state.copy(), lowest, self.strength, refined_steps
            )
        return rooted, nll

    def _record(self, stage: str, rewirings: int, refined_steps: int = 0) -> Record:
        rooted, valid_nll = self.consider(
            refined_steps, rewirings > 0 and not self.temperature
        )
        train_nll = self._nll(rooted, self.scored)
        self.latest_nll = train_nll if valid_nll is None else valid_nll
        now = time.perf_counter()
        self.seconds, self.clock = self.seconds + now - self.clock, now
        record = Record(
            len(self.history) + 1,
            stage,
            train_nll + self.offsets[0],
            None if valid_nll is None else valid_nll + self.offsets[1],
            rewirings,
            self.seconds,
            self.strength if self.settings.learning_rate is None else 0.0,
        )
        self.history.append(record)
        self.on_record()
        return record

    def recover(self) -> None:
        """Make the state whole again after an interrupt."""
        self.restart(self.walker.salvage())

    def return_to_best(self) -> None:
        if self.best is not None:
            self.strength, self.latest_nll = self.best.strength, self.best.nll
            self.restart(self.best.state)
