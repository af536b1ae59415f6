"""Digests of batches, whatever holds them. They are the same in every process."""

from __future__ import annotations

import dataclasses
import enum
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xxhash import xxh3_64_intdigest

digest_bytes = xxh3_64_intdigest

Digest = Any
"""An int, or an array's digest that `rows.read` has yet to finish: a copy of a small array's bytes
or the digests of a large one's rows, then its number of rows and the words in each."""
BASE = 0x9E3779B97F4A7C15
SMALL = 1 << 14

_DEEPEST = 32
_PLAIN = (str, bytes, int, float, complex, type(None), range, enum.Enum, os.PathLike)


class Opaque(Exception):
    """A value whose content cannot be read. The message names it."""


def digest_text(text: str) -> int:
    return digest_bytes(text.encode(errors="surrogatepass"))


def leaves(value: object, path: str = "", depth: int = 0) -> list[tuple[str, Any]]:
    """The arrays, tensors and plain values inside `value`, each after its path."""
    if isinstance(value, (tuple, list)):
        if value and all(isinstance(part, _PLAIN) for part in value):
            return [(path, list(value))]
        parts: Any = enumerate(value)
    elif hasattr(value, "dtype") or isinstance(value, _PLAIN):
        return [(path, value)]
    elif isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda pair: str(pair[0]))
    elif isinstance(value, (set, frozenset)):
        parts = enumerate(sorted(value, key=repr))
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return [(path, sys.modules["numpy"].asarray(value))]
    elif dataclasses.is_dataclass(value):
        parts = [(part.name, getattr(value, part.name)) for part in dataclasses.fields(value)]
    elif callable(value):
        return []
    elif attributes := getattr(value, "__dict__", None):
        parts = sorted(attributes.items())
    elif type(value).__repr__ is not object.__repr__ and " 0x" not in repr(value):
        return [(path, repr(value))]
    else:
        raise Opaque(f"a {type(value).__name__}")
    if depth == _DEEPEST:
        raise Opaque(f"values nested more than {_DEEPEST} deep")
    found = []
    for name, part in parts:
        found += leaves(part, f"{path}.{name}" if path else str(name), depth + 1)
    return found


def digest_leaf(leaf: Any, digest_tensor: Callable[[Any], Digest]) -> Digest:
    """The digest of one of `leaves`. That of an array is of its bytes, whatever its shape."""
    if hasattr(leaf, "untyped_storage"):
        return digest_tensor(leaf)
    if not hasattr(leaf, "dtype"):
        return digest_text(repr(leaf))
    if hasattr(leaf, "tocoo"):
        sparse = leaf.tocoo()
        return digest_bytes(b"".join(part.tobytes() for part in (sparse.data, *sparse.coords)))
    array = sys.modules["numpy"].asarray(leaf)
    if array.dtype.hasobject:
        parts = leaves(array.ravel().tolist())
        return digest_text(repr(finished([digest_leaf(part, digest_tensor) for _, part in parts])))
    return digest_memory(array.tobytes(), array.shape, array.itemsize)


def digest_memory(memory: Any, shape: Sequence[int], itemsize: int) -> Digest:
    from ablagate.observe.rows import of_memory

    count, width = (
        shape[0] if shape else 1,
        math.prod(shape[1:]) * itemsize // math.gcd(itemsize, 4),
    )
    return bytes(memory) if len(memory) <= SMALL else of_memory(memory, count, width), count, width


def finished(digests: list[Digest]) -> list[int]:
    if all(type(digest) is int for digest in digests):
        return digests
    from ablagate.observe.rows import read

    return read(digests, by_row=False)[0]
