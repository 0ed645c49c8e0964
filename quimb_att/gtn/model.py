"""The generalized tensor network that users hold."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

import autoray as ar
import numpy as np
import quimb.tensor as qtn
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import softmax

from ..io import Packed, Saved
from ..io.parameters import pack_part, unpack_part
from ..limits import Seed
from .architecture import Architecture, build, chunks
from .backends import Array, Params, constant
from .inputs import (
    RANGE,
    Columns,
    as_columns,
    check_jax_width,
    check_range,
    check_shape,
    column_names,
    read_inputs,
    read_labels,
    rescale,
    rescale_on_device,
    split_low,
)
from .layers import FeatureMap, Head, Layer
from .settings import Epoch, Training
from .training import Trainer, hold_out


def _check_dtype(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
    return np.dtype(dtype)


class GTN(Saved):
    """A generalized tensor network: ``p(y | x)`` is the softmax of its contraction.

    A feature map turns each input into a vector. The vectors are copied to as
    many tensors as read them: those of any layers, and then of a head, which
    holds the label index. The named models are choices of these parts.

    Parameters
    ----------
    shape : int or tuple of int
        The sites: a length, or a height and a width.
    n_classes : int
    head : Head
        `Strings`, `LinearHead`, `Tree`, `Boltzmann` or `Custom`.
    layers : sequence of Layer
        Such as `Plaquettes`.
    features : {"linear", "trig", "learned", "conv"} or FeatureMap
    channels : int
        The numbers at each site: colours, or the length of a sequence's vectors.
    dtype : {"float32", "float64"}
    seed : int or numpy.random.Generator, optional

    Attributes
    ----------
    params : dict of str to ndarray
        What training changes.
    statistics : dict of str to ndarray
        The data's range, the features' centre and gain, and the scores' scale.
    columns : tuple or None
        The names by which a frame is read: those of the first data, or for an
        array its positions.
    history : list of Epoch
        The record of the last call of `fit`.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        n_classes: int,
        head: Head,
        *,
        layers: Sequence[Layer] = (),
        features: str | FeatureMap = "linear",
        channels: int = 1,
        dtype: DTypeLike = "float32",
        seed: Seed = None,
    ) -> None:
        self.dtype = _check_dtype(dtype)
        self.architecture = a = Architecture.checked(
            shape, channels, n_classes, features, layers, head
        )
        self.params = self._cast(build(a.parameters(), seed))
        self.statistics = self._cast(build(a.statistics().items(), seed))
        self.columns: Columns | None = None
        self.adapted = False
        self.history: list[Epoch] = []

    def _cast(self, arrays: Params) -> Params:
        """Arrays in the model's dtype, but for the range, which `rescale` keeps."""
        return {
            name: np.array(array, float if name in RANGE else self.dtype)
            for name, array in arrays.items()
        }

    def _read(self, x: ArrayLike) -> np.ndarray:
        x = read_inputs(x, self.architecture.space, self.columns)
        if self.adapted:
            check_range(x, self.statistics["low"], self.statistics["span"])
        return x

    def _columns_after(self, x: ArrayLike) -> Columns:
        space = self.architecture.space
        return self.columns or column_names(x) or tuple(range(space.sites * space.dim))

    def __repr__(self) -> str:
        a = self.architecture
        parts = " -> ".join(type(p).__name__ for p in (a.features, *a.layers, a.head))
        return (
            f"GTN({parts}, shape={a.space.shape}, n_classes={a.n_classes}, "
            f"n_params={self.n_params})"
        )

    @property
    def n_params(self) -> int:
        """The number of stored weights, counting shared ones once."""
        return sum(array.size for array in self.params.values())

    def adapt(self, x: ArrayLike) -> GTN:
        """Measure the range of ``x`` and standardise its features, in place.

        The first `fit` does this. Call it yourself before your own training loop.
        """
        columns = self._columns_after(x)
        x = read_inputs(x, self.architecture.space, columns)
        if not len(x):
            raise ValueError("There are no rows to measure.")
        self.statistics = self._cast(self.architecture.measure(self.params, x))
        self.adapted, self.columns = True, columns
        return self

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        valid: tuple[ArrayLike, ArrayLike] | None = None,
        seed: Seed = None,
        progbar: bool = False,
        callback: Callable[[Epoch], object] | None = None,
        **settings: Any,
    ) -> GTN:
        """Train in place, from the current weights. Errors and Ctrl-C change nothing.

        Parameters
        ----------
        x : array, shape (rows, *shape) or (rows, *shape, channels)
        y : array of int, shape (rows,)
        valid : (x, y), optional
            Rows that choose the epoch to keep, and the scale of the scores.
            By default they are split off from ``x``.
        seed : int or numpy.random.Generator, optional
        progbar : bool
        callback : callable, optional
            Called with each `Epoch`. Return true to stop.
        **settings
            The fields of `Training`, such as ``epochs`` and ``backend``.
        """
        training, rng = Training(**settings), np.random.default_rng(seed)
        a, columns, x = self.architecture, self._columns_after(x), self._read(x)
        data = x, read_labels(y, len(x), a.n_classes)
        statistics = self.statistics
        if not self.adapted:
            statistics = self._cast(a.measure(self.params, x))
        if valid is None:
            data, held_out = hold_out(data, training.validation_fraction, rng)
        elif isinstance(valid, tuple | list) and len(valid) == 2:
            held = read_inputs(valid[0], a.space, columns)
            check_range(held, statistics["low"], statistics["span"])
            held_out = held, read_labels(valid[1], len(held), a.n_classes)
        else:
            raise TypeError("valid must be a pair (x, y).")
        trainer = Trainer(a, self.params, statistics, training, rng)
        trainer.run(data, held_out, progbar, callback)
        self.params, self.statistics = trainer.params, trainer.statistics
        self.adapted, self.columns, self.history = True, columns, trainer.history
        return self

    def apply(self, params: Params, x: Array) -> Array:
        """The scores as a pure function, for ``jax.grad`` or ``torch.autograd``.

        ``params`` is like `params`, on any backend. The values of ``x`` go unchecked.
        """
        like = params[next(iter(self.params))]
        statistics = split_low(self.statistics, ar.get_dtype_name(like))
        fixed = {name: constant(a, like) for name, a in statistics.items()}
        if column_names(x) is not None:
            x = read_inputs(x, self.architecture.space, self.columns)
        check_shape(x, self.architecture.space)
        if isinstance(x, np.ndarray):
            unit = constant(rescale(x, self.statistics, self.dtype), like)
        else:
            if ar.infer_backend(x) == "jax":
                check_jax_width(x, self.statistics["low"], self.statistics["span"])
            unit = rescale_on_device(x, fixed)
        return self.architecture.scores(params | fixed, unit)

    def scores(self, x: ArrayLike) -> np.ndarray:
        """The contraction, ``(rows, classes)``. It needs neither torch nor jax."""
        x = self._read(x)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate([self.apply(self.params, c) for c in chunks(x)])
        if not np.isfinite(scores).all():
            row = np.argwhere(~np.isfinite(scores))[0, 0]
            raise FloatingPointError(
                f"The scores of row {row} overflow {self.dtype}: its values, up to "
                f"{np.abs(x[row]).max():g}, are too far from the training data."
            )
        return scores

    def predict_proba(self, x: ArrayLike) -> np.ndarray:
        """``p(y | x)``, as ``(rows, classes)``."""
        return softmax(self.scores(x), axis=1)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The likeliest class of each row."""
        return self.scores(x).argmax(axis=1)

    def network(
        self, x: ArrayLike | None = None, *, values: ArrayLike | None = None
    ) -> qtn.TensorNetwork:
        """The model as a new quimb network, with the open index ``"label"``.

        Each copy of an input is a tensor tagged ``FEATURE`` and ``I{site}``,
        and the copy operation is an index that they share.

        Parameters
        ----------
        x : array, optional
            Rows of inputs. All copies share the index ``"row"``, and
            ``tn.contract(all, output_inds=["row", "label"])`` equals `scores`.
        values : array, shape (n,) or (n, channels), optional
            Without ``x``, the copies of site ``i`` share the index ``"x{i}"``,
            which runs over these inputs. They default to the two ends of the
            input range, or to one-hot vectors for channels and convolutions.
        """
        if x is not None and values is not None:
            raise ValueError("Pass x or values, not both.")
        x = None if x is None else self._read(x)
        return self.architecture.network(self.params | self.statistics, x, values)

    def draw(self, **options: Any) -> Any:
        """Draw `network`, coloured by role. Options go to quimb's ``draw``."""
        tn = self.network()
        roles = ("FEATURE", "PLAQUETTE", "SITE", "NODE", "HIDDEN", "LABEL")
        defaults = {
            "color": [role for role in roles if role in tn.tag_map],
            "output_inds": ["label"],
            "show_tags": False,
        }
        return tn.draw(**defaults | options)

    def to_state(self) -> Packed:
        """A JSON header and named arrays, from which `from_state` rebuilds it."""
        a = self.architecture
        header = {
            "shape": a.space.shape,
            "channels": a.space.dim,
            "n_classes": a.n_classes,
            "parts": list(map(pack_part, (a.features, *a.layers, a.head))),
            "dtype": self.dtype.name,
            "adapted": self.adapted,
            "columns": self.columns,
            "history": list(map(dataclasses.asdict, self.history)),
        }
        return header, self.params | self.statistics

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Params) -> Self:
        """Rebuild a model from what `to_state` gives."""
        features, *layers, head = map(unpack_part, header["parts"])
        sizes = header["shape"], header["channels"], header["n_classes"]
        a = Architecture.checked(*sizes, features, layers, head)
        # The statistics come first: their shapes bound the number of sites.
        for name, weight in itertools.chain(a.statistics().items(), a.parameters()):
            if (found := arrays[name]).shape != weight.shape or found.dtype.kind != "f":
                raise ValueError(
                    f"{name} is {found.dtype} of shape {found.shape}, not floats of "
                    f"shape {weight.shape}."
                )
        model = cls.__new__(cls)
        model.architecture, model.dtype = a, _check_dtype(header["dtype"])
        model.params = model._cast({k: arrays[k] for k, _ in a.parameters()})
        model.statistics = model._cast({k: arrays[k] for k in a.statistics()})
        model.columns = as_columns(header.get("columns") or ()) or None
        model.adapted = header["adapted"]
        model.history = [Epoch(**epoch) for epoch in header["history"]]
        return model

    _pack, _unpack = to_state, from_state
