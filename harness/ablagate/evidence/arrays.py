"""Arrow to NumPy and back, through their buffers.

Arrow's own conversions import pandas wherever it is installed, which takes longer than a verdict.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
_KINDS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`column` in one piece, copied only if it is in several."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`column` without dictionary encoding."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def is_number(kind: pa.DataType) -> bool:
    """Whether a column of this type can be averaged. Booleans count as 0 and 1."""
    types = pa.types
    return bool(types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind))


def to_numpy(column: pa.Array | pa.ChunkedArray, null: float = np.nan) -> Array:
    """A column of numbers or booleans, with `null` in its empty cells. It may be read-only."""
    array = whole(column)
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.uint8())
    dtype = np.dtype(array.type.to_pandas_dtype())
    if len(array) == 0:
        return np.empty(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return np.where(to_numpy(array.is_valid()), values, null) if array.null_count else values


def from_numpy(values: Array) -> pa.Array:
    """A one-dimensional array of integers or floats."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def reader(content: bytes) -> pa.BufferReader:
    """Of a copy. An Arrow thread that lets go of Python's bytes as Python exits aborts it."""
    sink = pa.BufferOutputStream()
    sink.write(content)
    return pa.BufferReader(sink.getvalue())


def texts(values: Sequence[str], errors: str = "replace") -> pa.Array:
    encoded = [value.encode(errors=errors) for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(values), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


def from_list(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Of text, booleans, `int64` or `float64`. Raises OverflowError for too large an integer."""
    if None in values:
        return pa.array(values, kind)
    if kind == pa.string():
        return texts(values, errors="strict")
    return from_numpy(np.array(values, float if kind == pa.float64() else np.int64)).cast(kind)


def repeated(value: object, count: int) -> pa.Array:
    if type(value) is str:
        value = texts([value])[0]
    elif type(value) in _KINDS:
        value = from_list([value], _KINDS[type(value)])[0]
    return pa.repeat(value, count)


def encode(column: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """The distinct values of `column`, and each row's place among them: their count, if empty."""
    if pa.types.is_dictionary(column.type):
        encoded = whole(column.cast(pa.dictionary(pa.int32(), column.type.value_type)))
    else:
        encoded = whole(column.dictionary_encode())
    return to_numpy(encoded.indices, len(encoded.dictionary)), encoded.dictionary
