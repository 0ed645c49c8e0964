"""A network's canonical form, reused while its arrays hold the same bytes."""

import dataclasses
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import Array, on_host, resident
from ..data import Schema
from ..kernels import serial_blas
from ..tree.leaves import narrow, wide_sites, with_bases
from ..tree.network import Layout, read_layout, read_state
from ..tree.rooted import Rooted


class _Known(NamedTuple):
    form: tuple[Any, ...]
    entries: Any
    rooted: Rooted
    originals: Sequence[Any] = ()
    views: Sequence[memoryview] = ()

    def is_untouched(self, layout: Layout, arrays: Sequence[Any]) -> bool:
        """A quick look, which only the ``originals`` can pass."""
        return (
            self.form[0] is layout
            and bool(self.originals)
            and all(map(operator.is_, self.originals, arrays, strict=True))
            and (
                not self.views
                or all(map(bytes.startswith, self.entries, self.views, strict=True))
            )
        )

    def watching(self, arrays: Sequence[Any]) -> _Known:
        """With these as the ``originals``, if a quick look can show any edit."""
        if all(type(a) is np.ndarray and a.flags.c_contiguous for a in arrays):
            return self._replace(originals=arrays, views=[a.data for a in arrays])
        # jax's arrays cannot be written to.
        frozen = all(ar.infer_backend(array) == "jax" for array in arrays)
        return self._replace(originals=arrays if frozen else (), views=())


_known: weakref.WeakKeyDictionary[Any, _Known] = weakref.WeakKeyDictionary()


def _entries(arrays: list[Array]) -> list[bytes] | Array:
    """A copy of all the entries, which stays on their device."""
    if not on_host(arrays[0]):
        return ar.do("concatenate", [array.ravel() for array in arrays])
    return [array.tobytes() for array in arrays]


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, list) or isinstance(new, list):
        return type(old) is type(new) and old == new
    return old.device == new.device and bool((old == new).all())


def schema_of(tn: qtn.TensorNetworkGenVector) -> Schema:
    """The tree's schema. On a plain network, a value is the physical index."""
    schema = getattr(tn, "schema", None)
    return schema or Schema.plain(tn.sites, map(tn.ind_size, tn.site_inds))


def rooted_form(tn: qtn.TensorNetworkGenVector) -> Rooted:
    """The normalised state of ``tn``, in its own precision.

    The contents are compared on every call, so no edit can leave this stale.
    """
    originals = [tensor.data for tensor in tn.tensor_map.values()]
    layout, known = read_layout(tn), _known.get(tn)
    if known and known.is_untouched(layout, originals):
        return known.rooted
    arrays = resident(originals)
    form = layout, [(array.shape, array.dtype) for array in arrays]
    entries = _entries(arrays)
    if known is None or known.form != form or not _same(known.entries, entries):
        source, schema = read_state(tn, resident), schema_of(tn)
        check_site_sizes(schema, source.size)
        state = with_bases(
            source.astype(np.result_type(source.dtype, float)), schema.bases
        )
        source.tables = state.tables
        with serial_blas():
            state.canonize()
            narrow(state, wide_sites(state), source.dtype)
            rooted = Rooted.from_state(state).astype(source.dtype)
        source.exponent -= state.exponent
        known = _Known(form, entries, dataclasses.replace(rooted, source=source))
    _known[tn] = known.watching(originals)
    return known.rooted


def check_site_sizes(schema: Schema, size: Callable[[int], int]) -> None:
    """Refuse a network whose sites no longer have their columns' states."""
    for leaf, states in enumerate(schema.dims):
        if size(leaf) != states:
            raise ValueError(
                f"The site {schema.sites[leaf]!r} has {size(leaf)} states, but its "
                f"column has {states}. BornTree.from_tn(tn) makes a tree on plain "
                "states."
            )
