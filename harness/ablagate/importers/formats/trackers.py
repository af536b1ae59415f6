"""Tables of runs that MLflow or Weights & Biases exported."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import from_numpy
from ablagate.importers.tables import folded
from ablagate.study.results import Format, Results
from ablagate.study.words import first_few

_MARKS: dict[Format | None, tuple[str, set[str]]] = {
    "mlflow": ("status", {"artifact_uri", "source type", "tags.mlflow.runname"}),
    "wandb": ("state", {"runtime", "sweep", "_wandb"}),
}
"""The column that says how a run ended, and others by which the export is known."""
_NAMES = ("tags.mlflow.runname", "name", "run_id", "run id", "id")
_PREFIXES = ("metrics", "params", "summary", "config")
_FINISHED = "(finished)"
COLUMNS = ("status", "state", *_NAMES)


def marked(table: pa.Table, how: Results, notes: list[str], at: Location | None) -> pa.Table:
    """With `metrics.acc` also as `acc`, and runs that did not finish marked for `finished`.

    Any other table is left alone.
    """
    columns = {folded(name): name for name in table.column_names}
    if at and PurePath(at.file).name.startswith("wandb_export_") and "state" in columns:
        how = replace(how, format=how.format or "wandb")  # whichever columns its table showed
    known = (k for k, (state, marks) in _MARKS.items() if state in columns and marks & {*columns})
    if (kind := how.format or next(known, None)) not in _MARKS:
        return table
    if (state := _MARKS[kind][0]) not in columns:
        message = f"This export has no `{state}` column to say which runs finished."
        raise InputError(message, at=at, fix="Export it with that column.")
    states = table[columns[state]].to_pylist()
    done = np.array([folded(str(each)) == "finished" for each in states], bool)
    if not done.all():
        named = next((table[columns[name]].to_pylist() for name in _NAMES if name in columns), None)
        runs = (
            f"{named[row] if named else f'row {row + 1}'} ({states[row]})"
            for row in np.flatnonzero(~done)
        )
        notes.append(f"These runs did not finish, and were not read: {first_few(runs, 50)}.")
        table = table.append_column(_FINISHED, from_numpy(done.astype(np.uint8)).cast(pa.bool_()))
    for prefix in _PREFIXES:
        for name in columns.values():
            bare = name.removeprefix(f"{prefix}.")
            if bare not in table.column_names:
                table = table.append_column(bare, table[name])
    return table


def finished(rows: pa.Table) -> pa.Table:
    marks = _FINISHED in rows.column_names
    return rows.filter(rows[_FINISHED]).drop_columns(_FINISHED) if marks else rows
