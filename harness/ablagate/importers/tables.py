"""Reads a table of results: CSV, TSV, JSON, JSON Lines, Parquet or an Excel workbook."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.importers.delimited import read_delimited
from ablagate.importers.files import first_line, reading, sheet_text, suffix_of, text_of

MAX_COLUMNS = 10_000

_FORMATS = ".csv, .tsv, .json, .jsonl, .parquet or .xlsx"


def read_table(
    path: str | os.PathLike[str],
    only: Collection[str] | None = None,
    ids: Collection[str] = ("arm", "item"),
    at: Location | None = None,
    expected: Collection[str] = (),
) -> pa.Table:
    """The table in the file `path`. An empty cell is null. Raises InputError.

    With `only`, columns of other names, whatever their case or prefix, may be left empty. The
    columns `ids` hold names, even where those look like numbers. A row that names any of those,
    or what is `expected`, is the header.
    """
    file, at = Path(path), at or Location(os.fspath(path))
    suffix = suffix_of(file.name)
    names = {folded(name) for name in only or ()}
    outer = {name.partition(".")[0] for name in names}

    def wanted(name: str) -> bool:
        name = folded(name)
        return only is None or name in names or name in outer or name.partition(".")[2] in names

    with reading(at):
        if suffix in (".parquet", ".pq"):
            table = _read_parquet(file, wanted, encoded=only is not None)
        elif suffix in (".csv", ".tsv", ".tab", ".txt", ".xlsx"):
            keys = {*map(folded, ids)}
            text = sheet_text(file, at, keys) if suffix == ".xlsx" else text_of(file, at)
            table = read_delimited(text, at.file, wanted, keys, names | {*map(folded, expected)})
        elif suffix in (".jsonl", ".ndjson"):
            table = _read_json_lines(text_of(file, at), at, wanted)
        elif suffix == ".json":
            table = _json_table(parse_json(text_of(file, at), at), at)
        else:
            raise InputError(
                "This is not a kind of table that can be read.",
                at=at,
                fix=f"Save it as {_FORMATS}. For a tool's own file, name its `format`.",
            )
        return _flat(table, at)


def as_table(table: object) -> pa.Table:
    """An Arrow table from a dict of columns, a list of rows, or an Arrow or pandas table."""
    try:
        if isinstance(table, Mapping):
            found = _from_columns(table, None)
        elif isinstance(table, list):
            found = _from_rows(table, None)
        elif hasattr(table, "iloc") and hasattr(table, "reset_index"):
            frame: Any = table
            index = [name for name in frame.index.names if name and name not in frame.columns]
            frame = frame.reset_index(index) if index else frame
            names = [str(name) for name in frame.columns]
            found = pa.table([_column(frame.iloc[:, at]) for at in range(len(names))], names)
        else:
            found = table if isinstance(table, pa.Table) else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"This {type(table).__name__} is not a table: {first_line(error)}",
            fix="Pass a path, a dict of columns, or an Arrow or pandas table.",
        ) from None
    return _flat(found, None)


def _flat(table: pa.Table, at: Location | None) -> pa.Table:
    """Nested objects become `outer.inner`."""
    while table.num_columns <= MAX_COLUMNS and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    if table.num_columns > MAX_COLUMNS:
        raise InputError(f"This table has more than {MAX_COLUMNS:,} columns.", at=at)
    seen: set[str] = set()
    for name in table.column_names:
        if name in seen:
            raise InputError(f"Two columns are called `{name}`.", at=at, fix="Rename one of them.")
        seen.add(name)
    return table


def folded(name: str) -> str:
    return name.strip().casefold()


def _read_parquet(file: Path, wanted: Callable[[str], bool], *, encoded: bool) -> pa.Table:
    import pyarrow.parquet as pq

    schema = pq.ParquetFile(file).schema_arrow
    # Labels repeat, so they stay encoded. Ids are too many for that to pay.
    labels = [each.name for each in schema if each.name != "item" and _is_text(each.type)]
    reader = pq.ParquetFile(file, read_dictionary=labels if encoded else None)
    table = reader.read([*filter(wanted, schema.names)])
    for name in schema.names:
        if not wanted(name):
            table = table.append_column(name, pa.nulls(len(table)))
    return table


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def parse_json(text: str, at: Location) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            twice = next(
                key for key, other in zip(keys, [*found, None], strict=False) if key != other
            )
            raise InputError(f"An object has the key `{twice}` twice.", at=at)
        return found

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        lines = at.line is None and error.msg == "Extra data"
        fix = "If it has one object on each line, name it .jsonl." if lines else None
        place = Location(at.file, at.line or error.lineno)
        raise InputError(f"This is not valid JSON: {error.msg}.", at=place, fix=fix) from None
    except (RecursionError, ValueError):
        raise InputError(
            "This JSON is nested too deeply, or has too long a number.", at=at
        ) from None


def json_lines(text: str, at: Location) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = Location(at.file, number)
            if not isinstance(row := parse_json(line, place), dict):
                raise InputError("Each line must hold one JSON object.", at=place)
            yield row


def _read_json_lines(text: str, at: Location, wanted: Callable[[str], bool]) -> pa.Table:
    wanted = cache(wanted)
    rows = [
        {name: cell if wanted(name) else None for name, cell in row.items()}
        for row in json_lines(text, at)
    ]
    return _from_rows(rows, at)


def _json_table(document: Any, at: Location) -> pa.Table:
    """Rows, columns, one row, or pandas's `columns`, `index`, `split` and `table` forms."""
    match document:
        case list(rows) | {"schema": {"fields": _}, "data": list(rows)}:
            return _from_rows(rows, at)
        case {"columns": list(names), "data": list(rows)}:
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                columns = [_column([row[at] for row in rows]) for at in range(len(names))]
                return pa.table(columns, [str(name) for name in names])
            raise InputError(
                "A row of `data` does not have one value for each of `columns`.", at=at
            )
        case dict() if document:
            values = list(document.values())
            if all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
                wrapped = len(values) == 1 and all(isinstance(row, dict) for row in values[0])
                return _from_rows(values[0], at) if wrapped else _from_columns(document, at)
            if all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
                if "arm" in document or all(key.isdigit() for key in values[0]):
                    cells = {name: [v[k] for k in values[0]] for name, v in document.items()}
                    return _from_columns(cells, at)
                if all(key.isdigit() for key in document):
                    return _from_rows(values, at)
            return _from_rows([document], at)
    raise InputError("This JSON holds no table.", at=at, fix="Write a list of objects, one a row.")


def _from_rows(rows: Sequence[object], at: Location | None) -> pa.Table:
    records = [row for row in rows if isinstance(row, Mapping)]
    if len(records) < len(rows):
        number = next(n for n, row in enumerate(rows, 1) if not isinstance(row, Mapping))
        raise InputError(f"Row {number} is not an object of names and values.", at=at)
    names = dict.fromkeys(name for row in records for name in row)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"This table has more than {MAX_COLUMNS:,} columns.", at=at)
    return _from_columns({name: [row.get(name) for row in records] for name in names}, at)


def _from_columns(columns: Mapping[Any, Any], at: Location | None) -> pa.Table:
    arrays = {str(name): _column(values) for name, values in columns.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise InputError(f"The columns differ in length: {lengths[:300]}.", at=at)
    return pa.table(arrays)


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Booleans among numbers are 0 and 1. Any other mixture becomes text, and is judged as text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | Mapping):
        raise TypeError(f"a column is a {type(values).__name__}, not a list of values")
    if hasattr(values, "detach"):
        values = values.tolist()
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        cells = list(values)
    filled = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, int | float) and not abs(cell) >= 2**53 for cell in filled):
        return pa.array([cell + 0 if isinstance(cell, bool) else cell for cell in cells])
    texts = (None if cell is None else str(cell).encode(errors="replace") for cell in cells)
    return pa.array(list(texts), pa.string())
