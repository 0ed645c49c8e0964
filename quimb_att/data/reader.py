"""Data of any size, checked and encoded a piece at a time."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import plain_array
from .codes import Encoded, spans
from .errors import renumbered
from .schema import Schema


class Reader:
    """Rows of an array or a frame, as the states of a schema's sites.

    A long array, such as a memory map, is never copied whole. ``options`` are
    those of :meth:`Schema.encode`.

    Attributes
    ----------
    spans : list of slice
        The rows of each piece.
    """

    def __init__(self, schema: Schema, data: Any, **options: Any) -> None:
        self._options, self._schema = options, schema
        self._array = plain_array(data)
        self._whole: Encoded | None = None
        if self._array is None or len(spans(*self._array.shape)) < 2:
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
        assert self._array is not None
        with renumbered(range(len(self))[rows] if isinstance(rows, slice) else rows):
            return self._schema.encode(self._array[rows], **self._options)

    def __iter__(self) -> Iterator[tuple[slice, Encoded]]:
        return ((rows, self[rows]) for rows in self.spans)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_array": _FileView.of(self._array) or self._array}


class _FileView:
    """Pickles as the place of an array in its file, which NumPy would copy."""

    def __init__(self, array: np.ndarray, mapped: np.memmap) -> None:
        start = mapped.offset + array.ctypes.data - mapped.ctypes.data
        self.place = mapped.filename, array.shape, array.dtype, start, array.strides

    @classmethod
    def of(cls, array: Any) -> "_FileView | None":
        mapped = array
        while isinstance(getattr(mapped, "base", None), np.ndarray):
            mapped = mapped.base
        # A mask, or an edit under copy-on-write, is not in the file.
        shared = (
            isinstance(mapped, np.memmap)
            and isinstance(mapped.base, mmap.mmap)
            and mapped.filename is not None
            and mapped.mode != "c"
            and not np.ma.isMaskedArray(array)
        )
        return cls(array, mapped) if shared else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self.place


def _reopen(path: str, shape: Any, dtype: Any, start: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), start, strides)
