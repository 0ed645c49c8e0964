"""Restricted Boltzmann machines: three tensor-network forms, and a classifier."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import autoray as ar
import numpy as np
import quimb.tensor as qtn
from numpy.typing import ArrayLike

from .backends import Array, Params, Scaled, softplus
from .graphical import FactorGraph
from .inputs import column_names, in_order
from .layers import Dropout, Head, Layer, Space, Weight, Weights, dense, dense_weights
from .wiring import LABEL_IND, Reader, Wiring

_BIT = np.arange(2.0)
_MAX_PLAQUETTE = 20


class RBM:
    """Binary units with weight ``exp(a.v + b.h + h.W.v)``.

    In each network, visible unit ``j`` is the index ``"v{j}"``, shared by all
    the tensors that read it. Keep those open, and each form contracts to the
    same unnormalised ``p(v)``. A weight of exactly zero is no connection.

    Parameters
    ----------
    weights : array, shape (hidden, visible)
    visible_bias, hidden_bias : array, optional
    """

    def __init__(
        self,
        weights: ArrayLike,
        visible_bias: ArrayLike | None = None,
        hidden_bias: ArrayLike | None = None,
    ) -> None:
        self.weights = np.array(weights, float)
        if self.weights.ndim != 2 or not self.weights.size:
            raise ValueError(
                f"weights must have shape (hidden, visible), not {self.weights.shape}."
            )
        hidden, visible = self.weights.shape
        self.visible_bias = _bias("visible_bias", visible_bias, visible)
        self.hidden_bias = _bias("hidden_bias", hidden_bias, hidden)
        arrays = (self.weights, self.visible_bias, self.hidden_bias)
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("The weights and biases must not hold NaN or infinity.")

    @property
    def visible(self) -> list[str]:
        """The names of the visible units' indices."""
        return [f"v{j}" for j in range(len(self.visible_bias))]

    def log_weight(self, v: ArrayLike) -> np.ndarray:
        """The log of the unnormalised ``p(v)``, for each row of bits.

        A frame's columns are named as `visible`, or numbered from 0.
        """
        names, visible = column_names(v), tuple(self.visible)
        numbered = names and isinstance(names[0], int)
        wanted = tuple(range(len(visible))) if numbered else visible
        v = in_order(np.asarray(v, float), names, wanted)
        fields = v @ self.weights.T + self.hidden_bias
        return v @ self.visible_bias + softplus(fields).sum(axis=-1)

    def factor_graph(self) -> FactorGraph:
        """A factor for each connection and bias, over ``"v{j}"`` and ``"h{i}"``."""
        hidden = [f"h{i}" for i in range(len(self.hidden_bias))]
        biases = [*self.visible_bias, *self.hidden_bias]
        factors = [
            ([name], np.exp(bias * _BIT))
            for name, bias in zip(self.visible + hidden, biases, strict=True)
        ]
        for i, j in np.argwhere(self.weights):
            table = np.exp(self.weights[i, j] * np.outer(_BIT, _BIT))
            factors.append(([hidden[i], f"v{j}"], table))
        return FactorGraph(factors, hidden=hidden)

    def network(self, *, copy_tensors: bool = False) -> qtn.TensorNetwork:
        """The network of `factor_graph`."""
        return self.factor_graph().network(copy_tensors=copy_tensors)

    def _visible_biases(self) -> list[qtn.Tensor]:
        return [
            qtn.Tensor(np.exp(bias * _BIT), [ind], "BIAS")
            for ind, bias in zip(self.visible, self.visible_bias, strict=True)
        ]

    def string_bond_state(self) -> qtn.TensorNetwork:
        """A closed string of diagonal 2 x 2 matrices for each hidden unit."""
        tensors = self._visible_biases()
        for i, row in enumerate(self.weights):
            sites, tag = np.flatnonzero(row), f"STRING{i}"
            bonds = [f"s{i}_{k}" for k in range(len(sites) + 1)]
            closing = np.exp(self.hidden_bias[i] * _BIT)
            if len(sites):
                tensors.append(qtn.Tensor(np.diag(closing), (bonds[-1], bonds[0]), tag))
            else:
                tensors.append(qtn.Tensor(closing.sum(), (), tag))
            for j, ends in zip(sites, itertools.pairwise(bonds), strict=True):
                matrices = [np.diag(np.exp(row[j] * v * _BIT)) for v in _BIT]
                tensors.append(qtn.Tensor(np.stack(matrices), (f"v{j}", *ends), tag))
        return qtn.TensorNetwork(tensors)

    def plaquette_state(self) -> qtn.TensorNetwork:
        """One tensor for each hidden unit, on the few visible units it touches."""
        tensors = self._visible_biases()
        for i, row in enumerate(self.weights):
            sites = np.flatnonzero(row)
            if len(sites) > _MAX_PLAQUETTE:
                raise ValueError(
                    f"Hidden unit {i} touches {len(sites)} visible units, so the "
                    "machine is not short-range: use string_bond_state()."
                )
            field = np.array(self.hidden_bias[i])
            for j in sites:
                field = np.add.outer(field, row[j] * _BIT)
            inds = [f"v{j}" for j in sites]
            tensors.append(qtn.Tensor(1 + np.exp(field), inds, ("PLAQUETTE", f"P{i}")))
        return qtn.TensorNetwork(tensors)


def _bias(name: str, bias: ArrayLike | None, size: int) -> np.ndarray:
    bias = np.zeros(size) if bias is None else np.array(bias, float)
    if bias.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},), not {bias.shape}.")
    return bias


@dataclass(frozen=True)
class Boltzmann(Head):
    """The supervised RBM: binary hidden units, each tied to all sites and the label.

    Its network is a graphical model, so the contraction is proportional to
    ``p(y | x)`` itself. The scores are its logarithm, less their mean.

    Parameters
    ----------
    hidden : int
    """

    hidden: int = 256

    logarithmic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check_counts(hidden=1)

    def check_below(self, layers: tuple[Layer, ...]) -> None:
        if layers:
            raise ValueError(
                "A Boltzmann head reads features directly, with no layers."
            )

    def parameters(self, space: Space, classes: int) -> Weights:
        return {
            "weights": Weight.normal(0.5, self.hidden, space.sites * space.dim),
            "labels": Weight.normal(0.1, self.hidden, classes, 1),
            "bias": Weight.full(0, classes, 1),
        }

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        xp = ar.get_namespace(z)
        fields = dense(params, z, dropout)[:, None] + params["labels"]
        scores = xp.sum(softplus(fields), axis=0) + params["bias"]
        return scores - xp.mean(scores, axis=0), xp.zeros_like(scores[0])

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        weights = dense_weights(params).reshape(self.hidden, space.sites, space.dim)
        net.add(np.exp(params["bias"][:, 0]), [LABEL_IND], "LABEL")
        for i, labels in enumerate(params["labels"]):
            net.add(np.exp(labels * _BIT), (LABEL_IND, f"h{i}"), "HIDDEN")
            for site, shared in enumerate(net.shared):
                table = np.exp(np.outer(weights[i, site] @ net.tables[site], _BIT))
                net.add(table, (shared, f"h{i}"), "FEATURE", f"I{site}")
