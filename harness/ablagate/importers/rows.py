"""What a table's rows are: items, a curve, or logged values. The study says; nothing is guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import Array, decoded, encode, from_numpy, is_number, to_numpy
from ablagate.evidence.curves import curve
from ablagate.evidence.labels import plain, spelling
from ablagate.evidence.records import TrialEvidence
from ablagate.importers.tables import folded
from ablagate.study.loading.document import choices
from ablagate.study.results import POSITION, Results, Table
from ablagate.study.words import first_few

RUN_NAMES = ("run", "trial", "fold", "repeat", "run_id")
_PROGRESS = ("step", "global_step", "_step", "iter", "iteration", "update", "epoch", "episode")


def column_named(table: pa.Table, name: str, at: Location | None) -> str:
    """As the table spells it."""
    names = table.column_names
    alike = [name] if name in names else [each for each in names if folded(each) == folded(name)]
    if len(alike) != 1:
        fix = choices(name, names, "columns")
        raise InputError(f"There is no column `{name}`.", at=at, fix=fix)
    return str(alike[0])


def renamed(table: pa.Table, name: str | None, key: str, at: Location | None) -> pa.Table:
    """With the column `name` as `key`, in place of any that was called so."""
    if name in (None, POSITION):
        return table
    return with_column(table, key, _labels(table, str(name), at))


def with_column(table: pa.Table, name: str, cells: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.select([n for n in table.column_names if n != name]).append_column(name, cells)


def chosen(table: pa.Table, how: Results, at: Location | None) -> pa.Table:
    """The rows that `where` picks, with their `item` column under that name."""
    for name, values in how.where.items():
        places, distinct = encode(_labels(table, name, at))
        found = [*distinct.to_pylist(), None]
        allowed = {spelling(value) for value in values}
        kept = np.flatnonzero(np.array([spelling(value) in allowed for value in found])[places])
        if not len(kept):
            message = f"No row has {first_few(values)} as its `{name}`."
            raise InputError(message, at=at, fix=f"Its values are: {first_few(found[:-1], 12)}.")
        table = table.take(from_numpy(kept))
    return renamed(table, how.item, "item", at)


def as_declared(rows: pa.Table, how: Results, at: Location | None) -> TrialEvidence | None:
    """One trial's rows, if `how` says that they are a curve, a log, or items by position."""
    if how.step:
        return _curves(rows, how.step, at)
    if how.row:
        return TrialEvidence(logs=last_numbers(rows))
    if how.item == POSITION and len(rows) > 1 and "item" not in rows.column_names:
        return TrialEvidence(rows.append_column("item", from_numpy(np.arange(len(rows)))))
    return None


def last_numbers(rows: pa.Table) -> dict[str, float]:
    """The last row, completed from the last row of each other kind.

    Some loggers write training and validation values on separate rows. A row whose cells are all
    among an earlier row's is of the same kind, so a value that it lacks, such as a loss that
    diverged, is missing and is not filled from before.
    """
    columns = rows.to_pydict()
    last: dict[str, Any] = {}
    kinds: set[frozenset[str]] = set()
    for cells in reversed(list(zip(*columns.values(), strict=True))):
        row = {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        if not any(kind <= row.keys() for kind in kinds):
            last = row | last
            kinds.add(frozenset(row))
    return {name: float(value) for name, value in last.items() if isinstance(value, int | float)}


def numbers(cells: pa.Array | pa.ChunkedArray) -> Array | None:
    """None for words. A float32 is the decimal that it prints as, so that its 0.9 reaches 0.9."""
    cells = decoded(cells)
    try:
        cells = cells.cast(pa.string()) if cells.type == pa.float32() else cells
        return to_numpy(cells if is_number(cells.type) else cells.cast(pa.float64())).astype(float)
    except pa.ArrowException:
        return None


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """By column name. A column of text in one table and of numbers in another becomes text."""
    kinds: dict[str, set[pa.DataType]] = {}
    for table in tables:
        for each in table.schema:
            kinds.setdefault(each.name, set()).update({each.type} - {pa.null()})

    def common(name: str) -> pa.DataType:
        if len(kinds[name]) < 2:
            return next(iter(kinds[name]), pa.null())
        if not all(map(is_number, kinds[name])):
            return pa.string()
        return pa.float64() if any(map(pa.types.is_floating, kinds[name])) else pa.int64()

    alike = [
        t.cast(pa.schema([each.with_type(common(each.name)) for each in t.schema]), safe=False)
        for t in tables
    ]
    return pa.concat_tables(alike, promote_options="default")


def undeclared(rows: pa.Table, how: Results, whose: str, at: Location | None) -> InputError:
    """The refusal of several rows, with the lines that would fit them."""
    names = rows.column_names
    labels = {
        name: [*map(plain, encode(rows[name])[1].to_pylist())]
        for name, kind in zip(names, rows.schema.types, strict=True)
        if not (pa.types.is_floating(kind) or pa.types.is_nested(kind) or pa.types.is_null(kind))
    }
    step = next((n for word in _PROGRESS for n in names if folded(n) == word), POSITION)
    unique = [name for name, values in labels.items() if len(values) == len(rows) and name != step]
    words = [name for name in unique if isinstance(labels[name][0], str)]
    ids = [name for name in unique if folded(name).endswith(("id", "item", "index", "idx"))]
    lines = {
        block(how, item=[*ids, *words, POSITION][0]): "test items, which are averaged",
        block(how, step=step): "a curve",
        block(how, row="last"): "a log, of which only the end counts",
    }
    if words and len(rows) < 6:
        where = {**how.where, words[0]: (labels[words[0]][-1],)}
        lines = {block(how, where=where): "summaries, of which one counts"} | lines
    if isinstance(how, Table) and not how.seed:
        runs = [name for name in names if folded(name) in RUN_NAMES]
        lines[block(how, seed=[*runs, POSITION][0])] = "runs"
    if {"doc_id", "filter"} <= {*names}:
        lines = {block(how, format="lm-eval"): "lm-eval's samples"}
    return InputError(
        f"{whose} has {len(rows):,} rows, and the study does not say what a row is. "
        f"Its columns are: {first_few(names, 20)}.",
        at=at,
        fix="\n  ".join(["Write the line that fits:", *map("  # ".join, lines.items())]),
    )


def block(how: Results, **keys: object) -> str:
    """The line of the study that says `how`, and `keys` besides."""
    given = {each.name: getattr(how, each.name) for each in fields(how)} | keys
    if isinstance(where := given["where"], Mapping):
        given["where"] = {k: list(v) if v[1:] else v[0] for k, v in where.items()}
    text = yaml.safe_dump(
        {key: value for key, value in given.items() if value},
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=10_000,
    )
    return f"{'table' if isinstance(how, Table) else 'results'}: {text.strip()}"


def _labels(table: pa.Table, name: str, at: Location | None) -> pa.ChunkedArray:
    cells = table[column_named(table, name, at)]
    if pa.types.is_nested(cells.type):
        raise InputError(f"`{name}` holds {cells.type}, which cannot be a label.", at=at)
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


def _curves(rows: pa.Table, step: str, at: Location | None) -> TrialEvidence:
    """An empty cell is a gap. A lone value in a row without a step is a logged value."""
    steps = None
    if step != POSITION and (steps := numbers(rows[step := column_named(rows, step, at)])) is None:
        raise InputError(f"`{step}` holds more than numbers, so it cannot be the step.", at=at)
    placed = np.ones(len(rows), bool) if steps is None else np.isfinite(steps)
    filled = {name: to_numpy(rows[name].is_valid()).astype(bool) for name in rows.column_names}
    logs, curves = {}, {}
    for name, there in filled.items():
        if not there.any() or (values := numbers(rows[name])) is None:
            continue
        if len(loose := values[there & ~placed]) > 1:
            raise InputError(f"{len(loose):,} values of `{name}` have no `{step}`.", at=at)
        if len(loose):
            logs[name] = float(loose[0])
        # pandas writes NaN as an empty cell: a full column that stops, as its rows go on alike.
        end = int(there.sum())
        stops = 1 < end < len(rows) and there[:end].all()
        if stops and not any(other[end] and not other[end - 1] for other in filled.values()):
            there = np.ones_like(there)
        if (kept := there & placed).any():
            curves[name] = curve(None if steps is None else steps[kept], values[kept])
    return TrialEvidence(logs=logs, curves=curves)
