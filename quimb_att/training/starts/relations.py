"""Dependence that no pair of columns shows: parities, codes and sums.

A relation says that a sum of multiples of some sites' states has one value, exactly or
modulo a number. A gradient cannot find one, since no part of it pays until all of it is
in the tree. Linear algebra can.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from .. import constants
from ..rows import Rows
from ..stream import Stream

# Enough rows to see a relation that saves 0.02 nats.
_ROWS = 2048
# Elimination costs the cube of the sites.
_MOST_SITES = 512
# Sites of more states than this hold quantities in bins, whose sums mean nothing.
_MOST_STATES = 64
# Arithmetic modulo this prime stands in for that of small integers, and fits int32.
_LARGE_PRIME, _LARGEST_FACTOR = 32003, 4
# Every small group of bits is tried: up to this size, and this many groups a site.
_LARGEST_GROUP, _GROUPS_A_SITE = 6, 16_000
# Of the groups of one size around one bit, so many go on to be compared.
_KEPT = 128
# Eliminations on a few random rows, any of which may hit on rows with no noise.
_MOST_TRIALS, _TRIAL_SITES = 32, 1024


class Relation(NamedTuple):
    """``sum(factors * states[sites]) == target``, in this ``share`` of the rows.

    A ``modulus`` of zero is none. ``gain`` is the nats a row that it saves, less the
    cost of naming its sites.
    """

    sites: tuple[int, ...]
    factors: tuple[int, ...]
    modulus: int
    target: int
    share: float
    gain: float


def null_vectors(matrix: np.ndarray, modulus: int) -> np.ndarray:
    """A basis, as rows, of the ``v`` with ``matrix @ v == 0`` modulo ``modulus``.

    Unless that is prime, some may hold only modulo a factor of it.
    """
    rows = matrix.astype(np.int32) % modulus
    pivots: list[int] = []
    for column in range(rows.shape[1]):
        rank, used = len(pivots), np.flatnonzero(rows[:, column])
        units = used[(used >= rank) & (np.gcd(rows[used, column], modulus) == 1)]
        if len(units):
            pivot = rows[units[0]] * pow(int(rows[units[0], column]), -1, modulus)
            pivot %= modulus
            rows[used] = (rows[used] - rows[used, column, None] * pivot) % modulus
            rows[units[0]], rows[rank] = rows[rank], pivot
            pivots.append(column)
    free = np.setdiff1d(np.arange(rows.shape[1]), pivots)
    basis = np.eye(rows.shape[1], dtype=int)[free]
    basis[:, pivots] = -rows[: len(pivots), free].T % modulus
    return basis


def _gain(share: np.ndarray | float, chance: float) -> np.ndarray:
    return rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)


def _naming_cost(rows: Rows, count: int, choices: int = 1) -> float:
    """The nats a row to name ``count`` sites, each with a factor among ``choices``."""
    ways = math.comb(rows.codes.shape[1], count) * choices**count
    return (math.log(ways) + constants.RELATION_SURPRISE) / rows.evidence


def _eliminated(
    rows: Rows, modulus: int, trials: int, rng: np.random.Generator
) -> Iterator[Relation]:
    """The relations that hold on a few random rows, as they do on all ``rows``."""
    n, base, seen = rows.codes.shape[1], modulus or _LARGE_PRIME, set()
    # A sum of integers is taken to have three likely values, and two likely factors.
    values = modulus or 3
    least = 0.5 if modulus == 2 else constants.RELATION_SHARE
    if len(rows) <= n:
        return
    # The first trial has rows to spare, so it finds all exact relations and no others.
    for size in [2 * n + 64, *[n + 3] * trials]:
        few = rows.codes[rng.permutation(len(rows))[:size]]
        for vector in null_vectors(few[1:] - few[0], base):
            sites = np.flatnonzero(vector)
            factors = (vector[sites] + base // 2) % base - base // 2
            named = tuple(sites.tolist()), tuple(factors.tolist())
            large = not modulus and abs(factors).max() > _LARGEST_FACTOR
            if len(sites) < 3 or large or named in seen:
                continue
            seen.add(named)
            target = int(few[0, sites] @ factors)
            holds = (rows.codes[:, sites] @ factors - target) % base == 0
            share = min(rows.mean(holds), 1.0)
            gain = _gain(share, 1 / values) - _naming_cost(rows, len(sites), values - 1)
            if share > least and gain > 0:
                yield Relation(*named, modulus, target, share, float(gain))


def _small_parities(rows: Rows) -> Iterator[Relation]:
    """The most biased sums of a few bits, from one bit up."""
    signs = (1 - 2 * (rows.codes.T % 2)).astype(np.float32, order="C")
    n, shares = len(signs), (rows.weights / rows.total).astype(np.float32)

    @functools.cache
    def groups(size: int) -> tuple[np.ndarray, np.ndarray]:
        """All groups of this size, in order, and the products of their signs."""
        members = np.array([*itertools.combinations(range(n), size)], int)
        products = np.ones((len(members), len(rows)), np.float32)
        for bits in members.T:
            products *= signs[bits]
        return members, products

    for size in range(1, min(n, _LARGEST_GROUP) + 1):
        if math.comb(n, size) > _GROUPS_A_SITE * n:
            return
        cost = _naming_cost(rows, size)
        (lower, left), (upper, right) = groups((size - 1) // 2), groups(size // 2)
        for middle in range(n):
            below = np.flatnonzero(lower.max(1, initial=-1) < middle)
            above = len(upper) - (upper.min(1, initial=n) > middle).sum()
            means = (left[below] * (signs[middle] * shares)) @ right[above:].T
            # The gain is at most log(2) * mean**2.
            hits = np.flatnonzero(np.square(means) > cost / math.log(2))
            hits = hits[np.argsort(-abs(means.flat[hits]))[:_KEPT]]
            biases = means.flat[hits].clip(-1, 1).astype(float)
            gains = _gain((1 + abs(biases)) / 2, 0.5) - cost
            a, b = np.divmod(hits, max(means.shape[1], 1))
            members = np.c_[lower[below[a]], np.full(len(a), middle), upper[above + b]]
            found = zip(members.tolist(), biases.tolist(), gains.tolist(), strict=True)
            for sites, bias, gain in found:
                if gain > 0:
                    share = (1 + abs(bias)) / 2
                    yield Relation(tuple(sites), (1,) * size, 2, bias < 0, share, gain)


def _independent(parities: Sequence[Relation], n: int) -> list[Relation]:
    """The best parities of which none is a sum of others.

    On pairs alone, this is Chow and Liu's spanning tree.
    """
    basis: dict[int, int] = {}
    chosen: list[Relation] = []
    for parity in sorted(parities, key=lambda parity: -parity.gain):
        bits = sum(1 << site for site in parity.sites)
        while bits.bit_length() in basis:
            bits ^= basis[bits.bit_length()]
        if bits:
            basis[bits.bit_length()] = bits
            chosen.append(parity)
        if len(chosen) == n:
            break
    return chosen


def _is_hidden(parity: Relation, rows: Rows) -> bool:
    """Whether one of its bits follows the sum of the rest far more than any one."""
    size = len(parity.sites)
    if size < 3:
        return False
    bits = rows.codes[:, [*parity.sites]].T % 2
    rests = (bits.sum(0) - bits) % 2
    covariances = np.cov(np.vstack([bits, rests]), aweights=rows.weights, ddof=0)
    scales = np.sqrt(covariances.diagonal()) + 1e-9
    correlations = abs(covariances / scales / scales[:, None])[:size]
    np.fill_diagonal(correlations, 0)
    # The largest of several correlations reaches three standard errors by chance.
    nearest = (correlations[:, :size].max(1) - 3 * rows.evidence**-0.5).clip(0)
    together = correlations.diagonal(size) - math.sqrt(2 * constants.RELATION_LEAD) / 2
    return bool((nearest < constants.RELATION_PAIRS * together).any())


def _parities(rows: Rows, rng: np.random.Generator) -> list[Relation]:
    """The parities that explain the bits best, if pairs alone do clearly worse."""
    n = rows.codes.shape[1]
    trials = min(_MOST_TRIALS, _TRIAL_SITES // n)
    found = [*_small_parities(rows), *_eliminated(rows, 2, trials, rng)]
    best = _independent(found, n)
    pairs = _independent([parity for parity in found if len(parity.sites) < 3], n)
    lead = sum(parity.gain for parity in best) - sum(pair.gain for pair in pairs)
    return [p for p in best if lead > constants.RELATION_LEAD and _is_hidden(p, rows)]


def find_relations(
    rows: Rows | Stream, states: Sequence[int], rng: np.random.Generator
) -> list[Relation]:
    """The relations among sites with these numbers of ``states``, or none."""
    batch, sizes = rows.batch(_ROWS, rng), np.array(states)
    counts = batch.counts(states)
    # A nearly constant column makes relations by chance, and holes hide them.
    varied = [c.max() < constants.RELATION_BALANCE * c.sum() for c in counts]
    seen = [c.sum() > batch.total / 2 for c in counts]
    usable = np.logical_and(varied, seen) & (sizes <= _MOST_STATES)
    relations: dict[tuple[int, ...], Relation] = {}
    for modulus in (0, *sorted({2, *sizes[usable].tolist()}, reverse=True)):
        sites = np.flatnonzero(usable & (sizes % (modulus or 1) == 0))
        complete = batch.codes[:, sites].min(1, initial=0) >= 0
        if not 3 <= len(sites) <= _MOST_SITES or not complete.any():
            continue
        part = Rows(batch.codes[:, sites], batch.weights, batch.draws)[complete]
        found = (
            _parities(part, rng) if modulus == 2 else _eliminated(part, modulus, 0, rng)
        )
        for relation in found:
            # One that was found earlier on the same sites implies this one.
            own = tuple(sites[[*relation.sites]].tolist())
            relations.setdefault(own, relation._replace(sites=own))
    return [*relations.values()]
