"""The generalized tensor network that users hold."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn
from scipy.special import softmax

from ..archive import PathLike, read_kind, write_archive
from ..limits import Seed, check_count
from .architecture import Architecture, chunks
from .backends import Array, Params, constant
from .features import feature_map
from .inputs import RANGE, check_range, check_shape, read_inputs, read_labels, rescale
from .layers import FeatureMap, Head, Layer, Part, Space
from .settings import Epoch, Training
from .training import Trainer, hold_out

KIND = "gtn.model"


class GTN:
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
        dtype: Any = "float32",
        seed: Seed = None,
    ) -> None:
        sides: Any = [shape] if isinstance(shape, numbers.Number) else shape
        sides = tuple(check_count("A side of shape", side) for side in sides)
        if len(sides) not in (1, 2):
            raise ValueError(
                f"shape must be a length or (height, width), not {shape}. Give the "
                "numbers at each site as channels."
            )
        if np.dtype(dtype).name not in ("float32", "float64"):
            raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
        for part, kind in ((head, Head), *((layer, Layer) for layer in layers)):
            if not isinstance(part, kind):
                raise TypeError(f"Expected a {kind.__name__}, not {part!r}.")
        self.dtype = np.dtype(dtype)
        self.architecture = Architecture(
            Space(sides, check_count("channels", channels)),
            check_count("n_classes", n_classes, 2),
            feature_map(features),
            tuple(layers),
            head,
        )
        self.params = self._cast(self.architecture.init(np.random.default_rng(seed)))
        self.statistics = self._cast(self.architecture.neutral_statistics())
        self.adapted = False
        self.history: list[Epoch] = []

    def _cast(self, arrays: Params) -> Params:
        """Arrays in the model's dtype, but for the range, which `rescale` keeps."""
        return {
            name: np.asarray(array, float if name in RANGE else self.dtype)
            for name, array in arrays.items()
        }

    def _read(self, x: Any) -> np.ndarray:
        x = read_inputs(x, self.architecture.space)
        if self.adapted:
            check_range(x, self.statistics["low"], self.statistics["span"])
        return x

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

    def adapt(self, x: Any) -> GTN:
        """Measure the range of ``x`` and standardise its features, in place.

        The first `fit` does this. Call it yourself before your own training loop.
        """
        x = read_inputs(x, self.architecture.space)
        if not len(x):
            raise ValueError("There are no rows to measure.")
        self.statistics = self._cast(self.architecture.measure(self.params, x))
        self.adapted = True
        return self

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        valid: tuple[Any, Any] | None = None,
        seed: Seed = None,
        progbar: bool = False,
        callback: Callable[[Epoch], object] | None = None,
        **settings: Any,
    ) -> GTN:
        """Train in place, from the current weights. An error changes nothing.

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
        a, x = self.architecture, self._read(x)
        data = x, read_labels(y, len(x), a.n_classes)
        statistics = self.statistics
        if not self.adapted:
            statistics = self._cast(a.measure(self.params, x))
        if valid is None:
            data, valid = hold_out(data, training.validation_fraction, rng)
        elif isinstance(valid, tuple | list) and len(valid) == 2:
            held = read_inputs(valid[0], a.space)
            check_range(held, statistics["low"], statistics["span"])
            valid = held, read_labels(valid[1], len(held), a.n_classes)
        else:
            raise TypeError("valid must be a pair (x, y).")
        trainer = Trainer(a, self.params, statistics, training, rng)
        trainer.run(data, valid, progbar, callback)
        self.params, self.statistics = trainer.params, trainer.statistics
        self.adapted, self.history = True, trainer.history
        return self

    def apply(self, params: Params, x: Array) -> Array:
        """The scores as a pure function, for ``jax.grad`` or ``torch.autograd``.

        ``params`` is like `params`, on any backend. The values of ``x`` go unchecked.
        """
        like = params[next(iter(self.params))]
        fixed = {name: constant(a, like) for name, a in self.statistics.items()}
        check_shape(x, self.architecture.space)
        if isinstance(x, np.ndarray):
            unit = constant(rescale(x, self.statistics, self.dtype), like)
        else:
            unit = rescale(x, fixed)
        return self.architecture.scores(params | fixed, unit)

    def scores(self, x: Any) -> np.ndarray:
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

    def predict_proba(self, x: Any) -> np.ndarray:
        """``p(y | x)``, as ``(rows, classes)``."""
        return softmax(self.scores(x), axis=1)

    def predict(self, x: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return self.scores(x).argmax(axis=1)

    def network(self, x: Any = None, *, values: Any = None) -> qtn.TensorNetwork:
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

    def to_state(self) -> tuple[dict[str, Any], Params]:
        """A JSON header and named arrays, from which `from_state` rebuilds it."""
        header = self.architecture.to_json() | {
            "dtype": self.dtype.name,
            "adapted": self.adapted,
            "history": [vars(epoch) for epoch in self.history],
        }
        return header, self.params | self.statistics

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Params) -> GTN:
        """Rebuild a model from what `to_state` gives."""
        try:
            features, *layers, head = map(Part.from_json, header["parts"])
            model = cls(
                header["shape"],
                header["n_classes"],
                head,
                layers=layers,
                features=features,
                channels=header["channels"],
                dtype=header["dtype"],
            )
            model.adapted = header["adapted"]
            model.history = [Epoch(**epoch) for epoch in header["history"]]
            for group in (model.params, model.statistics):
                for name, start in group.items():
                    if arrays[name].shape != start.shape:
                        raise ValueError(f"{name} has shape {arrays[name].shape}")
                    group[name] = np.array(arrays[name], start.dtype)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"This is not a valid model: {error!r}.") from error
        return model

    def save(self, path: PathLike) -> None:
        """Write a versioned, pickle-free file, atomically."""
        write_archive(path, KIND, *self.to_state())

    @classmethod
    def load(cls, path: PathLike) -> GTN:
        """Read what `save` wrote."""
        return cls.from_state(*read_kind(path, KIND))
