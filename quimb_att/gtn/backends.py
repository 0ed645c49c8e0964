"""Optional backends, and the few operations that autoray does not translate."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import autoray as ar
import numpy as np

Array = Any
"""An array of NumPy, torch or jax, which share no base class."""
Params = dict[str, Array]
Scaled = tuple[Array, Array]
"""``(m, s)`` for ``m * exp(s)``, with one ``s`` a row, so that nothing overflows."""

_EXTRAS = {"optax": "jax"}


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        extra = _EXTRAS.get(package, package)
        raise ImportError(
            f"{purpose} needs {package}: pip install 'quimb-att[{extra}]'"
        ) from error


def constant(array: np.ndarray, like: Array) -> Array:
    """A NumPy array with the backend, device and dtype of ``like``."""
    if ar.infer_backend(like) == "torch":
        return ar.do(
            "tensor", array, dtype=like.dtype, device=like.device, like="torch"
        )
    return ar.do("asarray", array, dtype=like.dtype, like=ar.infer_backend(like))


@contextlib.contextmanager
def full_precision(like: Array) -> Iterator[None]:
    """Keep TF32 and bfloat16, with 10 and 7 bits, out of float32 products."""
    with contextlib.ExitStack() as stack:
        if (backend := ar.infer_backend(like)) == "jax":
            stack.enter_context(
                require("jax", "jax").default_matmul_precision("highest")
            )
        elif backend == "torch":
            to = require("torch", "torch").backends
            full: list[object]
            owners, name, full = [to.cuda.matmul, to.cudnn], "allow_tf32", [False]
            if hasattr(to, "fp32_precision"):
                owners = [
                    to.cuda.matmul,
                    to.cudnn.conv,
                    to.mkldnn.matmul,
                    to.mkldnn.conv,
                ]
                name, full = "fp32_precision", ["ieee", "none"]
            for owner in owners:
                if (before := getattr(owner, name)) not in full:
                    stack.callback(setattr, owner, name, before)
                    setattr(owner, name, full[0])
        yield


def pad_ones(vectors: Array) -> Array:
    """Put the constant component before ``(sites, dim, rows)`` vectors."""
    xp = ar.get_namespace(vectors)
    return xp.concatenate([xp.ones_like(vectors[:, :1]), vectors], axis=1)


def take(array: Array, indices: Array) -> Array:
    """``array[indices]``, by the route whose gradient is fast in torch."""
    if ar.infer_backend(array) != "torch":
        return array[indices]
    flat = ar.do("asarray", indices, device=array.device, like="torch").reshape(-1)
    return array.index_select(0, flat).reshape(*indices.shape, *array.shape[1:])


def softplus(x: Array) -> Array:
    """``log(1 + exp(x))`` without overflow."""
    if ar.infer_backend(x) == "torch":
        return ar.do("nn.functional.softplus", x, threshold=40)
    return ar.do("logaddexp", x, 0.0)


def convolve(images: Array, kernel: Array, bias: Array, pool: tuple[int, int]) -> Array:
    """Convolve with zero padding, take the maximum over windows, and rectify.

    ``images`` is ``(rows, height, width, channels)``, and ``kernel`` is
    ``(height, width, channels, outputs)`` with odd sides.
    """
    tall, wide = kernel.shape[:2]
    if ar.infer_backend(images) == "torch":
        nn = require("torch.nn.functional", "A torch convolution")
        last = require("torch", "A torch convolution").channels_last
        out = nn.conv2d(
            images.permute(0, 3, 1, 2).contiguous(memory_format=last),
            kernel.permute(3, 2, 0, 1).contiguous(memory_format=last),
            bias,
            padding=(tall // 2, wide // 2),
        )
        return nn.max_pool2d(out, pool).relu().permute(0, 2, 3, 1)
    xp = ar.get_namespace(images)
    rows, height, width, _ = images.shape
    padded = xp.pad(images, [(0, 0), (tall // 2,) * 2, (wide // 2,) * 2, (0, 0)])
    height, width = height // pool[0], width // pool[1]
    windows = [
        padded[:, i : i + height * pool[0], j : j + width * pool[1]]
        for i, j in np.ndindex(tall, wide)
    ]
    kernel = kernel.reshape(-1, len(bias))
    out = xp.concatenate(windows, axis=3).reshape(-1, len(kernel)) @ kernel
    out = out.reshape(rows, height, pool[0], width, pool[1], len(bias))
    return xp.maximum(xp.max(out, axis=(2, 4)) + bias, 0)
