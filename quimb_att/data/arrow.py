"""Arrow's many layouts of a value to and from the one that its kernels all take.

pyarrow is optional, so this module is imported only for an Arrow column.
"""

import base64
from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def dump_type(kind: pa.DataType) -> str:
    """Return a type in Arrow's own encoding, since its name cannot be parsed."""
    return base64.b64encode(pa.schema([("", kind)]).serialize()).decode()


def load_type(text: str) -> pa.DataType:
    """Undo :func:`dump_type`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0]


@cache
def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that :func:`unpacked` gives."""
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return _PLAIN.get(kind, kind)


def unpacked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column's values one after another, in their plain type."""
    plain, chunks = plain_type(column.type), column.chunks
    if plain == column.type:
        return column
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in chunks]
    elif pa.types.is_run_end_encoded(column.type):
        chunks = [pc.run_end_decode(chunk) for chunk in chunks]
    return pa.chunked_array([chunk.cast(plain) for chunk in chunks], plain)


def packed(
    values: pa.Array, kind: pa.DataType, categories: Sequence[Hashable]
) -> pa.Array:
    """Undo :func:`unpacked`. A dictionary starts with ``categories``."""
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(values.cast(kind.value_type), kind.run_end_type)
    if not pa.types.is_dictionary(kind):
        return values.cast(kind)
    listed = pa.array(categories, values.type)
    words = pa.concat_arrays([listed, values.drop_null()]).unique()
    indices = pc.index_in(values, words).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(
        indices, words.cast(kind.value_type), ordered=kind.ordered
    )


def scatter(column: pa.ChunkedArray, rows: np.ndarray, values: pa.Array) -> pa.Array:
    """Return an unpacked copy of ``column`` with ``values`` at ``rows``."""
    order = np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([*unpacked(column).chunks, values]).take(order)


def categories(column: pa.ChunkedArray) -> pa.Array:
    """Return a dictionary's values: in their order if it has one, or else sorted."""
    words = [chunk.dictionary for chunk in column.chunks]
    distinct = unpacked(pa.chunked_array(words)).unique().drop_null()
    return distinct if column.type.ordered else distinct.sort()
