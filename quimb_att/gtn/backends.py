"""Optional backends, and the few operations that autoray does not translate."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import autoray as ar
import numpy as np

from ..backends import process_wide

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
        return sys.modules["torch"].tensor(array, dtype=like.dtype, device=like.device)
    return ar.do("asarray", array, dtype=like.dtype, like=ar.infer_backend(like))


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


@process_wide
def _cudnn_without_tf32() -> Callable[[], object]:
    """Convolutions have a switch of their own, which is on by default."""
    cudnn = sys.modules["torch"].backends.cudnn
    newer = hasattr(cudnn, "conv")
    switch = (cudnn.conv, "fp32_precision") if newer else (cudnn, "allow_tf32")
    undo = functools.partial(setattr, *switch, getattr(*switch))
    setattr(*switch, "ieee" if newer else False)
    return undo


def convolve(images: Array, kernel: Array, bias: Array, pool: tuple[int, int]) -> Array:
    """Convolve with zero padding, take the maximum over windows, and rectify.

    ``images`` is ``(rows, height, width, channels)``, and ``kernel`` is
    ``(height, width, channels, outputs)`` with odd sides.
    """
    tall, wide = kernel.shape[:2]
    if ar.infer_backend(images) == "torch":
        torch = sys.modules["torch"]
        nn, last = torch.nn.functional, torch.channels_last
        images = images.permute(0, 3, 1, 2).contiguous(memory_format=last)
        kernel = kernel.permute(3, 2, 0, 1).contiguous(memory_format=last)
        with _cudnn_without_tf32():
            out = nn.conv2d(images, kernel, bias, padding=(tall // 2, wide // 2))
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
