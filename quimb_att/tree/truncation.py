"""Which directions a split keeps, and a fast way to find them, as a quimb driver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from quimb.tensor import decomp

from .. import kernels
from ..backends import Array, contiguous, dtype_of, to_backend
from ..limits import Seed, check_count
from .random import gaussian

DEFAULT_CUTOFF = 1e-10
LEADING = "svd:leading"
# Subspace iteration follows this many spare directions, for this many rounds.
_OVERSAMPLING, _ROUNDS = 6, 3


@decomp.register_split_driver(LEADING, default_absorb=decomp.get_Us_VH)
def leading_split(
    x: Array, absorb: int = decomp.get_Us_VH, max_bond: int = -1, seed: Seed = 0
) -> tuple[Array, None, Array]:
    """``x`` as an isometry on its ``max_bond`` strongest directions, and the rest.

    They are the leading eigenvectors of ``x.conj().T @ x``. Where they are few,
    randomised subspace iteration narrows the search first: for a merged tensor of
    bond ``D`` the full problem costs ``D**6``, and this one ``D**5``.
    """
    if absorb == decomp.get_U_sVH:
        rest, _, isometry = leading_split(x.T, decomp.get_Us_VH, max_bond, seed)
        return isometry.T, None, rest.T
    if absorb != decomp.get_Us_VH:
        raise ValueError(f"The method {LEADING!r} needs absorb='left' or 'right'.")
    size = min(*x.shape, max_bond) if max_bond > 0 else min(x.shape)
    narrow, span = x, None
    if x.shape[1] > 2 * (size + _OVERSAMPLING):
        shape, bra = (size + _OVERSAMPLING, x.shape[1]), x.conj().T
        span = to_backend(gaussian(shape, dtype_of(x), np.random.default_rng(seed)), x)
        for _ in range(_ROUNDS):
            span = kernels.isometry(span @ bra @ x)[1]
        narrow = x @ span.conj().T
    rows = kernels.principal(narrow.conj().T @ narrow)[1][:, :size].T.conj()
    rows = contiguous(rows) if span is None else rows @ span
    return (rows.conj() @ x.T).T, None, rows


@dataclass(frozen=True)
class Truncation:
    """Which singular values a split keeps, in quimb's terms.

    With a ``seed`` it takes the fast method, ``"svd:leading"``, which has no cutoff.
    """

    max_bond: int | None = None
    cutoff: float = DEFAULT_CUTOFF
    cutoff_mode: str = "rel"
    seed: Seed = None

    def __post_init__(self) -> None:
        if self.max_bond is not None:
            check_count("max_bond", self.max_bond)
        if not 0 <= self.cutoff < 1:
            raise ValueError(f"cutoff must be in [0, 1), not {self.cutoff!r}.")

    def options(self, like: Array) -> dict[str, Any]:
        """For `split`, of such an array, into a centre and an isometry."""
        options = {"absorb": "left", "max_bond": self.max_bond}
        if self.seed is not None:
            return options | {"method": LEADING, "seed": self.seed}
        cutoff = self.cutoff
        if self.cutoff_mode == "rel":
            # Rounding noise would otherwise count as rank, and grow every bond.
            cutoff = max(cutoff, 10 * float(np.finfo(dtype_of(like)).eps))
        exact = {"method": "svd", "cutoff": cutoff, "cutoff_mode": self.cutoff_mode}
        return options | exact
