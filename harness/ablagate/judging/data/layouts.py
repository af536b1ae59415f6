"""Which items each trial recorded, as integer codes that mean the same in every trial.

Codes follow the sorted values and rows are sorted by code, so nothing downstream can depend on
the order in which rows or trials arrived. Trials that recorded the same items share one Layout.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ablagate.evidence.arrays import Array, decoded, encode, from_numpy, is_number, to_numpy
from ablagate.evidence.labels import plain, spelling
from ablagate.study.language.expression import Scalar
from ablagate.study.plan import TrialKey

Filter = tuple[tuple[str, frozenset[int]], ...]
"""Label columns, each with the codes that a row may have there. A label may come twice."""

ABSENT = -1
"""The code of a value that no trial recorded."""
_RECENT = 4


@dataclass(eq=False)
class Label:
    """The sorted distinct values of `item` or of one label column."""

    values: pa.Array

    @property
    def empty(self) -> int:
        """The code of an empty cell."""
        return len(self.values)

    @property
    def radix(self) -> np.uint64:
        """Its base in a key. Odd, so that a key past 64 bits wraps into a hash of every column."""
        return np.uint64((self.empty + 1) | 1)

    def value(self, code: int) -> Scalar:
        return None if code == self.empty else plain(self.values[code].as_py())

    def code(self, value: Scalar) -> int:
        return self._codes.get(spelling(value), ABSENT)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {
            spelling(value): code for code, value in enumerate([*self.values.to_pylist(), None])
        }


@dataclass(eq=False)
class Layout:
    """The rows of one or more trials."""

    size: int
    codes: dict[str, Array]
    labels: Mapping[str, Label]
    identity: tuple[str, ...] = ()
    """The columns that tell its items apart."""
    repeated: int | None = None
    """A row that has the identity of the row before."""
    _groups: dict[tuple[str, ...], dict[tuple[int, ...], Array]] = field(default_factory=dict)
    _rows: dict[Filter, Array] = field(default_factory=dict)

    def keys(self, names: Iterable[str], rows: Array | slice = slice(None)) -> Array:
        """One number for each of `rows`, equal in any layout where `names` have equal values."""
        keys = np.zeros(self.size if isinstance(rows, slice) else len(rows), np.uint64)
        for name in names:
            keys *= self.labels[name].radix
            keys += self.codes[name][rows].astype(np.uint64)
        return keys

    def split(self, names: tuple[str, ...], rows: Array) -> tuple[Array, list[tuple[int, ...]]]:
        """The group of each of `rows` by `names`, and the codes of each group."""
        if not names:
            return np.zeros(len(rows), np.intp), [()]
        _, first, group = np.unique(self.keys(names, rows), return_index=True, return_inverse=True)
        columns = (self.codes[name][rows[first]].tolist() for name in names)
        return group, list(zip(*columns, strict=True))

    def rows(self, allowed: Filter) -> Array:
        """The rows that pass, in order. Its labels must be here."""
        if allowed not in self._rows:
            fixed = {name: min(codes) for name, codes in allowed if len(codes) == 1}
            rows = self._grouped(tuple(fixed)).get(tuple(fixed.values()), np.arange(0))
            for name, codes in allowed:
                if codes != {fixed.get(name)}:
                    rows = rows[np.isin(self.codes[name][rows], list(codes))]
            self._rows[allowed] = rows
        return self._rows[allowed]

    def describe(self, row: int) -> str:
        """`item 7 (family=binding)`."""
        values = {
            name: self.labels[name].value(int(self.codes[name][row])) for name in self.identity
        }
        labels = ", ".join(f"{name}={value}" for name, value in values.items() if name != "item")
        if "item" not in values:
            return f"the row of {labels}" if labels else "its row"
        return f"item {values['item']}" + (f" ({labels})" if labels else "")

    def _grouped(self, names: tuple[str, ...]) -> dict[tuple[int, ...], Array]:
        """All groups at once, so that a gate with many costs one pass over the rows."""
        if names not in self._groups:
            group, codes = self.split(names, np.arange(self.size))
            edges = np.cumsum(np.bincount(group))[:-1]
            members = np.split(np.argsort(group, kind="stable"), edges)
            self._groups[names] = dict(zip(codes, members, strict=True))
        return self._groups[names]


@dataclass(frozen=True, eq=False)
class Placed:
    """A trial's layout, and the order that brings its rows into it, if they need one."""

    layout: Layout
    order: Array | None


def place(
    tables: Mapping[TrialKey, pa.Table], names: Sequence[str], spare: Sequence[str]
) -> tuple[dict[str, Label], dict[TrialKey, Placed]]:
    """Lay out every trial. `names` identify an item, and `spare` where they do not suffice."""
    distinct: list[pa.Table] = []
    index: dict[TrialKey, int] = {}
    for key, table in tables.items():
        filled = (name for name in (*names, *spare) if has_column(table, name))
        identity = table.select(list(filled))
        recent = range(len(distinct))[: -_RECENT - 1 : -1]
        same = (at for at in recent if len(distinct[at]) == len(table))
        index[key] = next((at for at in same if distinct[at].equals(identity)), len(distinct))
        if index[key] == len(distinct):
            distinct.append(identity)

    labels: dict[str, Label] = {}
    codes: list[dict[str, Array]] = [{} for _ in distinct]
    for name in (*names, *spare):
        if having := [at for at, table in enumerate(distinct) if name in table.column_names]:
            labels[name], coded = _encode([distinct[at][name] for at in having])
            for at, column in zip(having, coded, strict=True):
                codes[at][name] = column

    shared: dict[object, Layout] = {}
    placed = []
    for table in distinct:
        layout, order = _sorted(Layout(len(table), codes.pop(0), labels), names, spare)
        content = (layout.size, *((name, each.tobytes()) for name, each in layout.codes.items()))
        placed.append(Placed(shared.setdefault(content, layout), order))
    return labels, {key: placed[at] for key, at in index.items()}


def has_column(table: pa.Table, name: str) -> bool:
    """Whether `table` holds anything under `name`."""
    return bool(table.schema.get_field_index(name) >= 0 and table[name].null_count < len(table))


def _sorted(
    layout: Layout, names: Sequence[str], spare: Sequence[str]
) -> tuple[Layout, Array | None]:
    for columns in (names, (*spare, *names)):
        layout.identity = tuple(name for name in columns if name in layout.codes)
        keys = layout.keys(layout.identity)
        if (keys[1:] > keys[:-1]).all():
            layout.repeated = None
            return layout, None
        order = np.argsort(keys)
        twice = np.flatnonzero(np.diff(keys[order]) == 0)
        layout.repeated = int(twice[0]) + 1 if len(twice) else None
        if layout.repeated is None:
            break
    layout.codes = {name: codes[order] for name, codes in layout.codes.items()}
    return layout, order.astype(np.int32)


def _encode(columns: list[pa.ChunkedArray]) -> tuple[Label, list[Array]]:
    kinds = {column.type for column in columns}
    if len(kinds) > 1:
        columns = [_comparable(decoded(column)) for column in columns]
        kinds = {column.type for column in columns}
    if len(kinds) > 1:
        common = pa.float64() if all(map(is_number, kinds)) else pa.string()
        columns = [column.cast(common, safe=False) for column in columns]
    places, values = encode(pa.chunked_array([c for column in columns for c in column.chunks]))
    if not (is_number(values.type) or values.type == pa.string()):
        values = values.cast(pa.string())
    order = pc.sort_indices(values)
    rank = np.full(len(values) + 1, len(values), np.int32)
    rank[to_numpy(order)] = np.arange(len(values))
    if pa.types.is_floating(values.type):
        rank[:-1][np.isnan(to_numpy(values))] = len(values)
    edges = np.cumsum([len(column) for column in columns])[:-1]
    return Label(values.take(order)), np.split(rank[places], edges)


def _comparable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers at one width, and floats as they are written, so 0.1 is 0.1 at any width."""
    if pa.types.is_floating(column.type):
        places, values = encode(column.cast(pa.float64()))
        written = np.array([*map(plain, values.to_pylist()), None], float)
        return pa.chunked_array([from_numpy(written[places])])
    return column.cast(pa.int64(), safe=False) if is_number(column.type) else column
