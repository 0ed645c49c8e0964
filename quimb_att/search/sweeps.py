"""Walks over a quimb network: for the user's objective, and for low entanglement."""

import math
from collections.abc import Hashable, Iterable

import numpy as np
import quimb.tensor as qtn

from ..backends import hosted, resident
from ..inference.snapshot import schema_of
from ..kernels import serial_blas
from ..limits import Seed, check_count
from ..tree.frozen import Frozen, read_groups
from ..tree.leaves import on_bases, with_bases
from ..tree.moves import compress
from ..tree.network import read_state, write_state
from ..tree.truncation import DEFAULT_CUTOFF, Truncation
from .objective import Objective, SameState
from .scores import ROUNDING, Candidate, Choice, Score, Selection, read_score
from .walk import Walk

# Sweeps on a plateau before the search gives up.
PATIENCE = 12
# The weight that one move may discard to stay within the largest bond.
MAX_DISCARDED = 1e-8


def _sweep(
    walk: Walk, objective: Objective, selection: Selection | None
) -> list[Choice]:
    walk.begin(objective)
    choices = [walk.step(selection)]
    while walk.waiting:
        choices.append(walk.step(selection))
    return [choice for choice in choices if choice is not None]


def sweep(
    tn: qtn.TensorNetworkGenVector,
    objective: Objective,
    *,
    sweeps: int = 1,
    score: str | Score = "entropy",
    rewire: bool = True,
    frozen: Iterable[Iterable[Hashable]] = (),
    seed: Seed = None,
    inplace: bool = False,
) -> qtn.TensorNetworkGenVector:
    """Walk over the bonds for an objective of your own. The result has norm one.

    Parameters
    ----------
    objective : Objective
    sweeps : int
        Each reaches every bond once.
    score, rewire, frozen, seed
        As in :class:`TrainingOptions`.
    inplace : bool
    """
    selection = Selection(read_score(score), ROUNDING) if rewire else None
    state = with_bases(read_state(tn, resident), bases := schema_of(tn).bases)
    fixed = Frozen.of(state, tn.sites, read_groups(frozen))
    walk = Walk(fixed.restore(state), np.random.default_rng(seed), fixed.bonds)
    with serial_blas():
        for _ in range(check_count("sweeps", sweeps)):
            _sweep(walk, objective, selection)
    tn = tn if inplace else tn.copy()
    write_state(tn, on_bases(fixed.restore(walk.state.salvaged()), bases))
    return tn


def disentangle(
    tn: qtn.TensorNetworkGenVector,
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    max_sweeps: int = 200,
    seed: Seed = None,
    inplace: bool = False,
) -> qtn.TensorNetworkGenVector:
    """Rewire to lower the entanglement entropy on the bonds, with no data.

    Each bond in turn takes the least entangled of its three pairings. The
    search is local, so different seeds may end in different trees. The vector
    stays the same, apart from truncation, and so does its norm.

    Parameters
    ----------
    max_bond : int, optional
        The result's largest bond, by default the largest that the state needs
        now. The search makes no move that would have to discard weight to stay
        within the larger of the two. What is still too large is truncated at the end.
    cutoff : float
        Singular values below this share of the largest are dropped.
    max_sweeps : int
        The search stops earlier once it finds no better tree.
    seed : int or numpy.random.Generator, optional
    inplace : bool
    """
    final = Truncation(max_bond, cutoff)
    check_count("max_sweeps", max_sweeps, 0)
    state = read_state(tn, hosted)
    state.canonize()
    compress(state, Truncation(None, cutoff))
    objective = SameState(Truncation(max(max_bond or 1, state.max_bond), cutoff))
    tolerance = float(np.finfo(state.dtype).eps) ** 0.5

    def score(candidate: Candidate) -> float:
        if candidate.discarded > MAX_DISCARDED:
            return math.inf
        return candidate.entropy if candidate.entropy > tolerance else 0.0

    # Ties are broken at random, which is how the search crosses a plateau.
    selection = Selection(score, jitter=tolerance, screen=True, least=0.0)
    walk = Walk(state, np.random.default_rng(seed))
    best, excess, idle = state.copy(), 0.0, 0
    for _ in range(max_sweeps):
        choices = [c for c in _sweep(walk, objective, selection) if c.scores]
        excess += sum(c.scores[c.pairing] - c.scores[0] for c in choices)
        gaps = (abs(s - c.scores[0]) for c in choices for s in c.scores[1:])
        idle += 1
        if excess < -tolerance:
            best, excess, idle = state.copy(), 0.0, 0
        elif idle >= PATIENCE or min(gaps, default=math.inf) > tolerance:
            break
    compress(best, final)
    tn = tn if inplace else tn.copy()
    write_state(tn, best)
    return tn
