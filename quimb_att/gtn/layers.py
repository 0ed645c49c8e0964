"""What the parts of a generalized tensor network have in common.

Between layers each site holds a vector ``(1, z)``. Only ``z`` is passed on, as
an array ``(sites, dim, rows)``. A tensor that reads it is ``A[0] + sum_k z[k] A[k]``,
so with ``A[0]`` near the identity and the rest small, long products start stable.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..io.parameters import PARTS
from ..limits import check_count
from .backends import Array, Params, Scaled, constant
from .wiring import Reader, Wiring


def check_fraction(name: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < 1):
        raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}.")


@dataclass(frozen=True)
class Space:
    """A line or grid of sites, each with ``dim`` numbers besides the constant."""

    shape: tuple[int, ...]
    dim: int

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def is_table(self) -> bool:
        """Whether the sites are a line of scalars, which need not be alike."""
        return len(self.shape) == 1 and self.dim == 1

    @property
    def grid(self) -> tuple[int, int]:
        """Height and width, a line being one row."""
        return self.sites // self.shape[-1], self.shape[-1]


@dataclass(frozen=True)
class Dropout:
    """Tensor dropout: ``keep(shape)`` draws a mask, false with chance ``rate``."""

    rate: float
    keep: Callable[[tuple[int, ...]], Array]

    @classmethod
    def from_rng(cls, rate: float, rng: np.random.Generator) -> Dropout:
        def keep(shape: tuple[int, ...]) -> np.ndarray:
            # Sixteen raw bits a draw are several times faster than a float.
            size = math.prod(shape)
            bits = rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)
            return (bits[:size] >= int(rate * 2**16)).reshape(shape)

        return cls(rate, keep) if rate else NO_DROPOUT


NO_DROPOUT = Dropout(0.0, lambda shape: np.ones((*shape[:-1], 1), bool))


class Weight(NamedTuple):
    """A trained array that is not built yet, so a file can be checked against it."""

    shape: tuple[int, ...]
    draw: Callable[[np.random.Generator], np.ndarray]

    @classmethod
    def normal(cls, deviation: float, *shape: int) -> Weight:
        return cls(shape, lambda rng: rng.normal(0, deviation, shape))

    @classmethod
    def full(cls, value: float, *shape: int) -> Weight:
        return cls(shape, lambda _: np.full(shape, float(value)))


Weights = dict[str, Weight]


@dataclass(frozen=True)
class Part:
    """An immutable description of a piece of a model, which holds the arrays.

    ``parameters`` checks the part against its input, and allocates nothing by size.
    """

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__):
            PARTS[cls.__name__] = cls

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_counts(self, **least: int) -> None:
        for name, bound in least.items():
            self._set(name, check_count(name, getattr(self, name), bound))


@dataclass(frozen=True)
class Stage(Part):
    """Maps ``(sites, dim, rows)`` vectors on one space to vectors on another."""

    def output(self, space: Space) -> Space:
        return space

    def parameters(self, space: Space) -> Weights:
        return {}

    def apply(self, params: Params, space: Space, z: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class FeatureMap(Stage):
    """Turns inputs scaled to [0, 1] into the vectors that tensors read."""

    #: Whether each site's vector depends on that site's input alone.
    pointwise: ClassVar[bool] = True


@dataclass(frozen=True)
class Layer(Stage):
    """Tensors that turn vectors on sites into vectors on other sites."""

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> Reader:
        """The reader of this layer's output, given that of its input."""
        raise NotImplementedError


@dataclass(frozen=True)
class Head(Part):
    """Tensors that join every site to the label index."""

    #: Whether the scores are the logarithm of the network's contraction.
    logarithmic: ClassVar[bool] = False

    def check_below(self, layers: tuple[Layer, ...]) -> None:
        """Raise if this head cannot sit on these layers."""

    def parameters(self, space: Space, classes: int) -> Weights:
        raise NotImplementedError

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        """The scores, as ``(classes, rows)``."""
        raise NotImplementedError

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        raise NotImplementedError


def dense_weights(params: Params) -> Array:
    """``2 W / sqrt(inputs)``, so that one learning rate suits any number of them."""
    return params["weights"] * (2 / math.sqrt(params["weights"].shape[1]))


def dense(params: Params, z: Array, dropout: Dropout) -> Array:
    """`dense_weights` times all sites' vectors end to end, as ``(outputs, rows)``."""
    sites, dim, rows = z.shape
    return dense_weights(params) @ drop_sites(z, dropout).reshape(sites * dim, rows)


def drop_sites(z: Array, dropout: Dropout) -> Array:
    """Zero whole sites of ``z``, and divide the rest by ``1 - rate``."""
    if not dropout.rate:
        return z
    keep = constant(dropout.keep((z.shape[0], 1, z.shape[2])), z)
    return z * (keep / (1 - dropout.rate))
