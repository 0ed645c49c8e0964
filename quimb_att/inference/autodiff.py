"""Differentiable log-probabilities, on a schedule of batched contractions.

Every tensor and message is divided by its largest entry. That entry is held
constant under differentiation, which is exact because the result is
homogeneous in it.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, full_precision, to_backend
from ..data import MISSING
from .batching import SPARE_SITES, Family, Folds, Schedule, Stage
from .folds import Shape

_NO_SITE = -2


class Tables(NamedTuple):
    """The rows of all the sites' tables as ``entries``, padded with zeros.

    By site from 1, ``starts`` has where its own begin. A one-hot site has 0, and that
    row is zero.
    """

    entries: Array
    starts: Array

    @classmethod
    def of(cls, bases: Mapping[int, np.ndarray], n_sites: int) -> Tables:
        size = max(table.shape[1] for table in bases.values())
        parts = [np.pad(t, ((0, 0), (0, size - t.shape[1]))) for t in bases.values()]
        starts = np.zeros(1 + n_sites + SPARE_SITES, np.int32)
        starts[1:][list(bases)] = np.cumsum([1, *map(len, parts[:-1])])
        return cls(np.concatenate([np.zeros((1, size)), *parts]), starts)


class _Pass:
    """One evaluation on one backend.

    A message is ``(slots, bond, rows)`` for amplitudes, and
    ``(slots, rows, bond, bond)`` where ket and bra are contracted together.
    There a one-hot site's is diagonal, and is kept as ``(slots, rows, 1, size)``.
    """

    def __init__(
        self,
        plan: Schedule,
        arrays: Sequence[Array],
        backend: str,
        tables: Tables | None,
    ) -> None:
        self.plan, self.backend, self.tables = plan, backend, tables
        self.xp = ar.get_namespace(like=backend)
        self.like = arrays[0]
        self.dtype = np.result_type(
            np.float32, *set(map(ar.get_dtype_name, arrays))
        ).name
        self.tiny = float(np.finfo(self.dtype).tiny)
        self.log_gains: Array | None = None
        identity = self.constant(np.eye(plan.middle_size, dtype=self.dtype)[None])
        arrays = [*arrays, identity]
        if plan.folds:
            folded, self.log_peaks = self.fold(plan.folds, arrays)
            for node, tensor in zip(plan.folds.nodes, folded, strict=True):
                arrays[node] = tensor
        stacks = [self.table(family, arrays) for family in plan.families]
        self.tensors = [
            {family: next(stacks[family]) for family in stage.inputs}
            for stage in plan.stages
        ]
        self.inputs = [
            {
                f: self.constant(i[0] if s.levels == 1 else i)
                for f, i in s.inputs.items()
            }
            for s in plan.stages
        ]

    def constant(self, array: np.ndarray) -> Array:
        if self.backend == "torch":
            return to_backend(array, self.like)
        return self.xp.asarray(array) if self.backend == "jax" else array

    def take(self, array: Any, rows: Array) -> Array:
        # In torch, the gradient of plain indexing is several times slower.
        return array.index_select(0, rows) if self.backend == "torch" else array[rows]

    def resize(self, array: Array, shape: Shape, before: int = 0) -> Array:
        """Cut or pad with zeros to ``shape``, after ``before`` leading zeros."""
        if array.shape == shape:
            return array
        if any(old > new for old, new in zip(array.shape, shape, strict=True)):
            array = array[tuple(map(slice, shape))]
        widths = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
        widths[0] = (before, widths[0][1] - before)
        if not any(map(any, widths)):
            return array
        return self.xp.pad(array, tuple(widths), mode="constant")

    def join(self, arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else self.xp.concatenate(arrays, axis=0)

    def rescale(self, array: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
        xp = self.xp
        scale = xp.amax(xp.abs(xp.stop_gradient(array)), axes, keepdims=True)
        scale = scale + (scale < self.tiny)
        return array * (1 / scale), scale

    def table(self, family: Family, arrays: Sequence[Array]) -> Iterator[Array]:
        """One family's tensors, a stage at a time."""
        xp = self.xp
        stacks = []
        for nodes, shape, axes in family.stacks:
            members = [arrays[node] for node in nodes]
            members = [m if m.ndim == 3 else xp.reshape(m, shape) for m in members]
            stack = xp.reshape(xp.concatenate(members, axis=0), (len(nodes), *shape))
            stack = xp.transpose(stack, (0, *(1 + axis for axis in axes)))
            stacks.append(self.resize(stack, (len(nodes), *family.shape)))
        table = self.join(stacks)
        if ar.get_dtype_name(table) != self.dtype:
            table = xp.astype(table, self.dtype)
        table = self.rescale(table, (1, 2, 3))[0]
        table = self.take(table, self.constant(family.order))
        parts = xp.split(table, family.splits) if family.splits else [table]
        return (parts[stage] for stage in range(len(family.splits) + 1))

    def fold(self, folds: Folds, arrays: Sequence[Array]) -> tuple[Array, Array]:
        """The folds' tensors, and the log of the scale taken from each link's states.

        With one scale a link, a fold's entries for a rare row would underflow.
        """
        xp, (length, count) = self.xp, folds.sites.shape
        bond, size, _ = folds.links.shape
        links, peaks = self.rescale(next(self.table(folds.links, arrays)), (1, 3))
        product, *rest = xp.reshape(links, (length, count, bond, size * bond))
        for link in rest:
            product = xp.matmul(xp.reshape(product, (count, -1, bond)), link)
        log_peaks = xp.reshape(xp.log(peaks), (length, count, size))
        return xp.reshape(product, (count, bond, -1, bond)), log_peaks

    def join_sites(self, folds: Folds, codes: Array) -> tuple[Array, Array]:
        """``codes`` and the folds' joint states, and each row's lost log-amplitude.

        It also sets ``log_gains``, which give the lost scales back to the norm.
        """
        xp, (length, count, size) = self.xp, self.log_peaks.shape
        own = self.take(codes, self.constant(folds.sites.ravel()))
        own = xp.reshape(own, (length, count, -1))
        matches = kernels.one_hot(own, size, self.log_peaks)
        lost = xp.sum(matches * self.log_peaks[..., None], axis=(0, 1, 2))
        joint, logs = own[0], self.log_peaks[0]
        for states, peaks in zip(own[1:], self.log_peaks[1:], strict=True):
            joint = size * joint + states
            logs = xp.reshape(logs[:, :, None] + peaks[:, None], (count, -1))
        joint = xp.where(xp.sum(matches, axis=(0, 2)) == length, joint, _NO_SITE)
        shape = (len(codes) + count, size**length)
        self.log_gains = self.resize(2 * logs, shape, before=len(codes))
        return self.join([codes, joint]), lost

    def vectors(self, codes: Array, starts: Array, size: int, doubled: bool) -> Array:
        """As `leaves`, where some sites have tables that begin at ``starts``."""
        assert self.tables is not None
        xp, like, smooth = self.xp, np.empty(0, self.dtype), starts[:, None] > 0
        places = xp.reshape((starts[:, None] + codes) * (smooth & (codes >= 0)), (-1,))
        found = xp.reshape(self.take(self.tables.entries, places), (*codes.shape, -1))
        found = xp.astype(self.resize(found, (*codes.shape, size)), self.dtype)
        one_hot = kernels.one_hot(xp.where(smooth, _NO_SITE, codes), size, like)
        vectors = xp.swapaxes(found, 1, 2) + one_hot
        if not doubled:
            return vectors
        vectors, identity = xp.swapaxes(vectors, 1, 2), np.eye(size, dtype=bool)
        holes = (codes == MISSING)[:, :, None, None] & self.constant(identity)
        return vectors[..., None] * xp.conj(vectors)[:, :, None] + holes

    def leaves(self, codes: Array, sites: Array, size: int, doubled: bool) -> Array:
        """The messages of ``sites``, in the states ``codes``."""
        xp, like = self.xp, np.empty(0, self.dtype)
        own = self.take(codes, sites)
        if self.tables is not None:
            return self.vectors(
                own, self.take(self.tables.starts, sites), size, doubled
            )
        weights = kernels.one_hot(own, size, like, doubled)
        if not doubled:
            return weights
        weights = xp.swapaxes(weights, 1, 2)[:, :, None]
        if self.log_gains is not None:
            logs = self.resize(self.take(self.log_gains, sites), (len(sites), size))
            weights = weights * xp.exp(logs)[:, None, None]
        return weights

    def contract(
        self, tensors: Array, left: Array, right: Array, doubled: bool
    ) -> Array:
        xp = self.xp
        width, a, b, c = tensors.shape
        if not doubled and b > 2 * a:
            # A wide side goes first, which keeps the intermediate small.
            flat = xp.reshape(xp.swapaxes(tensors, 2, 3), (width, a * c, b))
            matrices = xp.reshape(xp.matmul(flat, left), (width, a, c, -1))
            return xp.sum(matrices * right[:, None], axis=2)
        flat = xp.reshape(tensors, (width, a, b * c))
        if not doubled:
            pairs = left[:, :, None, :] * right[:, None, :, :]
            return xp.matmul(flat, xp.reshape(pairs, (width, b * c, -1)))
        ket = xp.reshape(tensors, (width, 1, a * b, c))
        ket = ket * right if right.shape[2] == 1 else xp.matmul(ket, right)
        ket = xp.reshape(ket, (width, -1, a, b, c))
        left = xp.swapaxes(left, 2, 3)[:, :, None]
        ket = left * ket if left.shape[4] == 1 else xp.matmul(left, ket)
        ket = xp.reshape(ket, (width, -1, b * c))
        both = xp.matmul(ket, xp.swapaxes(xp.conj(flat), 1, 2))
        return xp.reshape(both, (width, -1, a, a))

    def level(
        self,
        stage: Stage,
        codes: Array,
        doubled: bool,
        pool: Array,
        batches: dict[int, tuple[Array, Array]],
    ) -> tuple[Array, Array]:
        """The next pool, and the log of the scale that each row lost."""
        xp, rows = self.xp, codes.shape[1]

        def shape(slots: int, size: int) -> tuple[int, ...]:
            return (slots, rows, size, size) if doubled else (slots, size, rows)

        if not stage.direct:
            pool = self.resize(pool, (1 + len(pool), *pool.shape[1:]), before=1)
        outputs = []
        for family, (tensors, inputs) in batches.items():
            width = tensors.shape[0]
            sides = []
            for side, size in enumerate(tensors.shape[2:]):
                from_pool, from_sites = stage.sources[family][side]
                if from_sites:
                    message = self.leaves(codes, inputs[side, 1], size, doubled)
                if from_pool:
                    below = pool if stage.direct else self.take(pool, inputs[side, 0])
                    below = self.resize(below, shape(width, size))
                    if from_sites and doubled and self.tables is None:
                        message = message * self.constant(np.eye(size, dtype=bool))
                    message = below + message if from_sites else below
                sides.append(message)
            messages = self.contract(tensors, sides[0], sides[1], doubled)
            outputs.append(self.resize(messages, shape(width, self.plan.bond)))
        messages, scales = self.rescale(self.join(outputs), (2, 3) if doubled else (1,))
        pool = self.resize(messages, shape(stage.slots, self.plan.bond))
        return pool, xp.reshape(xp.sum(xp.log(scales), axis=0), (rows,))

    def log_weights(self, codes: Array, doubled: bool) -> Array:
        """Each row's squared amplitude, summed over its missing cells, as a log."""
        xp, rows, bond = self.xp, codes.shape[1], self.plan.bond
        shape = (rows, bond, bond) if doubled else (bond, rows)
        pool = self.constant(np.zeros((1, *shape), self.dtype))
        logs = []
        stages = zip(self.plan.stages, self.tensors, self.inputs, strict=True)
        for stage, tensors, inputs in stages:
            level = functools.partial(self.level, stage, codes, doubled)
            if stage.levels == 1:
                pool, log = level(pool, {f: (t, inputs[f]) for f, t in tensors.items()})
                logs.append(log[None])
            else:
                batches = {
                    f: (xp.reshape(t, (stage.levels, -1, *t.shape[1:])), inputs[f])
                    for f, t in tensors.items()
                }
                pool = self.resize(pool, (stage.slots, *shape))
                # Recomputing a level is cheaper than storing and compiling its parts.
                jax = sys.modules["jax"]
                level = jax.checkpoint(level, prevent_cse=False)
                pool, log = jax.lax.scan(level, pool, batches)
                logs.append(log)
        slot = self.plan.top_slot - 1
        top = pool[slot, :, 0, 0] if doubled else pool[slot, 0]
        log = xp.log(xp.abs(top)) + xp.sum(self.join(logs), axis=0)
        return log if doubled else 2 * log


def _log_probs(
    plan: Schedule,
    backend: str,
    missing: bool,
    arrays: Sequence[Array],
    codes: Array,
    tables: Tables | None,
) -> Array:
    upwards = _Pass(plan, arrays, backend, tables)
    xp = upwards.xp
    blank = upwards.constant(np.full((1, len(codes)), _NO_SITE, np.int32))
    codes = xp.concatenate([blank, codes.T, *[0 * blank] * SPARE_SITES], axis=0)
    lost: Array | float = 0.0
    if plan.folds:
        codes, lost = upwards.join_sites(plan.folds, codes)
    unobserved = np.full((len(codes), 1), MISSING, np.int32)
    unobserved[0] = _NO_SITE
    log_norm = upwards.log_weights(upwards.constant(unobserved), doubled=True)
    return upwards.log_weights(codes, doubled=missing) + 2 * lost - log_norm


@functools.lru_cache(maxsize=16)
def log_prob_function(
    plan: Schedule, backend: str, missing: bool
) -> Callable[[Sequence[Array], Array, Tables | None], Array]:
    """A function from a tree's arrays and ``(rows, sites)`` states to log p."""

    def function(arrays: Sequence[Array], codes: Array, tables: Tables | None) -> Array:
        with full_precision(codes):
            return _log_probs(plan, backend, missing, arrays, codes, tables)

    return sys.modules["jax"].jit(function) if backend == "jax" else function
