"""A head of any geometry, taken from the user's own quimb network."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import autoray as ar
import cotengra as ctg
import quimb.tensor as qtn

from ..limits import check_count
from .backends import Array, Params, Scaled, pad_ones
from .contraction import Term, steps
from .layers import Dropout, Head, Space, Weight, Weights, drop_sites
from .sweep import normalise
from .wiring import LABEL_IND, ROW_IND, Reader, Wiring

_TYPICAL_ROWS = 128


@functools.lru_cache(maxsize=8)
def _plan(head: Custom) -> tuple[list[int], list[tuple[list[int], str, bool]]]:
    """The site of each copied input, and the steps of the contraction.

    A step has the operands to pop, an equation, and whether rows are in it.
    """
    terms: list[Term] = []
    copies: list[tuple[int, Term]] = []
    sizes = {ROW_IND: _TYPICAL_ROWS}
    for legs, weight in zip(head.legs, head.weights, strict=True):
        term = []
        for leg in legs:
            term.append(f"bond {leg}" if isinstance(leg, str) else f"in {len(copies)}")
            if not isinstance(leg, str):
                copies.append((leg, (term[-1], ROW_IND)))
        terms.append(tuple(term))
        sizes.update(zip(term, head.shapes[weight], strict=True))
    terms += [term for _, term in copies]
    output = (f"bond {LABEL_IND}", ROW_IND)
    plan = []
    for positions, taken, kept in steps(terms, output, sizes, "auto"):
        equation = ctg.utils.inputs_output_to_eq(taken, kept, canonicalize=True)
        plan.append((positions, equation, ROW_IND in kept))
    return [site for site, _ in copies], plan


@dataclass(frozen=True)
class Custom(Head):
    """Any network with a label index. `from_network` builds one from quimb.

    Parameters
    ----------
    legs : sequence of sequences
        For each tensor's axes: the number of the site that it reads, the name
        of a bond, or ``"label"``.
    weights : sequence of int
        The array that each tensor uses. Equal numbers share one.
    shapes : sequence of shapes
        The shape of each array.
    """

    legs: Sequence[Sequence[int | str]]
    weights: Sequence[int]
    shapes: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        self._set("legs", tuple(map(tuple, self.legs)))
        self._set("weights", tuple(self.weights))
        self._set("shapes", tuple(map(tuple, self.shapes)))

    @classmethod
    def from_tn(
        cls, tn: qtn.TensorNetwork, sites: dict[str, int], shared_tags: list[str]
    ) -> tuple[Custom, list[Array]]:
        """The head for ``tn``, and its arrays. ``sites`` numbers the input indices."""
        if LABEL_IND not in tn.ind_map:
            raise ValueError(f"The network needs an index named {LABEL_IND!r}.")
        if unknown := set(shared_tags) - set(tn.tag_map):
            raise ValueError(f"No tensor has the shared tag {min(unknown)!r}.")
        if loose := set(tn.outer_inds()) - set(sites) - {LABEL_IND}:
            raise ValueError(f"The open index {min(loose)!r} is not one of the sites.")
        numbers: dict[str | int, int] = {}
        arrays: list[Array] = []
        weights = []
        for position, tensor in enumerate(tn):
            key = next((tag for tag in shared_tags if tag in tensor.tags), position)
            weights.append(numbers.setdefault(key, len(numbers)))
            if len(numbers) > len(arrays):
                arrays.append(tensor.data)
            if tuple(arrays[weights[-1]].shape) != tuple(tensor.shape):
                raise ValueError(f"The tensors tagged {key!r} differ in shape.")
        legs = [[sites.get(ind, ind) for ind in tensor.inds] for tensor in tn]
        return cls(legs, weights, [array.shape for array in arrays]), arrays

    def parameters(self, space: Space, classes: int) -> Weights:
        sizes: dict[int | str, int] = {LABEL_IND: classes}
        for legs, weight in zip(self.legs, self.weights, strict=True):
            for leg, size in zip(legs, self.shapes[weight], strict=True):
                if isinstance(leg, str):
                    if sizes.setdefault(leg, size) != size:
                        raise ValueError(
                            f"{leg!r} has size {sizes[leg]}, but also {size}."
                        )
                elif check_count("A leg's site", leg, 0) >= space.sites:
                    raise ValueError(f"There is no site {leg} among {space.sites}.")
                elif size != 1 + space.dim:
                    raise ValueError(
                        f"The index of site {leg} has size {size}, but feature "
                        f"vectors have length {1 + space.dim}."
                    )
        if all(isinstance(leg, str) for legs in self.legs for leg in legs):
            raise ValueError("No tensor of the network reads a site.")
        return {f"tensor{i}": Weight.normal(1, *s) for i, s in enumerate(self.shapes)}

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        sites, plan = _plan(self)
        vectors = list(pad_ones(drop_sites(z, dropout)))
        operands = [params[f"tensor{weight}"] for weight in self.weights]
        operands += [vectors[site] for site in sites]
        log_scale = 0.0
        for positions, equation, has_rows in plan:
            result = ar.do("einsum", equation, *map(operands.pop, positions))
            inner, rows = result.shape[:-1], result.shape[-1:]
            shape = (math.prod(inner), *rows) if has_rows else (-1, 1)
            unit, log_norm = normalise(result.reshape(1, *shape))
            operands.append(unit.reshape(result.shape))
            log_scale = log_scale + log_norm[0]
        return operands[0], log_scale

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        inds: dict[str, str] = defaultdict(net.bond, {LABEL_IND: LABEL_IND})
        for legs, weight in zip(self.legs, self.weights, strict=True):
            named = [inds[leg] if isinstance(leg, str) else read(leg) for leg in legs]
            role = "LABEL" if LABEL_IND in legs else "NODE"
            net.add(params[f"tensor{weight}"], named, role, f"W{weight}")
