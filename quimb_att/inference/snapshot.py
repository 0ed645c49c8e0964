"""A network's canonical form, reused while its arrays hold the same bytes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import quimb.tensor as qtn

from ..data import Schema
from ..kernels import on_device, resident, serial_blas
from ..tree.network import read_layout, read_state
from ..tree.rooted import Rooted

_known: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _entries(arrays: list[Any]) -> Any:
    """A copy of all the entries, which stays on their device."""
    if on_device(arrays[0]):
        return np.concatenate([array.ravel() for array in arrays])
    return [array.tobytes() for array in arrays]


def _same(old: Any, new: Any) -> bool:
    if on_device(old) and on_device(new):
        return old.tensor.device == new.tensor.device and bool((old == new).all())
    return type(old) is type(new) and old == new


def rooted_form(tn: qtn.TensorNetworkGenVector) -> Rooted:
    """The normalised state of ``tn``, in its own precision.

    The contents are compared on every call, so no edit can leave this stale.
    """
    arrays = resident(tn.arrays)
    form = read_layout(tn), [(array.shape, array.dtype) for array in arrays]
    entries = _entries(arrays)
    known = _known.get(tn)
    if known is None or known[0] != form or not _same(known[1], entries):
        state = read_state(tn, host=False)
        with serial_blas():
            rooted = Rooted.from_state(state.astype(np.result_type(state.dtype, float)))
        known = _known[tn] = form, entries, rooted.astype(state.dtype)
    return known[2]


def check_site_sizes(schema: Schema, size: Callable[[int], int]) -> None:
    """Refuse a network whose sites no longer have their columns' states."""
    for leaf, states in enumerate(schema.sizes):
        if size(leaf) != states:
            raise ValueError(
                f"The site {schema.sites[leaf]!r} has {size(leaf)} states, but its "
                f"column has {states}. BornTree.from_tn(tn) makes a tree on plain "
                "states."
            )
