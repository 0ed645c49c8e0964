"""Any of quimb's Hamiltonians, as a sum of products of one-site operators."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import quimb.tensor as qtn

from ..backends import to_host

MAX_PRODUCTS = 1_000_000
MAX_SITE_STATES = 32

# A coefficient under this share of its operator's norm is rounding.
_ROUNDING = 1e-13
# An MPO's own compression leaves more than that.
_MPO_ROUNDING = 1e-11
# Single precision leaves this much of a Hermitian operator unmatched.
_ASYMMETRY = 1e-6

Product = tuple[tuple[int, int], ...]
"""In the sites' order, each position and its place in `operator_basis`, if not 0."""


@functools.cache
def operator_basis(size: int) -> np.ndarray:
    """``size**2`` real matrices, orthonormal under ``trace(a.T @ b) / size``.

    The identity is first. Each is symmetric or antisymmetric.
    """
    basis = np.zeros((size * size, size, size))
    basis[0] = np.eye(size)
    for k in range(1, size):
        basis[k] = np.diag(np.r_[np.ones(k), -k, np.zeros(size - k - 1)])
    pairs = itertools.product(itertools.combinations(range(size), 2), (1, -1))
    for k, ((i, j), sign) in enumerate(pairs, size):
        basis[k, i, j], basis[k, j, i] = 1, sign
    return basis / np.linalg.norm(basis, axis=(1, 2), keepdims=True) * size**0.5


def _in_basis(tensor: np.ndarray, out: int, into: int) -> np.ndarray:
    """Replace the two axes of one site by a last one, over its basis."""
    size = tensor.shape[out]
    if size > MAX_SITE_STATES:
        raise ValueError(
            f"A site has {size} states, and the limit is {MAX_SITE_STATES}."
        )
    return np.tensordot(tensor, operator_basis(size) / size, ((out, into), (1, 2)))


def _dense(operator: Any, where: object) -> np.ndarray:
    array = to_host(operator.toarray() if hasattr(operator, "toarray") else operator)
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"The term on {where} must hold finite numbers.")
    return array.astype(np.result_type(array.dtype, float))


def _site_sizes(
    terms: Mapping[tuple[Hashable, ...], np.ndarray], known: Mapping[Hashable, int]
) -> dict[Hashable, int]:
    """Each site's states: by shapes that tell them, or else equal within a term."""
    sizes, left = dict(known), dict(terms)
    for where, array in terms.items():
        if array.ndim == 2 * len(where):
            sizes = dict(zip(where, array.shape, strict=False)) | sizes
    while left:
        where = min(left, key=lambda sites: len(set(sites) - sizes.keys()))
        if unknown := set(where) - sizes.keys():
            rest = left[where].size ** 0.5 / math.prod(sizes.get(s, 1) for s in where)
            sizes |= dict.fromkeys(unknown, max(1, round(rest ** (1 / len(unknown)))))
        left = {w: a for w, a in left.items() if not sizes.keys() >= set(w)}
    return sizes


def _term_products(
    positions: Sequence[int], tensor: np.ndarray
) -> Iterator[tuple[Product, complex]]:
    for left in range(len(positions), 0, -1):
        tensor = _in_basis(tensor, 0, left)
    for index in np.argwhere(abs(tensor) > _ROUNDING * abs(tensor).max()).tolist():
        factors = (pair for pair in zip(positions, index, strict=True) if pair[1])
        yield tuple(sorted(factors)), tensor[tuple(index)]


def _mpo_cores(mpo: qtn.MatrixProductOperator) -> list[np.ndarray]:
    """``(left, right, basis)`` tensors, all but the first with orthonormal rows."""
    cores, n = [], mpo.L
    bonds = [[*mpo[i].bonds(mpo[i + 1])] for i in range(n - 1)]
    ring = [*mpo[0].bonds(mpo[n - 1])] if mpo.cyclic and n > 2 else []
    for i, (left, right) in enumerate(zip([ring, *bonds], [*bonds, ring], strict=True)):
        tensor = mpo[i].transpose(*left, *right, mpo.upper_ind(i), mpo.lower_ind(i))
        shape = math.prod(tensor.shape[: len(left)]), -1, *tensor.shape[-2:]
        cores.append(_in_basis(_dense(tensor.data, i).reshape(shape), 2, 3))
    # The bond that closes a ring is carried along beside the others.
    loop = np.eye(len(cores[0]))
    cores = [
        np.stack([np.kron(loop, m) for m in c.transpose(2, 0, 1)], 2) for c in cores
    ]
    cores[0] = np.tensordot(loop.reshape(1, -1), cores[0], 1)
    rest = loop.reshape(-1, 1) * 10.0**mpo.exponent
    for i in reversed(range(n)):
        cores[i] = np.einsum("lrp,rs->lsp", cores[i], rest)
        if i:
            rows, upper = np.linalg.qr(cores[i].reshape(len(cores[i]), -1).T)
            cores[i], rest = rows.T.reshape(-1, *cores[i].shape[1:]), upper.T
    return cores


def _mpo_products(mpo: qtn.MatrixProductOperator) -> Iterator[tuple[Product, complex]]:
    """Grow all products site by site. A prefix's norm is that of all its endings."""
    cores = _mpo_cores(mpo)
    least = _MPO_ROUNDING * np.linalg.norm(cores[0])
    prefixes, vectors = list[Product]([()]), np.ones((1, 1))
    for position, core in enumerate(cores):
        grown = np.tensordot(vectors, core, 1).swapaxes(1, 2)
        old, factors = np.nonzero(np.linalg.norm(grown, axis=2) > least)
        _check_count(len(old))
        vectors, pairs = (
            grown[old, factors],
            zip(old.tolist(), factors.tolist(), strict=True),
        )
        prefixes = [
            (*prefixes[i], (position, k)) if k else prefixes[i] for i, k in pairs
        ]
    return zip(prefixes, vectors[:, 0].tolist(), strict=True)


def _check_count(count: int) -> None:
    if count > MAX_PRODUCTS:
        raise ValueError(
            f"This Hamiltonian is a sum of over {MAX_PRODUCTS:,} products of one-site "
            "operators, which is the limit."
        )


def _ordered(sites: set[Any]) -> tuple[Hashable, ...]:
    if all(isinstance(site, int | np.integer) and site >= 0 for site in sites):
        return tuple(range(max(sites) + 1))
    return tuple(sorted(sites, key=lambda site: (type(site).__name__, site)))


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """``constant + sum(coefficients[t] * products[t])``, on sites of ``sizes``."""

    sites: tuple[Hashable, ...]
    sizes: tuple[int, ...]
    products: list[Product]
    coefficients: np.ndarray
    constant: float

    @classmethod
    def read(cls, ham: Any, known: Mapping[Hashable, int]) -> Hamiltonian:
        """From terms, a ``LocalHam`` or an MPO, on the ``known`` sites if any are."""
        if isinstance(ham, qtn.MatrixProductOperator):
            sizes = {site: ham.phys_dim(site) for site in ham.sites}
            if known and list(known.items()) != list(sizes.items()):
                raise ValueError("p0 and the MPO differ in their sites or states.")
            return cls._summed(sizes, _mpo_products(ham))
        given = ham.terms if isinstance(ham, qtn.LocalHamGen) else ham
        if not isinstance(given, Mapping) or not given:
            raise TypeError(
                "ham must be a dictionary from sites to matrices, a LocalHam or an "
                f"MPO with some terms, not this {type(ham).__name__}."
                + " Pass its build_mpo()."
                * hasattr(ham, "build_mpo")
            )
        terms: dict[tuple[Hashable, ...], np.ndarray] = {}
        for key, operator in given.items():
            where = key if isinstance(key, tuple) and key not in known else (key,)
            if len(set(where)) < max(len(where), 1) or where in terms:
                raise ValueError(f"A term needs distinct sites, once, not {key!r}.")
            terms[where] = _dense(operator, key)
        found = _site_sizes(terms, known)
        if known and (extra := found.keys() - known.keys()):
            raise ValueError(f"The site {extra.pop()!r} of a term is not one of p0's.")
        usual = min(found.values())
        sizes = {site: found.get(site, usual) for site in known or _ordered(set(found))}
        return cls._summed(sizes, cls._products(terms, sizes))

    @staticmethod
    def _products(
        terms: Mapping[tuple[Hashable, ...], np.ndarray], sizes: Mapping[Hashable, int]
    ) -> Iterator[tuple[Product, complex]]:
        position = {site: i for i, site in enumerate(sizes)}
        for where, array in terms.items():
            shape = tuple(sizes[site] for site in where)
            if array.shape not in (shape * 2, (math.prod(shape),) * 2):
                raise ValueError(
                    f"The term on {where} has shape {array.shape}, but its sites have "
                    f"{shape} states. Where sites differ, give it two axes for each."
                )
            yield from _term_products(
                [position[s] for s in where], array.reshape(shape * 2)
            )

    @classmethod
    def _summed(
        cls, sizes: Mapping[Hashable, int], parts: Iterator[tuple[Product, complex]]
    ) -> Hamiltonian:
        sums, dims = defaultdict[Product, complex](complex), tuple(sizes.values())
        sums[()] = 0
        for product, coefficient in parts:
            sums[product] += coefficient
            _check_count(len(sums))
        # A product is Hermitian times 1 or i, as its antisymmetric factors pair up.
        odd = [sum(k >= dims[i] and (k - dims[i]) % 2 for i, k in p) % 2 for p in sums]
        values = np.array(list(sums.values()))
        kept = np.where(odd, 1j * values.imag, values.real)
        if np.linalg.norm(values - kept) > _ASYMMETRY * np.linalg.norm(values):
            raise ValueError(
                "The Hamiltonian is not Hermitian: add each term's adjoint."
            )
        used = abs(kept) > _ROUNDING * abs(kept[1:]).max(initial=0)
        used[0], constant = False, float(kept[0].real)
        kept = kept[used] if kept[used].imag.any() else kept[used].real
        products = list(itertools.compress(sums, used))
        return cls(tuple(sizes), dims, products, kept, constant)
