"""A generalized tensor network as a layer of a torch network."""

from typing import Any

import numpy as np

from .backends import Params, require
from .inputs import check_shape, rescale_on_device, split_low
from .layers import NO_DROPOUT, Dropout, check_fraction
from .model import GTN

require("torch", "GTNModule")

import torch  # noqa: E402


class GTNModule(torch.nn.Module):
    """Maps ``(rows, *shape)`` or ``(rows, *shape, channels)`` to class scores.

    The scores are logits, for ``torch.nn.functional.cross_entropy``. Gradients
    flow to the input, so any network can come before. AdamW at a rate near 0.01
    suits the weights. Inputs should have a spread near one: see `GTN.adapt`.

    Parameters
    ----------
    model : GTN
        Its weights are copied.
    dropout : float
        The rate of tensor dropout in training mode, seeded by torch's generator.
    """

    def __init__(self, model: GTN, dropout: float = 0.0) -> None:
        super().__init__()
        if not isinstance(model, GTN):
            raise TypeError(f"Expected a GTN, such as gtn.mps(...), not {model!r}.")
        check_fraction("dropout", dropout)
        self.dropout = dropout
        self._header, _ = model.to_state()
        self._architecture = model.architecture
        statistics = split_low(model.statistics, model.dtype)
        self._names = [*model.params, *statistics]
        for name, array in model.params.items():
            self.register_parameter(name, torch.nn.Parameter(torch.tensor(array)))
        for name, array in statistics.items():
            self.register_buffer(name, torch.tensor(array.astype(model.dtype)))

    def _load_from_state_dict(
        self, state_dict: Params, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # A state with no remainder has a `low` that was rounded.
        if (low := state_dict.get(f"{prefix}low")) is not None:
            state_dict.setdefault(f"{prefix}low_rest", torch.zeros_like(low))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _arrays(self) -> Params:
        return {name: getattr(self, name) for name in self._names}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The ``(rows, classes)`` logits."""
        check_shape(x, self._architecture.space)
        arrays, dropout = self._arrays(), NO_DROPOUT
        if self.training and self.dropout:
            rng = np.random.default_rng(int(torch.randint(2**62, ())))
            dropout = Dropout.from_rng(self.dropout, rng)
        # In 16 bits, I + small rounds to I, so autocast stays off.
        kind = x.device.type
        device = kind if torch.amp.is_autocast_available(kind) else "cpu"
        with torch.autocast(device, enabled=False):
            unit = rescale_on_device(x, arrays)
            return self._architecture.scores(arrays, unit, dropout)

    def to_gtn(self) -> GTN:
        """A `GTN` with the current weights, to save or to inspect with quimb."""
        arrays = {k: v.detach().cpu().numpy() for k, v in self._arrays().items()}
        arrays["low"] = arrays["low"].astype(float) + arrays["low_rest"]
        return GTN.from_state(self._header | {"dtype": arrays["gain"].dtype}, arrays)

    def extra_repr(self) -> str:
        """The sizes, as torch prints them."""
        a = self._architecture
        return f"shape={a.space.shape}, n_classes={a.n_classes}, dropout={self.dropout}"
