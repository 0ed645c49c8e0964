"""String-bond states: a product of matrix product states over copied inputs."""

import functools
import math
from dataclasses import dataclass

import autoray as ar
import numpy as np

from .backends import Array, Params, Scaled, constant, pad_ones
from .layers import Dropout, Head, Space, Weight, Weights
from .paths import Routes, check_strings, extent, string_paths
from .sweep import normalise, sweep
from .wiring import LABEL_IND, Reader, Wiring

_SHARING = (None, "sites", "strings", "all")
# The constant component is 1 at every site, so its steps add up along a string.
_CONSTANT_GAIN = 0.2
_REFERENCE_BOND = 10


@dataclass(frozen=True, eq=False)
class _Plan:
    """Each string as two halves, which run inwards to its label tensor.

    ``order`` and ``used`` are ``(2 * strings, steps)``: short halves are padded.
    A site's matrix is ``I + sum_k gains[k] * (1, z)[k] * W[k]``, and a label's is
    ``|0><0| + label_gain * W``. The gains fall as ``1 / sqrt(sites read * dim)``, so
    that one learning rate suits any size.
    """

    order: np.ndarray
    used: np.ndarray
    gains: np.ndarray
    label_gain: float


@functools.lru_cache(maxsize=32)
def _plan(head: Strings, space: Space) -> _Plan:
    halves = []
    for path in string_paths(head.strings, space.shape):
        middle = (len(path) + 1) // 2
        halves += [path[:middle], path[middle:][::-1]]
    lengths = np.array([len(half) for half in halves])
    used = np.arange(lengths.max()) < lengths[:, None]
    order = np.zeros(used.shape, np.int64)
    order[used] = [site for half in halves for site in half]
    width = min(1.0, _REFERENCE_BOND / head.bond_dim)
    gain = math.sqrt(2 * width / used.sum())
    if head.share in ("sites", "all"):
        gain /= used.shape[1] ** 0.25
    gains = gain * np.array([_CONSTANT_GAIN, *[space.dim**-0.5] * space.dim])
    label_gain = math.sqrt(width) * (1.0 if len(halves) <= 4 else 0.5)
    return _Plan(order, used, gains, label_gain)


@dataclass(frozen=True)
class Strings(Head):
    """Open strings of matrices, each with a label tensor at its middle.

    The score of a class is the product of the strings. One string is an MPS.

    Parameters
    ----------
    strings : {"snakes", "chain", "rows_columns"}, int or lists of sites
        See :func:`string_paths`.
    bond_dim : int
    share : {None, "sites", "strings", "all"}
        ``"sites"`` uses one tensor along each half of a string, which suits
        sounds and other sequences with no fixed origin. ``"strings"`` gives
        every string the same tensors. Label tensors are never shared.
    """

    strings: Routes = "snakes"
    bond_dim: int = 10
    share: str | None = None

    def __post_init__(self) -> None:
        self._set("strings", check_strings(self.strings))
        self._check_counts(bond_dim=1)
        if self.share not in _SHARING:
            raise ValueError(f"share must be one of {_SHARING}, not {self.share!r}.")

    def parameters(self, space: Space, classes: int) -> Weights:
        count, length = extent(self.strings, space.shape)
        bond = self.bond_dim
        shape = (
            1 if self.share in ("strings", "all") else count,
            2,
            1 if self.share in ("sites", "all") else (length + 1) // 2,
            bond,
            (1 + space.dim) * bond,
        )
        return {
            "sites": Weight.normal(0.1 / math.sqrt(bond), *shape),
            "label": Weight.normal(0.1, count, classes, bond, bond),
        }

    def _tensors(self, params: Params, plan: _Plan) -> tuple[Array, Array]:
        """The weights as `sweep` takes them, and ``(strings, classes, bond, bond)``."""
        sites, (halves, steps) = params["sites"], plan.order.shape
        shape = (halves // 2, 2, steps, *sites.shape[3:])
        if sites.shape != shape:
            sites = ar.do("broadcast_to", sites, shape)
        start = constant(np.diag(np.eye(self.bond_dim)[0]), sites)
        labels = start + params["label"] * plan.label_gain
        return sites.reshape(halves, *shape[2:]), labels

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        xp, plan = ar.get_namespace(z), _plan(self, space)
        weights, labels = self._tensors(params, plan)
        count, classes, bond, _ = labels.shape
        rows = z.shape[2]
        gains = constant(plan.gains[:, None] / (1 - dropout.rate), z)
        keep = dropout.keep((*plan.order.shape, rows))
        if not plan.used.all():
            keep = keep & plan.used[:, :, None]
        ends, log_scales = sweep(weights, pad_ones(z) * gains, plan.order, keep)
        ends, log_ends = normalise(ends)
        half = labels.reshape(count, classes * bond, bond) @ ends[1::2]
        half = half.reshape(count, classes, bond, rows)
        scores, log_scores = normalise(xp.sum(half * ends[::2, None], axis=2))
        log_scale = xp.sum(log_scales + log_ends, axis=0) + xp.sum(log_scores, axis=0)
        return xp.prod(scores, axis=0), log_scale

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        plan, bond = _plan(self, space), self.bond_dim
        weights, labels = self._tensors(params, plan)
        cores = weights.reshape(*plan.order.shape, bond, -1, bond) * plan.gains[:, None]
        cores[..., 0, :] += np.eye(bond)
        for string, label in enumerate(labels):
            ends, tag = [], f"STRING{string}"
            for half in (2 * string, 2 * string + 1):
                ind = net.bond()
                net.add(np.eye(bond)[0], [ind], "END", tag)
                for step in np.flatnonzero(plan.used[half]):
                    site, before, ind = plan.order[half, step], ind, net.bond()
                    net.add(cores[half, step], (ind, read(site), before), "SITE", tag)
                ends.append(ind)
            net.add(label, (LABEL_IND, *ends), "LABEL", tag)
