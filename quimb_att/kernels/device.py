"""Where an array lives, and so which kind of kernel it takes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import autoray as ar
import numpy as np

from .compiling import COMPILED
from .device_array import DeviceArray, sent

DEVICE_TYPES = {"cuda"}
"""Trees on any other device, which may lack doubles, are worked on by the CPU."""


def on_device(array: Any) -> bool:
    return type(array) is DeviceArray


def to_host(array: Any) -> np.ndarray:
    """Any backend's array as a NumPy array, cut off from autodiff."""
    if type(array) is np.ndarray:
        return array
    if on_device(array):
        array = array.tensor
    if ar.infer_backend(array) == "torch":
        return array.numpy(force=True)
    return np.asarray(ar.to_numpy(array))


def all_to_host(arrays: Sequence[Any]) -> list[np.ndarray]:
    """Arrays of one dtype, in a single transfer."""
    if not any(map(on_device, arrays)):
        return list(arrays)
    flat = to_host(np.concatenate([array.ravel() for array in arrays]))
    ends = np.cumsum([np.prod(array.shape, dtype=int) for array in arrays])
    parts = np.split(flat, ends[:-1])
    return [part.reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]


def _on_gpu(array: Any) -> bool:
    return ar.infer_backend(array) == "torch" and array.device.type in DEVICE_TYPES


def resident(arrays: Sequence[Any]) -> list[Any]:
    """Any backend's arrays as the algorithms take them: all on a GPU, or none."""
    if all(map(_on_gpu, arrays)):
        return [DeviceArray(array.detach().resolve_conj()) for array in arrays]
    return list(map(to_host, arrays))


def beside(array: Any, like: Any) -> Any:
    """``array`` where ``like`` is."""
    return DeviceArray(sent(array, like.tensor.device)) if on_device(like) else array


def contiguous(array: Any) -> Any:
    if on_device(array):
        return DeviceArray(array.tensor.contiguous())
    return np.ascontiguousarray(array)


def twinned(twin: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorate a compiled kernel, to call ``twin`` on a device or with no JIT."""

    def decorate(kernel: Any) -> Any:
        if not COMPILED:
            return twin

        @functools.wraps(kernel, updated=())
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            for arg in args:
                if type(arg) is DeviceArray:
                    return twin(*args, **kwargs)
            return kernel(*args, **kwargs)

        return dispatch

    return decorate
