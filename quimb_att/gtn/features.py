"""Feature maps: from each input to the vector that tensors read."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import autoray as ar
import numpy as np

from ..limits import check_count
from .backends import Array, Params, constant, convolve, take
from .layers import FeatureMap, Space, Weight, Weights


@dataclass(frozen=True)
class LinearFeatures(FeatureMap):
    """The vector ``(1, x)``, where ``x`` may itself be a vector."""

    def apply(self, params: Params, space: Space, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class TrigFeatures(FeatureMap):
    """The vector ``(cos^2, sin^2)`` of ``pi x / 2``, with ``x`` clipped to [0, 1].

    It is held in the basis ``(cos^2 + sin^2, sin^2)``, which spans the same
    models and keeps the constant first.
    """

    def apply(self, params: Params, space: Space, x: Array) -> Array:
        xp = ar.get_namespace(x)
        return xp.sin(xp.clip(x, 0.0, 1.0) * (math.pi / 2)) ** 2


@dataclass(frozen=True)
class LearnedFeatures(FeatureMap):
    """A trained vector for each of ``bins`` equal intervals of [0, 1].

    Parameters
    ----------
    bins : int
    size : int
        The length of each vector, whose first component is fixed at 1.
    shared : bool, optional
        Whether all sites use one table. By default they do in an image or a
        sequence of vectors, and the columns of a table each have their own.
    """

    bins: int = 16
    size: int = 2
    shared: bool | None = None

    def __post_init__(self) -> None:
        self._check_counts(bins=2, size=2)

    def output(self, space: Space) -> Space:
        return Space(space.shape, space.dim * (self.size - 1))

    def parameters(self, space: Space) -> Weights:
        shared = not space.is_table if self.shared is None else self.shared
        shape = (1 if shared else space.sites, space.dim, self.bins, self.size - 1)

        def draw(rng: np.random.Generator) -> np.ndarray:
            middles = (np.arange(self.bins) + 0.5) / self.bins
            waves = -np.cos(np.pi * np.outer(middles, np.arange(1, self.size)))
            return waves + rng.normal(0, 0.05, shape)

        return {"table": Weight(shape, draw)}

    def apply(self, params: Params, space: Space, x: Array) -> Array:
        xp = ar.get_namespace(x)
        table = params["table"]
        tables = np.arange(math.prod(table.shape[:2])).reshape(*table.shape[:2], 1)
        bins = ar.astype(xp.clip(x * self.bins, 0, self.bins - 1), "int32")
        entries = bins + self.bins * ar.astype(constant(tables, x), "int32")
        vectors = take(table.reshape(-1, self.size - 1), entries)
        dim = self.output(space).dim
        return xp.swapaxes(vectors, 2, 3).reshape(space.sites, dim, x.shape[2])


@dataclass(frozen=True)
class ConvFeatures(FeatureMap):
    """A convolutional network, whose last channels are each site's vector.

    Parameters
    ----------
    channels : tuple of int
        The outputs of each stage: a convolution, max pooling and a rectifier.
    kernel : int
        The odd side of each kernel. A line of sites gets a 1D convolution.
    pool : int
        The side of each pooling window. Axes that are too short are not pooled.
    """

    channels: tuple[int, ...] = (16, 32)
    kernel: int = 3
    pool: int = 2

    pointwise: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._set("channels", tuple(check_count("channels", c) for c in self.channels))
        self._check_counts(kernel=1, pool=1)
        if not self.channels:
            raise ValueError("channels must name at least one stage.")
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel must be odd, not {self.kernel}.")

    def _stages(self, space: Space) -> Iterator[tuple[Space, tuple[int, int], Space]]:
        """Each stage's input, pooling window and output."""
        for outputs in self.channels:
            pool = [self.pool if side >= 2 * self.pool else 1 for side in space.grid]
            grid = (space.grid[0] // pool[0], space.grid[1] // pool[1])
            after = Space(grid[-len(space.shape) :], outputs)
            yield space, (pool[0], pool[1]), after
            space = after

    def output(self, space: Space) -> Space:
        return list(self._stages(space))[-1][2]

    def parameters(self, space: Space) -> Weights:
        found = {}
        for i, (before, _, after) in enumerate(self._stages(space)):
            sides = [self.kernel if side > 1 else 1 for side in before.grid]
            shape = (*sides, before.dim, after.dim)
            found[f"kernel{i}"] = Weight(shape, functools.partial(_draw_kernel, shape))
            found[f"bias{i}"] = Weight.full(0, after.dim)
        return found

    def apply(self, params: Params, space: Space, x: Array) -> Array:
        xp = ar.get_namespace(x)
        rows = x.shape[2]
        images = xp.transpose(x, (2, 0, 1)).reshape(rows, *space.grid, space.dim)
        for i, (_, pool, space_after) in enumerate(self._stages(space)):
            kernel = params[f"kernel{i}"]
            gain = math.sqrt(2 / math.prod(kernel.shape[:3]))
            images = convolve(images, kernel * gain, params[f"bias{i}"] * 0.1, pool)
            shape = (rows, space_after.sites, space_after.dim)
        return xp.transpose(images.reshape(shape), (1, 2, 0))


def _draw_kernel(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    # Inputs are positive, so the rectifier would zero a filter with a negative sum.
    kernel = rng.normal(size=shape)
    return kernel - np.minimum(kernel.mean(axis=(0, 1, 2)), 0) * 1.1


_NAMED = {
    "linear": LinearFeatures,
    "trig": TrigFeatures,
    "learned": LearnedFeatures,
    "conv": ConvFeatures,
}


def feature_map(features: str | FeatureMap) -> FeatureMap:
    """The feature map of this name, or the one given."""
    if isinstance(features, FeatureMap):
        return features
    if not isinstance(features, str) or features not in _NAMED:
        raise ValueError(
            f"features must be one of {list(_NAMED)} or a FeatureMap, not {features!r}."
        )
    return _NAMED[features]()
