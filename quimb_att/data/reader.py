"""Data of any size, checked and encoded a piece at a time."""

import mmap
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .arrays import plain_array
from .codes import Encoded, spans
from .errors import renumbered
from .schema import Schema
from .shots import Shots


class Reader:
    """Rows of an array or a frame, as the states of a schema's sites.

    A long array, such as a memory map, is never copied whole. ``options`` are
    those of :meth:`Schema.encode`.

    Attributes
    ----------
    spans : list of slice
        The rows of each piece.
    tables : dict
        For shots, what each site's codes stand for: see ``basis_tables``.
    """

    def __init__(self, schema: Schema, data: Any, **options: Any) -> None:
        self._options, self._schema = options, schema
        self.tables: dict[int, np.ndarray] = {}
        measured = isinstance(data, Shots) and not data.is_computational
        data = data if measured else schema.unpacked(data)
        self._array: Any = plain_array(data)
        self._whole: Encoded | None = None
        if measured:
            schema.check_signs(data)
            self._whole, self.tables = data.encode(schema.sizes)
            self.spans = spans(*data.shape)
        elif self._array is None or len(spans(*self._array.shape)) < 2:
            self._array, self._whole = None, schema.encode(data, **options)
            self.spans = spans(*self._whole.codes.shape)
        else:
            self._schema = schema.settled(self._array)
            self.spans = spans(*self._array.shape)

    def __len__(self) -> int:
        return self.spans[-1].stop

    def __getitem__(self, rows: slice | np.ndarray) -> Encoded:
        if self._whole is not None:
            codes, log_density = self._whole
            return Encoded(
                codes[rows], None if log_density is None else log_density[rows]
            )
        if isinstance(self._array, _Place):
            self._array = self._array.opened()
        with renumbered(range(len(self))[rows] if isinstance(rows, slice) else rows):
            return self._schema.encode(self._array[rows], **self._options)

    def __iter__(self) -> Iterator[tuple[slice, Encoded]]:
        return ((rows, self[rows]) for rows in self.spans)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_array": _Place.of(self._array) or self._array}


def _checksum(array: np.ndarray) -> int:
    """Return a checksum of about 1,000 rows, spread over the array."""
    step = max(1, len(array) // 1000)
    return zlib.crc32(array[::step, :1000].tobytes())


class _Place(NamedTuple):
    """Where an array lies in its file. NumPy would pickle a copy of it."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    start: int
    strides: tuple[int, ...]
    checksum: int

    @classmethod
    def of(cls, array: Any) -> _Place | None:
        mapped = array
        while isinstance(getattr(mapped, "base", None), np.ndarray):
            mapped = mapped.base
        # A mask, or an edit under copy-on-write, is not in the file.
        if not (
            isinstance(mapped, np.memmap)
            and isinstance(mapped.base, mmap.mmap)
            and mapped.filename is not None
            and mapped.mode != "c"
            and not np.ma.isMaskedArray(array)
        ):
            return None
        start = mapped.offset + array.ctypes.data - mapped.ctypes.data
        form = array.shape, array.dtype, start, array.strides
        return cls(str(mapped.filename), *form, _checksum(array))

    def opened(self) -> np.ndarray:
        remedy = "Each worker must see the same file at that path."
        try:
            file = np.memmap(self.path, mode="r")
            array = np.ndarray(self.shape, self.dtype, file, self.start, self.strides)
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(
                f"A worker cannot read the data in {self.path}: {error}. {remedy}"
            ) from None
        if _checksum(array) != self.checksum:
            raise ValueError(f"A worker finds other data in {self.path}. {remedy}")
        return array
