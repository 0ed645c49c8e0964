"""The methods of an MPS on a tree: amplitudes, spectra, measurements and MPOs."""

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import Array, astype, differentiable, hosted, to_backend
from ..data.errors import show
from ..limits import Seed, check_memory
from ..tree.moves import MAX_MERGE, TooLargeError, compress, restructure
from ..tree.network import read_layout, read_state, write_state
from ..tree.state import TreeState
from ..tree.truncation import DEFAULT_CUTOFF, Truncation
from .convert import tree_from_tn
from .export import bipartitions

# Of an operator's singular values across a bond, those under this share are rounding.
_OPERATOR_ROUNDING = 1e-13
# The largest density matrix for a cut that no bond makes. Its spectrum takes a second.
_MOST_REDUCED = 1024


def _state_of(tn: qtn.TensorNetworkGenVector, site: Hashable, value: Any) -> int:
    size = tn.ind_size(tn.site_ind(site))
    if str(value) not in map(str, range(size)) and value not in range(size):
        raise ValueError(f"The site {site!r} takes 0 to {size - 1}, not {value!r}.")
    return int(value)


def amplitude(tn: qtn.TensorNetworkGenVector, b: str | Sequence[int]) -> Any:
    """The amplitude of a basis state: a string or a list, in the order of ``sites``.

    As on an MPS, it is not normalised.
    """
    if len(b) != tn.nsites:
        raise ValueError(f"{b!r} has {len(b)} entries, for {tn.nsites} sites.")
    pairs = zip(tn.sites, b, strict=True)
    chosen = {tn.site_ind(site): _state_of(tn, site, value) for site, value in pairs}
    return tn.as_network().isel(chosen).contract(all, optimize="greedy")


def _region(tn: qtn.TensorNetworkGenVector, where: Any) -> set[Hashable]:
    if isinstance(where, numbers.Integral):
        where = tn.sites[: max(int(where), 0)]
    several = isinstance(where, Iterable) and not tn.has_site(where)
    side = set(where if several else [where])
    if not set() < side < set(tn.sites):
        raise ValueError(
            f"A cut needs some of the tree's sites but not all, not {show(where)}."
        )
    return side


def _index_that_cuts(tn: qtn.TensorNetworkGenVector, where: Any) -> str | None:
    if isinstance(where, str) and where in tn.ind_map:
        return where
    side = _region(tn, where)
    sides = {tn.site_ind(site): {site} for site in tn.sites}
    sides |= {bond: set(pair[0]) for bond, pair in bipartitions(tn).items()}
    both = side, set(tn.sites) - side
    return next((ind for ind, own in sides.items() if own in both), None)


def _reduced_spectrum(tn: qtn.TensorNetworkGenVector, side: set[Hashable]) -> Array:
    def states(sites: set[Hashable]) -> int:
        return math.prod(tn.ind_size(tn.site_ind(site)) for site in sites)

    smaller = min(side, set(tn.sites) - side, key=states)
    if states(smaller) > _MOST_REDUCED:
        raise ValueError(
            f"No bond of this tree parts the sites {show(sorted(side, key=str))} from "
            f"the rest, and each side has over {_MOST_REDUCED:,} states. See "
            "tn.bipartitions(), or use tn.to_mps() for the cuts of a chain."
        )
    density = tn.partial_trace([site for site in tn.sites if site in smaller])
    return ar.do("linalg.svd", density)[1]


def schmidt_values(tn: qtn.TensorNetworkGenVector, where: Any) -> Array:
    """The squared singular values across a cut, largest first, as on an MPS.

    They sum to one. Unless a bond makes the cut, one side must have at most 1,024
    states.

    Parameters
    ----------
    where : str, collection of sites, or int
        An index's name, the sites on one side, or a number of first sites.
    """
    if (ind := _index_that_cuts(tn, where)) is None:
        return _reduced_spectrum(tn, _region(tn, where))
    edge, state = read_layout(tn).inds.index(ind), read_state(tn, differentiable)
    centre = state.facing(state.canonize(state.topology.ends[edge][0]), edge)
    values = ar.do("linalg.svd", centre.reshape(len(centre), -1))[1]
    return to_backend(values**2, tn.arrays[0])


def entropy(tn: qtn.TensorNetworkGenVector, where: Any) -> Any:
    """The entanglement entropy of a cut, in bits as on an MPS.

    ``where`` is as in :meth:`schmidt_values`.
    """
    weights = schmidt_values(tn, where)
    weights = weights[weights > 0]
    return -(weights * ar.do("log2", weights)).sum()


def measure(
    tn: Any,
    site: Hashable,
    remove: bool = False,
    outcome: int | None = None,
    renorm: bool = True,
    *,
    get: str | None = None,
    seed: Seed = None,
    inplace: bool = False,
) -> Any:
    """Measure one site in the computational basis, as on an MPS.

    Parameters
    ----------
    site : site
    remove : bool
        Whether the tree that is returned lacks that site. The others keep their names.
    outcome : int, optional
        By default it is drawn with its probability.
    renorm : bool
        Whether the state gets norm one, or keeps what the projection leaves.
    get : {None, "outcome"}
    seed : int or numpy.random.Generator, optional
    inplace : bool

    Returns
    -------
    outcome : int
    tn : BornTree
        Unless ``get="outcome"``.
    """
    if not tn.has_site(site):
        raise ValueError(f"{site!r} is not a site of this tree.")
    if remove and (inplace or tn.nsites == 1):
        raise ValueError("remove=True makes a new tree, which needs a site left.")
    leaf, state = tn.sites.index(site), read_state(tn, hosted)
    node = state.canonize(state.topology.ends[leaf][0])
    chances = (abs(state.facing(node, leaf)) ** 2).sum((1, 2), float)
    if outcome is None:
        rng = np.random.default_rng(seed)
        outcome = rng.choice(len(chances), p=chances / chances.sum())
    outcome = _state_of(tn, site, outcome)
    if get == "outcome":
        return outcome
    if chances[outcome] <= (30 * np.finfo(state.dtype).eps) ** 2:
        raise ValueError(f"The outcome {outcome} of {site!r} has probability zero.")
    state = read_state(tn, differentiable)
    projector = np.diag(np.arange(len(chances)) == outcome).astype(state.dtype)
    state.absorb(node, leaf, to_backend(projector, state.tensors[0]))
    tn = tn if inplace else tn.copy()
    write_state(tn, state.normalised(node) if renorm else state)
    return outcome, tn.from_tn(tn.isel({tn.site_ind(site): outcome})) if remove else tn


def _as_vector(
    mpo: qtn.TensorNetworkGenOperator, like: qtn.TensorNetworkGenVector
) -> qtn.TensorNetworkGenVector:
    """The operator as a tree with ``(upper, lower)`` fused at each site of ``like``."""
    present = list(mpo.gen_sites_present())
    if odd := [site for site in present if not like.has_site(site)]:
        raise ValueError(
            f"The MPO acts on {odd[0]!r}, which is not a site of the tree."
        )
    vector = qtn.TensorNetworkGenVector.new(like=like)
    vector.add_tensor_network(mpo.as_network().copy())
    for site, ind in zip(like.sites, like.site_inds, strict=True):
        size, pair = like.ind_size(ind), (mpo.upper_ind(site), mpo.lower_ind(site))
        if site not in present:
            vector.add_tensor(qtn.Tensor(np.eye(size).ravel(), [ind]))
            continue
        (tensor,) = vector._inds_get(pair[0])
        if {tensor.ind_size(own) for own in pair} != {size}:
            raise ValueError(f"The MPO does not fit the {size} states of {site!r}.")
        tensor.fuse_({ind: pair})
    return tree_from_tn(vector)


def _applied(operator: Array, tensor: Array, on_site: Sequence[bool]) -> Array:
    """One node's share. On a site the operator acts, and on a bond the two fuse."""
    shape, ours, theirs, out = [], "", "", ""
    for site, size, own, upper, lower in zip(
        on_site, tensor.shape, operator.shape, "abc", "ijk", strict=True
    ):
        shape += [size, size] if site else [own]
        ours, theirs = ours + upper + lower * site, theirs + lower
        out += upper + lower * (not site)
    product = ar.do(
        "einsum", f"{ours},{theirs}->{out}", operator.reshape(shape), tensor
    )
    sizes = zip(on_site, tensor.shape, operator.shape, strict=True)
    return product.reshape([size * (1 if site else own) for site, size, own in sizes])


def gate_with_mpo[Tree: qtn.TensorNetworkGenVector](
    tn: Tree,
    mpo: qtn.TensorNetworkGenOperator,
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    cutoff_mode: str = "rel",
    inplace: bool = False,
) -> Tree:
    """Apply an MPO on all or some of the sites. The result has the same structure.

    The MPO is first rewired to that structure, so the sites' order does not matter.
    ``max_bond``, ``cutoff`` and ``cutoff_mode`` are as in :meth:`compress`.
    """
    truncation, state = Truncation(max_bond, cutoff, cutoff_mode), read_state(tn)
    operator, topology = read_state(_as_vector(mpo, tn)), state.topology
    try:
        exact = Truncation(cutoff=_OPERATOR_ROUNDING)
        operator = restructure(operator, topology, exact, MAX_MERGE)
    except TooLargeError as error:
        raise ValueError(
            "This MPO needs huge bonds on the tree's structure. Apply it to "
            "tn.to_mps(), and return with BornTree.from_tn."
        ) from error
    dtype = np.result_type(state.dtype, 1j if operator.dtype.kind == "c" else 1.0)
    both = [astype(t, dtype) for t in differentiable(operator.tensors + state.tensors)]
    pairs = list(zip(both, both[len(both) // 2 :], strict=False))
    size = sum(ar.size(a) * ar.size(b) for a, b in pairs) * dtype.itemsize
    check_memory(size, "This product", "Compress the tree or the MPO first.")
    tensors = [
        _applied(*pair, [edge < topology.n_leaves for edge in legs])
        for pair, legs in zip(pairs, topology.legs, strict=True)
    ]
    state = TreeState(topology, tensors, None, state.exponent + operator.exponent)
    state.canonize()
    compress(state, truncation)
    tn = tn if inplace else tn.copy()
    write_state(tn, state)
    return tn
