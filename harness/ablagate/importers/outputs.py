"""Read what a command reported in a file or on standard output.

Rows with an `item` column are items. A single row without one is logged values, and several are
items numbered in order. Everything here raises ValueError with a phrase about the command.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ablagate.errors import InputError
from ablagate.evidence.records import TrialEvidence
from ablagate.importers.tables import read_table
from ablagate.study.results import Results

_PROGRESS = ("epoch", "step", "iter", "iteration", "global_step")


def read_results(results: Results, files: Mapping[str, Path], stdout: str) -> TrialEvidence:
    """`files` are those that match `results.file`, by the names that messages give them."""
    if results.stdout is not None:
        return TrialEvidence(logs=_printed(stdout, results.stdout))
    ((name, path),) = files.items()
    try:
        table = _flat(read_table(path))
    except InputError as error:
        raise ValueError(
            f"wrote {name}, which cannot be read: {error.message.rstrip('.')}"
        ) from None
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"wrote no results in {name}")
    columns = table.to_pydict()
    if results.row == "last" or ("item" not in columns and table.num_rows == 1):
        return TrialEvidence(logs=_last_numbers(columns))
    if "item" not in columns:
        if counter := next((each for each in _PROGRESS if each in columns), None):
            raise ValueError(
                f"wrote {name} with a row for each {counter}. For a training log, write "
                "`results: {file: ..., row: last}`; for per-item results, add an `item` column"
            )
        table = table.append_column("item", pa.array(range(table.num_rows)))
    return TrialEvidence(table)


def _flat(table: pa.Table) -> pa.Table:
    """Nested objects become `outer.inner`, lists are dropped, and dates and the like are text."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(column.type):
            columns[name] = column.cast(pa.float64())
        elif pa.types.is_temporal(column.type):
            columns[name] = column.cast(pa.string())
        elif not pa.types.is_nested(column.type) and not pa.types.is_binary(column.type):
            columns[name] = column
    return pa.table(columns)


def _last_numbers(columns: dict[str, list[Any]]) -> dict[str, float]:
    """The last row, completed from the last row of each other kind.

    Some loggers write training and validation values on separate rows. A row whose cells are all
    among an earlier row's is of the same kind, so a value that it lacks, such as a loss that
    diverged, is missing and is not filled from before.
    """
    last: dict[str, Any] = {}
    kinds: set[frozenset[str]] = set()
    for cells in reversed(list(zip(*columns.values(), strict=True))):
        row = {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        if not any(kind <= row.keys() for kind in kinds):
            last = row | last
            kinds.add(frozenset(row))
    return {name: float(value) for name, value in last.items() if isinstance(value, int | float)}


def _printed(text: str, pattern: str) -> dict[str, float]:
    """The last value printed for each named group."""
    last: dict[str, str] = {}
    for match in re.finditer(pattern, text, re.MULTILINE):
        last |= {name: value for name, value in match.groupdict().items() if value is not None}
    if not last:
        raise ValueError(f"printed nothing that matches {pattern}")
    numbers = {}
    for name, value in last.items():
        try:
            numbers[name] = float(f"{value[:-1]}e-2" if value.endswith("%") else value)
        except ValueError:
            raise ValueError(f"printed {value[:60]!r} for `{name}`, which is no number") from None
    return numbers
