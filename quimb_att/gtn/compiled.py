"""The sweep along strings and its gradient, compiled for CPU arrays.

Rows go through in blocks that fit the first cache. Each site is then one small
matrix product, ``weights @ (features (x) message)``, with rows contiguous.
The arguments are those of :func:`quimb_att.gtn.sweep.sweep`. Within a block,
``message`` is ``(bond, block)``, ``local`` is ``(dim, block)``, and ``joint``, their
outer product, is ``(dim * bond, block)``. ``d_x`` is the loss's derivative by ``x``.
"""

import functools

import numba
import numpy as np

from ..kernels.compiling import vectorised
from ..kernels.threads import map_threads, serial_blas

RESCALE_EVERY = 8
TINY = 1e-30
_BLOCK = 128
_LANES = 16
# Gradients this far below the largest are zeroed: subnormal floats are slow.
_NEGLIGIBLE = 1e-14
# Below this many multiplications a thread costs more than it saves.
_WORTH_A_THREAD = 5e6
_THREADS: int = numba.config.NUMBA_NUM_THREADS


@vectorised
def _load(out: np.ndarray, features: np.ndarray, keep: np.ndarray, first: int) -> None:
    """Copy a block of one site's features, zeroed where its tensor is dropped."""
    kept = keep[first : first + out.shape[1]]
    for k in range(out.shape[0]):
        source = features[k, first : first + out.shape[1]]
        for r in range(source.size):
            out[k, r] = source[r] * kept[r]


@vectorised
def _outer(out: np.ndarray, features: np.ndarray, message: np.ndarray) -> None:
    bond, block = message.shape
    for k in range(features.shape[0]):
        for i in range(bond):
            for r in range(block):
                out[k * bond + i, r] = features[k, r] * message[i, r]


@vectorised
def _scale_rows(message: np.ndarray, scale: np.ndarray) -> None:
    for i in range(message.shape[0]):
        for r in range(message.shape[1]):
            message[i, r] *= scale[r]


@vectorised
def _rescale(
    message: np.ndarray, scale: np.ndarray, pending: np.ndarray, log_scale: np.ndarray
) -> None:
    """Divide each row by its 1-norm, and leave the reciprocal in ``scale``.

    The norms so far are ``pending * exp(log_scale)``, which takes few slow logs.
    """
    scale[:] = TINY
    for i in range(message.shape[0]):
        for r in range(scale.size):
            scale[r] += abs(message[i, r])
    for r in range(scale.size):
        pending[r] *= scale[r]
        scale[r] = 1 / scale[r]
    for r in range(log_scale.size):
        if not 1e-100 < pending[r] < 1e100:
            log_scale[r] += np.log(pending[r])
            pending[r] = 1.0
    _scale_rows(message, scale)


@vectorised
def _forward(
    strings: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    order: np.ndarray,
    keep: np.ndarray,
    messages: np.ndarray,
    scales: np.ndarray,
    ends: np.ndarray,
    log_scales: np.ndarray,
) -> None:
    """``message += weights[s, step] @ joint``, along each string ``s``.

    For a gradient, ``messages`` is ``(strings, blocks, length + 1, bond, block)``.
    Otherwise it is ``(strings, 1, 2, bond, block)``, and its slots are reused.
    """
    slots, bond, block = messages.shape[2:]
    local = np.zeros((features.shape[1], block), weights.dtype)
    joint = np.empty((weights.shape[3], block), weights.dtype)
    pending = np.empty(block)
    for s in strings:
        for first in range(0, features.shape[2], block):
            trail = messages[s, first // block % messages.shape[1]]
            shrink = scales[s, first // block % messages.shape[1]]
            log_scale = log_scales[s, first : first + block]
            message = trail[0]
            message[:] = 0
            message[0] = 1
            pending[:] = 1.0
            for step in range(order.shape[1]):
                _load(local, features[order[s, step]], keep[s, step], first)
                _outer(joint, local, message)
                following = trail[(step + 1) % slots]
                np.dot(weights[s, step], joint, following)
                for i in range(bond):
                    for r in range(block):
                        following[i, r] += message[i, r]
                message = following
                if (step + 1) % RESCALE_EVERY == 0:
                    scale = shrink[step // RESCALE_EVERY]
                    _rescale(message, scale, pending, log_scale)
            for r in range(log_scale.size):
                log_scale[r] += np.log(pending[r])
                for i in range(bond):
                    ends[s, i, first + r] = message[i, r]


@vectorised
def _add_feature_gradient(
    out: np.ndarray,
    d_joint: np.ndarray,
    message: np.ndarray,
    keep: np.ndarray,
    first: int,
) -> None:
    bond, block = message.shape
    kept = keep[first : first + block]
    for k in range(out.shape[0]):
        target = out[k, first : first + block]
        for i in range(bond):
            for r in range(target.size):
                target[r] += d_joint[k * bond + i, r] * message[i, r] * kept[r]


@vectorised
def _backward(
    strings: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    order: np.ndarray,
    keep: np.ndarray,
    messages: np.ndarray,
    scales: np.ndarray,
    d_ends: np.ndarray,
    d_weights: np.ndarray,
    d_features: np.ndarray,
) -> None:
    """Run `_forward` in reverse, filling ``d_weights`` and any ``d_features``."""
    bond, block = messages.shape[3:]
    local = np.zeros((features.shape[1], block), weights.dtype)
    joint = np.empty((weights.shape[3], block), weights.dtype)
    d_message = np.empty((bond, block), weights.dtype)
    d_block = np.empty((bond, weights.shape[3]), weights.dtype)
    for s in strings:
        for first in range(0, features.shape[2], block):
            d_message[:] = 0
            d_end = d_ends[s, :, first : first + block]
            d_message[:, : d_end.shape[1]] = d_end
            for step in range(order.shape[1] - 1, -1, -1):
                if (step + 1) % RESCALE_EVERY == 0:
                    scale = scales[s, first // block, step // RESCALE_EVERY]
                    _scale_rows(d_message, scale)
                site, kept = order[s, step], keep[s, step]
                message = messages[s, first // block, step]
                _load(local, features[site], kept, first)
                _outer(joint, local, message)
                if first:
                    np.dot(d_message, joint.T, d_block)
                    for i in range(bond):
                        for j in range(d_block.shape[1]):
                            d_weights[s, step, i, j] += d_block[i, j]
                else:
                    np.dot(d_message, joint.T, d_weights[s, step])
                np.dot(weights[s, step].T, d_message, joint)
                if d_features.size:
                    _add_feature_gradient(d_features[site], joint, message, kept, first)
                for k in range(local.shape[0]):
                    for i in range(bond):
                        for r in range(block):
                            d_message[i, r] += local[k, r] * joint[k * bond + i, r]


class Sweep:
    """One sweep over NumPy arrays, with what its gradient needs if ``record``."""

    def __init__(
        self,
        weights: np.ndarray,
        features: np.ndarray,
        order: np.ndarray,
        keep: np.ndarray,
        *,
        record: bool = False,
        threads: int = _THREADS,
    ) -> None:
        count, length, bond = weights.shape[:3]
        rows, dtype = features.shape[2], weights.dtype
        blocks = max(-(-rows // _BLOCK), 1)
        block = max(-(-rows // (blocks * _LANES)), 1) * _LANES
        kept = (count, blocks, length + 1) if record else (count, 1, 2)
        self._arrays = (
            np.ascontiguousarray(weights),
            np.ascontiguousarray(features, dtype),
            np.ascontiguousarray(order),
            np.ascontiguousarray(np.broadcast_to(keep, (count, length, rows))),
            np.empty((*kept, bond, block), dtype),
            np.empty((*kept[:2], length // RESCALE_EVERY, block), dtype),
        )
        if weights.size * rows < _WORTH_A_THREAD:
            threads = 1
        self._shares = np.array_split(np.arange(count), min(threads, count))
        self.ends = np.empty((count, bond, rows), dtype)
        self.log_scales = np.zeros((count, rows), dtype)
        arrays = (*self._arrays, self.ends, self.log_scales)
        with serial_blas():
            map_threads(lambda strings: _forward(strings, *arrays), self._shares)

    def gradients(
        self, d_ends: np.ndarray, of_features: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradients of the weights and features, given that of ``ends``."""
        weights, features = self._arrays[:2]
        size = np.abs(d_ends)
        small = size < _NEGLIGIBLE * size.max(initial=TINY / _NEGLIGIBLE)
        d_ends = np.ascontiguousarray(np.where(small, 0, d_ends))
        d_weights = (np.empty_like if d_ends.size else np.zeros_like)(weights)

        def job(strings: np.ndarray) -> np.ndarray:
            shape = features.shape if of_features else (0, 0, 0)
            d_features = np.zeros(shape, weights.dtype)
            _backward(strings, *self._arrays, d_ends, d_weights, d_features)
            return d_features

        with serial_blas():
            d_features = functools.reduce(np.add, map_threads(job, self._shares))
        return d_weights, d_features if of_features else None
