"""Were the arms matched? Every parity check but `items`, as a pure function of the evidence.

What was not seen is never a match. A waiver turns a failure into `waived` and keeps its measured
difference. All the rows that fail in one group carry the same line, which waives just those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ablagate.evidence.records import Evidence
from ablagate.judging.findings import ParityResult, ParityStatus
from ablagate.judging.parity import config, groups
from ablagate.judging.parity.findings import Finding, match, mismatch
from ablagate.judging.parity.frozen import frozen
from ablagate.judging.parity.waivers import reason, waiver_line
from ablagate.study.changes import differing
from ablagate.study.checks import VERSIONS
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
    rows = _measured(study, evidence)
    for arm, finding in config.fixed_seeds(study, evidence):
        rows.append(("config", (arm,), [finding], _homes(study, arm)))
    return tuple(row for row in _results(study, rows) if row.status != "absent")


def _measured(study: Study, evidence: Evidence) -> list[_Row]:
    present = {key.arm for key in evidence}
    rows: list[_Row] = [
        (check, tuple(arm for arm in group.arms if arm in present), findings, [group])
        for group in study.parity
        for check, findings in groups.measure(study, group, evidence).items()
    ]
    for group in (group for group in study.parity if group.same_files):
        files = tuple(differing(study.changes, group.arms, group.same_files))
        finding = mismatch("files differ", files) if files else match("files", group.same_files)
        rows.append(("same_files", group.arms, [finding], [group]))
    if "health" in study.rules:
        rows += _health(study, evidence)
    return rows


def _health(study: Study, evidence: Evidence) -> Iterator[_Row]:
    """One row for the arms that share their groups. An arm in none need not be observable."""
    together: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name in study.arms:
        if study.arms[name].role != "step" and any(key.arm == name for key in evidence):
            together[tuple(map(study.parity.index, _homes(study, name)))].append(name)
    held = {arm for group in study.parity if group.arms[1:] for arm in group.arms}
    for homes, arms in together.items():
        findings = groups.each_by_itself((k for k in evidence if k.arm in held & {*arms}), evidence)
        others = groups.each_by_itself((k for k in evidence if k.arm in {*arms} - held), evidence)
        findings += [finding for finding in others if finding.status != "unobserved"]
        if findings:
            findings.sort(key=lambda finding: finding.gravity, reverse=True)
            yield "health", tuple(arms), findings, [study.parity[home] for home in homes]


def _homes(study: Study, name: str) -> list[ParityGroup]:
    """The groups that hold an arm or an ancestor of it, or else the first."""
    homes = [group for group in study.parity if {*lineage(study, name)} & {*group.arms}]
    return homes or [study.parity[0]]


def _results(study: Study, rows: list[_Row]) -> tuple[ParityResult, ...]:
    results: list[tuple[ParityResult, int]] = []
    needed: dict[int, list[tuple[str, Finding]]] = defaultdict(list)
    for check, arms, findings, homes in sorted(rows, key=lambda row: [*VERSIONS].index(row[0])):
        home = study.parity.index(homes[0])
        failures = [(one, reason(check, one, homes)) for one in findings if one.fails]
        unwaived = [one for one, why in failures if not why]
        needed[home] += [(check, one) for one in unwaived]
        shown = unwaived or [one for one, _ in failures] or findings[:1]
        if not shown[0].provisional:
            reasons = [] if unwaived else [str(why) for _, why in failures]
            results.append((_result(check, arms, shown, reasons), home))
    voided = {home for row, home in results if row.voids}
    lines = {home: waiver_line(study, study.parity[home], needed[home]) for home in voided}
    return tuple(replace(row, waiver=lines[home]) if row.voids else row for row, home in results)


def _result(
    check: str, arms: tuple[str, ...], findings: list[Finding], reasons: list[str]
) -> ParityResult:
    """Every distinct difference is listed, but that of length only if it is the only one."""
    first, facts = findings[0], []
    for one in findings:
        fact = (
            ("arm", "not observed", one.fact)
            if reasons and one.status == "unobserved"
            else one.fact
        )
        if fact not in facts and not one.provisional and one.by_length == first.by_length:
            facts.append(fact)
    facts += [("coverage", first.coverage)] * bool(first.coverage)
    status: ParityStatus = "waived" if reasons else first.status
    why = "; ".join(dict.fromkeys(reasons)) or None
    return ParityResult(check, arms, status, reason=why, facts=tuple(facts))
