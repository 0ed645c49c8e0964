"""What a walk holds at one bond: two tensors, and a message from each branch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import kernels
from ..backends import Array
from ..tree import moves
from ..tree.state import apply_on_axis, unit
from ..tree.truncation import Truncation

type Message = Any
"""What an objective needs to know of a branch. Only the objective looks inside."""

Send = Callable[[Array, Message, Message], Message]
_UNSENT = object()


def normalised(tensor: Array) -> Array:
    return tensor * kernels.inner(tensor, tensor) ** -0.5


class Branch(NamedTuple):
    """An edge that leaves the pair, with the message that comes in on it."""

    edge: int
    message: Message


class Half(NamedTuple):
    """A ``(bond, a, b)`` tensor, and its two branches."""

    tensor: Array
    a: Branch
    b: Branch

    @property
    def edges(self) -> tuple[int, int]:
        return self.a.edge, self.b.edge

    @property
    def matrix(self) -> Array:
        """The tensor as ``(bond, a * b)``."""
        return self.tensor.reshape(len(self.tensor), -1)

    def holding(self, entries: Array) -> Half:
        """The same branches with another tensor, whose bond may have any size."""
        return Half(entries.reshape(-1, *self.tensor.shape[1:]), self.a, self.b)


class Pair:
    """The two tensors on a bond, in canonical form.

    Attributes
    ----------
    centre : Half
        It has norm one, which is the whole state's.
    isometry : Half
        Its ``matrix`` has orthonormal rows.
    discarded : float
        The share of the squared norm that was dropped, if a split has just made it.
    """

    __slots__ = ("_message", "_send", "centre", "discarded", "isometry")

    def __init__(
        self, centre: Half, isometry: Half, send: Send, message: Message = _UNSENT
    ) -> None:
        self.centre, self.isometry, self.discarded = centre, isometry, 0.0
        self._send, self._message = send, message

    @property
    def size(self) -> int:
        """The bond's dimension."""
        return len(self.centre.tensor)

    @property
    def message(self) -> Message:
        """What the isometry sends to the centre."""
        if self._message is _UNSENT:
            tensor, a, b = self.isometry
            self._message = self._send(tensor, a.message, b.message)
        return self._message

    @property
    def merged_shape(self) -> tuple[int, ...]:
        """The sizes of the four branches."""
        return *self.centre.tensor.shape[1:], *self.isometry.tensor.shape[1:]

    def with_centre(self, tensor: Array) -> Pair:
        """The pair with another centre, of the same shape and of norm one."""
        _, a, b = self.centre
        return Pair(Half(tensor, a, b), self.isometry, self._send, self._message)

    def with_tensors(self, centre: Array, isometry: Array) -> Pair:
        """The same branches under two other tensors."""
        halves = self.centre.holding(centre), self.isometry.holding(isometry)
        return Pair(*halves, self._send)

    def shifted(self) -> Pair:
        """The same state with the centre on the other tensor."""
        (centre, a, b), (isometry, c, d) = self.centre, self.isometry
        rest, rows = kernels.isometry(centre)
        moved = apply_on_axis(rest.T, isometry, 0)
        return Pair(Half(moved, c, d), Half(rows, a, b), self._send)

    def spectrum(self) -> tuple[Array, Array]:
        """The squared Schmidt values, largest first, and their basis as columns."""
        rows = self.centre.matrix
        return kernels.principal(rows @ rows.conj().T)

    def keeping(self, basis: Array) -> Pair:
        """The pair with its bond cut down to these orthonormal columns."""
        if basis.shape[1] == self.size:
            return self
        centre = normalised(basis.conj().T @ self.centre.matrix)
        return self.with_tensors(centre, basis.T @ self.isometry.matrix)

    def merged(self) -> Merged:
        """The two tensors contracted into one."""
        tensor = moves.merge(self.centre.tensor, self.isometry.tensor)
        return Merged(tensor, (*self.centre[1:], *self.isometry[1:]), self._send)


class Merged(NamedTuple):
    """The ``(a, b, c, d)`` tensor that a pair contracts to, and its four branches."""

    tensor: Array
    branches: tuple[Branch, ...]
    send: Send

    @property
    def messages(self) -> list[Message]:
        """What comes in on each axis."""
        return [branch.message for branch in self.branches]

    def holding(self, tensor: Array) -> Merged:
        """The same branches with another tensor of the same shape, at any scale."""
        if tuple(tensor.shape) != tuple(self.tensor.shape):
            raise ValueError(
                f"The merged tensor has shape {tuple(self.tensor.shape)}, "
                f"not {tuple(tensor.shape)}."
            )
        return self._replace(tensor=unit(tensor)[0])

    def split(self, pairing: Sequence[int], truncation: Truncation) -> Pair:
        """Split between the first two and the last two axes of ``pairing``."""
        size = self.tensor.shape.__getitem__
        # An isometry is found sooner on the smaller side, and the kernels run fastest
        # with the longer axis last.
        sides = sorted(pairing[:2], key=size), sorted(pairing[2:], key=size)
        near, far = sorted(sides, key=lambda side: -size(side[0]) * size(side[1]))
        order = near + far
        options = truncation.options(self.tensor)
        centre, isometry = moves.split(self.tensor, order, **options)
        a, b, c, d = (self.branches[axis] for axis in order)
        kept = kernels.inner(centre, centre)
        pair = Pair(Half(centre * kept**-0.5, a, b), Half(isometry, c, d), self.send)
        pair.discarded = 1 - kept
        return pair
