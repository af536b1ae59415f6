"""A verdict as a ledger entry, and back. Reading one recomputes it from its evidence."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ablagate.errors import InputError, VerificationError
from ablagate.evidence import store
from ablagate.evidence.records import Evidence
from ablagate.judging.decide import decide
from ablagate.judging.verdict import Verdict
from ablagate.ledger.entry import Entry, damaged, read_files
from ablagate.ledger.records import GateDecision, Judgement, ParityDecision
from ablagate.report.wording import worded
from ablagate.study.controls import every_trial
from ablagate.study.files import shown
from ablagate.study.plan import Study

REPORT = "report.md"


@dataclass(frozen=True)
class VerifiedVerdict:
    study: Study
    evidence: Evidence
    verdict: Verdict


def decisions(verdict: Verdict) -> dict[str, Any]:
    """What a statement says of `verdict`: the fields of a Judgement from `method` on."""
    gates = {
        section: [
            GateDecision(**{name: getattr(gate, name) for name in GateDecision.model_fields})
            for gate in getattr(verdict, section)
        ]
        for section in ("gates", "validity", "diagnostics")
    }
    parity = [
        ParityDecision(check=row.check, arms=list(row.arms), status=row.status)
        for row in verdict.parity
    ]
    outcome = {"outcome": verdict.outcome, "blocked_at": verdict.blocked_at}
    return {"method": verdict.method, **outcome, **gates, "parity": parity}


def recompute(entry: Entry[Judgement]) -> VerifiedVerdict:
    """The verdict that `entry`'s evidence gives. Raises VerificationError if it says otherwise."""
    record = entry.record
    files = read_files(entry)
    try:
        study = record.resolved
        planned = set(every_trial(study))
        evidence = store.load(files)
    except (InputError, LookupError, RecursionError) as error:
        raise damaged(entry.path, f"Its study is invalid: {error}", None) from None
    except VerificationError as error:
        raise damaged(entry.folder / str(error.at), error.message, None) from None
    if not evidence.keys() <= planned:
        raise damaged(entry.folder / store.INDEX, "It lists a trial that the study lacks.", None)
    verdict = decide(study, evidence)
    stated = {"mechanism": record.mechanism, **_compared(dict(record))}
    found = {"mechanism": study.mechanism, **_compared(decisions(verdict))}
    for what in stated | found:
        if not _agree(stated.get(what), found.get(what)):
            message = (
                f"It does not follow from its evidence: it gives {what} as {stated.get(what)}, "
                f"and the evidence gives {found.get(what)}."
            )
            raise damaged(entry.path, message, "Do not rely on this verdict.")
    return VerifiedVerdict(study, evidence, as_recorded(worded(verdict), entry))


def as_recorded(verdict: Verdict, entry: Entry[Judgement]) -> Verdict:
    """`verdict`, with what only the ledger knows."""
    return replace(
        verdict,
        path=shown(entry.folder),
        regressed=entry.record.regressed,
        provenance=replace(entry.record.provenance, signer=str(entry.signer)),
    )


def _compared(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Decisions and numbers, never wording or order, which later releases may change."""
    return dict(_facts(fields))


def _facts(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "the method", fields["method"]
    yield "the outcome", fields["outcome"]
    yield "the blocking stage", fields["blocked_at"]
    for section in ("gates", "validity", "diagnostics"):
        yield f"the number of {section}", len(fields[section])
        for gate in fields[section]:
            yield from ((f"the {key} of {section}.{gate.name}", value) for key, value in gate)
    statuses: dict[str, list[str]] = {}
    for row in fields["parity"]:
        what = f"parity of {row.check} for {', '.join(sorted(row.arms))}"
        statuses.setdefault(what, []).append(row.status)
    yield from ((what, ", ".join(sorted(found))) for what, found in statuses.items())


def _agree(stated: Any, found: Any) -> bool:
    """Bounds may differ in their last digits between builds of the numerical libraries."""
    if isinstance(stated, float) and isinstance(found, float):
        return math.isclose(stated, found, rel_tol=1e-7, abs_tol=1e-12)
    return bool(stated == found)
