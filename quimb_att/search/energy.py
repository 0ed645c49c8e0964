"""The objective of a ground state, and a state's energy and variance."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import lobpcg

from ..limits import check_memory
from ..tree.rooted import Rooted
from ..tree.truncation import Truncation
from .blocks import (
    IDENTITY,
    INSIDE,
    PARTS,
    Block,
    Blocks,
    aligned,
    combined,
    sandwiches,
)
from .objective import Objective
from .pair import Merged, Pair

# Up to this size a dense solver is the faster, and is exact.
_DENSE_SIZE = 96
# Of the couplings between two branches, directions under this share are rounding.
_ROUNDING = 1e-14
# A spin's three components each need a direction.
_NOISE_TERMS = 3


def _on_axis(
    operators: np.ndarray, x: np.ndarray, shape: Sequence[int], axis: int
) -> np.ndarray:
    """Each operator on one axis of its own flat tensor, or of the only one."""
    after = math.prod(shape[axis + 1 :])
    if after == 1:
        return x.reshape(len(x), -1, shape[axis]) @ operators.swapaxes(1, 2)
    return operators[:, None] @ x.reshape(len(x), -1, shape[axis], after)


class LocalOperator:
    """The Hamiltonian on a tensor that has one of these blocks on each axis.

    Each of its ``terms`` is ``sum(a[r] x b[r] x ...)``, on some axes.
    """

    def __init__(self, blocks: Sequence[Block], coefficients: np.ndarray) -> None:
        self.shape = tuple(block.operators.shape[1] for block in blocks)
        stacks = [block.operators for block in blocks]
        self.terms = [
            {i: own[INSIDE][None]} for i, own in enumerate(stacks) if own[INSIDE].any()
        ]
        products, slots, _ = aligned([block.crossing for block in blocks])
        supports = (slots != IDENTITY) @ 2 ** np.arange(len(blocks))
        for support in np.unique(supports).tolist():
            own, (*axes, last) = (
                supports == support,
                [i for i in range(len(blocks)) if support >> i & 1],
            )
            firsts, rows = np.unique(slots[own][:, axes], axis=0, return_inverse=True)
            couplings = np.zeros((len(firsts), len(stacks[last])), coefficients.dtype)
            np.add.at(couplings, (rows, slots[own, last]), coefficients[products[own]])
            term = {i: stacks[i][firsts[:, k]] for k, i in enumerate(axes)}
            if len(axes) == 1:
                left, values, right = np.linalg.svd(couplings, full_matrices=False)
                kept = values > _ROUNDING * values[0]
                term[axes[0]] = combined((left * values).T[kept], term[axes[0]])
                couplings = right[kept]
            self.terms.append(term | {last: combined(couplings, stacks[last])})

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(columns.T)[None]
        total = np.zeros(x.size, x.dtype)
        for term in self.terms:
            y = x
            for axis, operators in term.items():
                y = _on_axis(operators, y, self.shape, axis)
            for part in y:
                total += part.ravel()
        return total.reshape(x.shape[1:]).T

    def diagonal(self) -> np.ndarray:
        total = np.zeros(self.shape)
        for term in self.terms:
            operands = [
                x for i, ops in term.items() for x in (ops.diagonal(0, 1, 2), [9, i])
            ]
            part = np.einsum(*operands, list(term)).real
            total += part.reshape(
                [n if i in term else 1 for i, n in enumerate(self.shape)]
            )
        return total.ravel()

    def lowest(self, start: np.ndarray, iterations: int, residual: float) -> np.ndarray:
        """A tensor of norm one and of no more energy, after at most so many steps."""
        if start.size <= _DENSE_SIZE:
            matrix = self(np.eye(start.size, dtype=start.dtype))
            return np.linalg.eigh(matrix)[1][:, 0].reshape(self.shape)
        diagonal, x = self.diagonal(), start.reshape(-1, 1)
        # Davidson's preconditioner, shifted so that it stays positive.
        above = diagonal - diagonal.min()
        scales = 1 / (
            above + 2 * above @ abs(x[:, 0]) ** 2 + 0.05 * above.mean() + residual
        )
        with warnings.catch_warnings():
            # It warns that it has not converged, which a step of a sweep need not.
            warnings.simplefilter("ignore", UserWarning)
            found = lobpcg(
                self,
                x.copy(),
                M=lambda r: scales[:, None] * r,
                tol=residual,
                maxiter=iterations,
                largest=False,
            )[1]
        return found.reshape(self.shape) / np.linalg.norm(found)


@dataclass
class Energy(Objective):
    """Lower ``<H>``. Each solve stops at this ``residual``, or after ``iterations``.

    Each two-site solution is stirred by this much ``noise``, as a share of its norm.
    A ``polishing`` sweep solves for one tensor at a time, so that nothing is truncated.
    """

    blocks: Blocks
    limits: Truncation
    iterations: int
    residual: float
    rng: np.random.Generator
    noise: float = 0.0
    polishing: bool = False

    def site_message(self, site: int, size: int) -> Block:
        return self.blocks.sites[site]

    def message(self, tensor: np.ndarray, a: Block, b: Block) -> Block:
        return self.blocks.join(tensor, a, b)

    def truncation(self, pair: Pair) -> Truncation:
        return self.limits

    def improve_alone(
        self, tensor: np.ndarray, messages: Sequence[Block]
    ) -> np.ndarray:
        operator = LocalOperator(messages, self.blocks.coefficients)
        return operator.lowest(tensor, self.iterations, self.residual)

    def _solved(self, pair: Pair) -> Pair:
        tensor, a, b = pair.centre
        return pair.with_centre(
            self.improve_alone(tensor, (pair.message, a.message, b.message))
        )

    def improve(self, pair: Pair) -> Pair | Merged:
        if self.polishing:
            return self._solved(self._solved(pair).shifted())
        merged = pair.merged()
        tensor = self.improve_alone(merged.tensor, merged.messages)
        for _ in range(_NOISE_TERMS if self.noise else 0):
            tensor = tensor + self.noise * self._stirred(tensor, merged.messages)
        return merged.holding(tensor)

    def _stirred(self, tensor: np.ndarray, blocks: Sequence[Block]) -> np.ndarray:
        """``(a + b)(c + d)`` on the tensor, for random sums of the branches' parts.

        A term between distant sites is seen only if every bond on the way holds the
        states that its factors make. This noise puts those there.
        """
        x = tensor.reshape(1, -1)
        for axes in (0, 1), (2, 3):
            parts = [(axis, blocks[axis].operators[PARTS:]) for axis in axes]
            sums = [
                (axis, np.tensordot(self.rng.standard_normal((1, len(ops))), ops, 1))
                for axis, ops in parts
            ]
            a, b = (_on_axis(op, x, tensor.shape, i).reshape(1, -1) for i, op in sums)
            x = a + b
        return x.reshape(tensor.shape) / max(float(np.linalg.norm(x)), 1e-100)


def mean_energy(blocks: Blocks, rooted: Rooted) -> float:
    sent = dict(enumerate(blocks.sites))
    for (out, a, b, _), tensor in rooted:
        sent[out] = blocks.join(tensor, sent.pop(a), sent.pop(b))
    return float(sent[rooted.top].operators[INSIDE, 0, 0].real)


def energy_variance(blocks: Blocks, rooted: Rooted) -> float:
    """``<H**2> - <H>**2``. A branch sends ``O[s]^H O[t]`` for each two of its slots."""
    sent = {
        leaf: (np.einsum("sik,til->stkl", ops.conj(), ops), crossing)
        for leaf, (ops, crossing) in enumerate(blocks.sites)
    }
    for (edge, a, b, shape), tensor in rooted:
        (on_a, from_a), (on_b, from_b) = sent.pop(a), sent.pop(b)
        out, left, right, crossing = blocks.joining(from_a, from_b)
        size = 32 * (out.shape[1] * max(shape)) ** 2
        check_memory(size, "The variance", "It grows with the terms across a bond.")
        rows = [
            combined(
                out, sandwiches(tensor, combined(left, bra_a), combined(right, bra_b))
            )
            for bra_a, bra_b in zip(
                combined(left.conj(), on_a), combined(right.conj(), on_b), strict=True
            )
        ]
        sent[edge] = combined(out, np.array(rows)), crossing
    moments = sent[rooted.top][0][:, :, 0, 0].real
    return max(0.0, float(moments[INSIDE, INSIDE] - moments[IDENTITY, INSIDE] ** 2))
