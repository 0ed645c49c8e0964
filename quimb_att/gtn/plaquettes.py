"""Entangled plaquette states, and the linear layer that can follow them."""

import math
from dataclasses import dataclass

import autoray as ar
import numpy as np

from .backends import Array, Params, Scaled, constant, pad_ones
from .layers import Dropout, Head, Layer, Space, Weight, Weights, dense, dense_weights
from .wiring import LABEL_IND, Reader, Wiring

_MAX_ENTRIES = 4096


@dataclass(frozen=True)
class Plaquettes(Layer):
    """A tensor on every overlapping square of sites, with one output leg.

    Parameters
    ----------
    out_dim : int
        The trained components of each output, which also has the constant.
    shared : bool
        Whether every plaquette is the same tensor, as in a convolution.
    size : int
        The side of the square. On a line it is the length of a window.
    """

    out_dim: int = 4
    shared: bool = True
    size: int = 2

    def __post_init__(self) -> None:
        self._check_counts(out_dim=1, size=1)

    def _window(self, space: Space) -> list[int]:
        return [min(self.size, side) for side in space.grid]

    def _corners(self, space: Space) -> list[tuple[int, ...]]:
        return list(np.ndindex(*self._window(space)))

    def output(self, space: Space) -> Space:
        shape = tuple(max(side - self.size, 0) + 1 for side in space.shape)
        return Space(shape, self.out_dim)

    def parameters(self, space: Space) -> Weights:
        legs = math.prod(self._window(space))
        if (entries := (1 + space.dim) ** legs) > _MAX_ENTRIES:
            raise ValueError(
                f"A plaquette on {legs} vectors of length {1 + space.dim} has over "
                f"{_MAX_ENTRIES} entries an output: use shorter feature vectors, or "
                "strings without plaquettes."
            )
        count = 1 if self.shared else self.output(space).sites

        def draw(rng: np.random.Generator) -> np.ndarray:
            # The start is close to one linear filter, the same at every position.
            start = rng.normal(size=(self.out_dim, entries))
            start *= np.where(self._degrees(space) == 1, 1.0, 0.1)
            return np.tile(start, (count, 1, 1))

        return {"tensors": Weight((count, self.out_dim, entries), draw)}

    def _degrees(self, space: Space) -> np.ndarray:
        """How many inputs each entry of a flattened tensor multiplies."""
        shape = (1 + space.dim,) * len(self._corners(space))
        return np.count_nonzero(np.indices(shape), axis=0).ravel()

    def _tensors(self, params: Params, space: Space) -> Array:
        """The weights, with an entry of degree ``d`` scaled by ``inputs ** (-d / 2)``.

        Products of neighbours have heavy tails, so ``0.7 ** (d - 1)`` damps them too.
        """
        degrees, tensors = self._degrees(space), params["tensors"]
        gains = (len(self._corners(space)) * space.dim) ** (-0.5 * degrees.clip(1))
        return tensors * constant(gains * 0.7 ** (degrees - 1).clip(0), tensors)

    def apply(self, params: Params, space: Space, z: Array) -> Array:
        out, rows = self.output(space), z.shape[2]
        (height, width), dim = out.grid, 1 + space.dim
        grid = pad_ones(z).reshape(*space.grid, dim, rows)
        legs = [grid[i : i + height, j : j + width] for i, j in self._corners(space)]
        while len(legs) > 1:
            pairs = zip(legs[::2], legs[1::2], strict=False)
            legs = [_outer(*pair) for pair in pairs] + legs[len(legs) // 2 * 2 :]
        tensors = self._tensors(params, space)
        tensors = ar.do("broadcast_to", tensors, (out.sites, *tensors.shape[1:]))
        return tensors @ legs[0].reshape(out.sites, tensors.shape[2], rows)

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> Reader:
        tensors, corners = self._tensors(params, space), self._corners(space)

        def read_plaquette(site: int) -> str:
            row, column = divmod(site, self.output(space).grid[1])
            legs = [read((row + i) * space.grid[1] + column + j) for i, j in corners]
            tensor, ind = tensors[site % len(tensors)], net.bond()
            data = np.vstack([np.eye(1, tensor.shape[1]), tensor])
            data = data.reshape(-1, *(1 + space.dim,) * len(legs))
            net.add(data, (ind, *legs), "PLAQUETTE", f"P{site}")
            return ind

        return read_plaquette


def _outer(a: Array, b: Array) -> Array:
    height, width, dim, rows = a.shape
    product = a[:, :, :, None] * b[:, :, None]
    return product.reshape(height, width, dim * b.shape[2], rows)


@dataclass(frozen=True)
class LinearHead(Head):
    """A linear classifier on all the sites' vectors."""

    def parameters(self, space: Space, classes: int) -> Weights:
        return {
            "weights": Weight.normal(0.1, classes, space.sites * space.dim),
            "bias": Weight.full(0, classes, 1),
        }

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        scores = dense(params, z, dropout) + params["bias"]
        return scores, ar.do("zeros_like", scores[0])

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        """A string whose bond carries ``(1, each class's sum so far)``."""
        size = 1 + len(params["bias"])
        weights = dense_weights(params).reshape(size - 1, space.sites, space.dim)
        ind = net.bond()
        net.add(np.append(1.0, params["bias"]), [ind], "END")
        for site in range(space.sites):
            core = np.zeros((size, 1 + space.dim, size))
            core[:, 0] = np.eye(size)
            core[1:, 1:, 0] = weights[:, site]
            before, ind = ind, net.bond()
            net.add(core, (ind, read(site), before), "SITE")
        net.add(np.eye(size)[1:], (LABEL_IND, ind), "LABEL")
