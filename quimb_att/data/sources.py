"""Whole tables against a row of columns: the loops behind a schema."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .arrays import Matrix
from .binned import Binned, Interval
from .cells import Cells, as_label, from_objects, is_missing
from .codes import MISSING, Encoded
from .column import Column
from .dtypes import Dtype
from .frames import Frame
from .indexed import is_spins

Source = Frame | Matrix


def read_cells(source: Source, sites: Sequence[Hashable]) -> Iterator[Cells]:
    """Yield each site's cells: by name from a frame, by position from an array."""
    if isinstance(source, Frame):
        return map(source.cells, sites)
    return map(source.cells, range(len(sites)))


def holds_spins(source: Source, sites: Sequence[Hashable]) -> bool:
    """Whether all observed cells are -1 or +1, and some are -1."""
    if isinstance(source, Matrix) and source.is_numeric:
        return is_spins(source.values, source.holes)
    seen = [cells.numbers()[~cells.holes] for cells in read_cells(source, sites)]
    return any(map(len, seen)) and is_spins(np.concatenate(seen), None)


def encode_columns(
    source: Source,
    sites: Sequence[Hashable],
    columns: Sequence[Column],
    unseen: str,
    given: Collection[int],
) -> Encoded:
    """Encode a table one column at a time."""
    codes = np.empty((len(sites), len(source)), np.int16)
    total = None
    for position, cells in enumerate(read_cells(source, sites)):
        codes[position], log_density = columns[position].encode(cells, unseen)
        codes[position, cells.holes] = MISSING
        if log_density is not None and position not in given:
            log_density[cells.holes] = 0
            total = log_density if total is None else total + log_density
    return Encoded(np.ascontiguousarray(codes.T), total)


def fill_columns(
    source: Source,
    sites: Sequence[Hashable],
    dtypes: Mapping[Hashable, Dtype],
    choose: Callable[[int, Cells], Cells],
) -> Any:
    """Return a copy of a table, each column's holes set to ``choose(position, it)``."""
    patches = {
        position: (cells, choose(position, cells))
        for position, cells in enumerate(read_cells(source, sites))
        if cells.holes.any()
    }
    # A column that was empty in training has nothing to offer.
    patches = {
        i: (old, new) for i, (old, new) in patches.items() if not new.holes.any()
    }
    if isinstance(source, Frame):
        return source.filled(patches.values(), dtypes)
    return source.filled(
        ((old.holes, i), new.to_numpy()) for i, (old, new) in patches.items()
    )


def as_value(site: Hashable, value: Any) -> Any:
    """Return one piece of evidence as a plain value."""
    if getattr(value, "shape", None) == () and not isinstance(value, np.generic):
        value = value.item()
    if is_missing(value):
        raise ValueError(f"The value for site {site!r} is missing: leave the site out.")
    try:
        return value if isinstance(value, Interval) else as_label(value)
    except TypeError as error:
        raise ValueError(f"The value for site {site!r} {error}.") from None


def repeat_value(column: Column, drawn: Cells, value: Any) -> Cells:
    """Return ``drawn`` with every cell set to ``value``, which is in their state."""
    if len(column.exact_values) == column.n_states or isinstance(value, Interval):
        return drawn
    value = as_value(drawn.site, value)
    if isinstance(column, Binned):
        one = column.cell(drawn.site, value)
    else:
        one = from_objects(drawn.site, [value])
    return one._replace(values=one.values.repeat(len(drawn.holes)), holes=drawn.holes)
