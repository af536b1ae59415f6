"""Were the arms matched? Every parity check but `items`, as a pure function of the evidence.

What was not seen is never a match. A waiver turns a failure into `waived` and keeps its measured
difference. All the rows that fail in one group carry the same line, which waives just those.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ablagate.evidence.records import Evidence
from ablagate.judging.findings import ParityResult, ParityStatus
from ablagate.judging.parity import config, groups
from ablagate.judging.parity.findings import Finding
from ablagate.judging.parity.frozen import frozen
from ablagate.judging.parity.waivers import waiver_line
from ablagate.study.checks import CHECKS
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Study, TrialKey
from ablagate.study.reads import lineage

__all__ = ["compare", "compare_early"]

_Row = tuple[str, tuple[str, ...], list[Finding], list[ParityGroup]]
"""A check, its arms, its findings with the gravest first, and the groups that may waive it."""


def compare(study: Study, evidence: Evidence) -> tuple[ParityResult, ...]:
    """Parity among whichever trials are in `evidence`."""
    rows = _measured(study, evidence)
    trials: dict[str, list[TrialKey]] = defaultdict(list)
    for key in sorted(evidence, key=lambda key: (key.seed, str(key))):
        trials[key.arm].append(key)
    for group in study.parity:
        if arms := tuple(arm for arm in group.arms if arm in trials):
            rows.append(("config", arms, [config.among_arms(study, evidence, arms)], [group]))
    for name, arm in study.arms.items():
        if arm.parent is not None and name in trials and arm.role not in ("step", "reference"):
            arms, homes = (name, arm.parent), _homes(study, name)
            reading = config.against_parent(study, evidence, name, trials[name])
            if reading.status != "absent":
                rows.append(("config", arms, [reading], homes))
            findings = (frozen(study, evidence, key) for key in trials[name])
            rows.append(("frozen", arms, [max(findings, key=lambda one: one.gravity)], homes))
    return _results(study, rows)


def compare_early(study: Study, evidence: Evidence) -> tuple[ParityResult, ...]:
    """Parity after a preflight. It fails only on what the rest of the run cannot undo.

    A difference that might still be undone gets no row, but is in the waiver line of those that do.
    """
    rows = _results(study, _measured(study, evidence))
    return tuple(row for row in rows if row.status != "absent")


def _measured(study: Study, evidence: Evidence) -> list[_Row]:
    present = {key.arm for key in evidence}
    return [
        (check, tuple(arm for arm in group.arms if arm in present), findings, [group])
        for group in study.parity
        for check, findings in groups.measure(group, study.rules, evidence).items()
    ]


def _homes(study: Study, name: str) -> list[ParityGroup]:
    """The groups that hold an arm or an ancestor of it, or else the first."""
    homes = [group for group in study.parity if {*lineage(study, name)} & {*group.arms}]
    return homes or [study.parity[0]]


def _results(study: Study, rows: list[_Row]) -> tuple[ParityResult, ...]:
    results: list[tuple[ParityResult, int]] = []
    needed: dict[int, dict[str, bool]] = defaultdict(dict)
    for check, arms, findings, homes in sorted(rows, key=lambda row: CHECKS.index(row[0])):
        home = study.parity.index(homes[0])
        unwaived = [one for one in findings if one.fails and not _reason(check, one, homes)]
        for finding in unwaived:
            aspect = f"{check}.{finding.aspect}" if finding.aspect else check
            name = "duration" if finding.by_length else aspect
            needed[home][name] = needed[home].get(name) or finding.status == "mismatch"
        finding = (unwaived or findings)[0]
        if finding.provisional:
            continue
        fact, reason = finding.fact, None
        if finding.fails and not unwaived:
            reason = _reason(check, finding, homes)
            fact = ("arm", "not observed", fact) if finding.status == "unobserved" else fact
        facts = (fact, *[("coverage", finding.coverage)] * bool(finding.coverage))
        status: ParityStatus = "waived" if reason else finding.status
        result = ParityResult(check, arms, status, reason=reason, facts=facts)
        results.append((result, home))
    lines = {home: waiver_line(study, study.parity[home], needed[home]) for home in needed}
    return tuple(replace(row, waiver=lines[home]) if row.voids else row for row, home in results)


def _reason(check: str, finding: Finding, homes: list[ParityGroup]) -> str | None:
    reasons = [group.waive.get("duration") for group in homes if finding.by_length]
    reasons += [group.waiver(check, finding.aspect) for group in homes]
    return next(filter(None, reasons), None)
