"""Encoding and filling a frame or an array, one column at a time."""

import datetime as dt
import warnings
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
from narwhals import dependencies

from .arrays import Matrix
from .binned import Interval
from .cells import Cells, as_label, is_missing
from .codes import MISSING, Encoded
from .column import Column
from .diagnostics import TOTAL, check_totals
from .dtypes import Dtype
from .errors import Faults, show
from .frames import Frame
from .indexed import Indexed, is_spins
from .text import loose_form, read_number

Table = Frame | Matrix
# Up to this many rows, a Python loop beats the fixed cost of array operations.
_FEW_ROWS = 32


def _all_cells(table: Table) -> list[Cells]:
    return [table.cells(position) for position in range(len(table.sites))]


def holds_spins(table: Table) -> bool:
    """Whether all observed cells are -1 or +1, and some are -1."""
    if isinstance(table, Matrix) and table.is_numeric:
        return is_spins(table.values, table.holes)
    seen = [cells.as_numbers().seen for cells in _all_cells(table)]
    return any(map(len, seen)) and is_spins(np.concatenate(seen), None)


def _look_up(column: Column, value: Any, unseen: str) -> tuple[int, float] | None:
    if type(value) not in (float, str, int, bool):
        if type(value) in (np.float64, np.int64, np.bool_):
            value = value.item()
        elif not isinstance(value, dt.date):
            return column.hole(unseen) if value is None else None
    return column.hole(unseen) if value != value else column.look_up(value, unseen)


def encode_cells(
    column: Column, cells: Cells, unseen: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's state and ``log p(value | state)``, for holes too."""
    states, logs = column.encode(cells, unseen)
    if cells.holes.any():
        code, logs[cells.holes] = column.hole(unseen)
        states = np.where(cells.holes, code, states)
    return states, logs


def encode_column(
    table: Table, position: int, column: Column, unseen: str
) -> tuple[np.ndarray, np.ndarray]:
    if position in table.absent:
        return np.full(len(table), MISSING), np.zeros(len(table))
    return encode_cells(column, table.cells(position), unseen)


def _warn_of_far(
    table: Table, columns: Sequence[Column], given: Collection[int], codes: np.ndarray
) -> None:
    """Warn if a cell that is conditioned on lies far outside the training range."""
    for i in (i for i in given if columns[i].is_quantity):
        column = columns[i]
        # Such a cell is in one of the outermost states.
        last = column.n_states - 1 - column.holes_are_values
        outermost = ((codes[:, i] == 0) | (codes[:, i] >= last)).any()
        if outermost:
            _warn(table.sites[i], column, column.far(table.cells(i)))


def _warn(site: Hashable, column: Column, far: np.ndarray) -> None:
    if far.any():
        warnings.warn(
            f"In {far.sum()} rows, the column {show(site)} lies far outside its "
            f"training range ({column.describe()[1]}). They are answered as for the "
            "nearest end of that range.",
            stacklevel=2,
        )


def _round_new_numbers(
    table: Table, columns: Sequence[Column], given: Collection[int], codes: np.ndarray
) -> None:
    """Give a count that training never showed the state of the nearest that it did."""
    for i in set(given).intersection(np.flatnonzero((codes < 0).any(0)).tolist()):
        # Two numbers are most often codes, which have no order.
        if (column := columns[i]).measure != "number" or len(column.labels()) <= 2:
            continue
        cells = table.cells(i)
        if (new := (codes[:, i] < 0) & ~cells.holes).any():
            cells = cells.taking(new)
            nearest = column.from_numbers(column.numbers(cells))
            codes[new, i] = column.encode(nearest, "score")[0]
            _warn(table.sites[i], column, column.far(cells))


def encode(
    table: Table,
    columns: Sequence[Column],
    unseen: str,
    given: Collection[int],
    nearest: bool,
) -> Encoded:
    """Encode a few rows cell by cell, and anything longer or unusual as arrays."""
    faults = Faults()
    if len(table) <= _FEW_ROWS:
        pairs = []
        for i, values in enumerate(table.plain_columns()):
            found = [_look_up(columns[i], value, unseen) for value in values]
            if None in found or i in table.absent:
                with faults.of(table.sites[i]):
                    arrays = encode_column(table, i, columns[i], unseen)
                    found = list(zip(*arrays, strict=True))
            pairs.append(found)
        faults.refuse()
        codes, logs = np.array(pairs, float).T
        logs[:, list(given)] = 0
        # cumsum adds in the order of the columns, so it rounds as the loop below does.
        total = logs.cumsum(1)[:, -1]
    else:
        codes = np.empty((len(columns), len(table)), np.int16).T
        total = np.zeros(len(table))
        for i, column in enumerate(columns):
            with faults.of(table.sites[i]):
                codes[:, i], logs = encode_column(table, i, column, unseen)
                total += 0 if i in given else logs
        faults.refuse()
    if isinstance(table, Frame) and len(table) > 2:
        # The word that names a row of totals would pass for a new label.
        unplaced = set(np.flatnonzero(codes[-1] == MISSING).tolist()) - table.absent
        words = (table.series(i).item(len(table) - 1) for i in unplaced)
        if any(TOTAL.fullmatch(loose_form(word)) for word in words):
            check_totals(_all_cells(table))
    _warn_of_far(table, columns, given, codes)
    if nearest and given:
        _round_new_numbers(table, columns, given, codes)
    exact = all(isinstance(column, Indexed) for column in columns)
    return Encoded(np.ascontiguousarray(codes, np.int16), None if exact else total)


def fill(
    table: Table,
    columns: Sequence[Column],
    dtypes: Sequence[Dtype],
    choose: Callable[[dict[int, Cells]], dict[int, Cells]],
) -> Any:
    """Return a copy of a table with its holes filled, unless they are values.

    By position, ``choose`` gets the columns that have holes, and gives their fillings.
    """
    raws, olds, patches = {}, {}, {}
    for position, column in enumerate(columns):
        old = raw = table.cells(position)
        if raw.texts and column.holds_numbers and raw.holes.any():
            old = raw.parsed(read_number)
        elif raw.texts and column.holds_times and raw.holes.any():
            old = raw.as_times()
        if position in table.absent or (
            raw.holes.any() and not column.holes_are_values
        ):
            raws[position], olds[position] = raw, old
    for position, new in choose(olds).items():
        raw, old = raws[position], olds[position]
        if old.clock is not None:
            new = new._replace(layout=old.layout)
        elif raw.texts and old.levels is None:
            # Numbers that a blank had turned into text all come back as numbers.
            values = old.values.astype(np.result_type(old.values, new.values))
            values[old.holes] = new.values
            new = Cells.full(values)
        # A column that was empty in training has nothing to offer.
        if position in table.absent or not new.holes.any():
            patches[position] = old.holes, new.written()
    if isinstance(table, Frame):
        return table.filled(patches, dtypes)
    return table.filled(
        ((holes if len(new.holes) < len(holes) else slice(None), i), new)
        for i, (holes, new) in patches.items()
    )


def as_value(site: Hashable, value: Any) -> Hashable:
    """Return one piece of evidence as a plain value."""
    if getattr(value, "shape", None) == () and not isinstance(value, np.generic):
        value = value.item()
    elif dependencies.is_pyarrow_scalar(value):
        value = value.as_py()
    if is_missing(value):
        raise ValueError(f"The value for site {site!r} is missing: leave the site out.")
    try:
        return value if isinstance(value, Interval) else as_label(value)
    except TypeError as error:
        raise ValueError(f"The value for site {site!r} {error}.") from None
