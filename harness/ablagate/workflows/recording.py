"""Gathering a study's evidence, and signing what follows from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ablagate.evidence import store
from ablagate.evidence.records import Evidence, Origin, TrialEvidence
from ablagate.execute.runner import Runner
from ablagate.judging.decide import decide, pending
from ablagate.judging.provenance import Provenance
from ablagate.judging.verdict import Verdict
from ablagate.ledger.records import Judgement
from ablagate.ledger.store import Writer
from ablagate.ledger.verdicts import REPORT, as_recorded, decisions
from ablagate.report import render
from ablagate.report.wording import worded
from ablagate.study.plan import Study, TrialKey


def gather(
    study: Study, runner: Runner, known: Evidence | None = None
) -> dict[TrialKey, TrialEvidence]:
    """Run what judging asks for, stage by stage and seed by seed, until it can decide."""
    evidence = dict(known or {})
    while (trials := pending(study, evidence)).now:
        evidence = runner.run(*trials) | evidence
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


def judged(study: Study, evidence: Evidence) -> tuple[Verdict, dict[str, bytes]]:
    """The verdict of the evidence as it will be stored, which is what `verify` will see."""
    order = study.trials_for(study.every_gate)
    files = store.dump({key: evidence[key] for key in order if key in evidence})
    return worded(decide(study, store.load(files))), files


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
