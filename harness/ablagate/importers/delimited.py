"""CSV and TSV, as pandas, R and spreadsheets write them.

A column is numbers or booleans only if every cell is. Otherwise it stays text, as written, so that
whatever reads it as a number can say which cell is not one. Nothing ambiguous is converted.
"""

import csv
import io
import re
from collections.abc import Callable, Set
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import encode, from_numpy, reader, texts, to_numpy

_DELIMITERS = ",\t;|"
_HEAD = 50
"""The header must lie within this many rows."""
_BLANK = r"^(NA|N/A|n/a|#N/A|<NA>|NULL|null|None|-|)$"
_THOUSANDS = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?$"
_FRACTION = r"(?:^|;)-?(?:0[{0}]\d+|\d+[{0}](?:\d\d?|\d{{4,}}))(?:;|\r?$)"
_NOT_PLAIN = r"^[+-]?0[0-9xX]|^[+-]?[0-9]{19,}$"
"""007 and 0x1f are names, and so is a whole number that no number type holds exactly."""
_SPREAD = r"\s*(±|\+/?-)\s*[0-9.,]+([eE][-+]?[0-9]+)?"
HAD_SPREAD = {b"spread": b"unused"}
"""The metadata of a column whose cells were written as `0.812±0.007`."""


def read_delimited(
    text: str, file: str, wanted: Callable[[str], bool], ids: Set[str], expected: Set[str]
) -> pa.Table:
    """Columns that are not `wanted` are left empty. `ids` and `expected` are in lower case."""
    delimiter, skipped, header = _header(text[: 1 << 20], file, ids, expected)
    _check_quotes(text, skipped, delimiter, file)
    problems: list[pyarrow.csv.InvalidRow] = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(delimiter + " \t"):
            return "skip"
        problems.append(row)
        return "error"

    places = [str(place) for place in range(len(header))]
    body = text[skipped:].encode()
    try:
        table = pyarrow.csv.read_csv(
            reader(body or b"\n"),
            pyarrow.csv.ReadOptions(column_names=places, block_size=1 << 26, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid:
        if not problems:
            raise
        row = problems[0]
        start = text.find(row.text, skipped)
        raise InputError(
            f"This row has {row.actual_columns} cells, and the header has {len(header)}.",
            at=Location(file, text.count("\n", 0, start) + 1 if start >= 0 else None),
            fix=f"Quote any cell that holds {delimiter!r}. In R, write with row.names=FALSE.",
        ) from None
    table = _without_headers(table, header, file)
    decimal = _decimal_mark(text) if delimiter == ";" else "."
    fields, columns = [], []
    for name, cells in zip(header, table.columns, strict=True):
        if name:
            column, spread = pa.nulls(len(cells)), False
            if wanted(name):
                column, spread = _typed(name, cells, decimal, file, name.casefold() in ids)
            fields.append(pa.field(name, column.type, metadata=HAD_SPREAD if spread else None))
            columns.append(column)
    table = pa.table(columns, schema=pa.schema(fields))
    if columns and all(column.null_count for column in columns):
        filled = columns[0].is_valid()
        for column in columns[1:]:
            filled = pc.or_(filled, column.is_valid())
        table = table.filter(filled)
    return table


def _header(head: str, file: str, ids: Set[str], expected: Set[str]) -> tuple[str, int, list[str]]:
    """The delimiter, where the rows start, and the names. Titles and comments come before them.

    The header is the first row that names one of `ids`, or else something `expected` and no
    number, or else the first that is not blank or a comment.
    """

    def known(names: list[str]) -> int:
        given = {name.casefold() for name in names} if names[1:] else set()
        numbers = any(re.match(r"[-+]?[.,]?[0-9]", name) for name in names)
        return 2 if given & ids else bool(given & expected) and not numbers

    found = []
    for delimiter in _DELIMITERS:
        lines = io.StringIO(head, newline="")
        rows = []
        try:
            for row in islice(csv.reader(iter(lines.readline, ""), delimiter=delimiter), _HEAD):
                names = [cell.strip().strip('"') for cell in row]
                if any(names) and not re.match(r"#.|sep=", row[0]):
                    rows.append((lines.tell(), names))
        except csv.Error:
            pass  # A cell past the csv module's size limit, which Arrow will read.
        if rows:
            end, names = max(rows, key=lambda row: known(row[1]))
            found.append(((known(names), len(names)), (delimiter, end, names)))
    if not found:
        raise InputError("This table has no header row.", at=Location(file))
    return max(found, key=lambda each: each[0])[1]


def _without_headers(table: pa.Table, header: list[str], file: str) -> pa.Table:
    """Files that were joined repeat their header, each perhaps after a byte-order mark."""
    spellings = [each for name in header for each in (name, f"\ufeff{name}", f'\ufeff"{name}"')]
    again = None
    for cells in table.columns[:2]:
        places, distinct = encode(cells)
        named = pc.is_in(pc.utf8_trim_whitespace(distinct), texts(spellings))
        again = to_numpy(named).astype(bool)[places] & (True if again is None else again)
        if not again.any():
            return table
    assert again is not None
    for place in np.flatnonzero(again).tolist():
        row = [cells[place].as_py().strip('\ufeff" \t') for cells in table.columns]
        again[place] = row == header
        if row != header and sorted(row) == sorted(header):
            message = f"The header comes again with its columns in another order: {', '.join(row)}."
            raise InputError(message, at=Location(file), fix="Join the files by column name.")
    return table.take(from_numpy(np.flatnonzero(~again)))


def _check_quotes(text: str, start: int, delimiter: str, file: str) -> None:
    """Arrow lets a quote that is never closed swallow every row after it."""
    if text.count('"', start) % 2 == 0:
        return
    rows = csv.reader(io.StringIO(text[start:], newline=""), delimiter=delimiter, strict=True)
    sound = 0
    try:
        for _ in rows:
            sound = rows.line_num
    except csv.Error:
        line = text.count("\n", 0, start) + sound + 1
        raise InputError(
            "A quote opens a cell here and is not closed.", at=Location(file, line)
        ) from None


def _decimal_mark(text: str) -> str:
    """Semicolons go with decimal commas, unless only points are seen where no thousands fit."""
    seen = {mark for mark in ".," if re.search(_FRACTION.format(mark), text, re.MULTILINE)}
    return "." if seen == {"."} else ","


def _typed(
    name: str, cells: pa.ChunkedArray, decimal: str, file: str, names: bool
) -> tuple[pa.Array, bool]:
    """Converts each distinct cell once. Also says whether a spread was cut from any."""
    places, distinct = encode(cells)
    text = written = pc.utf8_trim_whitespace(distinct)
    if spread := not names and _any(text, _SPREAD):
        text = pc.replace_substring_regex(text, rf"%?{_SPREAD}\s?%$", "%")
        text = pc.replace_substring_regex(text, rf"{_SPREAD}$", "")
    dotted = text.filter(pc.match_substring(text, "."))
    if decimal == "," and not names and len(dotted) and _all(dotted, _THOUSANDS):
        raise InputError(
            f"`{name}` holds {dotted[0]}, where the point may mark decimals or thousands.",
            at=Location(file),
            fix="Save it without thousands separators, or with commas between the cells.",
        )
    values = _converted(text, names=names, decimal_comma=decimal == ",")
    if spread and values.type == pa.string():
        values, spread = _without(written, "^$"), False
    return values.take(from_numpy(places)), spread


def _converted(text: pa.Array, *, names: bool, decimal_comma: bool) -> pa.Array:
    """Ids are numbers only if that loses nothing: 1.10 and 1.1 are two items."""
    as_text = _without(text, "^$")
    cells = as_text if names else _without(text, _BLANK)
    if _any(cells, _NOT_PLAIN) and not _long_integers(cells):
        return as_text
    if names:
        whole = _all(cells, r"^-?[0-9]+(\.0)?$")
        return _number(pc.replace_substring(cells, ".0", "")) if whole else as_text
    if cells.null_count < len(cells) and _all(cells, "(?i)^(true|false)$"):
        return cells.cast(pa.bool_())
    for pattern, digit in (("(?i)^true$", "1"), ("(?i)^false$", "0")):
        cells = pc.replace_substring_regex(cells, pattern, digit)
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    if decimal_comma and _any(cells, ",") and not _any(cells, r"\."):
        cells = pc.replace_substring(cells, ",", ".")
    if _all(cells, r"^[-+]?[0-9.]+\s?%$"):
        cells = pc.replace_substring_regex(cells, r"\s?%$", "e-2")
    try:
        return _number(cells)
    except pa.ArrowInvalid:
        return as_text


def _number(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.int64() if _all(cells, r"^-?[0-9]+$") else pa.float64())


def _long_integers(cells: pa.Array) -> bool:
    """Whether every cell is a whole number that comes back from 64 bits as it was written."""
    try:
        return bool(cells.cast(pa.int64()).cast(pa.string()).equals(cells))
    except pa.ArrowInvalid:
        return False


def _without(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), pa.nulls(len(text), text.type), text)


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _all(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())
