"""CSV and TSV, as pandas, R and spreadsheets write them.

A column is numbers or booleans only if every cell is. Otherwise it stays text, as written, so that
whatever reads it as a number can say which cell is not one. Nothing ambiguous is converted.
"""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import encode, from_numpy

_DELIMITERS = ",\t;|"
_HEAD = 50
"""The header must lie within this many rows."""
_BLANK = r"^(NA|N/A|n/a|#N/A|<NA>|NULL|null|None|-|)$"
_THOUSANDS = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?$"
_FRACTION = r"(?:^|;)-?(?:0[{0}]\d+|\d+[{0}](?:\d\d?|\d{{4,}}))(?:;|\r?$)"
_NOT_PLAIN = r"^[+-]?0[0-9xX]|^[+-]?[0-9]{19,}$"
"""007 and 0x1f are names, and so is a whole number that no number type holds exactly."""


def read_delimited(text: str, file: str, wanted: Callable[[str], bool]) -> pa.Table:
    """Columns that are not `wanted` are left empty."""
    delimiter, skipped, header = _header(text[: 1 << 20], file)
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
            pa.py_buffer(body or b"\n"),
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
    named = [(name, cells) for name, cells in zip(header, table.columns, strict=True) if name]
    decimal = _decimal_mark(text) if delimiter == ";" else "."
    columns = [
        _typed(name, cells, decimal, file) if wanted(name) else pa.nulls(len(cells))
        for name, cells in named
    ]
    table = pa.table(columns, [name for name, _ in named])
    if columns and all(column.null_count for column in columns):
        filled = columns[0].is_valid()
        for column in columns[1:]:
            filled = pc.or_(filled, column.is_valid())
        table = table.filter(filled)
    return table


def _header(head: str, file: str) -> tuple[str, int, list[str]]:
    """The delimiter, where the rows start, and the names. Titles and comments come before them.

    The header is the first row that names `arm`, or else the first that is not blank or a comment.
    """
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
        with_arm = [row for row in rows if "arm" in map(str.lower, row[1]) and row[1][1:]]
        if rows:
            end, names = (with_arm or rows)[0]
            found.append(((bool(with_arm), len(names)), (delimiter, end, names)))
    if not found:
        raise InputError("This table has no header row.", at=Location(file))
    return max(found, key=lambda each: each[0])[1]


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


def _typed(name: str, cells: pa.ChunkedArray, decimal: str, file: str) -> pa.Array:
    """Converts each distinct cell once."""
    places, distinct = encode(cells)
    text = pc.utf8_trim_whitespace(distinct)
    names = name.lower() in ("arm", "item")
    dotted = text.filter(pc.match_substring(text, "."))
    if decimal == "," and not names and len(dotted) and _all(dotted, _THOUSANDS):
        raise InputError(
            f"`{name}` holds {dotted[0]}, where the point may mark decimals or thousands.",
            at=Location(file),
            fix="Save it without thousands separators, or with commas between the cells.",
        )
    values = _converted(text, names=names, decimal_comma=decimal == ",")
    return values.take(from_numpy(places))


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
