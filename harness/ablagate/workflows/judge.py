"""`judge`: a study's gates on results from elsewhere. It never touches the ledger."""

import os
from collections.abc import Mapping
from dataclasses import replace

from ablagate.importers.sources import from_arms, from_file
from ablagate.importers.tables import as_table
from ablagate.importers.trials import Results, as_results
from ablagate.judging.decide import decide
from ablagate.judging.verdict import Verdict
from ablagate.report.wording import worded
from ablagate.study import PathLike, load
from ablagate.study.plan import Study


def judge(study: PathLike, table: object) -> Verdict:
    """`table` is a path, a dict of columns, a list of rows, or an Arrow or pandas table.

    It may also be a dict from each arm to its files: a path or a glob, or a set of those.
    """
    results = read_results(load(study), table)
    verdict = decide(results.study, results.evidence, source="table")
    return replace(worded(verdict), notes=results.notes)


def read_results(study: Study, table: object) -> Results:
    if isinstance(table, str | os.PathLike):
        return from_file(study, os.fspath(table))
    paths = (str, os.PathLike, set)
    if isinstance(table, Mapping) and table and all(isinstance(v, paths) for v in table.values()):
        given = {arm: each if isinstance(each, set) else {each} for arm, each in table.items()}
        return from_arms(study, {arm: map(os.fspath, each) for arm, each in given.items()})
    return as_results(study, as_table(table))
