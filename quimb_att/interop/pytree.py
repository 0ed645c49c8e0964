"""Make a network a jax pytree that ``jit`` and optax can compare.

quimb flattens a network into its arrays and a *skeleton*: a copy that holds
placeholders. jax compares skeletons with ``==``, which for quimb means identity,
so every call would compile again and no two trees could be mapped together.
"""

import sys
from collections.abc import Callable
from typing import Any, Self

import quimb.tensor as qtn
from quimb.tensor.interface import Placeholder

_registered: set[type] = set()


def register_with_jax(cls: type) -> None:
    """Register ``cls`` if jax is in use, without ever importing it."""
    if cls not in _registered and sys.modules.get("jax") is not None:
        _registered.add(cls)
        qtn.jax_register_pytree()


class PytreeVector(qtn.TensorNetworkGenVector):
    """A vector network whose skeletons are equal when their structures are."""

    _structure: tuple[Any, ...] | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        register_with_jax(cls)
        return super().__new__(cls)

    @classmethod
    def from_TN(cls, *args: Any, **kwargs: Any) -> Self:
        """View a network as this class, without checking its structure."""
        register_with_jax(cls)
        return super().from_TN(*args, **kwargs)

    def apply_to_arrays(self, fn: Callable[[Any], Any]) -> None:
        """Replace every array by ``fn(array)``, in place."""
        register_with_jax(type(self))
        super().apply_to_arrays(fn)

    def set_params(self, params: dict[int, Any]) -> None:
        """Replace arrays by tensor id, in place, as `get_params` gave them."""
        register_with_jax(type(self))
        super().set_params(params)
        self._structure = None
        if isinstance(next(iter(params.values()), None), Placeholder):
            self._structure = (
                tuple(
                    (tid, t.inds, tuple(t.tags)) for tid, t in self.tensor_map.items()
                ),
                type(self),
                self.exponent,
                *(getattr(self, name) for name in self._EXTRA_PROPS),
            )

    def __eq__(self, other: object) -> bool:
        if self._structure is None:
            return self is other
        return self._structure == getattr(other, "_structure", None)

    def __hash__(self) -> int:
        if self._structure is None:
            return object.__hash__(self)
        return hash(self._structure[0])
