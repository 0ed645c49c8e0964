"""Synthetic data whose true structure and likelihood are known."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .limits import Seed, check_count

__all__ = ["bayesian_network", "ising_ring", "ising_ring_log_prob", "random_patterns"]


# Every arrow points at a higher number, so variables can be drawn in order.
_ARROWS = {
    "chain": [*pairwise(range(16))],
    "branching": [*pairwise(range(12)), *pairwise([6, *range(12, 17)])],
    "collision": [*pairwise([*range(5), 10]), *pairwise(range(5, 17))],
}


def random_patterns(
    n_patterns: int = 10, n_bits: int = 128, n_random: int = 32, seed: Seed = None
) -> np.ndarray:
    """Draw distinct bit patterns that are random at both ends and zero between.

    The best possible NLL on them is ``log(n_patterns)``.

    Parameters
    ----------
    n_patterns : int
        The number of rows.
    n_bits : int
        The number of columns.
    n_random : int
        The number of random bits at each end.
    seed : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of uint8, shape (n_patterns, n_bits)
    """
    check_count("n_patterns", n_patterns)
    check_count("n_random", n_random)
    check_count("n_bits", n_bits, 2 * n_random)
    if n_patterns > 4 ** int(n_random):
        raise ValueError(
            f"{2 * n_random} random bits cannot make {n_patterns} distinct patterns: "
            "raise n_random."
        )
    rng = np.random.default_rng(seed)
    ends: dict[bytes, np.ndarray] = {}
    while len(ends) < n_patterns:
        bits = rng.integers(2, size=2 * n_random, dtype=np.uint8)
        ends[bits.tobytes()] = bits
    patterns = np.zeros((n_patterns, n_bits), np.uint8)
    patterns[:, np.r_[:n_random, -n_random:0]] = list(ends.values())
    return patterns


def bayesian_network(
    kind: str, n_rows: int, r: float = 0.8, seed: Seed = None
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Draw rows from a polytree of bits.

    A variable with no cause is a fair coin. Any other equals the exclusive-or of
    its causes with probability ``r``.

    Parameters
    ----------
    kind : {"chain", "branching", "collision"}
        One chain of 16 variables, a chain of 17 that forks in two, or two chains
        that meet and go on as one, 17 in all.
    n_rows : int
        The number of rows.
    r : float
        The probability that a variable follows its causes.
    seed : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    data : ndarray of uint8, shape (n_rows, variables)
    arrows : list of (int, int)
        The network, as ``(cause, effect)`` pairs of columns.
    """
    if kind not in _ARROWS:
        raise ValueError(f"kind must be one of {list(_ARROWS)}, not {kind!r}.")
    if not 0 <= r <= 1:
        raise ValueError(f"r must be a probability, not {r!r}.")
    check_count("n_rows", n_rows)
    rng = np.random.default_rng(seed)
    arrows = list(_ARROWS[kind])
    data = np.empty((n_rows, len(arrows) + 1), np.uint8)
    for variable in range(data.shape[1]):
        causes = [cause for cause, effect in arrows if effect == variable]
        flipped = rng.random(n_rows) >= (r if causes else 0.5)
        data[:, variable] = (data[:, causes].sum(axis=1) + flipped) % 2
    return data, arrows


def _log_ring_weights(n_spins: int, coupling: float) -> np.ndarray:
    """Return the log of the total weight of states with 0, 2, 4, ... domain walls."""
    if not np.isfinite(coupling):
        raise ValueError(f"coupling must be finite, not {coupling!r}.")
    walls = np.arange(0, n_spins + 1, 2)
    log_factorial = np.r_[0, np.log(np.arange(1, n_spins + 1)).cumsum()]
    ways = log_factorial[-1] - log_factorial[walls] - log_factorial[n_spins - walls]
    return np.log(2) + ways + coupling * (n_spins - 2 * walls)


def ising_ring(
    n_spins: int, n_rows: int, coupling: float = 1.0, seed: Seed = None
) -> np.ndarray:
    """Draw exact, independent states of a periodic Ising chain.

    A state's probability is proportional to ``exp(coupling * sum(s[i] * s[i + 1]))``.

    Parameters
    ----------
    n_spins : int
        The length of the ring.
    n_rows : int
        The number of states.
    coupling : float
        The coupling over the temperature. A negative one is antiferromagnetic.
    seed : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of int8, shape (n_rows, n_spins)
        Spins, -1 or +1.
    """
    check_count("n_spins", n_spins, 2)
    check_count("n_rows", n_rows)
    rng = np.random.default_rng(seed)
    # Given their number, which is even on a ring, domain walls fall anywhere.
    log_weights = _log_ring_weights(n_spins, coupling)
    p = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    n_walls = 2 * rng.choice(len(p), size=(n_rows, 1), p=p / p.sum())
    walls = rng.permuted(np.arange(n_spins) < n_walls, axis=1)
    flips = rng.random((n_rows, 1)) < 0.5
    up = np.logical_xor.accumulate(walls, axis=1) ^ flips
    return 2 * up.astype(np.int8) - 1


def ising_ring_log_prob(spins: ArrayLike, coupling: float = 1.0) -> np.ndarray:
    """Return the exact log-probability of states of :func:`ising_ring`.

    Parameters
    ----------
    spins : array_like, shape (rows, n_spins)
        Spins, -1 or +1.
    coupling : float
        The coupling over the temperature.

    Returns
    -------
    ndarray of float64, shape (rows,)
    """
    s = np.asarray(spins, dtype=float)
    if s.ndim == 0 or not (abs(s) == 1).all():
        raise ValueError("spins must be rows in which every value is -1 or +1.")
    log_partition = np.logaddexp.reduce(_log_ring_weights(s.shape[-1], coupling))
    return coupling * (s * np.roll(s, 1, axis=-1)).sum(axis=-1) - log_partition
