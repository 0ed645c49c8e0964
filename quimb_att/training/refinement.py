"""Stochastic gradient ascent on all tensors at once.

The tensors stay isometries, so the norm stays one and needs no gradient. The
noise of small batches moves the phases out of the poor optima that sweeps
settle in, and a pass over the rows costs a tenth of a sweep.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .. import kernels
from ..tree.random import feasible_sizes, gaussian
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from .ridge import Ridge
from .rows import Rows

BATCH = 256
ROUND = 64
_MEMORY = 0.95
# How far each row of an isometry moves in a step, at first.
_RATE = 0.03


def widened(
    state: TreeState, factor: float, max_bond: int, rng: np.random.Generator
) -> TreeState:
    """Nearly the same state, with its bonds ``factor`` times as large."""
    rooted, _ = Rooted.from_state(state).in_schmidt_basis()
    state = rooted.to_state()
    topology = state.topology
    wanted = [state.size(edge) for edge in range(len(topology.ends))]
    for edge in topology.bonds:
        wanted[edge] = max(wanted[edge], min(max_bond, round(factor * wanted[edge])))
    sizes = feasible_sizes(topology, wanted)
    for node, legs in enumerate(topology.legs):
        old = state.tensors[node]
        shape = np.maximum([sizes[edge] for edge in legs], old.shape).tolist()
        new = gaussian(shape, old.dtype, rng) * (0.03 / (shape[1] * shape[2]) ** 0.5)
        if node == rooted.nodes[-1]:
            new *= shape[0] ** -0.5
        else:
            new[len(old) :] *= 1 / 0.03
        new = kernels.beside(new, old)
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

    def __init__(self, state: TreeState, ridge: Ridge) -> None:
        state = state.copy()
        state.canonize()
        self.rooted = Rooted.from_state(state)
        self.ridge = ridge
        self.program = kernels.Program.from_steps(
            self.rooted.steps, self.rooted.n_leaves, keep=True
        )
        self.totals = kernels.gradient_space(self.program, self.rooted.flat, BATCH)

    def _moments(self, weights: dict[int, np.ndarray]) -> kernels.Moments:
        decay, rates, floor = [], [], []
        for step in self.rooted.steps:
            spectra = [
                weights.get(e, np.full(n, 1 / n))
                for e, n in zip(step[:3], step.shape, strict=True)
            ]
            penalties = self.ridge.penalties(spectra)
            decay.append((spectra[0][:, None, None] * penalties).ravel())
            rates.append(
                (((1 + penalties[:, :1, :1]) / (1 + penalties)) ** 0.5).ravel()
            )
            # A batch that shows no rare state has a small gradient, all against
            # those states. Scaling by less than the expected noise would amplify it.
            k, i, j = step.shape
            floor.append(np.repeat(spectra[0] * ((i * j - k) / BATCH), i * j))
        decays, all_rates, floors = (
            np.concatenate(parts).astype(np.float32, copy=False)
            for parts in (decay, rates, floor)
        )
        velocity = np.zeros_like(decays, self.rooted.dtype)
        return kernels.Moments(
            decays, all_rates, floors, velocity, np.zeros_like(floors)
        )

    def round(
        self, batches: Iterator[np.ndarray], progress: Callable[[], float]
    ) -> bool:
        """Take up to ``ROUND`` steps, at a rate that falls as ``progress()`` nears one.

        Returns False once it is there.
        """
        rooted, weights = self.rooted.in_schmidt_basis()
        moments, flat = self._moments(weights), rooted.flat.copy()
        shares = np.full(BATCH, 1 / BATCH, np.finfo(flat.dtype).dtype)
        # Real amplitudes that cross zero stay wrong, so they take smaller steps.
        rate = _RATE * (1.0 if flat.dtype.kind == "c" else 0.15)
        for count in range(1, ROUND + 1):
            if (done := progress()) >= 1:
                break
            codes = next(batches)
            kernels.log_gradient(self.program, flat, codes, shares, self.totals)
            kernels.ascend(
                self.program,
                flat,
                self.totals,
                moments,
                rate * (1.01 - done),
                min(_MEMORY, 1 - 1 / count),
            )
        if np.isfinite(flat).all():
            self.rooted = rooted.with_tensors(self.program.split(flat))
        return done < 1
