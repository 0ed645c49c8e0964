"""Differentiable log-probabilities, on a schedule of batched contractions.

Every tensor and message is divided by its largest entry. That entry is held
constant under differentiation, which is exact because the result is
homogeneous in it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import autoray as ar
import numpy as np

from ..data import MISSING
from ..tree.network import to_backend
from .levels import Family, Schedule, Stage

_NO_SITE = -2


class _Ascent:
    """One evaluation on one backend.

    A message is ``(slots, bond, rows)`` for amplitudes, and
    ``(slots, rows, bond, bond)`` where ket and bra are contracted together.
    """

    def __init__(self, plan: Schedule, arrays: Sequence[Any], backend: str) -> None:
        self.plan, self.backend = plan, backend
        self.xp = ar.get_namespace(like=backend)
        self.like = arrays[0]
        self.dtype = np.result_type(
            np.float32, *set(map(ar.get_dtype_name, arrays))
        ).name
        identity = self.constant(np.eye(plan.middle_size, dtype=self.dtype)[None])
        tables = [self.table(family, [*arrays, identity]) for family in plan.families]
        self.tensors = [
            {family: next(tables[family]) for family in stage.inputs}
            for stage in plan.stages
        ]

    def constant(self, array: np.ndarray) -> Any:
        if self.backend == "torch":
            return to_backend(array, self.like)
        return self.xp.asarray(array) if self.backend == "jax" else array

    def take(self, array: Any, rows: Any) -> Any:
        # In torch, the gradient of plain indexing is several times slower.
        return array.index_select(0, rows) if self.backend == "torch" else array[rows]

    def resize(self, array: Any, shape: Sequence[int], before: int = 0) -> Any:
        """Cut or pad with zeros to ``shape``, after ``before`` leading zeros."""
        if any(old > new for old, new in zip(array.shape, shape, strict=True)):
            array = array[tuple(map(slice, shape))]
        widths = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
        widths[0] = (before, widths[0][1] - before)
        if not any(map(any, widths)):
            return array
        return self.xp.pad(array, tuple(widths), mode="constant")

    def join(self, arrays: list[Any]) -> Any:
        return arrays[0] if len(arrays) == 1 else self.xp.concatenate(arrays, axis=0)

    def rescale(self, array: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
        xp = self.xp
        scale = xp.amax(xp.abs(xp.stop_gradient(array)), axes, keepdims=True)
        scale = scale + (scale == 0)
        return array * (1 / scale), scale

    def table(self, family: Family, arrays: Sequence[Any]) -> Any:
        """An iterator over one family's tensors, a stage at a time."""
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

    def leaves(self, codes: Any, size: int, doubled: bool) -> Any:
        """The messages of sites in the states ``codes``, shaped ``(width, rows)``."""
        xp = self.xp
        states = self.constant(np.arange(size, dtype=np.int32))
        if not doubled:
            return xp.astype(codes[:, None, :] == states[:, None], self.dtype)
        codes = codes[:, :, None, None]
        allowed = (codes == states) | (codes == MISSING)
        return xp.astype(allowed & (states[:, None] == states), self.dtype)

    def contract(self, tensors: Any, left: Any, right: Any, doubled: bool) -> Any:
        xp = self.xp
        width, a, b, c = tensors.shape
        flat = xp.reshape(tensors, (width, a, b * c))
        if not doubled:
            pairs = left[:, :, None, :] * right[:, None, :, :]
            return xp.matmul(flat, xp.reshape(pairs, (width, b * c, -1)))
        ket = xp.matmul(xp.reshape(tensors, (width, 1, a * b, c)), right)
        ket = xp.reshape(ket, (width, -1, a, b, c))
        ket = xp.matmul(xp.swapaxes(left, 2, 3)[:, :, None], ket)
        ket = xp.reshape(ket, (width, -1, b * c))
        both = xp.matmul(ket, xp.swapaxes(xp.conj(flat), 1, 2))
        return xp.reshape(both, (width, -1, a, a))

    def level(
        self,
        stage: Stage,
        codes: Any,
        doubled: bool,
        pool: Any,
        batches: dict[int, Any],
    ) -> tuple[Any, Any]:
        """The next pool, and the log of the scale that each row lost."""
        xp, rows = self.xp, codes.shape[1]

        def shape(slots: int, size: int) -> tuple[int, ...]:
            return (slots, rows, size, size) if doubled else (slots, size, rows)

        outputs = []
        for family, (tensors, inputs) in batches.items():
            width = tensors.shape[0]
            sides = []
            for side, size in enumerate(tensors.shape[2:]):
                from_pool, from_sites = stage.sources[family][side]
                terms = []
                if from_pool:
                    below = self.take(pool, inputs[side, 0])
                    terms.append(self.resize(below, shape(width, size)))
                if from_sites:
                    states = self.take(codes, inputs[side, 1])
                    terms.append(self.leaves(states, size, doubled))
                sides.append(sum(terms[1:], terms[0]))
            messages = self.contract(tensors, sides[0], sides[1], doubled)
            outputs.append(self.resize(messages, shape(width, self.plan.bond)))
        messages, scales = self.rescale(self.join(outputs), (2, 3) if doubled else (1,))
        pool = self.resize(messages, shape(stage.slots, self.plan.bond), before=1)
        return pool, xp.reshape(xp.sum(xp.log(scales), axis=0), (rows,))

    def log_weights(self, codes: Any, doubled: bool) -> Any:
        """Each row's squared amplitude, summed over its missing cells, as a log."""
        xp, rows, bond = self.xp, codes.shape[1], self.plan.bond
        shape = (rows, bond, bond) if doubled else (bond, rows)
        pool = self.constant(np.zeros((1, *shape), self.dtype))
        logs = []
        for stage, tensors in zip(self.plan.stages, self.tensors, strict=True):
            level = functools.partial(self.level, stage, codes, doubled)
            if stage.levels == 1:
                batches = {
                    f: (t, self.constant(stage.inputs[f][0]))
                    for f, t in tensors.items()
                }
                pool, log = level(pool, batches)
                logs.append(log[None])
            else:
                batches = {
                    f: (
                        xp.reshape(t, (stage.levels, -1, *t.shape[1:])),
                        stage.inputs[f],
                    )
                    for f, t in tensors.items()
                }
                pool = self.resize(pool, (stage.slots, *shape))
                # Recomputing a level is cheaper than storing and compiling its parts.
                jax = sys.modules["jax"]
                level = jax.checkpoint(level, prevent_cse=False)
                pool, log = jax.lax.scan(level, pool, batches)
                logs.append(log)
        slot = self.plan.top_slot
        top = pool[slot, :, 0, 0] if doubled else pool[slot, 0]
        log = xp.log(xp.abs(top)) + xp.sum(self.join(logs), axis=0)
        return log if doubled else 2 * log


def _log_probs(
    plan: Schedule, backend: str, missing: bool, arrays: Sequence[Any], codes: Any
) -> Any:
    ascent = _Ascent(plan, arrays, backend)
    xp = ascent.xp
    rows, n = codes.shape
    # Row 0 is no site, and the last two rows stand in for sites of size one.
    blank = ascent.constant(np.full((1, rows), _NO_SITE, np.int32))
    codes = xp.concatenate([blank, codes.T, 0 * blank, 0 * blank], axis=0)
    unobserved = np.full((n + 3, 1), MISSING, np.int32)
    unobserved[0] = _NO_SITE
    log_norm = ascent.log_weights(ascent.constant(unobserved), doubled=True)
    return ascent.log_weights(codes, doubled=missing) - log_norm


@functools.lru_cache(maxsize=16)
def log_prob_function(
    plan: Schedule, backend: str, missing: bool
) -> Callable[..., Any]:
    """A function from a tree's arrays and ``(rows, sites)`` states to log p."""
    function = functools.partial(_log_probs, plan, backend, missing)
    return sys.modules["jax"].jit(function) if backend == "jax" else function
