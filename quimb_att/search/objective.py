"""The walk's first seam: what the tensors at a bond are improved for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ..backends import Array
from ..tree.truncation import Truncation
from .pair import Half, Merged, Message, Pair


class Objective(Protocol):
    """What a walk optimises. Subclass it, and write three methods.

    Those are `site_message`, `message` and `improve`.
    The tree is always canonical around the current bond, so the norm of the state is
    that of the centre tensor. All else that the objective needs of the four branches
    must reach it in their messages.

    Attributes
    ----------
    max_bond : int or None
        The most directions that a split keeps, unless ``truncation`` is rewritten.
    """

    max_bond: int | None = 16

    def site_message(self, site: int, size: int) -> Message:
        """What the site at this position in ``tn.sites`` sends, on ``size`` states."""

    def leaf_message(self, site: int, table: Array) -> Message:
        """What a site sends whose codes pick rows of ``table``, as a number's do."""
        return self.site_message(site, table.shape[1])

    def message(self, tensor: Array, a: Message, b: Message) -> Message:
        """What a ``(bond, a, b)`` isometry sends on its bond, given its two inputs."""

    def improve(self, pair: Pair) -> Pair | Merged:
        """Better tensors for one bond: as a pair, or merged for the walk to split."""
        raise NotImplementedError

    def refit(self, pair: Pair) -> Pair:
        """Improve each pair that the walk has split off. By default it stays."""
        return pair

    def improve_leaf(
        self, site: int, table: Array, centre: Half
    ) -> tuple[Array, Array]:
        """A better table, and the centre to go with it, which has the site first."""
        return table, centre.tensor

    def truncation(self, pair: Pair) -> Truncation:
        """How to split at the bond that held ``pair`` when the walk came to it."""
        return Truncation(self.max_bond)

    def improve_alone(self, tensor: Array, messages: Sequence[Message]) -> Array:
        """A better centre of norm one, where no bond is free to walk on."""
        raise ValueError(
            "This tree has one free tensor and no free bond, so the objective needs "
            "the method improve_alone."
        )

    def bmi(self, pair: Pair) -> float:
        """The mutual information across the pair's bond, for a score to read."""
        raise ValueError("This objective has no rows, so a candidate has no bmi.")

    def nll(self, pair: Pair) -> float:
        """The negative log-likelihood with this pair, for a score to read."""
        raise ValueError("This objective has no rows, so a candidate has no nll.")


@dataclass
class SameState(Objective):
    """No objective: the vector stays, and only the structure changes."""

    limits: Truncation

    def site_message(self, site: int, size: int) -> None:
        return None

    def message(self, tensor: Array, a: None, b: None) -> None:
        return None

    def improve(self, pair: Pair) -> Pair:
        return pair

    def truncation(self, pair: Pair) -> Truncation:
        return self.limits

    def improve_alone(self, tensor: Array, messages: Sequence[None]) -> Array:
        return tensor
