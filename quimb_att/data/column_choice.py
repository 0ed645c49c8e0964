"""Deciding what kind of column each one is, unless the user has said."""

import contextlib
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from . import diagnostics
from .arrays import Matrix
from .bin_edges import MAX_BINS, MIN_BINS, fit_bins, is_discrete
from .categorical import Categorical
from .cells import Cells, as_label, is_missing
from .codes import MAX_LABELS, MAX_STATES
from .column import Column
from .context import FEW_LABELS, Context, is_unordered
from .dtypes import Dtype
from .errors import Faults, show, unknown_site
from .frames import Frame
from .indexed import Graded, Indexed, index_codes, is_spins
from .steps import is_whole
from .text import find_name, plain_form, read_number, read_time, tidy

KINDS = ("auto", "categorical", "continuous", "integer", "ignore")

# In an array, non-negative integers below this are physical indices.
_INDEX_STATES = 256

# No quantity is written with a leading zero.
_CODE = re.compile(r"\s*0\d")

# Wide arrays share a few column objects between them.
_indexed = cache(Indexed)


@dataclass(frozen=True)
class Bins:
    """An entry of ``columns=`` that reads a column as a quantity, in ``count`` bins."""

    count: int


Spec = int | str | Bins | Collection[Hashable] | None
"""How to read a column: its number of states, one of ``KINDS``, bins or its labels."""

Specs = Spec | Mapping[Hashable, Spec]


def _each_spec(columns: Specs, sites: Sequence[Hashable]) -> list[Spec]:
    """Return what ``columns=`` says about each site, or None where it is silent."""
    given: Any = columns if isinstance(columns, Mapping) else {...: columns}
    # An array of labels would be compared with "auto" cell by cell.
    stated = {k: list(v) if getattr(v, "shape", ()) else v for k, v in given.items()}
    for name in stated.keys() - {*sites, ...}:
        if (position := find_name(name, sites)) < 0:
            raise unknown_site(name, sites)
        stated[sites[position]] = stated[name]
    rest = stated.get(...)
    return [stated.get(site, rest) for site in sites]


def check_size(site: Hashable, size: object) -> int:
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


def _choose(cells: Cells, spec: Spec, context: Context) -> Column:
    """Return the column that ``spec`` asks for, or the one that the values suggest."""
    site = cells.site
    if spec in ("auto", None):
        return _guess(cells, context)
    if isinstance(spec, int | np.integer):
        column = _indexed(check_size(site, spec))
        column.encode(cells, "score")
        return column
    if spec == "categorical":
        return _labels(cells, context)
    if isinstance(spec, Bins) or spec in ("continuous", "integer"):
        first = cells.levels[cells.seen[0]] if cells.levels and len(cells.seen) else ""
        cells = cells.as_times() if read_time(str(first)) else cells.as_numbers()
        numbers = cells.values
        if cells.holes.all():
            return Categorical.stated(())
        if isinstance(spec, Bins):
            return fit_bins(cells, True, context, check_size(site, spec.count))
        if spec == "integer" and (fractions := numbers != np.floor(numbers)).any():
            raise cells.error(fractions, "is not an integer")
        return fit_bins(cells, spec == "integer", context)
    if isinstance(spec, str | Mapping) or not isinstance(spec, Collection):
        raise ValueError(
            f"Column {site!r} cannot be read as {show(spec)}. Give a number of states, "
            f"a list of labels, Bins(count) or one of {KINDS}."
        )
    return _stated_labels(cells, spec)


def _stated_labels(cells: Cells, spec: Collection[Hashable]) -> Categorical:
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


def _ordered(labels: Sequence[Hashable]) -> list[Hashable]:
    """Sort labels of any mix of types, so that row order does not change a model."""

    def key(label: Hashable) -> tuple[str, float | str]:
        if isinstance(label, int | float):
            return "", label
        return type(label).__name__, str(label)

    return sorted(labels, key=key)


def _labels(cells: Cells, context: Context) -> Categorical:
    cells = cells.factorized()
    counted = zip(cells.levels or (), cells.counts.tolist(), strict=True)
    found = {level: n for level, n in counted if n}
    if len(found) > MAX_LABELS:
        raise ValueError(
            f"Column {cells.site!r} has {len(found)} labels and the limit is "
            f"{MAX_LABELS}. Merge its rare labels, or leave it out with "
            f"columns={{{cells.site!r}: 'ignore'}}."
        )
    labels = list(found) if cells.declared else _ordered(list(found))
    counts = np.array([found[label] for label in labels])
    return Categorical.fit(labels, counts, context.label_states)


def interpreted(cells: Cells) -> Cells:
    """Return text as the times or numbers that it all spells, or else as labels."""
    if not (texts := cells.texts):
        return cells
    # A categorical type is obeyed, unless it has more dates than labels have states.
    if cells.declared and len(texts) <= FEW_LABELS:
        return _merge_spellings(cells)
    if read_time(texts[0]) and (times := cells.parsed(read_time)).clock:
        return times
    if not cells.declared and all(
        read_number(text) is not None and not _CODE.match(text) for text in texts
    ):
        numbers = cells.parsed(read_number)
        # A reader leaves numbers as text for a blank or an odd character. With no
        # such cause the user chose text, and whole or few numbers may be codes.
        stray = any(text != plain_form(text) or not text.isascii() for text in texts)
        forced = cells.has_blanks or stray or len(texts) < len(cells.levels or ())
        if numbers.levels is None and (
            forced or not (is_whole(numbers.values) or is_discrete(cells.counts))
        ):
            return numbers
    return _merge_spellings(cells)


def _merge_spellings(cells: Cells) -> Cells:
    """Make one label of those that differ only in spaces or Unicode form."""
    labels = list(cells.levels or ())
    chosen: dict[str, str] = {}
    for i in np.argsort(-cells.counts, kind="stable").tolist():
        if isinstance(label := labels[i], str):
            labels[i] = chosen.setdefault(plain_form(label), label)
    if tuple(labels) == cells.levels:
        return cells
    positions = {label: i for i, label in enumerate(dict.fromkeys(labels))}
    index = np.array([positions[label] for label in labels])[cells.values]
    return cells._replace(values=index * ~cells.holes, levels=tuple(positions))


def check_values(cells: Cells) -> None:
    """Refuse a column that nobody has described, if it is not what it seems."""
    if cells.levels is not None:
        diagnostics.check_labels(cells)
    elif (
        cells.values.dtype.kind in "iu"
        and isinstance(cells.site, str)
        and not cells.clock
    ):
        diagnostics.check_id(cells, *np.unique(cells.seen, return_counts=True))


def _guess(cells: Cells, context: Context) -> Column:
    if cells.holes.all():
        return Categorical.stated(())
    check_values(cells)
    if cells.levels is not None:
        # Samples of a categorical type must stay among its categories.
        if not cells.declared:
            tidied = (tidy(v) if isinstance(v, str) else v for v in cells.levels)
            cells = cells._replace(levels=tuple(tidied))
        return _labels(cells, context)
    if cells.clock is not None:
        return fit_bins(cells, True, context)
    if cells.values.dtype == bool:
        return Categorical.stated((False, True))

    values, counts = np.unique(cells.seen, return_counts=True)
    whole = is_whole(values)
    span = float(values[-1]) - float(values[0])
    if is_discrete(counts) or (whole and span < MIN_BINS):
        return Categorical.stated(values.tolist(), numeric=True)
    return fit_bins(cells, True, context)


def _graded(cells: Cells, count: int, context: Context) -> Column:
    """Physical indices, with the smooth marginal and the bins of a quantity."""
    quantity = fit_bins(cells, True, context)
    if (basis := quantity.basis) is None:
        return _indexed(count)
    states, logs = quantity.encode(Cells.full(np.arange(count)), "score")
    # As for any index, one that training never showed is rare and not impossible.
    masses = basis.masses[states] * np.exp(logs) + 0.5 / count / len(cells.seen)
    blocks, groups = (
        np.unique(labels[states], return_inverse=True)[1]
        for labels in (basis.blocks, basis.groups)
    )
    fields: Any = (tuple(f.tolist()) for f in (masses / masses.sum(), blocks, groups))
    return replace(Graded(count, False, *fields), dim=basis.size)


def frame_columns(
    frame: Frame, overrides: Specs
) -> tuple[dict[Hashable, Column], list[Dtype]]:
    """Return each column that is not ignored, and the types of their samples."""
    if frame.is_row:
        raise ValueError("A Series may be a row or a column: pass a data frame.")
    specs = dict(zip(frame.sites, _each_spec(overrides, frame.sites), strict=True))
    faults, raw, read, unsaid = Faults(), {}, {}, []
    for position, (site, spec) in enumerate(specs.items()):
        with faults.of(site):
            if spec != "ignore" and not frame.is_padding(position):
                cells, dtype = frame.read(position)
                raw[site] = bool(cells.texts), dtype
                if spec in ("auto", None):
                    unsaid.append(cells := interpreted(cells))
                read[site] = cells
    if unsaid:
        diagnostics.check_layout(unsaid, frame.text_indexes)
    columns, dtypes, context = {}, [], Context([*read.values()], len(read))
    for site, cells in read.items():
        with faults.of(site):
            columns[site], (was_text, dtype) = (
                _choose(cells, specs[site], context),
                raw[site],
            )
            if was_text and columns[site].holds_numbers:
                dtype = dtype.replacement(cells.parsed(read_number))
            dtypes.append(dtype)
    faults.refuse()
    if not columns:
        raise ValueError("Every column is ignored: there is nothing to model.")
    if overrides is None and all(
        c.size == 2 and not c.holds_times for c in columns.values()
    ):
        # In a frame of bits or spins, as in an array, a constant column may flip.
        labels = {label for column in columns.values() for label in column.labels()}
        if labels in ({0, 1}, {-1, 1}):
            pair = Categorical.stated((0 if 0 in labels else -1, 1), numeric=True)
            columns = {s: pair if c.n_states == 1 else c for s, c in columns.items()}
    return columns, dtypes


def matrix_columns(matrix: Matrix, overrides: Specs) -> list[Column]:
    """Read an array's columns: as physical indices or spins, wherever they can be."""
    specs = _each_spec(overrides, matrix.sites)
    if "ignore" in specs:
        raise ValueError("An array's columns cannot be ignored: use numpy.delete.")
    columns: dict[int, Column] = {}
    faults = Faults()
    free = [i for i, spec in enumerate(specs) if spec is None]
    stated = [i for i, spec in enumerate(specs) if isinstance(spec, int)]
    if free and matrix.is_numeric:
        taken = slice(None) if len(free) == len(specs) else free
        holes = None if matrix.holes is None else matrix.holes[:, taken]
        columns = _find_indexed(matrix.values[:, taken], holes, free, faults)
    if stated and matrix.is_numeric:
        holes = None if matrix.holes is None else matrix.holes[:, stated]
        # Check them all at once. After a fault, the loop below finds every one.
        with contextlib.suppress(ValueError):
            sizes = np.array([check_size(i, specs[i]) for i in stated])
            index_codes(matrix.values[:, stated], holes, stated, sizes, False, "score")
            columns.update(zip(stated, map(_indexed, sizes.tolist()), strict=True))
    read = {}
    for i, spec in enumerate(specs):
        if i not in columns:
            with faults.of(i):
                cells = matrix.cells(i)
                read[i] = interpreted(cells) if spec in ("auto", None) else cells
    context = Context([*read.values()], len(specs))
    for i, cells in read.items():
        with faults.of(i):
            columns[i] = _choose(cells, specs[i], context)
    for i in set(free) - read.keys() if not faults else ():
        count = columns[i].size
        if count > MAX_BINS and not is_unordered(matrix.values, matrix.holes, i):
            columns[i] = _graded(matrix.cells(i), count, context)
    faults.refuse()
    return [columns[i] for i in range(len(specs))]


def _find_indexed(
    values: np.ndarray, holes: np.ndarray | None, sites: list[int], faults: Faults
) -> dict[int, Column]:
    """Return those of an array's columns that are spins or physical indices."""
    if is_spins(values, holes):
        return dict.fromkeys(sites, _indexed(2, True))
    if holes is not None:
        values = np.where(holes, values.dtype.type(0), values)
    tops = values.max(axis=0)
    is_index = (values.min(axis=0) >= 0) & (tops.astype(float) < _INDEX_STATES)
    if values.dtype.kind == "f":
        is_index &= (values == np.floor(values)).all(axis=0)
    if not is_index.all():
        seen = np.ones(values.shape, bool) if holes is None else ~holes
        odd = (values != np.floor(values)) | (values < 0) | (values >= _INDEX_STATES)
        faults |= diagnostics.find_strays(values, seen, sites, odd)
        # Beside measurements, a wide range of integers is a measurement too.
        is_index &= (tops < MAX_BINS) & seen.any(axis=0)
    return {
        site: _indexed(max(2, int(top) + 1))
        for site, top, fits in zip(sites, tops.tolist(), is_index.tolist(), strict=True)
        if fits
    }
