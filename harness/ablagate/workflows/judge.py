"""`judge`: a study's gates on results from elsewhere. It never touches the ledger."""

import os
from dataclasses import replace

from ablagate.errors import InputError, Location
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
    _require_seeds(results)
    verdict = decide(results.study, results.evidence, source="table")
    return replace(worded(verdict), notes=results.notes)


def read_results(study: Study, table: object) -> Results:
    if isinstance(table, str | os.PathLike):
        return as_results(study, read_table(table, columns_read(study)), Location(os.fspath(table)))
    return as_results(study, as_table(table))


def _require_seeds(results: Results) -> None:
    study = results.study
    present = {key.arm for key in results.evidence}
    for gate in (*study.gates, *study.validity):
        one_seed = all(name in present and len(study.arms[name].seeds) < 2 for name in gate.arms)
        if gate.confidence and gate.over is None and one_seed:
            raise InputError(
                f"`{gate.name}` asks for confidence, but the table's one seed cannot show how "
                "seeds vary.",
                at=gate.at,
                fix="Bring more seeds, or add `over: items` to claim these checkpoints only.",
            )
