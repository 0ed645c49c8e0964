"""The general model as pure functions, for any backend."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import autoray as ar
import numpy as np
import quimb.tensor as qtn
from numpy.typing import ArrayLike

from ..backends import full_precision
from ..limits import Seed, check_count
from .backends import Array, Params
from .features import feature_map
from .inputs import find_range, rescale
from .layers import (
    NO_DROPOUT,
    Dropout,
    FeatureMap,
    Head,
    Layer,
    Space,
    Weight,
    Weights,
)
from .sweep import normalise
from .wiring import INPUT_IND, ROW_IND, Reader, Wiring

# Past this, all of a row's scores are divided by one factor, which keeps their order.
_MAX_LOG_SCORE = math.log(1e20)
_STATISTICS_ROWS = 2000
CHUNK_ROWS = 512


def chunks(x: Array) -> Iterator[Array]:
    """Rows in pieces that bound memory. No rows give one empty piece."""
    return (x[i : i + CHUNK_ROWS] for i in range(0, max(len(x), 1), CHUNK_ROWS))


def build(weights: Iterable[tuple[str, Weight]], seed: Seed) -> Params:
    """The starting value of each array."""
    rng = np.random.default_rng(seed)
    return {name: weight.draw(rng) for name, weight in weights}


def _own(arrays: Params, prefix: str) -> Params:
    return {
        name.removeprefix(f"{prefix}_"): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}_")
    }


@dataclass(frozen=True)
class Architecture:
    """A model without its arrays: a feature map, layers, and a head.

    Every method is a pure function of ``arrays``, which holds the trained
    parameters and the fixed statistics by name. ``unit`` is what `rescale` returns.
    """

    space: Space
    n_classes: int
    features: FeatureMap
    layers: tuple[Layer, ...]
    head: Head

    @classmethod
    def checked(
        cls,
        shape: int | Sequence[int],
        channels: int,
        n_classes: int,
        features: str | FeatureMap,
        layers: Sequence[Layer],
        head: Head,
    ) -> Architecture:
        """From the arguments of `GTN`."""
        sides = shape if isinstance(shape, Iterable) else [shape]
        sides = tuple(check_count("A side of shape", side) for side in sides)
        if len(sides) not in (1, 2):
            raise ValueError(
                f"shape must be a length or (height, width), not {shape}. Give the "
                "numbers at each site as channels."
            )
        layers = tuple(layers)
        for part, kind in ((head, Head), *((layer, Layer) for layer in layers)):
            if not isinstance(part, kind):
                raise TypeError(f"Expected a {kind.__name__}, not {part!r}.")
        head.check_below(layers)
        space = Space(sides, check_count("channels", channels))
        classes = check_count("n_classes", n_classes, 2)
        return cls(space, classes, feature_map(features), layers, head)

    def _stages(self) -> tuple[list[tuple[str, Layer, Space]], Space]:
        """Each layer with its name and input, and then the head's input."""
        stages, space = [], self.features.output(self.space)
        for i, layer in enumerate(self.layers):
            stages.append((f"layer{i}", layer, space))
            space = layer.output(space)
        return stages, space

    @property
    def head_sites(self) -> int:
        return math.prod(self._stages()[1].shape)

    def parameters(self) -> Iterator[tuple[str, Weight]]:
        """The trained arrays by name. A stage is asked only after those before it."""
        stages, last = self._stages()
        for name, part, space in [("features", self.features, self.space), *stages]:
            yield from ((f"{name}_{k}", w) for k, w in part.parameters(space).items())
        for key, weight in self.head.parameters(last, self.n_classes).items():
            yield f"head_{key}", weight

    def statistics(self) -> Weights:
        """The fixed arrays, which start by changing nothing.

        Inputs become ``(x - low) / span``, features ``(z - centre) * gain``, and
        scores are multiplied by ``exp(log_scale)``.
        """
        space, features = self.space, self.features.output(self.space)
        return {
            "low": Weight.full(0, space.sites, space.dim),
            "span": Weight.full(1, space.sites, space.dim),
            "centre": Weight.full(0, features.sites, features.dim, 1),
            "gain": Weight.full(1, features.dim, 1),
            "log_scale": Weight.full(0),
        }

    def measure(self, params: Params, x: np.ndarray) -> Params:
        """Statistics that put ``x`` in [0, 1], and standardise its features."""
        found = build(self.statistics().items(), seed=0)
        found["low"], found["span"] = find_range(x, self.space)
        sample = x[:: -(-len(x) // _STATISTICS_ROWS)]
        arrays = {name: a.astype(float) for name, a in (params | found).items()}
        z = np.dstack([self.embed(arrays, rescale(c, found)) for c in chunks(sample)])
        found["centre"] = z.mean(axis=2, keepdims=True)
        variance = z.var(axis=2).mean(axis=0)[:, None]
        if not self.features.pointwise:
            # Filters are trained, so their starting variances say little.
            variance[:] = variance.mean()
        found["gain"] = np.where(variance > 1e-20, variance, 1.0) ** -0.5
        return found

    def embed(self, arrays: Params, unit: Array) -> Array:
        """The vectors ``z``, as ``(sites, dim, rows)``, that the tensors read."""
        unit = ar.do("transpose", unit, (1, 2, 0))
        z = self.features.apply(_own(arrays, "features"), self.space, unit)
        return (z - arrays["centre"]) * arrays["gain"]

    def scores(
        self, arrays: Params, unit: Array, dropout: Dropout = NO_DROPOUT
    ) -> Array:
        """The contraction for each row and class, ``(rows, classes)``."""
        xp = ar.get_namespace(unit)
        stages, last = self._stages()
        with full_precision(unit):
            z = self.embed(arrays, unit)
            for name, layer, space in stages:
                z = layer.apply(_own(arrays, name), space, z)
            mantissa, log_scale = self.head.apply(
                _own(arrays, "head"), last, z, dropout
            )
        mantissa, log_peak = normalise(mantissa[None])
        log_scale = log_scale + log_peak[0] + arrays["log_scale"]
        return (mantissa[0] * xp.exp(xp.clip(log_scale, None, _MAX_LOG_SCORE))).T

    def network(
        self, arrays: Params, x: np.ndarray | None, values: ArrayLike | None
    ) -> qtn.TensorNetwork:
        """See :meth:`GTN.network`."""
        arrays = {name: array.astype(float) for name, array in arrays.items()}
        sites = self.features.output(self.space).sites
        shared = [
            ROW_IND if x is not None else INPUT_IND.format(i) for i in range(sites)
        ]
        net = Wiring(self._tables(arrays, x, values), shared)
        read: Reader = net.read
        stages, last = self._stages()
        for name, layer, space in stages:
            read = layer.wire(_own(arrays, name), space, net, read)
        self.head.wire(_own(arrays, "head"), last, net, read)
        tn = qtn.TensorNetwork(net.tensors, virtual=True, check_collisions=False)
        if not self.head.logarithmic:
            tn.exponent = float(arrays["log_scale"]) / math.log(10)
        return tn

    def _tables(
        self, arrays: Params, x: np.ndarray | None, values: ArrayLike | None
    ) -> np.ndarray:
        """Each site's ``z`` for every value of the index that its copies share."""
        if x is not None:
            return self.embed(arrays, rescale(x, arrays))
        if not self.features.pointwise:
            if values is not None:
                raise ValueError("A convolution mixes sites: pass x, not values.")
            out = self.features.output(self.space)
            return np.tile(np.eye(out.dim), (out.sites, 1, 1))
        sites, channels = self.space.sites, self.space.dim
        if values is None:
            units = np.eye(channels) if channels > 1 else np.array([[0.0], [1.0]])
            return self.embed(arrays, units[:, None].repeat(sites, axis=1))
        values = np.asarray(values, float)
        if not values.ndim or values.size != len(values) * channels:
            raise ValueError(f"values must have shape (n, {channels}): {values.shape}.")
        rows = values.reshape(-1, 1, channels).repeat(sites, axis=1)
        return self.embed(arrays, rescale(rows, arrays))
