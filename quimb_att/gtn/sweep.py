"""Pass a message along many strings of matrices at once.

:func:`sweep_autoray` is the contraction, for every backend and device.
:func:`sweep` swaps in the compiled kernel for NumPy and CPU torch arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import autoray as ar
import numpy as np

from ..kernels.compiling import COMPILED
from .backends import Array, Scaled, constant, require, take
from .compiled import RESCALE_EVERY, TINY, Sweep


def normalise(vectors: Array) -> Scaled:
    """``(v / n, log n)`` with ``n = max|v|``, over ``dim`` of ``(count, dim, rows)``.

    Autodiff treats ``n`` as a constant. That is exact, because for a linear ``f``,
    ``f(v / n) * n`` does not depend on ``n``.
    """
    xp = ar.get_namespace(vectors)
    norms = xp.max(xp.abs(ar.stop_gradient(vectors)), axis=1) + TINY
    return vectors / norms[:, None], xp.log(norms)


def sweep_autoray(
    weights: Array, features: Array, order: np.ndarray, keep: np.ndarray
) -> Scaled:
    """:func:`sweep`, in operations that every backend can differentiate."""
    xp = ar.get_namespace(weights)
    count, _, bond, width = weights.shape
    rows = features.shape[2]

    def advance(message: Array, matrices: Array, local: Array) -> Array:
        joint = local[:, :, None] * message[:, None]
        return message + matrices @ joint.reshape(count, width, rows)

    kept = xp.swapaxes(constant(keep, features), 0, 1)[:, :, None]
    weights = xp.swapaxes(weights, 0, 1)
    message = constant(np.tile(np.eye(bond, 1), (count, 1, rows)), weights)
    log_scale = xp.zeros_like(message[:, 0])
    if ar.infer_backend(weights) == "jax":
        # Unrolled, a string of 784 sites would take minutes to compile.
        def scanned(state: Scaled, step: tuple[Array, ...]) -> tuple[Scaled, None]:
            matrices, sites, mask = step
            # Reading each step's features here keeps them in the cache.
            local = xp.asarray(features)[sites] * mask
            message, log_norm = normalise(advance(state[0], matrices, local))
            return (message, state[1] + log_norm), None

        scan = require("jax.lax", "A scan").scan
        return scan(scanned, (message, log_scale), (weights, order.T, kept))[0]
    steps = zip(weights, take(features, order.T) * kept, strict=True)
    for done, step in enumerate(steps, start=1):
        message = advance(message, *step)
        if done % RESCALE_EVERY == 0:
            message, log_norm = normalise(message)
            log_scale = log_scale + log_norm
    return message, log_scale


@functools.cache
def _torch_sweep() -> Callable[..., Scaled]:
    import torch

    class CompiledSweep(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, weights: Array, features: Array, *rest: Any) -> Scaled:
            order, keep, record = rest
            ctx.save_for_backward(weights, features)
            ctx.layout = order, keep
            ctx.sweep = Sweep(
                weights.detach().numpy(),
                features.detach().numpy(),
                order,
                keep,
                record=record,
                threads=torch.get_num_threads(),
            )
            log_scales = torch.from_numpy(ctx.sweep.log_scales)
            ctx.mark_non_differentiable(log_scales)
            return torch.from_numpy(ctx.sweep.ends), log_scales

        @staticmethod
        def backward(ctx: Any, d_ends: Array, _: Array) -> tuple[Array, ...]:
            inputs = ctx.saved_tensors
            if torch.is_grad_enabled():
                # Higher derivatives need a graph, which the kernel does not build.
                inputs = [t if t.requires_grad else t.detach() for t in inputs]
                inputs = [t.requires_grad_() for t in inputs]
                ends, logs = sweep_autoray(inputs[0], inputs[1], *ctx.layout)
                shift = logs - torch.from_numpy(ctx.sweep.log_scales)
                ends = ends * shift.exp()[:, None]
                grads = torch.autograd.grad(ends, inputs, d_ends, create_graph=True)
                return *grads, None, None, None
            arrays = ctx.sweep.gradients(d_ends.numpy(), ctx.needs_input_grad[1])
            found = [None if a is None else torch.from_numpy(a) for a in arrays]
            return *found, None, None, None

    def apply(weights: Array, features: Array, order: Array, keep: Array) -> Scaled:
        # torch.func's transforms wrap tensors that have no memory to hand over.
        if torch._C._are_functorch_transforms_active():
            return sweep_autoray(weights, features, order, keep)
        wanted = weights.requires_grad or features.requires_grad
        record = wanted and torch.is_grad_enabled()
        return CompiledSweep.apply(weights, features, order, keep, record)

    return apply


def sweep(
    weights: Array, features: Array, order: np.ndarray, keep: np.ndarray
) -> Scaled:
    """Multiply the first basis vector by each string's matrices in turn.

    The matrix of a step is ``identity + sum_k features[site, k] * weights[k]``.
    Staying near the identity keeps a long product stable under Adam's steps.

    Parameters
    ----------
    weights : array, shape (strings, length, bond, dim * bond)
    features : array, shape (sites, dim, rows)
    order : ndarray of int, shape (strings, length)
        The site that each step reads.
    keep : ndarray of bool, shape (strings, length, rows or 1)
        Where false, the step's matrix is the identity.

    Returns
    -------
    ends : array, shape (strings, bond, rows)
    log_scales : array, shape (strings, rows)
        The messages are ``ends * exp(log_scales)``.
    """
    backend = ar.infer_backend(weights)
    if COMPILED and ar.get_dtype_name(weights) in ("float32", "float64"):
        if backend == "numpy":
            done = Sweep(weights, features, order, keep)
            return done.ends, done.log_scales
        if backend == "torch" and weights.device.type == "cpu":
            return _torch_sweep()(weights, features, order, keep)
    return sweep_autoray(weights, features, order, keep)
