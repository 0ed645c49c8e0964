"""Whole tables against a row of columns: the loops behind a schema."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from narwhals import dependencies

from .arrays import Matrix
from .binned import Binned, Interval
from .cells import Cells, as_label, is_missing
from .codes import MISSING, Encoded
from .column import Column
from .diagnostics import TOTAL, check_totals
from .dtypes import Dtype
from .errors import Faults
from .frames import Frame
from .indexed import Indexed, is_spins
from .text import loose_form, read_number

Source = Frame | Matrix
# Up to here, Python reads a column sooner than NumPy and the frame libraries start to.
_FEW_ROWS = 32


def _cells(source: Source, sites: Sequence[Hashable], position: int) -> Cells:
    """Return a site's cells: by name from a frame, by position from an array."""
    if isinstance(source, Frame):
        return source.cells(sites[position])
    return source.cells(position)


def read_cells(source: Source, sites: Sequence[Hashable]) -> Iterator[Cells]:
    """Yield each site's cells."""
    return (_cells(source, sites, position) for position in range(len(sites)))


def holds_spins(source: Source, sites: Sequence[Hashable]) -> bool:
    """Whether all observed cells are -1 or +1, and some are -1."""
    if isinstance(source, Matrix) and source.is_numeric:
        return is_spins(source.values, source.holes)
    seen = [cells.as_numbers().seen for cells in read_cells(source, sites)]
    return any(map(len, seen)) and is_spins(np.concatenate(seen), None)


def _encode_cells(column: Column, cells: Cells, unseen: str) -> tuple[Any, Any]:
    states, log_density = column.encode(cells, unseen)
    if cells.holes.any():
        states = np.where(cells.holes, MISSING, states)
        if log_density is not None:
            log_density[cells.holes] = 0
    return states, log_density


def _look_up(column: Column, value: Any, unseen: str) -> tuple[int, float] | None:
    if type(value) in (np.float64, np.int64, np.bool_):
        value = value.item()
    if type(value) not in (str, int, float, bool):
        return (MISSING, 0.0) if value is None else None
    return (MISSING, 0.0) if value != value else column.look_up(value, unseen)


def _encode_few(
    source: Source,
    sites: Sequence[Hashable],
    columns: Sequence[Column],
    unseen: str,
    given: Collection[int],
) -> Encoded:
    """Encode cell by cell, leaving to the arrays any column with an unusual value."""
    table, faults = [], Faults()
    for position, values in enumerate(source.plain_columns(sites)):
        column = columns[position]
        found = [_look_up(column, value, unseen) for value in values]
        if None in found:
            with faults.of(sites[position]):
                cells = _cells(source, sites, position)
                states, logs = _encode_cells(column, cells, unseen)
                logs = 0 * states if logs is None else logs
                found = list(zip(states, logs, strict=True))
        table.append(found)
    faults.refuse()
    states, logs = np.array(table, float).T
    logs[:, list(given)] = 0
    # A running sum adds in the order of the columns, as long data does.
    return Encoded(states.astype(np.int16, order="C"), logs.cumsum(1)[:, -1])


def encode_columns(
    source: Source,
    sites: Sequence[Hashable],
    columns: Sequence[Column],
    unseen: str,
    given: Collection[int],
) -> Encoded:
    """Encode a table one column at a time."""
    if len(source) <= _FEW_ROWS:
        codes, total = _encode_few(source, sites, columns, unseen, given)
        return Encoded(
            codes, None if all(isinstance(c, Indexed) for c in columns) else total
        )
    codes, total = np.empty((len(sites), len(source)), np.int16), None
    faults = Faults()
    for position, column in enumerate(columns):
        with faults.of(sites[position]):
            cells = _cells(source, sites, position)
            codes[position], logs = _encode_cells(column, cells, unseen)
            if logs is not None and position not in given:
                total = logs if total is None else np.add(total, logs, total)
    faults.refuse()
    return Encoded(np.ascontiguousarray(codes.T), total)


def check_last_row(frame: Frame, sites: Sequence[Hashable], codes: np.ndarray) -> None:
    """Refuse a row of totals, whose name would pass for a new label."""
    unplaced = np.flatnonzero(codes[-1] == MISSING).tolist() if len(codes) > 2 else ()
    if any(TOTAL.fullmatch(loose_form(frame.last(sites[i]))) for i in unplaced):
        check_totals(list(read_cells(frame, sites)))


def fill_columns(
    source: Source,
    sites: Sequence[Hashable],
    columns: Sequence[Column],
    dtypes: Mapping[Hashable, Dtype],
    choose: Callable[[int, Cells], Cells],
) -> Any:
    """Return a copy of a table, each column's holes set to ``choose(position, it)``."""
    patches = {}
    for position, raw in enumerate(read_cells(source, sites)):
        if not raw.holes.any():
            continue
        column, old = columns[position], raw
        if raw.has_text and column.holds_numbers:
            old = raw.parsed(read_number)
        elif raw.has_text and isinstance(column, Binned):
            old = raw.as_times()
        new = choose(position, old)
        if old.clock is not None:
            new = new._replace(layout=old.layout)
        elif raw.has_text and old.levels is None:
            # Numbers that a blank had turned into text all come back as numbers.
            values = old.values.astype(np.result_type(old.values, new.values))
            values[old.holes] = new.values
            new = Cells(old.site, values, np.zeros(len(values), bool))
        # A column that was empty in training has nothing to offer.
        if not new.holes.any():
            patches[position] = old.holes, new.written()
    if isinstance(source, Frame):
        return source.filled(patches.values(), dtypes)
    return source.filled(
        ((holes if len(new.holes) < len(holes) else slice(None), i), new.to_numpy())
        for i, (holes, new) in patches.items()
    )


def as_value(site: Hashable, value: Any) -> Any:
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


def repeat_value(column: Column, drawn: Cells, value: Any) -> Cells:
    """Return ``drawn`` with every cell set to ``value``, which is in their state."""
    if isinstance(value, Interval):
        return drawn
    one = column.evidence(drawn.site, as_value(drawn.site, value))
    return one._replace(values=one.values.repeat(len(drawn.holes)), holes=drawn.holes)
