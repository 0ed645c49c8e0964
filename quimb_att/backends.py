"""Arrays of NumPy, torch and jax: what autoray does not do for us."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import autoray as ar
import numpy as np
from numpy.typing import DTypeLike

type Array = np.ndarray
"""An array of any backend. It is typed as NumPy's, whose interface autoray gives it."""

DEVICE_TYPES = {"cuda"}
"""Trees on any other device, which may lack doubles, are worked on by the CPU."""

_NUMPY = (np.ndarray, np.generic)
_SINGLES = {np.dtype(np.float64): np.float32, np.dtype(np.complex128): np.complex64}


def on_host(array: object) -> bool:
    return isinstance(array, _NUMPY)


def dtype_of(array: Array) -> np.dtype:
    """The array's dtype, as NumPy names it."""
    return array.dtype if on_host(array) else np.dtype(ar.get_dtype_name(array))


def astype(array: Array, dtype: DTypeLike) -> Array:
    """The array in this dtype. It is copied only if that is another."""
    if on_host(array):
        return array.astype(dtype, copy=False)
    name = np.dtype(dtype).name
    return array if ar.get_dtype_name(array) == name else ar.astype(array, name)


def in_double(array: Array) -> Array:
    return astype(array, np.result_type(dtype_of(array), float))


def contiguous(array: Any) -> Array:
    if on_host(array):
        return np.ascontiguousarray(array)
    return array.contiguous() if hasattr(array, "contiguous") else array


def picked(array: Array, places: np.ndarray) -> Array:
    """The entries at these places of the last axis."""
    if on_host(array):
        return array.take(places, -1)
    return array[..., to_backend(places, array)]


def to_host(array: Any) -> np.ndarray:
    """Any backend's array as a NumPy array, cut off from autodiff."""
    if type(array) is np.ndarray:
        return array
    if ar.infer_backend(array) == "torch":
        return array.numpy(force=True)
    return np.asarray(ar.to_numpy(array))


def all_to_host(arrays: Sequence[Array]) -> list[np.ndarray]:
    """Arrays of one dtype and one device, in a single transfer."""
    if all(map(on_host, arrays)):
        return list(arrays)
    flat = to_host(ar.do("concatenate", [array.ravel() for array in arrays]))
    parts = np.split(flat, np.cumsum(list(map(ar.size, arrays)))[:-1])
    return [part.reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]


@functools.cache
def _has_doubles(device: object) -> bool:
    torch = sys.modules["torch"]
    try:
        torch.zeros((), dtype=torch.float64, device=device)
    except TypeError, RuntimeError:
        return False
    return True


def to_backend(array: Array, like: Any) -> Array:
    """A NumPy array on the backend and device of ``like``, in a precision it has.

    An array of another backend stays where it is.
    """
    if on_host(like) or not on_host(array):
        return array
    backend = ar.infer_backend(like)
    if backend == "jax":
        device = getattr(like, "device", None)
        return sys.modules["jax"].device_put(np.array(array), device)
    if backend != "torch":
        return array
    dtype = None if _has_doubles(like.device) else _SINGLES.get(array.dtype)
    copy = np.array(array, dtype, order="C")
    return sys.modules["torch"].from_numpy(copy).to(like.device)


def values_to_backend(values: Any, like: Any) -> Any:
    """As `to_backend` for a user's values, which stay as they are if one would change.

    By default jax has 32 bits, too few for a time stamp or a long id.
    """
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return values
    with np.errstate(over="ignore"):
        moved = to_backend(values, like)
    if dtype_of(moved) == values.dtype:
        return moved
    return moved if np.array_equal(to_host(moved), values, equal_nan=True) else values


def is_tracked(array: object) -> bool:
    """Whether torch, jax or autograd is recording what is computed from it."""
    backend = ar.infer_backend(array)
    if backend == "torch":
        return getattr(array, "requires_grad", False) and (
            sys.modules["torch"].is_grad_enabled()
        )
    if backend == "jax":
        return isinstance(array, sys.modules["jax"].core.Tracer)
    return backend == "autograd"


def hosted(arrays: Sequence[Array]) -> list[Array]:
    """A tree's arrays on NumPy."""
    return list(map(to_host, arrays))


def resident(arrays: Sequence[Any]) -> list[Array]:
    """A tree's arrays for work on rows: on their GPU if all are, or else on NumPy."""
    if all(
        ar.infer_backend(array) == "torch" and array.device.type in DEVICE_TYPES
        for array in arrays
    ):
        return [array.detach().resolve_conj() for array in arrays]
    return hosted(arrays)


def differentiable(arrays: Sequence[Array]) -> list[Array]:
    """A tree's arrays for vector algebra: on NumPy, unless that loses gradients."""
    like = next(filter(is_tracked, arrays), None)
    if like is None:
        return hosted(arrays)
    return [to_backend(array, like) for array in arrays]


@contextlib.contextmanager
def full_precision(like: Any) -> Iterator[None]:
    """Multiply matrices with all their digits on the backend of ``like``.

    TF32, which is jax's default on a GPU and an option in torch, keeps three.
    """
    backend = ar.infer_backend(like)
    with contextlib.ExitStack() as undo:
        if backend == "jax":
            undo.enter_context(sys.modules["jax"].default_matmul_precision("highest"))
        elif backend == "torch":
            torch = sys.modules["torch"]
            undo.enter_context(_without_tf32())
            if like.device.type in ("cpu", "cuda"):
                undo.enter_context(torch.autocast(like.device.type, enabled=False))
        yield


def process_wide(change: Callable[[], Callable[[], object]]) -> Callable[[], Any]:
    """A context manager that makes ``change``, which returns its own undoing.

    Threads may enter and leave in any order: the first in makes the change, and the
    last out undoes it.
    """
    lock = threading.Lock()
    undoings: list[Callable[[], object]] = []

    @contextlib.contextmanager
    def changed() -> Iterator[None]:
        with lock:
            undoings.append(change() if not undoings else lambda: None)
        try:
            yield
        finally:
            with lock:
                undoings.pop()()

    return changed


@process_wide
def _without_tf32() -> Callable[[], object]:
    torch = sys.modules["torch"]
    try:
        before = torch.get_float32_matmul_precision()
    except RuntimeError:
        # torch has a newer set of switches too, and refuses to mix the two.
        switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul

        def assign(*values: str) -> None:
            for switch, value in zip(switches, values, strict=True):
                switch.fp32_precision = value

        undo = functools.partial(assign, *(s.fp32_precision for s in switches))
        assign("ieee", "ieee")
        return undo
    if before == "highest":
        return lambda: None
    torch.set_float32_matmul_precision("highest")
    return functools.partial(torch.set_float32_matmul_precision, before)
