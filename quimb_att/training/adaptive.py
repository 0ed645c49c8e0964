"""The default recipe: bonds that grow along the gradient, and shrink to the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, dtype_of, to_backend
from ..data.basis import Basis
from ..search.likelihood import Batch, Likelihood, Vectors, inputs
from ..search.pair import Half, Pair
from ..search.scores import ROUNDING, Selection, is_users
from ..tree.leaves import MAX_RANK
from ..tree.random import gaussian
from ..tree.state import TreeState
from ..tree.truncation import Truncation
from . import constants, schedule
from .history import Budget, OnWork
from .leaf_fit import fit_leaf
from .recipe import Plan, Recipe
from .ridge import Ridge
from .rows import Rows
from .rules import Rules
from .snapshot import Snapshot
from .solver import ConjugateGradients
from .trainer import Trainer

# A sweep's rows: as many as keep its messages within this many entries, within bounds.
_MESSAGE_ENTRIES, _LEAST_ROWS, MOST_SWEPT_ROWS = 1 << 26, 1024, 16384
# A leaf of very many labels needs more, so that each has some.
_ROWS_A_CODE = 16
# A step holds about this many arrays of the size of a site's message.
_SITE_COPIES = 12


@dataclass
class GrowAndTrim(Likelihood):
    """Add directions to the bond, fit both tensors, and drop what is only noise."""

    solver: ConjugateGradients
    ridge: Ridge
    cap: int
    grow: bool
    rng: np.random.Generator
    on_work: OnWork
    smooth: Mapping[int, Basis]

    def _wanted(self, pair: Pair) -> int:
        return min(
            self.cap, pair.size + self.grow * max(1, pair.size // constants.GROWTH)
        )

    def truncation(self, pair: Pair) -> Truncation:
        # A rival's bond may have to carry the whole of one branch.
        size = max(self._wanted(pair), *pair.merged_shape) if self.grow else pair.size
        return Truncation(min(self.cap, size), seed=self.rng)

    def message(self, tensor: Array, a: Vectors, b: Vectors) -> Vectors:
        self.on_work(math.prod(tensor.shape) * len(self.batch.weights))
        return super().message(tensor, a, b)

    def improve(self, pair: Pair) -> Pair:
        return self.refit(self._grown(pair))

    def improve_leaf(
        self, site: int, table: Array, centre: Half
    ) -> tuple[Array, Array]:
        codes, weights = self.batch.codes[site], self.batch.weights
        setting = self.smooth.get(site), self.solver, self.grow, self.rng
        return fit_leaf(table, centre, codes, weights, *setting)

    def refit(self, pair: Pair) -> Pair:
        pair = super().refit(pair)
        values, basis = pair.spectrum()
        entries = pair.centre.matrix.shape[1] + pair.isometry.matrix.shape[1]
        return pair.keeping(basis[:, : self.ridge.bond_size(values, entries)])

    def _grown(self, pair: Pair) -> Pair:
        """The same state on a larger bond.

        The new directions follow the merged tensor's gradient, the sum over rows of
        ``weight / amplitude * a * b * c * d``. One round of subspace iteration finds
        them, so that tensor is never formed.
        """
        centre, isometry = pair.centre, pair.isometry
        room = min(centre.matrix.shape[1], isometry.matrix.shape[1])
        extra = min(self._wanted(pair), room) - pair.size
        if extra <= 0:
            return pair

        def sent(half: Half, tensor: Array) -> Array:
            self.on_work(2 * math.prod(tensor.shape) * len(self.batch.weights))
            return kernels.message(tensor, *inputs(half), rescale=False)

        def extended(half: Half, new: Array) -> Array:
            """Orthonormal rows: those of ``half``, and then what ``new`` adds."""
            return kernels.isometry(ar.do("concatenate", [half.tensor, new]))[1]

        message = sent(isometry, isometry.tensor)
        amplitudes = kernels.amplitude(centre.tensor, message, *inputs(centre))
        factors = kernels.over_amplitudes(amplitudes, self.batch.weights)
        shape = extra, *isometry.tensor.shape[1:]
        trial = to_backend(gaussian(shape, dtype_of(message), self.rng), message)
        for near, far in ((isometry, centre), (centre, isometry)):
            message = sent(near, extended(near, trial)[pair.size :])
            trial = kernels.outer(factors, message, *inputs(far)).conj()
        wider = isometry.holding(extended(isometry, trial)).matrix
        return pair.with_tensors(
            wider.conj() @ isometry.matrix.T @ centre.matrix, wider
        )


class DefaultRecipe(Recipe):
    """Conjugate gradients under a ridge, in the stages of ``schedule``."""

    revisit = False
    # Larger merged tensors, as between sites of very many states, are not rewired.
    most_entries = 1 << 23
    batch_interval = math.inf
    learns_leaves = True
    first_strength = constants.FIRST_STRENGTH

    def prepared(self, state: TreeState, rules: Rules, n_rows: int) -> TreeState:
        # Sampling noise is far above single precision's rounding.
        return state.astype(np.complex64 if state.dtype.kind == "c" else np.float32)

    def batch_rows(self, state: TreeState, n_rows: int, whole: bool) -> int:
        sites = range(state.topology.n_leaves)
        widest = min(max(map(state.size, sites)), MAX_RANK)
        components = sum(map(state.size, state.topology.bonds))
        rows = _MESSAGE_ENTRIES // max(components, _SITE_COPIES * widest)
        labels = max(map(len, state.tables.values()), default=0)
        most = rows if whole else max(MOST_SWEPT_ROWS, _ROWS_A_CODE * labels)
        return max(_LEAST_ROWS, min(rows, most))

    def sweep(
        self, trainer: Trainer, batch: Rows, plan: Plan, on_work: OnWork
    ) -> tuple[Likelihood, Selection | None]:
        rules, rng = trainer.rules, trainer.rng
        ridge = trainer.ridge(trainer.sweep_total)
        gentle = plan.gentle or trainer.is_brisk
        passes = constants.GENTLE_PASSES if gentle else constants.PASSES
        solver = ConjugateGradients(ridge, passes, on_work)
        batch = trainer.task.sites.smoothed(batch, rng)
        like = trainer.state.tensors[0]
        rows = Batch.of(
            batch.codes, like, batch.weights, keep_scales=is_users(rules.score)
        )
        objective = GrowAndTrim(
            rows,
            solver,
            2,
            ridge,
            rules.max_bond,
            plan.grow,
            rng,
            on_work,
            trainer.task.sites.smooth,
        )
        # An underfitted bond carries little information, whatever its pairing.
        if not (plan.rewire and trainer.warm):
            return objective, None
        if is_users(rules.score):
            # Nothing is known of the user's score, so its lowest simply wins.
            return objective, Selection(rules.score, ROUNDING)
        return objective, Selection(
            rules.score, ROUNDING, constants.MARGIN, screen=True
        )

    def run(self, trainer: Trainer, budget: Budget) -> Snapshot | None:
        return schedule.run(trainer, budget)
