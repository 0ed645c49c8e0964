"""Inherited quimb methods that need a precaution on a tree, or cannot work on it."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import quimb.tensor as qtn

_Parent = qtn.TensorNetworkGenVector
_EXPECTATION = "local_expectation_cluster, which is exact on a tree"
_GRAPH = "to_networkx"
_NEEDS_CHAIN = (
    "needs a chain, as quimb's DMRG and TEBD do, and this is a tree. Pass tn.to_mps(). "
    "On the tree itself, use quimb_att.TreeDMRG(ham, p0=tn, ...), gate_ with "
    "contract='split', or canonize."
)


def not_a_network(given: object) -> TypeError:
    return TypeError(
        f"Expected a quimb tensor network, not {type(given).__name__}."
        + " Wrap a dense vector in quimb.tensor.Dense1D." * hasattr(given, "shape")
    )


def _exact_unless_capped(name: str) -> Callable[..., Any]:
    """quimb's method needs a bond to compress to, where a tree needs none."""
    method = getattr(_Parent, name)

    @functools.wraps(method)
    def wrapped(self: qtn.TensorNetwork, *args: Any, **options: Any) -> Any:
        if len(args) > 1 + (name == "local_expectation") or "max_bond" in options:
            return method(self, *args, **options)
        options.setdefault("optimize", "greedy")
        if "keep" in options:
            options["where"] = options.pop("keep")
        return getattr(self, f"{name}_cluster")(*args, **options)

    return wrapped


def _refused(name: str, message: str) -> Callable[..., NoReturn]:
    def method(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(message)

    method.__name__, method.__doc__ = name, f"Not available: {message}"
    return method


def _unflagged(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that skips the tensors that ``left_inds`` flags as isometries.

    ``TNOptimizer``, ``set_params`` and ``apply_to_arrays`` leave that flag stale.
    """

    @functools.wraps(method)
    def wrapped(self: qtn.TensorNetwork, *args: Any, **kwargs: Any) -> Any:
        for tensor in self:
            tensor.left_inds = None
        return method(self, *args, **kwargs)

    return wrapped


def _scaled(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that overlooks ``tn.exponent``."""

    @functools.wraps(method)
    def wrapped(self: qtn.TensorNetwork, *args: Any, **kwargs: Any) -> Any:
        if self.exponent != 0:
            self = self if kwargs.get("inplace") else self.copy()
            self.distribute_exponent()
        return method(self, *args, **kwargs)

    return wrapped


@functools.wraps(_Parent.fit)
def _fit(self: qtn.TensorNetwork, tn_target: Any, *args: Any, **kwargs: Any) -> Any:
    # The "als" method overlooks the target's exponent too.
    tn_target = tn_target.as_network()
    if tn_target.exponent != 0:
        tn_target = tn_target.copy()
        tn_target.distribute_exponent()
    return _Parent.fit(self, tn_target, *args, **kwargs)


@functools.wraps(_Parent.overlap)
def checked_overlap(
    self: qtn.TensorNetwork, other: Any, output_inds: Any = None, **options: Any
) -> Any:
    if not hasattr(other, "as_network"):
        raise not_a_network(other)
    # quimb would sum over each index that has no partner.
    theirs = other.as_network().outer_inds()
    if output_inds is None and (odd := set(self.outer_inds()) ^ set(theirs)):
        raise ValueError(f"Only one of the two networks has the index {min(odd)!r}.")
    return _Parent.overlap(self, other, output_inds, **options)


@functools.wraps(_Parent.expand_bond_dimension)
def _expand(self: qtn.TensorNetwork, *args: Any, **options: Any) -> Any:
    if "bra" in options:
        raise NotImplementedError(f"DMRG1 {_NEEDS_CHAIN}")
    return _Parent.expand_bond_dimension(self, *args, **options)


def _pair(method: Callable[..., Any]) -> tuple[Any, Any]:
    """An unflagged method and its in-place form."""
    method = _unflagged(method)
    return method, functools.partialmethod(method, inplace=True)


class GuardedVector(qtn.TensorNetworkGenVector):
    """A vector network that trusts no isometry flag, and no one site a tensor."""

    canonize_around, canonize_around_ = _pair(_Parent.canonize_around)
    compress_all, compress_all_ = _pair(_Parent.compress_all)
    compress_all_1d, compress_all_1d_ = _pair(_Parent.compress_all_1d)
    compress_all_tree, compress_all_tree_ = _pair(_Parent.compress_all_tree)
    contract_around, contract_around_ = _pair(_Parent.contract_around)
    contract_compressed, contract_compressed_ = _pair(_Parent.contract_compressed)
    fit, fit_ = _pair(_scaled(_fit))
    gauge_all_canonize, gauge_all_canonize_ = _pair(_Parent.gauge_all_canonize)
    gauge_local, gauge_local_ = _pair(_Parent.gauge_local)
    canonize_between = _unflagged(_Parent.canonize_between)
    compress_between = _unflagged(_Parent.compress_between)
    expand_bond_dimension = _expand
    aslinearoperator = _scaled(_Parent.aslinearoperator)
    local_expectation = _exact_unless_capped("local_expectation")
    compute_local_expectation = _exact_unless_capped("compute_local_expectation")
    partial_trace = _exact_unless_capped("partial_trace")
    overlap = checked_overlap
    split = _scaled(_Parent.split)


for _name, _instead in {
    "compute_local_expectation_gloop_expand": _EXPECTATION,
    "compute_local_expectation_sloop_expand": _EXPECTATION,
    "gate_fit_local_": "gate_ with contract='split' and max_bond",
    "gen_bond_coos": _GRAPH,
    "get_path_between_sites": _GRAPH,
    "get_site_neighbor_map": _GRAPH,
    "local_expectation_gloop_expand": _EXPECTATION,
    "local_expectation_sloop_expand": _EXPECTATION,
    "norm_gloop_expand": "norm",
    "normalize_simple": "normalize_",
    "sample_configuration_cluster": "sample, which is exact",
}.items():
    _message = (
        f"{_name} assumes one site a tensor, but a tree's tensors hold two, one or "
        f"none. Use {_instead}, or call it on tn.to_site_network()."
    )
    setattr(GuardedVector, _name, _refused(_name, _message))

# quimb's DMRG and TEBD call one of these first.
for _name in ("canonicalize", "left_canonize", "right_canonize"):
    setattr(GuardedVector, _name, _refused(_name, f"{_name} {_NEEDS_CHAIN}"))
