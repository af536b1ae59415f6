"""`export`: the evidence of a study's verdict, as one table that `judge` reads."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ablagate.errors import InputError, Location
from ablagate.importers.exported import as_one_table, escaped
from ablagate.ledger.verdicts import recompute
from ablagate.study import PathLike
from ablagate.workflows.project import Project


def export(study: PathLike, file: PathLike) -> int:
    """Returns the number of rows. Seeds that tuned, or ran past the last look, are left out."""
    path = Path(file)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError("Only .csv and .parquet can be written.", at=Location(str(file)))
    project = Project.of(study, refs="recorded")
    found = recompute(project.standing(project.history()))
    arms = found.study.arms
    counted = {
        key: trial
        for key, trial in found.evidence.items()
        if key.seed in (found.verdict if arms[key.arm].sequential else arms[key.arm]).seeds
    }
    table, sink = as_one_table(found.study.name, counted), pa.BufferOutputStream()
    if path.suffix.lower() == ".csv":
        pyarrow.csv.write_csv(escaped(table), sink)
    else:
        pq.write_table(table, sink, compression="zstd")
    path.write_bytes(sink.getvalue())
    return len(table)
