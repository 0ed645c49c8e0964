"""Stochastic gradient ascent on all tensors at once.

The tensors stay isometries, so the norm stays one and needs no gradient. The
noise of small batches moves the phases out of the poor optima that sweeps
settle in, and a pass over the rows costs a tenth of a sweep.
"""

from collections.abc import Callable, Iterator

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, astype, dtype_of, to_backend
from ..tree.frozen import Frozen
from ..tree.random import feasible_sizes, gaussian
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from . import constants
from .ridge import Ridge
from .rows import Rows

BATCH = 256
ROUND = 64
_MEMORY = 0.95
# The size of the new entries of a widened tensor's old rows.
_NOISE = 0.03


def widened(
    state: TreeState,
    factor: float,
    max_bond: int,
    frozen: Frozen,
    rng: np.random.Generator,
) -> TreeState:
    """Nearly the same state, with its free bonds ``factor`` times as large."""
    rooted, _ = Rooted.from_state(state).in_schmidt_basis()
    state = rooted.to_state()
    topology = state.topology
    wanted = [state.size(edge) for edge in range(len(topology.ends))]
    for edge in set(topology.bonds) - frozen.bonds:
        wanted[edge] = max(wanted[edge], min(max_bond, round(factor * wanted[edge])))
    sizes = feasible_sizes(topology, wanted)
    for node, legs in enumerate(topology.legs):
        old = state.tensors[node]
        shape = np.maximum([sizes[edge] for edge in legs], old.shape).tolist()
        new = gaussian(shape, dtype_of(old), rng) * (
            _NOISE / (shape[1] * shape[2]) ** 0.5
        )
        if node == rooted.nodes[-1]:
            new *= shape[0] ** -0.5
        else:
            new[len(old) :] *= 1 / _NOISE
        new = to_backend(new, old)
        new[tuple(map(slice, old.shape))] = old
        state.tensors[node] = new
    return state


def minibatches(
    rows: Rows, draws: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """About ``draws`` rows in proportion to their weights, as evenly as possible."""
    edges = np.cumsum(rows.weights) / rows.total
    count = max(BATCH, int(min(rows.total, 4 * len(rows), draws)))
    queue = np.empty(0, np.intp)
    for _ in range(-(-draws // BATCH)):
        if len(queue) < BATCH:
            points = (np.arange(count) + rng.random()) / count
            drawn = np.searchsorted(edges, points).clip(max=len(rows) - 1)
            queue = np.concatenate([queue, rng.permutation(drawn)])
        yield rows.codes[queue[:BATCH]]
        queue = queue[BATCH:]


class Refiner:
    """Rounds of steps on a tree of fixed shape.

    Each round starts in the Schmidt basis, where the ridge is diagonal.
    """

    def __init__(self, state: TreeState, ridge: Ridge, frozen: Frozen) -> None:
        centre = frozen.nearest_free(state.topology, state.topology.middle())
        self.rooted = Rooted.from_state(state.normalised(centre))
        self.ridge, self.fixed = ridge, frozen.bonds
        self.program = self.rooted.compiled(keep=True)
        self.totals = kernels.gradient_space(self.rooted.flat, self.program, BATCH)

    def _moments(self, weights: dict[int, Array]) -> kernels.Moments:
        decay, rates, floor = [], [], []
        like = self.rooted.like
        xp = ar.get_namespace(like)
        for step in self.rooted.steps:
            spectra = [
                weights[e] if e in weights else to_backend(np.full(n, 1 / n), like)
                for e, n in zip(step[:3], step.shape, strict=True)
            ]
            penalties = self.ridge.penalties(spectra)
            decay.append((spectra[0][:, None, None] * penalties).ravel())
            speeds = ((1 + penalties[:, :1, :1]) / (1 + penalties)) ** 0.5
            rates.append(speeds.ravel() * (step.out not in self.fixed))
            # A batch that shows no rare state has a small gradient, all against
            # those states. Scaling by less than the expected noise would amplify it.
            k, i, j = step.shape
            noise = spectra[0][:, None] * ((i * j - k) / BATCH)
            floor.append(xp.broadcast_to(noise, (k, i * j)).ravel())
        decays, all_rates, floors = (
            astype(xp.concatenate(parts), np.float32) for parts in (decay, rates, floor)
        )
        velocity = xp.zeros((len(decays),))
        return kernels.Moments(
            decays, all_rates, floors, velocity, xp.zeros_like(floors)
        )

    def round(
        self, batches: Iterator[np.ndarray], progress: Callable[[], float]
    ) -> bool:
        """Take up to ``ROUND`` steps, at a rate that falls as ``progress()`` nears one.

        Returns False once it is there.
        """
        rooted, weights = self.rooted.in_schmidt_basis()
        moments, flat = self._moments(weights), ar.do("copy", rooted.flat)
        shares = np.full(BATCH, 1 / BATCH, np.finfo(rooted.dtype).dtype)
        rate = constants.RATE * (
            1.0 if rooted.dtype.kind == "c" else constants.REAL_RATE
        )
        for count in range(1, ROUND + 1):
            if (done := progress()) >= 1:
                break
            codes = next(batches)
            kernels.log_gradient(flat, self.program, codes, shares, self.totals)
            kernels.step_isometries(
                flat,
                self.program,
                self.totals,
                moments,
                rate * (1.01 - done),
                min(_MEMORY, 1 - 1 / count),
            )
        if ar.do("isfinite", flat).all():
            self.rooted = rooted.with_tensors(self.program.split(flat))
        return done < 1
