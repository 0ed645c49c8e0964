"""A Hamiltonian as the branches of a tree see it.

A branch sends a stack of operators on its bond: the identity, the sum of the products
that lie wholly in it, and each distinct part of a product that reaches outside.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..interop.hamiltonian import Hamiltonian, operator_basis

IDENTITY, INSIDE, PARTS = range(3)


class Crossing(NamedTuple):
    """The ``products`` that leave a branch, their ``slots`` and their factors in it."""

    products: np.ndarray
    slots: np.ndarray
    counts: np.ndarray

    @property
    def n_slots(self) -> int:
        return int(self.slots.max(initial=INSIDE)) + 1


class Block(NamedTuple):
    """A branch's ``(slots, bra, ket)`` operators, and what they stand for."""

    operators: np.ndarray
    crossing: Crossing


class Joining(NamedTuple):
    """Slot ``s`` of two branches is ``sum(out[s, p] * left[p] x right[p])``.

    ``left`` and ``right`` have a row for each ``p``, which combines that side's slots.
    """

    out: np.ndarray
    left: np.ndarray
    right: np.ndarray
    crossing: Crossing


def combined(rows: np.ndarray, stack: np.ndarray) -> np.ndarray:
    return (rows @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


def sandwiches(tensor: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each ``a[p] x b[p]``, on the first axis of a ``(bond, a, b)`` tensor."""
    k, i, j = tensor.shape
    kets = a @ tensor.swapaxes(0, 1).reshape(i, k * j)
    kets = (kets.reshape(-1, i * k, j) @ b.swapaxes(1, 2)).reshape(-1, i, k, j)
    kets = kets.swapaxes(1, 2).reshape(-1, i * j) @ tensor.reshape(k, -1).conj().T
    return kets.reshape(-1, k, k).swapaxes(1, 2)


def aligned(crossings: Sequence[Crossing]) -> tuple[np.ndarray, ...]:
    """Their products, each one's ``(products, branches)`` slots, and its factors."""
    products = np.unique(np.concatenate([own.products for own in crossings]))
    slots, counts = np.zeros((2, len(products), len(crossings)), int)
    for axis, own in enumerate(crossings):
        places = np.searchsorted(products, own.products)
        slots[places, axis], counts[places, axis] = own.slots, own.counts
    return products, slots, counts.sum(1)


class Blocks:
    """Makes the blocks of one Hamiltonian, without its constant."""

    def __init__(self, ham: Hamiltonian) -> None:
        self.coefficients = ham.coefficients
        self._lengths = np.array(list(map(len, ham.products)), int)
        factors: list[list[tuple[int, int]]] = [
            [] for _ in range(max(3, len(ham.sizes)))
        ]
        for index, product in enumerate(ham.products):
            for position, k in product:
                factors[position].append((index, k))
        # Sites of size one pad a tree to three.
        sizes = (*ham.sizes, 1, 1)
        self.sites = [self._site(own, sizes[i]) for i, own in enumerate(factors)]

    def _site(self, factors: list[tuple[int, int]], size: int) -> Block:
        products, places = np.array(factors, int).reshape(-1, 2).T
        basis, whole = operator_basis(size), self._lengths[products] == 1
        inside = np.tensordot(
            self.coefficients[products[whole]], basis[places[whole]], 1
        )
        parts, slots = np.unique(places[~whole], return_inverse=True)
        crossing = Crossing(products[~whole], slots + PARTS, np.ones_like(slots))
        return Block(np.concatenate([basis[:1], inside[None], basis[parts]]), crossing)

    def joining(self, a: Crossing, b: Crossing) -> Joining:
        products, slots, counts = aligned([a, b])
        m, n, whole = a.n_slots, b.n_slots, counts == self._lengths[products]
        # A pair of slots is one number. The identity is 0, and so comes first.
        keys = np.r_[IDENTITY, slots[~whole] @ [n, 1]]
        parts, new = np.unique(keys, return_inverse=True)
        couplings = np.zeros((m, n), self.coefficients.dtype)
        np.add.at(couplings, tuple(slots[whole].T), self.coefficients[products[whole]])
        couplings[INSIDE, IDENTITY] = couplings[IDENTITY, INSIDE] = 1
        coupled = np.flatnonzero(couplings.any(1))
        left = np.eye(m)[np.r_[parts // n, coupled]]
        right = np.concatenate([np.eye(n)[parts % n], couplings[coupled]])
        goals = np.r_[IDENTITY, PARTS : len(parts) + 1, [INSIDE] * len(coupled)]
        crossing = Crossing(products[~whole], new[1:] + INSIDE, counts[~whole])
        return Joining(np.eye(len(parts) + 1)[:, goals], left, right, crossing)

    def join(self, tensor: np.ndarray, a: Block, b: Block) -> Block:
        """The block out of the first axis of a tensor."""
        out, left, right, crossing = self.joining(a.crossing, b.crossing)
        sides = combined(left, a.operators), combined(right, b.operators)
        return Block(combined(out, sandwiches(tensor, *sides)), crossing)
