"""A GPU's torch tensors under NumPy's interface.

The algorithms above the kernels are written once, for NumPy. ``DeviceArray`` runs
them on a device through NumPy's dispatch protocols. NumPy operands are sent to the
device, and nothing comes back unless ``to_host`` or ``float`` asks for it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# NumPy's ufuncs that torch names differently, or has under another meaning.
_UFUNCS = {"conjugate": "conj_physical", "equal": "eq", "power": "pow"}
_UFUNCS |= {"invert": "bitwise_not"}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def _torch() -> Any:
    return sys.modules["torch"]


@functools.cache
def _numpy_dtype(dtype: Any) -> np.dtype:
    return np.dtype(str(dtype).removeprefix("torch."))


@functools.cache
def _torch_dtype(dtype: Any) -> Any:
    return getattr(_torch(), np.dtype(dtype).name)


def sent(array: Any, device: Any) -> Any:
    """Any operand as a torch tensor on ``device``."""
    if type(array) is DeviceArray:
        return array.tensor
    if np.ndim(array):
        return _torch().from_numpy(np.array(array, order="C")).to(device)
    dtype = _torch_dtype(np.result_type(array))
    return _torch().full((), np.asarray(array).item(), dtype=dtype, device=device)


def _promoted(*operands: Any) -> list[Any]:
    """The operands as tensors on one device, of the type that NumPy would give."""
    device = next(x.tensor.device for x in operands if type(x) is DeviceArray)
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
    return [sent(x, device).to(_torch_dtype(dtype)) for x in operands]


class DeviceArray(NDArrayOperatorsMixin):
    """The part of ``numpy.ndarray`` that this package uses, on a torch tensor."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("A device's array reaches NumPy only through to_host.")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None
    ) -> Any:
        if method != "__call__" or (out and type(out[0]) is not DeviceArray):
            return NotImplemented
        if ufunc is np.cbrt:
            return np.sign(self) * abs(self) ** (1 / 3)
        function = getattr(_torch(), _UFUNCS.get(ufunc.__name__, ufunc.__name__))
        result = function(*_promoted(*inputs))
        if out:
            out[0].tensor.copy_(result)
            return out[0]
        return DeviceArray(result)

    def __array_function__(
        self, function: Any, types: Any, args: Any, kwargs: Any
    ) -> Any:
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](*args, **kwargs)

    def _key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self._key, key))
        is_array = isinstance(key, np.ndarray | DeviceArray)
        return sent(key, self.tensor.device) if is_array else key

    def __getitem__(self, key: Any) -> DeviceArray:
        if isinstance(key, slice) and key == slice(None, None, -1):
            return DeviceArray(self.tensor.flip(0))
        return DeviceArray(self.tensor[self._key(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        tensor = self.tensor
        tensor[self._key(key)] = sent(value, tensor.device).to(tensor.dtype)

    def __len__(self) -> int:
        return len(self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __int__(self) -> int:
        return int(self.tensor)

    def __float__(self) -> float:
        return float(self.tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def dtype(self) -> np.dtype:
        return _numpy_dtype(self.tensor.dtype)

    @property
    def T(self) -> DeviceArray:
        return self.transpose(range(self.ndim)[::-1])

    @property
    def real(self) -> DeviceArray:
        return DeviceArray(self.tensor.real)

    @property
    def imag(self) -> DeviceArray:
        return DeviceArray(self.tensor.imag) if self.dtype.kind == "c" else self * 0

    def conj(self) -> DeviceArray:
        return DeviceArray(self.tensor.conj_physical())

    def copy(self) -> DeviceArray:
        return DeviceArray(self.tensor.clone())

    def astype(self, dtype: Any, copy: bool = True) -> DeviceArray:
        return DeviceArray(self.tensor.to(_torch_dtype(dtype), copy=copy))

    def reshape(self, *shape: Any) -> DeviceArray:
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> DeviceArray:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> DeviceArray:
        order = axes[0] if np.iterable(axes[0]) else axes
        return DeviceArray(self.tensor.permute(tuple(order)))

    def swapaxes(self, a: int, b: int) -> DeviceArray:
        return DeviceArray(self.tensor.swapaxes(a, b))

    def diagonal(self) -> DeviceArray:
        return DeviceArray(self.tensor.diagonal())

    def clip(self, low: float) -> DeviceArray:
        return DeviceArray(self.tensor.clamp(low))

    def cumsum(self, axis: int) -> DeviceArray:
        return DeviceArray(self.tensor.cumsum(axis))

    def argmax(self, axis: int) -> DeviceArray:
        return DeviceArray(self.tensor.argmax(axis))

    def sum(self, axis: Any = None) -> DeviceArray:
        return DeviceArray(self.tensor.sum(axis))

    def max(self, axis: Any = ()) -> DeviceArray:
        return DeviceArray(self.tensor.amax(axis))

    def min(self) -> DeviceArray:
        return DeviceArray(self.tensor.amin())

    def all(self) -> DeviceArray:
        return DeviceArray(self.tensor.all())

    def any(self) -> DeviceArray:
        return DeviceArray(self.tensor.any())


def _joining(name: str) -> Callable[..., DeviceArray]:
    def join(arrays: Sequence[Any], axis: int = 0) -> DeviceArray:
        return DeviceArray(getattr(_torch(), name)(_promoted(*arrays), axis))

    return join


def _where(condition: Any, x: Any, y: Any) -> DeviceArray:
    chosen, *values = _promoted(condition, x, y)
    mask = sent(condition, chosen.device)
    return DeviceArray(_torch().where(mask, *values))


def _factors(name: str) -> Callable[..., tuple[DeviceArray, ...]]:
    return lambda a: tuple(map(DeviceArray, getattr(_torch().linalg, name)(a.tensor)))


_FUNCTIONS |= {
    np.concatenate: _joining("cat"),
    np.stack: _joining("stack"),
    np.where: _where,
    np.einsum: lambda s, *xs: DeviceArray(_torch().einsum(s, *_promoted(*xs))),
    np.tensordot: lambda a, b, axes: DeviceArray(
        _torch().tensordot(*_promoted(a, b), axes)
    ),
    np.vdot: lambda a, b: (a.conj() * b).sum(),
    np.sort: lambda a: DeviceArray(a.tensor.sort().values),
    np.repeat: lambda a, n, axis=0: DeviceArray(a.tensor.repeat_interleave(n, axis)),
    np.tile: lambda a, n: DeviceArray(a.tensor.tile(n)),
    np.zeros_like: lambda a, dtype=None, shape=None: DeviceArray(
        a.tensor.new_zeros(shape or a.shape, dtype=_torch_dtype(dtype or a.dtype))
    ),
    np.linalg.norm: lambda a: DeviceArray(_torch().linalg.vector_norm(a.tensor)),
    np.linalg.qr: _factors("qr"),
    np.linalg.eigh: _factors("eigh"),
}
