"""A torch device that computes on the CPU, but is as strict as a GPU.

Its tensors cannot be read by NumPy or mixed with the CPU's, and every transfer to
the host is counted. It shows where data travels, and nothing about speed.
"""

import contextlib
import functools

import autoray
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "simulated"
_setup_privateuseone_for_python_backend(NAME)
DEVICE = torch.device(NAME, 0)
_aten = torch.ops.aten
_TAKE_HOST_TENSORS = {_aten.copy_.default, _aten.index.Tensor, _aten.index_put_.default}
_transfers = []


@contextlib.contextmanager
def transfers():
    """The number of elements in each transfer to the host."""
    _transfers.clear()
    sizes = []
    yield sizes
    sizes += _transfers


class _Resident(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            held.shape,
            strides=held.stride(),
            storage_offset=held.storage_offset(),
            dtype=held.dtype,
            device=DEVICE,
        )
        tensor.held = held.resolve_conj()
        return tensor

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("NumPy cannot read a tensor on a device.")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **(kwargs or {}))


autoray.register_backend(_Resident, "torch")


def _run(operation, *args, **kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    on_host = [x for x in tensors if type(x) is not _Resident and x.ndim]
    if on_host and operation not in _TAKE_HOST_TENSORS:
        raise RuntimeError(f"{operation} was given tensors on two devices.")
    leaves = (kwargs.get("device") or DEVICE).type == "cpu"
    plain, options = tree_map_only(_Resident, lambda x: x.held, (args, kwargs))
    if "device" in options:
        options["device"] = torch.device("cpu")
    result = operation(*plain, **options)
    if leaves or (operation is _aten.copy_.default and type(args[0]) is not _Resident):
        _transfers.append(result.numel())
        return result
    if isinstance(result, bool | int | float | complex):
        _transfers.append(1)
        return result
    if operation._schema.is_mutable:
        return None if result is None else kwargs.get("out", args[0])
    return tree_map_only(torch.Tensor, _Resident, result)


def _copy_from(source, target, non_blocking=False):
    return _run(_aten.copy_.default, target, source)


# torch makes new tensors from these, without asking the subclass.
_kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
_kernels.impl(_aten._copy_from.default, _copy_from)
for _factory in (
    _aten.empty.memory_format,
    _aten.empty_strided.default,
    _aten.eye.default,
    _aten.eye.m,
):
    _kernels.impl(_factory, functools.partial(_run, _factory))
