"""`judge`: a study's gates on results from elsewhere. It never touches the ledger."""

import os
from dataclasses import replace

from ablagate.errors import Location
from ablagate.importers.tables import as_table, read_table
from ablagate.importers.trials import Results, as_results, columns_read
from ablagate.judging.decide import decide
from ablagate.judging.verdict import Verdict
from ablagate.report.wording import worded
from ablagate.study import PathLike, load
from ablagate.study.plan import Study


def judge(study: PathLike, table: object) -> Verdict:
    """`table` is a path, a dict of columns, a list of rows, or an Arrow or pandas table."""
    results = read_results(load(study), table)
    verdict = decide(results.study, results.evidence, source="table")
    return replace(worded(verdict), notes=results.notes)


def read_results(study: Study, table: object) -> Results:
    if isinstance(table, str | os.PathLike):
        return as_results(study, read_table(table, columns_read(study)), Location(os.fspath(table)))
    return as_results(study, as_table(table))
