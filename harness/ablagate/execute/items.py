"""Build one trial's table of items from the rows that its processes recorded."""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from ablagate.evidence import curves
from ablagate.evidence.arrays import from_list, to_numpy
from ablagate.runtime.recording import Columns, Rows

_Row = tuple[int, int]
"""A group, and a position in it."""


def table_of(recorded: Iterable[Rows]) -> pa.Table | None:
    """Raises ValueError for a column of both text and numbers."""
    alike: dict[frozenset[str], Columns] = {}
    narrow: set[str] = set()
    for rows in recorded:
        narrow |= rows.narrow
        for group in rows.groups.values():
            gathered = alike.setdefault(frozenset(group), {name: [] for name in group})
            for name, values in group.items():
                gathered[name] += values
    groups = list(alike.values())
    if not groups:
        return None
    columns = groups[0] if len(groups) == 1 else _joined(groups)
    names = ["item", *sorted(columns.keys() - {"item"})]
    return pa.table({name: _array(name, columns[name], name in narrow) for name in names})


def results_digest(
    items: pa.Table | None, logs: Mapping[str, float], tracked: Mapping[str, pa.Table] = {}
) -> str:
    """Equal for bit-identical results, however the table lies in memory."""
    digest = hashlib.sha256(json.dumps(sorted(logs.items())).encode())
    digest.update(curves.digest(tracked))
    for name in [] if items is None else sorted(items.column_names):
        assert items is not None
        column = items[name]
        digest.update(json.dumps([name, str(column.type), len(column)]).encode())
        if column.null_count or not pa.types.is_floating(column.type):
            digest.update(json.dumps(column.to_pylist()).encode())
        else:
            digest.update(to_numpy(column).tobytes())
    return digest.hexdigest()


def _joined(groups: list[Columns]) -> Columns:
    """Join rows from calls that gave different columns for the same item.

    Rows join if they agree on every column that they share, each adds a column to the others, and
    none could equally join another row. Otherwise they stay apart, and judging sees a repeat.
    """
    partners: defaultdict[_Row, set[_Row]] = defaultdict(set)
    for one, other in _matches(groups):
        partners[one] |= {one, other}
        partners[other] |= {one, other}
    joined: Columns = {name: [] for group in groups for name in group}
    for index, group in enumerate(groups):
        for row in ((index, position) for position in range(len(group["item"]))):
            together = partners.get(row, {row})
            if any(partners.get(each, together) != together for each in together):
                together = {row}
            if row == min(together):
                found = {k: v[at] for source, at in together for k, v in groups[source].items()}
                for name, values in joined.items():
                    values.append(found.get(name))
    return joined


def _matches(groups: list[Columns]) -> Iterator[tuple[_Row, _Row]]:
    for (i, one), (j, other) in itertools.combinations(enumerate(groups), 2):
        shared = sorted(one.keys() & other.keys())
        if len(shared) < min(len(one), len(other)):
            ones, others = _positions(one, shared), _positions(other, shared)
            for key in ones.keys() & others.keys():
                # Enough pairs to show any ambiguity, without forming them all.
                yield from (((i, ones[key][0]), (j, at)) for at in others[key])
                yield from (((i, at), (j, others[key][0])) for at in ones[key][1:])


def _positions(group: Columns, names: list[str]) -> dict[tuple[Any, ...], list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(zip(*(group[name] for name in names), strict=True)):
        positions[key].append(position)
    return positions


def _array(name: str, values: list[Any], narrow: bool) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return from_list(values, pa.string())
    if str in kinds:
        raise ValueError(f"`{name}` holds both text and numbers")
    if kinds == {bool}:
        return from_list(values, pa.bool_())
    kind = int if kinds and float not in kinds else float
    if len(kinds) > 1:
        values = [None if value is None else kind(value) for value in values]
    try:
        array = from_list(values, pa.int64() if kind is int else pa.float64())
    except OverflowError:  # identifiers that are hashes
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    if narrow and kind is float:
        smaller = array.cast(pa.float32())
        if smaller.cast(pa.float64()).equals(array):
            return smaller
    return array
