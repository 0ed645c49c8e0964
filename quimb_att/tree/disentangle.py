"""Search for the structure that holds a quantum state with least entanglement."""

from __future__ import annotations

import math

import numpy as np
import quimb.tensor as qtn
from scipy.special import entr

from ..limits import Seed, check_count
from .regroup import DEFAULT_CUTOFF, MAX_MERGE, Truncation, compress, merge, split
from .state import TreeState
from .vector import read_vector, write_vector

# Sweeps on a plateau before the search gives up.
PATIENCE = 12
# The weight that one move may discard to stay within ``max_bond``.
MAX_DISCARDED = 1e-8
_PAIRINGS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))


def _weights(merged: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Squared Schmidt values between the first two of ``axes`` and the others."""
    tensor = merged.transpose(axes)
    matrix = tensor.reshape(math.prod(tensor.shape[:2]), -1)
    if matrix.shape[0] > matrix.shape[1]:
        matrix = matrix.T
    matrix = matrix.astype(np.result_type(matrix, float))
    weights = np.linalg.eigvalsh(matrix @ matrix.conj().T)[::-1].clip(0)
    return weights / weights.sum()


def _sweep(
    state: TreeState,
    truncation: Truncation,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[float, bool]:
    """Offer each bond its three pairings. Returns the gain, and if any tied."""
    gain, tied = 0.0, False
    start = int(rng.integers(len(state.tensors)))
    for _, edge in state.topology.descent(start):
        merged, outer = merge(state, edge, MAX_MERGE)
        spectra = [_weights(merged, axes) for axes in _PAIRINGS]
        entropies = np.array([entr(weights).sum() for weights in spectra])
        if truncation.max_bond is not None:
            lost = np.array([w[truncation.max_bond :].sum() for w in spectra])
            entropies[lost > MAX_DISCARDED] = np.inf
        if entropies[0] <= tolerance:
            continue
        # Ties are broken at random, which is how the search crosses a plateau.
        choice = np.argmin(entropies - tolerance * rng.gumbel(size=3))
        tied |= bool((abs(entropies[1:] - entropies[0]) <= tolerance).any())
        if choice:
            split(state, edge, merged, outer, (outer[0], outer[choice + 1]), truncation)
            gain += entropies[0] - entropies[choice]
    return gain, tied


def disentangle(
    tn: qtn.TensorNetworkGenVector,
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    max_sweeps: int = 200,
    seed: Seed = None,
) -> qtn.TensorNetworkGenVector:
    """Rewire a tree in place to lower the entanglement entropy on its bonds.

    Each bond in turn takes the least entangled of its three pairings. The
    search is local, so different seeds may end in different trees. The vector
    stays the same, apart from truncation, and so does its norm.

    Parameters
    ----------
    tn : TensorNetworkGenVector
    max_bond : int, optional
        The result's largest bond. The search makes no move that would have to
        discard weight to stay within it, or within the tree's largest bond if
        that is more. Bonds that are still too large are truncated at the end.
    cutoff : float
        Singular values below this share of the largest are dropped.
    max_sweeps : int
        The search stops earlier once it finds no better tree.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    TensorNetworkGenVector
        ``tn`` itself.
    """
    final = Truncation(max_bond, cutoff)
    check_count("max_sweeps", max_sweeps, 0)
    rng = np.random.default_rng(seed)
    state, exponent = read_vector(tn)
    compress(state, Truncation(None, cutoff))
    largest = max(map(state.size, state.topology.bonds), default=1)
    searching = Truncation(max_bond and max(max_bond, largest), cutoff)
    tolerance = float(np.finfo(state.dtype).eps) ** 0.5
    best, excess, idle = state.copy(), 0.0, 0
    for _ in range(max_sweeps):
        gain, tied = _sweep(state, searching, tolerance, rng)
        excess -= gain
        idle += 1
        if excess < -tolerance:
            best, excess, idle = state.copy(), 0.0, 0
        elif idle >= PATIENCE or not tied:
            break
    compress(best, final)
    write_vector(tn, best, exponent)
    return tn
