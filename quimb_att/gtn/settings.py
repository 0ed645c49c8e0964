"""The settings of training, and the record that it leaves."""

import math
from dataclasses import dataclass

from ..limits import check_count, check_positive
from .layers import check_fraction

_EPOCHS = 30
_LEAST_STEPS = 1500
_MOST_EPOCHS = 300
_RATE = 0.01
_SHORT_RUN = 300
# A step changes a product of n matrices about sqrt(n) times as much as one.
_LONG = 1024
_FRACTIONS = ("dropout", "weight_decay", "label_smoothing", "validation_fraction")


@dataclass(frozen=True)
class Training:
    """How to train. ``None`` means that the size of the data decides.

    Parameters
    ----------
    epochs : int, optional
        30, or enough for 1,500 steps up to 300. The learning rate rises and
        then falls to zero over this many passes.
    batch_size : int, optional
        A thirty-second of the rows, from 16 to 128.
    learning_rate : float, optional
        AdamW's peak rate: 0.01, or up to 0.03 for runs of under 300 steps.
        Past 1,024 sites it falls as their square root.
    dropout : float
        The chance that a tensor is replaced by the identity, for each row.
    weight_decay : float
        AdamW's pull, which is towards the identity.
    label_smoothing : float
        Keeps scores bounded. The scale that is fitted on the validation rows
        afterwards takes its bias out of the probabilities.
    validation_fraction : float
        The share of each class to hold out when no validation rows are given:
        none of fewer than 500 rows, and at most about 5,000.
    patience : int, optional
        After this many epochs with no better Brier score, the rate falls
        quickly to zero and training stops. A third of the epochs, at least 5.
    max_time : float, optional
        Seconds. The schedule is squeezed to end by then.
    backend : {"torch", "jax"}, optional
    device : str, optional
        Where to train, as the backend names it.
    """

    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    dropout: float = 0.1
    weight_decay: float = 0.03
    label_smoothing: float = 0.1
    validation_fraction: float = 0.1
    patience: int | None = None
    max_time: float | None = None
    backend: str | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in _FRACTIONS:
            check_fraction(name, getattr(self, name))
        for name in ("learning_rate", "max_time"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        if self.learning_rate == math.inf:
            raise ValueError("learning_rate must be finite.")
        if self.backend not in (None, "torch", "jax"):
            raise ValueError(f"backend must be 'torch' or 'jax', not {self.backend!r}.")

    def peak_rate(self, steps: int, sites: int) -> float:
        """The learning rate for a run of this many steps, on this many sites."""
        boost = min(max(math.sqrt(_SHORT_RUN / steps), 1), 3)
        return float(self.learning_rate or _RATE * boost * min(1, _LONG / sites) ** 0.5)

    def sizes(self, rows: int) -> tuple[int, int, int]:
        """The epochs, batch size and patience for this many training rows."""
        batch = min(self.batch_size or min(max(rows // 32, 16), 128), rows)
        enough = math.ceil(_LEAST_STEPS / math.ceil(rows / batch))
        epochs = self.epochs or min(max(_EPOCHS, enough), _MOST_EPOCHS)
        return int(epochs), int(batch), int(self.patience or max(epochs // 3, 5))


@dataclass(frozen=True)
class Epoch:
    """One pass over the data. The validation figures are None without any.

    ``loss`` is the training objective, with dropout and smoothed labels.
    ``valid_brier`` is the mean squared error of the calibrated probabilities,
    summed over classes. It chooses the epoch to keep.
    """

    loss: float
    valid_brier: float | None
    valid_accuracy: float | None
    seconds: float
