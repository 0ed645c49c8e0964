"""What the objectives on a batch of rows share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import autoray as ar
import numpy as np
from numpy.typing import ArrayLike

from .. import kernels
from ..backends import Array, contiguous, dtype_of, to_backend
from ..data.codes import code_type
from ..kernels.program import TINY
from .leaves import Leaf, OneHot
from .objective import Objective
from .pair import Half, Merged, Pair


class Vectors(NamedTuple):
    """A branch's amplitudes, as ``(size, rows)``, each row at a scale of its own.

    ``log_scale`` is the rows' mean log of the factor that they lack, where kept.
    """

    array: Array
    is_site: bool = False
    log_scale: float = 0.0


class Solver(Protocol):
    """Improves a centre tensor of norm one, while its three messages stay fixed."""

    def __call__(
        self, tensor: Array, c: Vectors, a: Vectors, b: Vectors, weights: Array
    ) -> Array: ...


@dataclass(frozen=True)
class FixedRate:
    """One step of plain gradient descent, as in the paper.

    At norm one the gradient is ``2 * (tensor - conj(slope))``.
    """

    learning_rate: float

    def __call__(
        self, tensor: Array, c: Vectors, a: Vectors, b: Vectors, weights: Array
    ) -> Array:
        slope = kernels.slope(tensor, c.array, a.array, b.array, weights)
        return kernels.blend(tensor, slope, 2 * self.learning_rate)


@dataclass(frozen=True)
class Batch:
    """Complete rows, on the device of the tensors.

    Attributes
    ----------
    codes : array, shape (sites, rows)
    weights : array, shape (rows,)
        They sum to one.
    like : array
        It has the tensors' dtype.
    leaves : sequence of Leaf
        One for each site. By default a code is a state.
    keep_scales : bool
        Whether messages keep their scale, which only ``nll`` needs.
    """

    codes: Array
    weights: Array
    like: Array
    leaves: Sequence[Leaf] = ()
    keep_scales: bool = True

    @classmethod
    def of(
        cls,
        codes: ArrayLike,
        like: Array,
        weights: ArrayLike | None = None,
        **options: Any,
    ) -> Batch:
        """From ``(rows, sites)`` codes, any weights, and other attributes by name."""
        by_site = np.asarray(codes).T
        by_site = np.ascontiguousarray(by_site, code_type(by_site))
        shares = np.ones(by_site.shape[1]) if weights is None else np.asarray(weights)
        shares = (shares / shares.sum()).astype(np.finfo(dtype_of(like)).dtype)
        return cls(to_backend(by_site, like), to_backend(shares, like), like, **options)


@dataclass
class Likelihood(Objective):
    """Lower ``-sum(weights * log(abs(amplitude) ** 2))`` on a batch of rows.

    A pair is improved by ``updates`` calls of ``solver``, on its two tensors in turn.
    """

    batch: Batch
    solver: Solver
    updates: int

    def site_message(self, site: int, size: int) -> Vectors:
        codes, leaves = self.batch.codes, self.batch.leaves
        leaf = leaves[site] if site < len(leaves) else OneHot(size)
        # A site that only pads the tree has no column.
        own = codes[site] if site < len(codes) else 0 * codes[0]
        return Vectors(contiguous(leaf.vectors(own, self.batch.like)), True)

    def leaf_message(self, site: int, table: Array) -> Vectors:
        if site < len(self.batch.leaves):
            return self.site_message(site, table.shape[1])
        return Vectors(contiguous(kernels.look_up(table, self.batch.codes[site])))

    def message(self, tensor: Array, a: Vectors, b: Vectors) -> Vectors:
        if not self.batch.keep_scales:
            return Vectors(kernels.message(tensor, a.array, b.array))
        array = kernels.message(tensor, a.array, b.array, rescale=False)
        peaks = ar.do("amax", abs(array), 0) + TINY
        lost = float(self.batch.weights @ ar.do("log", peaks))
        return Vectors(array / peaks, False, a.log_scale + b.log_scale + lost)

    def improve(self, pair: Pair) -> Pair | Merged:
        return self.refit(pair)

    def refit(self, pair: Pair) -> Pair:
        solver, weights = self.solver, self.batch.weights
        for update in range(self.updates):
            pair = pair.shifted() if update else pair
            tensor, a, b = pair.centre
            pair = pair.with_centre(
                solver(tensor, pair.message, a.message, b.message, weights)
            )
        return pair

    def improve_alone(self, tensor: Array, messages: Sequence[Vectors]) -> Array:
        c, a, b = messages
        for _ in range(self.updates):
            tensor = self.solver(tensor, c, a, b, self.batch.weights)
        return tensor

    def pointwise(self, pair: Pair) -> Array:
        """Each row's ``log(p(a, b) / (p(a) * p(b)))`` across the pair's bond."""
        rows = pair.centre.matrix
        down = kernels.message(pair.centre.tensor, *inputs(pair.centre))
        return kernels.pointwise_information(
            pair.message.array, down, rows.conj() @ rows.T
        )

    def bmi(self, pair: Pair) -> float:
        return float((self.batch.weights * self.pointwise(pair)).sum())

    def nll(self, pair: Pair) -> float:
        assert self.batch.keep_scales
        tensor, a, b = pair.centre
        amplitudes = kernels.amplitude(tensor, pair.message.array, *inputs(pair.centre))
        scale = sum(m.log_scale for m in (pair.message, a.message, b.message))
        return -2 * (
            float(self.batch.weights @ ar.do("log", abs(amplitudes) + TINY)) + scale
        )


def inputs(half: Half) -> tuple[Array, Array]:
    """The rows' vectors on the two branches of ``half``."""
    return half.a.message.array, half.b.message.array
