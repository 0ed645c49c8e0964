"""What a tree must do differently from quimb's site-based vector networks.

quimb assumes one site a tensor. In a tree a tensor holds two sites, one or
none, so the inherited methods that count on it are corrected here, or refused
in `GuardedVector`.
"""

import contextlib
import functools
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import quimb.tensor as qtn

from ..backends import is_tracked, on_host
from ..tree.moves import compress
from ..tree.network import NotATreeError, read_layout, read_state, write_state
from ..tree.state import TreeState
from ..tree.truncation import DEFAULT_CUTOFF, Truncation
from .convert import tree_from_tn
from .gates import gate_tree, site_network
from .guards import GuardedVector
from .pytree import PytreeVector
from .sums import add_trees

# The ways to apply a gate that keep an MPS a chain, and a tree a tree.
_SPLITTING = ("split", "reduce-split", "swap+split", "auto-mps", "nonlocal")
_Parent = qtn.TensorNetworkGenVector


def _is_tree(tn: qtn.TensorNetworkGenVector) -> bool:
    try:
        read_layout(tn)
    except NotATreeError:
        return False
    return True


class TreeVector(GuardedVector, PytreeVector):
    """A vector network on a tree, on which quimb's methods are right or refuse."""

    @property
    def site_inds_present(self) -> tuple[str, ...]:
        """The site indices that are still there, as after ``isel``."""
        return tuple(ind for ind in self.site_inds if ind in self.ind_map)

    def _node_of(self, where: Hashable) -> int:
        tids = list(self.tensor_map)
        if self.has_site(where):
            return tids.index(*self.ind_map[self.site_ind(where)])
        if len(self.tag_map.get(where, ())) != 1:
            raise ValueError(f"{where!r} is neither a site nor one tensor's tag.")
        return tids.index(*self.tag_map[where])

    def canonize(self, where: Hashable | None = None, *, inplace: bool = True) -> Self:
        """Make every tensor but one an isometry, keeping the vector. In place.

        Parameters
        ----------
        where : site or str, optional
            A site on the centre tensor, or that tensor's tag. By default the
            middle of the tree. Call again to move the centre.
        inplace : bool
        """
        state = read_state(self)
        state.canonize(None if where is None else self._node_of(where))
        return self._holding(state, inplace)

    def normalize(self, *, inplace: bool = True) -> Self:
        """Scale in place to norm one, in canonical form, however large the norm was."""
        return self._holding(read_state(self).normalised(), inplace)

    def compress(
        self,
        *,
        max_bond: int | None = None,
        cutoff: float = DEFAULT_CUTOFF,
        cutoff_mode: str = "rel",
        renorm: bool = True,
        form: Hashable | None = None,
        inplace: bool = True,
    ) -> Self:
        """Truncate each bond in canonical form, in linear time. In place.

        Parameters
        ----------
        max_bond : int, optional
        cutoff : float
        cutoff_mode : str
            As in quimb. By default, singular values below ``cutoff`` times the
            largest are dropped.
        renorm : bool
            Whether the norm stays, or else falls by what is dropped.
        form : site or str, optional
            Where to leave the centre, as in :meth:`canonize`.
        inplace : bool
        """
        state = read_state(self)
        state.canonize()
        compress(state, Truncation(max_bond, cutoff, cutoff_mode), keep_norm=renorm)
        state.canonize(None if form is None else self._node_of(form))
        return self._holding(state, inplace)

    canonize_, normalize_, compress_ = canonize, normalize, compress

    def _holding(self, state: TreeState, inplace: bool) -> Self:
        tn = self if inplace else self.copy()
        write_state(tn, state)
        return tn

    def norm(
        self,
        output_inds: Any = None,
        squared: bool = False,
        strip_exponent: bool = False,
        **contract_opts: Any,
    ) -> Any:
        """The 2-norm, with no overflow on the way.

        On NumPy it is a double. With ``strip_exponent=True`` it is a mantissa
        and a power of ten, which are finite for a tree of any size.
        """
        power = 2 if squared else 1
        plain = output_inds is None and not contract_opts
        if plain and all(map(on_host, self.arrays)):
            with contextlib.suppress(ValueError):  # Not a tree, or zero.
                state = read_state(self)
                state.canonize()
                exponent = np.float64(power * state.exponent)
                return (1.0, exponent) if strip_exponent else 10**exponent
            return super().norm(None, squared, strip_exponent)
        if "get" in contract_opts:
            return super().norm(output_inds, squared, strip_exponent, **contract_opts)
        mantissa, exponent = super().norm(output_inds, True, True, **contract_opts)
        mantissa, exponent = abs(mantissa) ** (power / 2), exponent * (power / 2)
        return (mantissa, exponent) if strip_exponent else mantissa * 10**exponent

    def _add(self, other: Any, sign: int, inplace: bool) -> Self:
        if not isinstance(other, qtn.TensorNetwork):
            return NotImplemented
        mine, theirs = (getattr(tn, "_schema", None) for tn in (self, other))
        # Only a schema that came from data gives the states a meaning.
        if (
            mine
            and theirs
            and mine.form
            and theirs.form
            and mine.columns != theirs.columns
        ):
            raise ValueError("Cannot add trees that read their columns differently.")
        tn = self if inplace else self.copy()
        add_trees(tn, tree_from_tn(other), sign)
        return tn

    def __add__(self, other: Any) -> Self:
        return self._add(other, 1, inplace=False)

    def __sub__(self, other: Any) -> Self:
        return self._add(other, -1, inplace=False)

    def __iadd__(self, other: Any) -> Self:
        return self._add(other, 1, inplace=True)

    def __isub__(self, other: Any) -> Self:
        return self._add(other, -1, inplace=True)

    def gate(
        self,
        G: Any,
        where: Any,
        contract: bool | str = False,
        *,
        inplace: bool = False,
        **options: Any,
    ) -> Self:
        """Apply a gate, as quimb does, and keep the tree with ``contract="split"``.

        That works on any number of sites, however far apart, and truncates by
        ``max_bond`` and ``cutoff`` in canonical form, keeping the exact result's
        norm. With the default ``contract=False``, a gate on several sites makes
        a loop.
        """
        sites = (where,) if self.has_site(where) else tuple(where)
        if contract in _SPLITTING[2:]:
            contract = "split"
        if contract not in _SPLITTING or not self._threads(sites, options):
            return super().gate(G, where, contract=contract, inplace=inplace, **options)
        tn = self if inplace else self.copy()
        gate_tree(tn, G, sites, **options)
        return tn

    gate_ = functools.partialmethod(gate, inplace=True)

    def _threads(self, sites: tuple[Hashable, ...], options: dict[str, Any]) -> bool:
        """Whether a split gate is beyond quimb, or needs the canonical form."""
        if len(sites) < 2 or not _is_tree(self):
            return False
        if len(sites) > 2 or not all(map(self.has_site, sites)):
            return True
        first, second = (self.tensors[self._node_of(site)] for site in sites)
        truncates = options.get("max_bond") is not None and "absorb" not in options
        return truncates or not first.bonds(second)

    def to_site_network(self) -> qtn.TensorNetworkGenVector:
        """The same vector with exactly one tensor a site, still without loops.

        That is the form that quimb's site-based algorithms assume, such as
        ``contract_l2bp`` and the loop expansions. A bond grows by at most the
        size of one site, and ``BornTree.from_tn`` leads back.
        """
        return site_network(self)

    def get_cluster(self, where: Any, gauges: Any = None, **options: Any) -> Any:
        """The tensors that join some sites, with their exact environment.

        On a tree the canonical form gives that, so every ``*_cluster`` method
        is exact, and the options for growing a cluster are not needed. Under
        autodiff the cluster is the whole tree: the canonical form has no
        derivative where a bond is larger than its rank.
        """
        if not _is_tree(self):
            return super().get_cluster(where, gauges, **options)
        tn = self.copy()
        if gauges:
            tn.gauge_simple_insert(gauges)
        if any(map(is_tracked, tn.arrays)):
            return tn
        centre, *others = map(self._node_of, where)
        state = read_state(tn)
        state.canonize(centre)
        write_state(tn, state)
        topology = state.topology
        bonds = [edge for node in others for edge in topology.path(node, [centre])]
        nodes = {centre, *(node for edge in bonds for node in topology.ends[edge])}
        for node, tid in enumerate(list(tn.tensor_map)):
            if node not in nodes:
                tn.pop_tensor(tid)
        return tn
