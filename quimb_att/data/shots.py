"""Measurement outcomes, with the basis that each cell was measured in."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import to_host
from .arrays import Matrix
from .bitstrings import as_rows, characters, is_tally, with_tally
from .codes import MISSING, Encoded
from .indexed import index_codes, is_spins
from .weights import checked_counts

_LETTERS = np.array(list("XYZ"))
_PAULI = np.array([[[1, 1], [1, -1]], [[1, 1], [1j, -1j]], [[2**0.5, 0], [0, 2**0.5]]])
_PAULI = _PAULI / 2**0.5
# Single precision, or entries typed with four digits, leave this much.
_NOT_UNITARY = 1e-3


def _letters(given: np.ndarray) -> np.ndarray:
    letters = np.strings.upper(given.astype(str))
    if (odd := ~np.isin(letters, _LETTERS)).any():
        raise ValueError(
            f"A basis must be 'X', 'Y', 'Z' or a unitary, not {str(given[odd][0])!r}. "
            "For a site that was not measured, give any basis and the outcome NaN."
        )
    return letters.astype("U1")


def _unitary(cell: Any) -> Any:
    if isinstance(cell, str):
        return _PAULI[_LETTERS.searchsorted(_letters(np.array([cell]))[0])]
    nested = isinstance(cell, list | tuple) or getattr(cell, "dtype", None) == "O"
    return [*map(_unitary, cell)] if nested else to_host(cell)


def read_bases(bases: Any, rows: int, width: int) -> np.ndarray:
    """``(rows, width)`` letters, or ``(rows, width, d, d)`` unitaries."""
    try:
        given = to_host(bases)
        given = given.astype(str) if given.dtype.kind in "OT" else given
    except ValueError:
        given = np.empty(0, object)
    if given.dtype.kind == "U" and not np.strings.count(given, "[").any():
        if given.ndim < 2 and np.strings.str_len(given).max(initial=0) > 1:
            points = characters(given.ravel().tolist(), "bases")
            given = np.ascontiguousarray(points).view("U1")
        given, tail = _letters(given), ()
    else:
        if given.dtype.kind not in "iufc":
            try:
                given = np.array(_unitary(bases), complex)
            except TypeError, ValueError:
                raise ValueError(
                    "Each basis must be 'X', 'Y', 'Z' or a unitary, all of one size."
                ) from None
        given, tail = _nearest_unitaries(given), given.shape[-2:]
    try:
        return np.broadcast_to(given, (rows, width, *tail))
    except ValueError:
        raise ValueError(
            f"The bases have shape {given.shape[: given.ndim - len(tail)]}, but there "
            f"are {rows} shots of {width} sites."
        ) from None


def _nearest_unitaries(given: np.ndarray) -> np.ndarray:
    if given.ndim < 2 or given.shape[-1] != given.shape[-2]:
        raise ValueError(
            "Each basis must be 'X', 'Y', 'Z' or a unitary, but the bases are numbers "
            f"of shape {given.shape}."
        )
    given = given.astype(complex)
    excess = given.conj().swapaxes(-1, -2) @ given - np.eye(given.shape[-1])
    if not abs(excess).max() < _NOT_UNITARY:
        raise ValueError("A basis is not unitary: its columns must be orthonormal.")
    # One row for all that only swaps Z's outcomes was meant as observables.
    swaps = given.shape[-1] == 2 and not (given[..., 0] * given[..., 1]).any()
    if given.ndim < 4 and swaps and not given[..., 0, 0].all():
        raise ValueError(
            "These bases are Pauli matrices, but a unitary's columns must be the "
            "states of the outcomes. To measure X, pass 'X'."
        )
    return given - 0.5 * given @ excess


def basis_tables(bases: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Each cell's first code, and each site's ``(bases * d, d)`` isometry.

    An outcome's code is that plus the outcome. Its row of the table is its bra, over
    the root of the site's number of bases.
    """
    if bases.ndim == 2:
        choices, distinct = _LETTERS.searchsorted(bases), [_PAULI] * bases.shape[1]
    else:
        choices, distinct = np.empty(bases.shape[:2], int), []
        for site, own in enumerate(bases.swapaxes(0, 1)):
            keys = np.ascontiguousarray(own).reshape(len(own), -1)
            keys = keys.view(f"V{keys[0].nbytes}")[:, 0]
            _, first, choices[:, site] = np.unique(keys, True, True)
            distinct.append(own[first])
    d = distinct[0].shape[-1]
    tables = [u.conj().swapaxes(1, 2).reshape(-1, d) / len(u) ** 0.5 for u in distinct]
    wide = max(map(len, tables)) > np.iinfo(np.int16).max
    return (d * choices).astype(np.int32 if wide else np.int16), dict(enumerate(tables))


class Shots:
    """Outcomes of measuring each site in a basis of its own, for state tomography.

    ``from_data``, ``optimize``, ``log_prob``, ``nll`` and ``nll_loss`` take it as data.
    It can be sliced by rows.

    Parameters
    ----------
    outcomes : array_like, shape (rows, sites)
        Integers from 0, bitstrings or a mapping from bitstring to count. For a Pauli
        basis, 0 is the eigenvalue +1. The eigenvalues -1 and +1 are read too, and NaN
        is a site that was not measured.
    bases : array_like, shape (rows, sites)
        Each is ``"X"``, ``"Y"``, ``"Z"``, or a unitary whose column ``k`` is the state
        of outcome ``k``. A row may be one string, and one row may stand for all.
    eigenvalues : bool, optional
        Whether the outcomes are -1 and +1. By default they are if one is -1, so say it
        where all may be 1.

    Attributes
    ----------
    outcomes : ndarray
    bases : ndarray
        Letters, or else with two more axes for the unitaries.
    eigenvalues : bool or None
        How the outcomes were written, or None if all were 1 and nothing said.
    """

    def __init__(
        self, outcomes: Any, bases: Any, *, eigenvalues: bool | None = None
    ) -> None:
        rows = as_rows(outcomes)
        if is_tally(outcomes):
            counts = checked_counts(with_tally(outcomes, None, None)[1], len(rows))
            rows = np.repeat(rows, counts.astype(int), 0)
        matrix = Matrix(rows)
        if not matrix.is_numeric:
            raise ValueError("The outcomes must be integers, or strings of digits.")
        values, holes = matrix.values, matrix.holes
        self.bases = read_bases(bases, *values.shape)
        self.size = 2 if self.bases.ndim == 2 else self.bases.shape[-1]
        seen = values if holes is None else values[~holes]
        numbers = rows is outcomes and values.dtype != bool and self.size == 2
        if eigenvalues is None and not (numbers and (seen == 1).all()):
            eigenvalues = self.size == 2 and is_spins(values, holes)
        if eigenvalues and self.size != 2:
            raise ValueError("Only sites of two states take the eigenvalues -1 and +1.")
        sizes, spins = np.full(values.shape[1], self.size, np.int16), bool(eigenvalues)
        states = index_codes(values, holes, matrix.sites, sizes, spins, "score")
        # Among spins, -1 is state 0.
        self._states = np.where(spins & (states >= 0), 1 - states, states)
        self.eigenvalues = eigenvalues

    def _written(self, eigenvalues: bool | None) -> np.ndarray:
        """The outcomes in that convention. Those of no known one stay as they came."""
        flip = eigenvalues and self.eigenvalues is not None
        return 1 - 2 * self.outcomes if flip else self.outcomes

    @classmethod
    def joined(cls, parts: Sequence[Shots]) -> Shots:
        """A list of shots as one set, in their order.

        A part whose outcomes are all 1 is read as the others are written.
        """
        written = {part.eigenvalues for part in parts}
        if written == {True, False, None}:
            raise ValueError(
                "Some of these shots are bits and some eigenvalues, so a part that is "
                "all ones could be either. Give it eigenvalues=True or False."
            )
        signs = max(written - {None}, key=bool, default=None)
        bases = [part.bases for part in parts]
        if len({own.ndim for own in bases}) > 1:
            bases = [
                b if b.ndim > 2 else _PAULI[_LETTERS.searchsorted(b)] for b in bases
            ]
        if len({own.shape[1:] for own in bases}) > 1:
            raise ValueError("These shots differ in their sites or numbers of states.")
        outcomes = np.concatenate([part._written(signs) for part in parts])
        return cls(outcomes, np.concatenate(bases), eigenvalues=signs)

    @property
    def outcomes(self) -> np.ndarray:
        holes = self._states == MISSING
        return np.where(holes, np.nan, self._states) if holes.any() else self._states

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of shots and of sites."""
        return self._states.shape

    @property
    def is_computational(self) -> bool:
        """Whether every basis is Z, so that the outcomes are ordinary rows."""
        plain = "Z" if self.bases.ndim == 2 else np.eye(self.size)
        return bool((self.bases == plain).all())

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, rows: Any) -> Shots:
        rows = np.atleast_1d(np.arange(len(self))[rows])
        signs = self.eigenvalues
        return type(self)(
            self._written(signs)[rows], self.bases[rows], eigenvalues=signs
        )

    def __repr__(self) -> str:
        return f"Shots(rows={len(self)}, sites={self.shape[1]})"

    @functools.cached_property
    def _coded(self) -> tuple[Encoded, dict[int, np.ndarray]]:
        firsts, tables = basis_tables(self.bases)
        seen = self._states != MISSING
        logs = seen @ np.log([len(table) / self.size for table in tables.values()])
        return Encoded(np.where(seen, firsts + self._states, MISSING), logs), tables

    def encode(self, dims: Sequence[int]) -> tuple[Encoded, dict[int, np.ndarray]]:
        """The codes and their `basis_tables`, for sites of these sizes."""
        check_fit(self.bases, dims)
        return self._coded


def check_fit(bases: np.ndarray, dims: Sequence[int]) -> None:
    """Refuse bases that are not for sites of these sizes."""
    size = 2 if bases.ndim == 2 else bases.shape[-1]
    if tuple(dims) != (size,) * bases.shape[1]:
        raise ValueError(
            f"The bases are for {bases.shape[1]} sites of {size} states, but the model "
            f"has {len(dims)} sites of {' or '.join(map(str, sorted(set(dims))))}."
        )
