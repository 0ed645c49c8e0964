"""A matrix product state whose positions are not the numbers of its sites.

quimb pairs two networks either by the names of their indices, or by position. The
indices here keep the tree's names, so the first way is right in any order. The second
renames one network's indices after the other's ``site_ind_id``, and a reordered chain
refuses both to be renamed and to lend its names.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import quimb.tensor as qtn

from ..backends import Array
from .guards import checked_overlap

if TYPE_CHECKING:
    from ..data import Schema

_MPS = qtn.MatrixProductState
_REORDERED = (
    "This chain's sites are reordered, so an operator or a state that is matched by "
    "position would meet the wrong ones. Use tn.to_mps() with no order, or "
    "mps.by_position() if the other network follows mps.site_order."
)


class _Names(str):
    """A ``site_ind_id`` that looks each position's index up. Its text is the names."""

    names: tuple[str, ...]
    reordered: bool

    @classmethod
    def of(cls, names: Sequence[str], reordered: bool = False) -> Self:
        table = cls(repr(list(names)))
        table.names, table.reordered = tuple(names), reordered
        return table

    def format(self, position: int) -> str:  # type: ignore[override]
        if self.reordered:
            raise ValueError(_REORDERED)
        return self.names[position]


class OrderedMPS(qtn.MatrixProductState):
    """A matrix product state that knows which site of a tree is where.

    quimb's methods take positions ``0 .. L - 1`` along the chain, and position ``p``
    holds the site ``site_order[p]``. The indices are named as the tree's are, so
    ``overlap``, ``distance`` and ``@`` match the sites of any other network. If the
    sites were reordered, whatever would match by position raises ``ValueError``.
    """

    _EXTRA_PROPS = (*_MPS._EXTRA_PROPS, "_site_order", "_origin", "_schema")
    _site_order: tuple[Hashable, ...]
    _origin: tuple[tuple[Hashable, ...], str, str]
    _schema: Schema | None

    @classmethod
    def of_tree(
        cls,
        tn: qtn.TensorNetworkGenVector,
        arrays: Sequence[Array],
        order: Sequence[Hashable],
        exponent: float,
    ) -> Self:
        """The chain of ``(left, site, right)`` arrays on the sites of ``tn``."""
        order, positions = tuple(order), tuple(range(len(order)))
        ind_id = tn.site_ind_id
        if order != positions:
            ind_id = _Names.of(list(map(tn.site_ind, order)))
        mps = _MPS(arrays, shape="lpr", site_ind_id=ind_id, site_tag_id=tn.site_tag_id)
        mps.exponent = exponent
        # An operator's site 2 may mean the tree's site 2, wherever that stands.
        misplaced = order != positions and not set(order).isdisjoint(positions)
        if order != positions and (misplaced or order != tuple(tn.sites)):
            ind_id = _Names.of(mps.site_inds, reordered=True)
        return mps.view_as_(
            cls,
            site_ind_id=ind_id,
            site_order=order,
            origin=(tuple(tn.sites), tn.site_ind_id, tn.site_tag_id),
            schema=getattr(tn, "_schema", None),
        )

    @property
    def schema(self) -> Schema | None:
        """How the tree read its columns, or None; kept for the way back."""
        return self._schema

    @property
    def site_order(self) -> tuple[Hashable, ...]:
        """The tree's site at each position."""
        return self._site_order

    @property
    def origin(self) -> tuple[tuple[Hashable, ...], str, str]:
        """The tree's ``sites``, ``site_ind_id`` and ``site_tag_id``."""
        return self._origin

    @property
    def reordered(self) -> bool:
        """Whether pairing it with another network by position is refused."""
        return getattr(self.site_ind_id, "reordered", False)

    def site_ind(self, i: int) -> str:
        """The index at position ``i``."""
        return (
            self.site_ind_id.names[i % self.L]
            if self.reordered
            else super().site_ind(i)
        )

    def reindex_sites(
        self, new_id: str, where: Any = None, inplace: bool = False
    ) -> Self:
        """As in quimb, unless the chain is reordered."""
        if self.reordered:
            raise ValueError(_REORDERED)
        return super().reindex_sites(new_id, where, inplace=inplace)

    def gate_nonlocal(self, *args: Any, inplace: bool = False, **options: Any) -> Self:
        """As in quimb. The operator that it builds is on the chain's own positions."""
        mps = self if inplace else self.copy()
        ind_id, mps._site_ind_id = mps.site_ind_id, _Names.of(mps.site_inds)
        try:
            return _MPS.gate_nonlocal(mps, *args, inplace=True, **options)
        finally:
            mps._site_ind_id = ind_id

    def measure(
        self, site: int, remove: bool = False, *args: Any, **options: Any
    ) -> Any:
        """As in quimb. Removing a site renumbers the rest, as a plain MPS."""
        if not remove:
            return super().measure(site, remove, *args, **options)
        if self.site_order != tuple(range(self.L)):
            raise ValueError("Removing a site renumbers the others: use by_position().")
        plain = self.view_as(_MPS, inplace=options.pop("inplace", False))
        return plain.measure(site, remove, *args, inplace=True, **options)

    def partial_trace_to_mpo(
        self, *args: Any, **options: Any
    ) -> qtn.MatrixProductOperator:
        """As in quimb, on the chain's positions."""
        return self.by_position().partial_trace_to_mpo(*args, **options)

    def partial_trace_compress(self, *args: Any, **options: Any) -> qtn.TensorNetwork:
        """As in quimb, on the chain's positions."""
        return self.by_position().partial_trace_compress(*args, **options)

    measure_ = functools.partialmethod(measure, inplace=True)
    reindex_sites_ = functools.partialmethod(reindex_sites, inplace=True)
    gate_nonlocal_ = functools.partialmethod(gate_nonlocal, inplace=True)
    overlap = checked_overlap

    def by_position(self) -> qtn.MatrixProductState:
        """A plain MPS, whose site ``p`` is this chain's position ``p``."""
        mps = self.view_as(_MPS, site_ind_id=_Names.of(self.site_inds))
        named = isinstance(self.site_ind_id, _Names)
        return mps.reindex_all_("k{}" if named else self.site_ind_id)

    def with_tree_sites(self) -> qtn.TensorNetworkGenVector:
        """The same tensors, under the tree's own sites, indices and tags."""
        sites, ind_id, tag_id = self.origin
        tn = qtn.TensorNetworkGenVector.from_TN(
            qtn.TensorNetwork(self), sites=sites, site_ind_id=ind_id, site_tag_id=tag_id
        )
        order = list(enumerate(self.site_order))
        tn.reindex_({self.site_ind(p): tn.site_ind(site) for p, site in order})
        return tn.retag_({self.site_tag(p): tn.site_tag(site) for p, site in order})

    def to_dense(self, *inds_seq: Sequence[str], **options: Any) -> Array:
        """The tree's vector. ``to_dense(mps.site_inds)`` is in chain order."""
        if inds_seq:
            return super().to_dense(*inds_seq, **options)
        return self.with_tree_sites().to_dense(**options)

    def to_qarray(self, *inds_seq: Sequence[str], **options: Any) -> Array:
        """`to_dense` as a ``quimb.qarray``."""
        return self.to_dense(*inds_seq, to_qarray=True, **options)
