"""Read what a command reported in files or on standard output."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.evidence.records import TrialEvidence
from ablagate.importers.files import reading
from ablagate.importers.formats import read_run
from ablagate.importers.printed import read_printed
from ablagate.importers.rows import as_declared, last_numbers, undeclared
from ablagate.study.results import Results
from ablagate.study.words import first_few


def read_results(results: Results, files: Mapping[str, Path], stdout: str) -> TrialEvidence:
    """`files` are those that match `results.file`, by the names that messages give them.

    Raises ValueError with a phrase about the command, and maybe more lines that give the fix.
    """
    try:
        if results.stdout is not None:
            return read_printed(stdout, results)
        with reading(Location(first_few(files))):
            return _from_files(results, files)
    except InputError as error:
        said = error.message
        if results.stdout is None:
            said = f"wrote {error.at or first_few(files)}, which cannot be read. {said}"
        elif not said.startswith("printed"):
            said = f"printed results that cannot be read. {said}"
        raise ValueError(f"{said}\n{error.fix}" if error.fix else said.rstrip(".")) from None


def _from_files(results: Results, files: Mapping[str, Path]) -> TrialEvidence:
    notes: list[str] = []
    found = read_run(results, files, None, notes)
    if notes:
        raise InputError(notes[0])  # A trial that ended well leaves whole results.
    if isinstance(found, TrialEvidence):
        return found
    table = _storable(found)
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"wrote no results in {first_few(files)}")
    if trial := as_declared(table, results, None):
        return trial
    if "item" in table.column_names:
        return TrialEvidence(table)
    if table.num_rows > 1:
        raise undeclared(table, results, "It", None)
    return TrialEvidence(logs=last_numbers(table))


def _storable(table: pa.Table) -> pa.Table:
    """Lists are dropped, and dates and the like are text."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(column.type):
            columns[name] = column.cast(pa.float64())
        elif pa.types.is_temporal(column.type):
            columns[name] = column.cast(pa.string())
        elif not pa.types.is_nested(column.type) and not pa.types.is_binary(column.type):
            columns[name] = column
    return pa.table(columns)
