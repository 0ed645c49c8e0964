"""Ground states on a tree whose shape follows the entanglement."""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn
from scipy import sparse

from .backends import hosted
from .born_tree import BornTree
from .interop.hamiltonian import Hamiltonian
from .kernels import serial_blas
from .limits import Seed, check_bond, check_memory, check_positive
from .search.blocks import Blocks
from .search.energy import Energy, energy_variance, mean_energy
from .search.scores import NAMED_SCORES, Selection
from .search.walk import Walk
from .training.history import Budget, TimeUp, progress_bar
from .training.starts.clustering import cluster
from .tree.network import build_network, read_state, write_state
from .tree.random import random_state
from .tree.rooted import Rooted
from .tree.state import TreeState
from .tree.topology import Topology
from .tree.truncation import Truncation

# A random start doubles its bond from this, each time a sweep gains under this share.
# The structure is then found where a step, which costs bond**5, is cheap.
_FIRST_BOND, _RAMP_TOL = 4, 1e-4
# Sweeps that search by entropy are stirred by this much. With none, one run in six on a
# hierarchical chain stuck at 6e-5 above its energy.
_NOISE = 1e-3
# Gains under this share of what truncation costs are not worth a sweep.
_TRUNCATION_SHARE = 0.01
# The eigensolver's steps for two tensors and for one. Their neighbours still change.
_ITERATIONS, _POLISH_ITERATIONS = 3, 4
# It stops at this share of the residual that the tolerance allows a site.
_RESIDUAL_SHARE = 0.03
# A rival pairing must have so many nats less entropy, or ties would flip for ever.
_BY_ENTROPY = Selection(NAMED_SCORES["entropy"], 1e-4, screen=True)
# Low entropy may come with a long tail. So at the last bond, a pairing that loses
# weight gives way to one that loses under half as much.
_BY_LOSS = Selection(lambda c: c.discarded, 1e-13, 0.5, screen=True, least=1e-13)
# Truncated two-site sweeps may circle, so each bond gets at most so many. The last,
# one-site sweeps can only gain.
_MOST_SWEEPS, _MOST_POLISHING = 12, 100
# A step holds about so many arrays of the size of the merged tensor.
_MERGED_COPIES = 24


class _Unsettled(Exception):
    """The energy still falls after all the sweeps of the last stage."""


def _coupled_topology(ham: Hamiltonian) -> Topology:
    """The tree that joins the most strongly coupled sites first."""
    n, strengths = len(ham.sites), abs(ham.coefficients)
    pairs = [(t, i) for t, product in enumerate(ham.products) for i, _ in product]
    terms, sites = np.array(pairs, int).reshape(-1, 2).T
    weights = strengths[terms] / strengths.max(initial=1e-300)
    members = sparse.csr_array((weights, (terms, sites)), (len(strengths), n))
    return cluster(sparse.csr_array(members.T @ members).sqrt())


def _bonds(bond_dims: Any) -> list[int]:
    given = [bond_dims] if isinstance(bond_dims, numbers.Number) else list(bond_dims)
    if not given:
        raise ValueError("bond_dims is empty.")
    return [check_bond("bond_dims", bond) for bond in given]


class TreeDMRG:
    """Find a ground state by two-site sweeps, on a tree that rewires as it goes.

    At each bond, the least entangled of the three pairings stays.

    Parameters
    ----------
    ham : dict, LocalHam or MatrixProductOperator
        A dictionary maps a site, or a tuple of any sites, to a matrix. The sum must be
        Hermitian.
    bond_dims : int or sequence of int
        The largest bond. A sequence gives one for each sweep, and its last goes on.
    p0 : BornTree, MPS or other loop-free network, optional
        The start, which is not changed. By default it is random, on the tree that joins
        the most strongly coupled sites first.
    rewire : bool
        Whether the structure may change.
    seed : int or numpy.random.Generator, optional

    Attributes
    ----------
    energies : list of float
        After each sweep.
    stop_reason : {"converged", "max_sweeps", "max_time", "interrupt"}
        Why the last ``solve`` ended.
    """

    def __init__(
        self,
        ham: Any,
        *,
        bond_dims: int | Sequence[int],
        p0: qtn.TensorNetwork | None = None,
        rewire: bool = True,
        seed: Seed = None,
    ) -> None:
        self._bonds, self._rng = _bonds(bond_dims), np.random.default_rng(seed)
        start = None if p0 is None else BornTree.from_tn(p0)
        known = (
            {s: start.ind_size(start.site_ind(s)) for s in start.sites} if start else {}
        )
        self._ham = ham = Hamiltonian.read(ham, known)
        self._ramp: list[int] = []
        if start is None:
            if len(self._bonds) == 1:
                ramp = (_FIRST_BOND << k for k in itertools.count())
                self._ramp = [*itertools.takewhile(lambda b: b < self._bonds[0], ramp)]
            first = [*self._ramp, *self._bonds][0]
            dtype, topology = ham.coefficients.dtype, _coupled_topology(ham)
            state = random_state(topology, ham.sizes, first, dtype, self._rng)
            start = BornTree._adopt(build_network(state, ham.sites))
        state = read_state(start, hosted)
        state = state.astype(np.result_type(state.dtype, ham.coefficients.dtype))
        self._blocks, self._like, self.rewire = Blocks(ham), start, rewire
        self._best, self._lowest = state.normalised(), np.inf
        self.energies: list[float] = []
        self.stop_reason: str | None = None

    def _energy_of(self, state: TreeState) -> float:
        return self._ham.constant + mean_energy(self._blocks, Rooted.from_state(state))

    @property
    def bond_dims(self) -> tuple[int, ...]:
        """The bonds of the sweeps to come. Set it to go on at another size."""
        return tuple(self._bonds)

    @bond_dims.setter
    def bond_dims(self, bond_dims: int | Sequence[int]) -> None:
        self._bonds = _bonds(bond_dims)

    @property
    def state(self) -> BornTree:
        """A copy of the state with the lowest energy so far. It has norm one."""
        tn = self._like.copy()
        write_state(tn, self._best)
        return tn

    @property
    def energy(self) -> float:
        """The exact energy of ``state``."""
        return self._energy_of(self._best)

    @property
    def variance(self) -> float:
        """The exact ``<H**2> - <H>**2`` of ``state``, which is 0 in an eigenstate."""
        return energy_variance(self._blocks, Rooted.from_state(self._best))

    def _sweep(
        self, walk: Walk, objective: Energy, selection: Selection | None, budget: Budget
    ) -> float:
        """Returns the weight that its splits have dropped."""
        walk.begin(objective)
        lost, steps = 0.0, 0
        while not steps or walk.waiting:
            budget.check_time()
            choice, steps = walk.step(selection if self.rewire else None), steps + 1
            lost += choice.pair.discarded if choice else 0.0
        return lost

    def _consider(self, state: TreeState, bond: int) -> float:
        state = state.salvaged().normalised()
        energy = self._energy_of(state)
        if energy < self._lowest or self._best.max_bond > bond >= state.max_bond:
            self._best, self._lowest = state, energy
        return energy

    def _stages(self, tol: float) -> Iterator[tuple[int, Selection | None, float, int]]:
        """Each stage's bond, its moves, its tolerance and its most sweeps."""
        for bond in self._ramp:
            yield bond, _BY_ENTROPY, max(tol, _RAMP_TOL), _MOST_SWEEPS
        for bond in self._bonds[:-1]:
            yield bond, _BY_ENTROPY, tol, 1
        self._ramp, self._bonds = [], self._bonds[-1:]
        yield self._bonds[0], _BY_ENTROPY, max(tol, _RAMP_TOL), _MOST_SWEEPS
        yield self._bonds[0], _BY_LOSS, tol, _MOST_SWEEPS
        yield self._bonds[0], None, tol, _MOST_POLISHING

    def _run(self, walk: Walk, tol: float, budget: Budget) -> Iterator[float]:
        """The energy after each sweep, until that has converged."""
        scale = float(np.linalg.norm(self._ham.coefficients)) or 1.0
        last, lost = np.inf, 0.0
        unit = float(abs(self._ham.coefficients).max(initial=0))
        for bond, selection, own, most in self._stages(tol):
            polishing = selection is None
            limits = Truncation(bond, seed=self._rng)
            iterations = _POLISH_ITERATIONS if polishing else _ITERATIONS
            residual = _RESIDUAL_SHARE * scale * (own / len(self._ham.sites)) ** 0.5
            noise = _NOISE * (selection is _BY_ENTROPY)
            setting = limits, iterations, residual, self._rng, noise, polishing
            objective = Energy(self._blocks, *setting)
            for _ in range(most):
                if budget.spent:
                    raise TimeUp
                dropped = self._sweep(walk, objective, selection, budget)
                lost = lost if polishing else dropped
                budget.count_sweep()
                yield (energy := self._consider(walk.state, bond))
                gain, last = last - energy, energy
                size = max(scale, abs(energy - self._ham.constant))
                if gain < max(own * size, _TRUNCATION_SHARE * lost * unit):
                    break
            else:
                if polishing:
                    raise _Unsettled

    def solve(
        self,
        tol: float = 1e-12,
        *,
        bond_dims: int | Sequence[int] | None = None,
        max_sweeps: int | None = None,
        max_time: float | None = None,
        progbar: bool | None = None,
        verbosity: int = 0,
    ) -> bool:
        """Sweep until the energy has converged, and return whether it has.

        A second call goes on from the first. Ctrl-C ends it early, and keeps its
        progress.

        Parameters
        ----------
        tol : float
            It has converged once a sweep gains less than this share of the energy, or
            far less than the bond's truncation costs.
        bond_dims : int or sequence of int, optional
            In place of those given before.
        max_sweeps : int, optional
        max_time : float, optional
            In seconds.
        progbar : bool, optional
            By default it shows in a terminal or a notebook.
        verbosity : int
            As in quimb, any but 0 shows the progress.
        """
        tol, budget = check_positive("tol", tol), Budget(max_sweeps, max_time)
        bonds = self._bonds if bond_dims is None else _bonds(bond_dims)
        sizes = np.sort(self._ham.sizes).astype(float)
        entries = min(max(*bonds, sizes[-1]) ** 4, sizes[-64:].prod())
        size = _MERGED_COPIES * self._best.dtype.itemsize * entries
        check_memory(size, f"A sweep at bond {max(bonds)}", "Use a smaller bond.")
        self._bonds = bonds
        self._ramp = [bond for bond in self._ramp if bond < bonds[0]]
        walk, show = Walk(self._best.copy(), self._rng), bool(verbosity) or progbar
        with (
            progress_bar(show, total=max_sweeps, unit="sweep") as bar,
            serial_blas(),
        ):
            try:
                for energy in self._run(walk, tol, budget):
                    self.energies.append(energy)
                    bar.set_postfix({"energy": f"{energy:.12g}"}, refresh=False)
                    bar.update()
                self.stop_reason = "converged"
            except TimeUp:
                self.stop_reason = budget.verdict
            except _Unsettled:
                self.stop_reason = "max_sweeps"
            except KeyboardInterrupt:
                self.stop_reason = "interrupt"
            if self.stop_reason in ("max_time", "interrupt"):
                self._consider(walk.state, bonds[-1])
        return self.stop_reason == "converged"
