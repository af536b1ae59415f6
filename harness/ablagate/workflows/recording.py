"""Gathering a study's evidence, and signing what follows from it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ablagate.evidence import store
from ablagate.evidence.records import Evidence, Origin, TrialEvidence
from ablagate.execute.runner import Runner
from ablagate.importers.trials import columns_read
from ablagate.judging.data.curves import condensed
from ablagate.judging.decide import Basis, decide, pending
from ablagate.judging.provenance import Provenance
from ablagate.judging.verdict import Verdict
from ablagate.ledger.records import Judgement
from ablagate.ledger.store import Writer
from ablagate.ledger.verdicts import REPORT, as_recorded, decisions
from ablagate.report import render
from ablagate.report.wording import worded
from ablagate.study.controls import every_trial, first_phase
from ablagate.study.plan import Study, TrialKey

UNREAD_BYTES = 4 << 20


class Runners(ExitStack):
    """Gives the runner of a study. `match` and `tune` go through several studies, one at a time."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = options
        self._runner: Runner | None = None

    def __call__(self, study: Study) -> Runner:
        if self._runner is None:
            self._runner = self.enter_context(Runner(study, **self._options))
        return self._runner.turn_to(study)


def gather(
    study: Study, runner: Runners, known: Evidence | None = None, source: Basis = "run"
) -> dict[TrialKey, TrialEvidence]:
    """Run what judging asks for, stage by stage and seed by seed, until it can decide."""
    evidence = dict(known or {})
    while (trials := pending(study, evidence, source)).now:
        evidence = runner(trials.study).run(*trials[1:]) | evidence
    return evidence


def origins(evidence: Evidence) -> dict[TrialKey, Origin]:
    return {key: trial.origin for key, trial in evidence.items() if trial.origin}


def merged(tables: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """One table from many. Where they disagree on a name, it gives every value."""
    values: dict[str, set[str]] = {}
    for table in tables:
        for name, value in table.items():
            values.setdefault(name, set()).add(value)
    return {name: ", ".join(sorted(values[name])) for name in sorted(values)}


def judged(study: Study, evidence: Evidence) -> tuple[Verdict, dict[str, bytes], tuple[str, ...]]:
    """The verdict of the evidence as it will be stored, its files, and the columns left out."""
    unstored = _too_large(study, evidence)
    kept = {key: evidence[key] for key in every_trial(study) if key in evidence}
    for key, trial in kept.items() if unstored else ():
        if trial.items is not None:
            names = [name for name in trial.items.column_names if name not in unstored]
            kept[key] = replace(trial, items=trial.items.select(names))
    files = store.dump(condensed(study, kept))
    return worded(decide(study, store.load(files))), files, unstored


def _too_large(study: Study, evidence: Evidence) -> tuple[str, ...]:
    """Of the columns that nothing reads, all but the smallest few, so that git can hold them."""
    read, sizes = columns_read(study) | columns_read(first_phase(study)), Counter[str]()
    for table in (trial.items for trial in evidence.values() if trial.items is not None):
        sizes.update({name: table[name].nbytes for name in table.column_names if name not in read})
    names = sorted(sizes, key=lambda name: (sizes[name], name))
    totals = itertools.accumulate(sizes[name] for name in names)
    return tuple(name for name, total in zip(names, totals, strict=True) if total > UNREAD_BYTES)


def sign(
    writer: Writer,
    kind: Callable[..., Judgement],
    study: Study,
    verdict: Verdict,
    files: Mapping[str, bytes],
    provenance: Provenance,
    **fields: Any,
) -> Verdict:
    record = kind(
        mechanism=study.mechanism,
        scope=dict(study.scope),
        study=dict(study.document),
        plan=study,
        provenance=provenance,
        regressed=verdict.regressed,
        **decisions(verdict),
        **fields,
    )
    report = render(replace(verdict, provenance=provenance), "md").encode()
    return as_recorded(verdict, writer.append(record, {**files, REPORT: report}))
