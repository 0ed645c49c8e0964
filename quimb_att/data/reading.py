"""Deciding what kind of column each one is, unless the user has said."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from . import text
from .arrays import Matrix
from .binning import MAX_BINS, fit_bins, is_discrete, is_whole
from .categorical import Categorical
from .cells import Cells, as_label, is_missing
from .codes import MAX_LABELS, MAX_STATES
from .column import Column
from .errors import cell_error, show, unknown_site
from .frames import Frame
from .indexed import Indexed, index_codes, is_spins

KINDS = ("auto", "categorical", "continuous", "integer", "ignore")

# In an array, non-negative integers below this are physical indices.
_INDEX_STATES = 256

_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$")

# Wide arrays share a few column objects between them.
_indexed = cache(Indexed)


@dataclass(frozen=True)
class Bins:
    """An entry of ``columns=`` that reads a column as a quantity, in ``count`` bins."""

    count: int


def resolve_specs(columns: Any, sites: Sequence[Hashable]) -> list[Any]:
    """Return what ``columns=`` says about each site, or None where it is silent."""
    if not isinstance(columns, Mapping):
        return [columns] * len(sites)
    known = {*sites, ...}
    for site in columns:
        if site not in known:
            raise unknown_site(site, sites)
    return [columns.get(site, columns.get(...)) for site in sites]


def is_kind(spec: Any, kind: str) -> bool:
    """Whether an entry of ``columns=`` is the word ``kind``."""
    return isinstance(spec, str) and spec == kind


def check_size(site: Hashable, size: Any) -> int:
    """Return a site's number of states, if it is within the limit."""
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
        raise ValueError(f"Column {site!r} cannot have {show(size)} states.")
    if size > MAX_STATES:
        raise ValueError(
            f"Column {site!r} would have {size} states and the limit is {MAX_STATES}. "
            "Read it as 'integer', which bins it, or as 'categorical', which groups "
            "its rare labels."
        )
    return int(size)


def read_column(cells: Cells, spec: Any) -> Column:
    """Return the column that ``spec`` asks for, or the one that the values suggest."""
    site = cells.site
    if spec is None or is_kind(spec, "auto"):
        return _guess(cells)
    if isinstance(spec, int | np.integer):
        column = _indexed(check_size(site, spec))
        column.encode(cells, "score")
        return column
    if is_kind(spec, "categorical"):
        return _labels(cells)
    if (
        isinstance(spec, Bins)
        or is_kind(spec, "continuous")
        or is_kind(spec, "integer")
    ):
        numbers = cells.numbers()
        if cells.holes.all():
            return Categorical.stated(())
        if isinstance(spec, Bins):
            return fit_bins(cells, is_whole(numbers), check_size(site, spec.count))
        if spec == "integer" and (fractions := numbers != np.floor(numbers)).any():
            raise cells.error(fractions, "is not an integer")
        return fit_bins(cells, spec == "integer" and is_whole(numbers))
    if isinstance(spec, str | Mapping) or not hasattr(spec, "__len__"):
        raise ValueError(
            f"Column {site!r} cannot be read as {show(spec)}. Give a number of states, "
            f"a list of labels, Bins(count) or one of {KINDS}."
        )
    return _stated_labels(cells, spec)


def _stated_labels(cells: Cells, spec: Any) -> Categorical:
    check_size(cells.site, len(spec))
    labels = [as_label(label) for label in spec if not is_missing(label)]
    if len(set(labels)) < len(spec):
        raise ValueError(
            f"The labels of column {cells.site!r} must be distinct, and none missing."
        )
    column = Categorical.stated(_ordered(labels) if isinstance(spec, set) else labels)
    if (outside := (column.encode(cells, "missing")[0] < 0) & ~cells.holes).any():
        raise cells.error(outside, f"is not among the stated labels {show(labels)}")
    return column


def _ordered(labels: Sequence[Any]) -> list[Any]:
    """Sort labels of any mix of types, so that row order does not change a model."""

    def key(label: Any) -> tuple[str, Any]:
        if isinstance(label, int | float):
            return "", label
        return type(label).__name__, str(label)

    return sorted(labels, key=key)


def _labels(cells: Cells) -> Categorical:
    levels, index = cells.factorize()
    counts = np.bincount(index[~cells.holes], minlength=len(levels))
    found = {level: n for level, n in zip(levels, counts.tolist(), strict=True) if n}
    if len(found) > MAX_LABELS:
        raise ValueError(
            f"Column {cells.site!r} has {len(found)} labels and the limit is "
            f"{MAX_LABELS}. Merge its rare labels, or leave it out with "
            f"columns={{{cells.site!r}: 'ignore'}}."
        )
    labels = list(found) if cells.declared else _ordered(list(found))
    return Categorical.fit(labels, np.array([found[label] for label in labels]))


def _guess(cells: Cells) -> Column:
    if cells.holes.all():
        return Categorical.stated(())
    if cells.levels is not None:
        counts = np.bincount(cells.seen, minlength=len(cells.levels))
        if not cells.declared:
            text.check_numbers(cells, counts, few=is_discrete(counts[counts > 0]))
        text.check_identifier(cells, counts)
        text.check_spellings(cells, counts)
        return _labels(cells)
    if cells.clock is not None:
        return fit_bins(cells, whole=True)
    if cells.values.dtype == bool:
        return Categorical.stated((False, True))

    values, counts = np.unique(cells.seen, return_counts=True)
    whole = is_whole(values)
    if is_discrete(counts) or (whole and float(values[-1]) - float(values[0]) < 8):
        return Categorical.stated(values.tolist(), numeric=True)
    if isinstance(cells.site, str) and cells.values.dtype.kind in "iu":
        _check_numbered_rows(cells.site, values, counts)
    return fit_bins(cells, whole)


def _check_numbered_rows(site: str, values: np.ndarray, counts: np.ndarray) -> None:
    """Refuse integers that never repeat, where a measurement would have."""
    n = len(values)
    expected_ties = n * (n - 1) / 2 / (float(values[-1]) - float(values[0]) + 1)
    if n >= 20 and counts.max() == 1 and (expected_ties > 9 or _ID_NAME.search(site)):
        evidence = f"its {n} integers, from {values[0]} to {values[-1]}, never repeat"
        raise text.identifier_error(site, evidence, "integer")


def read_frame(frame: Frame, overrides: Any) -> dict[Hashable, Column]:
    """Read a frame's columns, but for the ignored ones."""
    if frame.is_row:
        raise ValueError("A Series may be a row or a column: pass a data frame.")
    specs = dict(zip(frame.sites, resolve_specs(overrides, frame.sites), strict=True))
    kept = [frame.cells(s) for s in frame.sites if not is_kind(specs[s], "ignore")]
    if not kept:
        raise ValueError("Every column is ignored: there is nothing to model.")
    unsaid = {s for s, spec in specs.items() if spec is None or is_kind(spec, "auto")}
    if unsaid:
        text.check_layout([cells for cells in kept if cells.site in unsaid])
    columns = {cells.site: read_column(cells, specs[cells.site]) for cells in kept}
    if overrides is None and all(cells.clock is None for cells in kept):
        # In a frame of bits or spins, as in an array, a constant column may flip.
        labels = {label for column in columns.values() for label in column.labels()}
        if labels in ({0, 1}, {-1, 1}):
            pair = Categorical.stated((int(min(labels)), 1), numeric=True)
            columns |= {
                s: pair for s, column in columns.items() if column.n_states == 1
            }
    return columns


def read_matrix(matrix: Matrix, overrides: Any) -> list[Column]:
    """Read an array's columns: as physical indices or spins, wherever they can be."""
    specs = resolve_specs(overrides, matrix.sites)
    if any(is_kind(spec, "ignore") for spec in specs):
        raise ValueError("An array's columns cannot be ignored: use numpy.delete.")
    columns: dict[int, Column] = {}
    free = [i for i, spec in enumerate(specs) if spec is None]
    if free and matrix.is_numeric:
        taken = slice(None) if len(free) == len(specs) else free
        holes = None if matrix.holes is None else matrix.holes[:, taken]
        found = _find_indexed(matrix.values[:, taken], holes, free)
        columns = {i: c for i, c in zip(free, found, strict=True) if c is not None}
    for i, spec in enumerate(specs):
        if isinstance(spec, int) and matrix.is_numeric:
            columns[i] = _indexed(check_size(i, spec))
        elif i not in columns:
            columns[i] = read_column(matrix.cells(i), spec)
    stated = [i for i, spec in enumerate(specs) if isinstance(spec, int)]
    if stated and matrix.is_numeric:
        holes = None if matrix.holes is None else matrix.holes[:, stated]
        sizes = np.array([specs[i] for i in stated])
        index_codes(matrix.values[:, stated], holes, stated, sizes, False, "score")
    return [columns[i] for i in range(len(specs))]


def _find_indexed(
    values: np.ndarray, holes: np.ndarray | None, sites: list[int]
) -> list[Indexed | None]:
    if is_spins(values, holes):
        return [_indexed(2, True)] * len(sites)
    if holes is not None:
        values = np.where(holes, values.dtype.type(0), values)
    tops = values.max(axis=0)
    is_index = (values.min(axis=0) >= 0) & (tops.astype(float) < _INDEX_STATES)
    if values.dtype.kind == "f":
        is_index &= (values == np.floor(values)).all(axis=0)
    if not is_index.all():
        _check_strays(values, holes, sites)
        # Beside measurements, a wide range of integers is a measurement too.
        is_index &= tops < MAX_BINS
        if holes is not None:
            is_index &= ~holes.all(axis=0)
    return [
        _indexed(max(2, int(top) + 1)) if fits else None
        for top, fits in zip(tops.tolist(), is_index.tolist(), strict=True)
    ]


def _check_strays(
    values: np.ndarray, holes: np.ndarray | None, sites: list[int]
) -> None:
    """Refuse the few odd cells of an array that is otherwise physical indices."""

    def refuse(bad: np.ndarray, cause: str) -> ValueError:
        row, column = divmod(int(bad.argmax()), len(sites))
        return cell_error(row, sites[column], f"{show(values[row, column])} {cause}")

    if (infinite := np.isinf(values)).any():
        raise refuse(infinite, "is infinite. Write NaN for a missing value")
    seen = np.ones(values.shape, bool) if holes is None else ~holes
    fractions = values != np.floor(values)
    odd = fractions | (values < 0) | (values >= _INDEX_STATES)
    remedy = "If it is meant, say how to read the data, as with columns='auto'"
    marked = "A missing value is NaN, None or a mask, never a number"

    other = seen & (abs(values) != 1)
    if other.sum() < (values == -1).sum() / 2 and other.sum() <= max(
        1, seen.sum() / 20
    ):
        fault = "not an integer" if fractions.flat[other.argmax()] else "out of range"
        raise refuse(other, f"is {fault}, among spins of -1 and +1. {marked}. {remedy}")
    marker = values.flat[odd.argmax()]
    if marker < 0 and not fractions.any() and (values[odd] == marker).all():
        raise refuse(
            odd,
            f"is out of range, among non-negative integers. {marked}. {remedy}",
        )
    n_odd, n_seen = odd.sum(axis=0), seen.sum(axis=0)
    # With few rows, only the other columns can show that a lone odd cell is a stray.
    mostly_indices = n_odd.sum() <= max(n_seen.sum() > 2, n_seen.sum() / 4)
    few = ((n_odd == 1) & mostly_indices) | (n_odd <= n_seen / 20)
    for column in np.flatnonzero(few & (n_odd > 0)):
        # Many different odd values are a sparse amount, and a wide range is a count.
        usual = values[~odd[:, column], column]
        strays = np.unique(values[odd[:, column], column])
        if len(strays) <= 3 and usual.max(initial=0) < MAX_BINS:
            bad = odd & (np.arange(len(sites)) == column)
            fault = "not an integer" if fractions.flat[bad.argmax()] else "out of range"
            raise refuse(bad, f"is {fault}, among small integers. {remedy}")
