"""Arrow's many layouts of a value to and from the one that its kernels all take.

pyarrow is optional, so this module is imported only for an Arrow column.
"""

import base64
from collections.abc import Hashable
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells, as_label, from_levels
from .dtypes import Dtype, wrapped

_PLAIN = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


@cache
def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that :func:`unpacked` gives."""
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return _plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return _PLAIN.get(kind, kind)


def unpacked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column's values one after another, in their plain type."""
    plain, chunks = _plain_type(column.type), column.chunks
    if plain == column.type:
        return column
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in chunks]
    elif pa.types.is_run_end_encoded(column.type):
        chunks = [pc.run_end_decode(chunk) for chunk in chunks]
    return pa.chunked_array([chunk.cast(plain) for chunk in chunks], plain)


@cache
def _value_dtype(kind: pa.DataType) -> Dtype:
    """Return the type of a column's values, however they are packed."""
    plain = _plain_type(kind)
    if pa.types.is_decimal(plain):
        return Dtype("Decimal", (plain.precision, plain.scale))
    if "binary" in str(plain):
        return Dtype("Binary")
    if kind == pa.float16():
        return Dtype("Float16")
    return Dtype.of_narwhals(wrapped(pa.chunked_array([], plain)).dtype)


def _categories(column: pa.ChunkedArray) -> pa.Array:
    """Return a dictionary's values: in their order if it has one, or else sorted."""
    words = [chunk.dictionary for chunk in column.chunks]
    distinct = unpacked(pa.chunked_array(words)).unique().drop_null()
    return distinct if column.type.ordered else distinct.sort()


def dtype_of(column: pa.ChunkedArray, pandas: str | None) -> Dtype:
    """Return a column's type, in Arrow's own encoding since no name can be parsed."""
    kind, dtype = column.type, _value_dtype(column.type)
    if pa.types.is_dictionary(kind):
        labels = tuple(map(as_label, _categories(column).to_pylist()))
        dtype = Dtype("Enum" if kind.ordered else "Categorical", labels)
    encoded = base64.b64encode(pa.schema([("", kind)]).serialize()).decode()
    return replace(dtype, pandas=pandas, arrow=encoded)


def read_dictionary(site: Hashable, column: pa.ChunkedArray, dtype: Dtype) -> Cells:
    """Return the values of a dictionary-encoded column."""
    index = pc.index_in(unpacked(column), _categories(column)).fill_null(-1)
    return from_levels(site, dtype.args, index.to_numpy(), declared=True)


def _array(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    """Return values as a column of this type would hold them once unpacked."""
    values, plain = _value_dtype(kind).convert(values), _plain_type(kind)
    if values.dtype == object:
        return pa.array(values.tolist(), plain)
    return pa.array(values).cast(plain, safe=False)


def build(
    values: np.ndarray, dtype: Dtype, old: pa.ChunkedArray | None, order: np.ndarray
) -> pa.Array:
    """Return a column of ``dtype``: ``values`` and then ``old``, taken in ``order``."""
    kind = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(str(dtype.arrow)))).types[0]
    kept = [] if old is None else unpacked(old).chunks
    column = pa.concat_arrays([_array(values, kind), *kept]).take(order)
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(column.cast(kind.value_type), kind.run_end_type)
    if not pa.types.is_dictionary(kind):
        return column.cast(kind)
    listed = _array(np.fromiter(dtype.args, object), kind)
    words = pa.concat_arrays([listed, column.drop_null()]).unique()
    indices = pc.index_in(column, words).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(
        indices, words.cast(kind.value_type), ordered=kind.ordered
    )
