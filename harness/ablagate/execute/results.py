"""Keep what a command left as its results, and read it whenever the trial is taken."""

import glob
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ablagate.errors import InputError
from ablagate.evidence.records import TrialEvidence
from ablagate.execute.crashes import Unusable
from ablagate.execute.items import results_digest, table_of
from ablagate.execute.worker import output
from ablagate.importers.outputs import read_results
from ablagate.runtime import command
from ablagate.runtime.job import Folder, Job
from ablagate.runtime.recording import Rows
from ablagate.study.results import Results

STDOUT = ""


def results_files(job: Job, folder: Folder) -> dict[str, str]:
    """Each one's name in messages, to its path from `folder`, which holds what `job` made."""
    if (pattern := command.results_glob(job)) is None:
        return {STDOUT: folder.stdout.name} if folder.stdout.exists() else {}
    base, prefix = folder.outputs, ""
    if os.path.isabs(pattern):
        base, prefix = folder.files, "{dir}/"
        pattern = os.path.relpath(pattern, glob.escape(str(job.folder.files)))
    names = sorted(glob.glob(pattern, root_dir=base, recursive=True))
    found = {prefix + name: f"{base.name}/{name}" for name in names if (base / name).is_file()}
    if not found:
        raise Unusable(f"did not write its results to {prefix}{pattern}")
    return found


def with_results(
    trial: TrialEvidence, results: Results | None, folder: Path, kept: Mapping[str, str]
) -> TrialEvidence:
    """What the trial recorded, joined to what `kept` says. Raises ValueError with a phrase."""
    if results is None:
        return trial
    files = {name: folder / path for name, path in kept.items()}
    printed = output.plain(files.pop(STDOUT).read_bytes()) if STDOUT in files else ""
    if results.stdout is not None and not results.row and printed.startswith(output.DROPPED):
        raise ValueError(
            f"printed over {output.MAX_STDOUT_BYTES >> 20} MiB, of which only the end was kept\n"
            "Write `row: last` if the last value is all that counts. Otherwise print less."
        )
    try:
        found = read_results(results, files, printed)
    except InputError as error:  # its reader is not installed
        raise ValueError(f"left results that cannot be read here: {error}") from None
    items = table_of(_rows(table) for table in (trial.items, found.items) if table is not None)
    logs, curves = {**trial.logs, **found.logs}, {**trial.curves, **found.curves}
    origin = trial.origin and replace(trial.origin, results=results_digest(items, logs, curves))
    return replace(trial, items=items, logs=logs, curves=curves, origin=origin)


def _rows(table: pa.Table) -> Rows:
    narrow = {field.name for field in table.schema if field.type == pa.float32()}
    return Rows({tuple(table.column_names): table.to_pydict()}, narrow)
