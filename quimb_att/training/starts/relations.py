"""Dependence that no pair of columns shows: parities, codes and sums.

A relation says that a sum of multiples of some sites' states has one value, exactly or
modulo a prime. A gradient cannot find one, since no part of it pays until all of it is
in the tree. Linear algebra can.
"""

from __future__ import annotations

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
_PRIMES = (2, 3, 5, 7, 11, 13)
# Arithmetic modulo this prime stands in for that of small integers, and fits int32.
_INTEGERS, _LARGEST_FACTOR = 32003, 4
# Every small group of bits is tried: up to this size, and this many groups a site.
_LARGEST_GROUP, _GROUPS_A_SITE = 6, 50_000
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


def null_vectors(matrix: np.ndarray, prime: int) -> np.ndarray:
    """A basis, as rows, of the ``v`` with ``matrix @ v == 0`` modulo ``prime``."""
    rows, pivots = matrix.astype(np.int32) % prime, []
    for column in range(rows.shape[1]):
        rank, used = len(pivots), np.flatnonzero(rows[:, column])
        if not len(used) or used[-1] < rank:
            continue
        pivot = rows[used[-1]] * pow(int(rows[used[-1], column]), -1, prime) % prime
        rows[used] = (rows[used] - rows[used, column, None] * pivot) % prime
        rows[used[-1]], rows[rank] = rows[rank], pivot
        pivots.append(column)
    free = np.setdiff1d(range(rows.shape[1]), pivots)
    basis = np.eye(rows.shape[1], dtype=int)[free]
    basis[:, pivots] = -rows[: len(pivots), free].T % prime
    return basis


def _gain(share: np.ndarray | float, chance: float) -> np.ndarray:
    return rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)


def _naming_cost(rows: Rows, count: int, choices: int = 1) -> float:
    """The nats a row to name ``count`` sites, each with a factor among ``choices``."""
    ways = math.comb(rows.codes.shape[1], count) * choices**count
    return (math.log(ways) + constants.RELATION_SURPRISE) / rows.evidence


def _eliminated(
    rows: Rows, prime: int, trials: int, rng: np.random.Generator
) -> Iterator[Relation]:
    """The relations that hold on a few random rows, as they do on all ``rows``."""
    n, seen = rows.codes.shape[1], set()
    # The first trial has rows to spare, so it finds all exact relations and no others.
    for size in [2 * n + 64, *[n + 3] * trials][: (len(rows) > n) * (trials + 1)]:
        few = rows.codes[rng.permutation(len(rows))[:size]]
        for vector in null_vectors(few[1:] - few[0], prime):
            sites = np.flatnonzero(vector)
            factors = (vector[sites] + prime // 2) % prime - prime // 2
            large = prime == _INTEGERS and abs(factors).max() > _LARGEST_FACTOR
            if len(sites) < 3 or large or vector.tobytes() in seen:
                continue
            seen.add(vector.tobytes())
            sums = rows.codes[:, sites] @ factors
            modulus, target = prime % _INTEGERS, int(few[0, sites] @ factors)
            share = min(rows.mean((sums - target) % prime == 0), 1.0)
            # A sum of integers is taken to have had three likely values.
            chance = 1 / (modulus or 3)
            gain = _gain(share, chance) - _naming_cost(rows, len(sites), (modulus or 3) - 1)
            if share > (chance if prime == 2 else constants.RELATION_SHARE) and gain > 0:
                named = tuple(sites.tolist()), tuple(factors.tolist())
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


def _parities(rows: Rows, rng: np.random.Generator) -> list[Relation]:
    """The parities that explain the bits best, if pairs alone do clearly worse."""
    n = rows.codes.shape[1]
    trials = min(_MOST_TRIALS, _TRIAL_SITES // n)
    found = [*_small_parities(rows), *_eliminated(rows, 2, trials, rng)]
    best = _independent(found, n)
    pairs = _independent([parity for parity in found if len(parity.sites) < 3], n)
    lead = sum(parity.gain for parity in best) - sum(pair.gain for pair in pairs)
    return [p for p in best if len(p.sites) > 1 and lead > constants.RELATION_LEAD]


def find_relations(
    rows: Rows | Stream, states: Sequence[int], rng: np.random.Generator
) -> list[Relation]:
    """The relations among sites with these numbers of ``states``, or none."""
    batch, sizes = rows.batch(_ROWS, rng), np.array(states)
    commonest = np.array([c.max() / batch.total for c in batch.counts(np.maximum(states, 1))])
    seen = batch.weights @ (batch.codes >= 0) / batch.total
    # A nearly constant column makes relations by chance, and holes hide them.
    varied = (commonest < constants.RELATION_BALANCE * seen) & (seen > 0.5)
    relations = []
    for prime in (_INTEGERS, *_PRIMES):
        fitting = (sizes % prime == 0) | (prime == _INTEGERS)
        sites = np.flatnonzero(varied & fitting & (sizes <= _MOST_STATES))
        part = Rows(batch.codes[:, sites], batch.weights, batch.draws)
        if not 3 <= len(sites) <= _MOST_SITES or (part.codes.min(1) < 0).all():
            continue
        part = part[part.codes.min(1) >= 0]
        found = _parities(part, rng) if prime == 2 else _eliminated(part, prime, 0, rng)
        relations += [r._replace(sites=tuple(sites[[*r.sites]].tolist())) for r in found]
    return relations
