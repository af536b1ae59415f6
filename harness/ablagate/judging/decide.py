"""The verdict that follows from a study and its evidence.

It is a pure function: no disk, clock, randomness or torch. The outcome rests only on the trials of
the stages that were reached, so nothing that a diagnostic reads or lacks can change it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from ablagate.evidence.records import Evidence
from ablagate.judging import stages
from ablagate.judging.ablation import ablation_table
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.frames import Frames, View
from ablagate.judging.data.reader import Reader
from ablagate.judging.data.selection import Selector
from ablagate.judging.findings import ParityResult
from ablagate.judging.gates import RANK, judge_gate, risk_sharers, unjudged
from ablagate.judging.parity.items import check_items
from ablagate.judging.verdict import GateResult, GateStatus, Outcome, StageResult, Verdict
from ablagate.study.checks import CHECKS, WAIVER_ALIASES
from ablagate.study.contrast import opposed
from ablagate.study.plan import Gate, Study, TrialKey
from ablagate.study.reads import lineage
from ablagate.study.words import first_few

MAX_PROBLEMS = 20

Basis = Literal["run", "table"]

_OUTCOMES: dict[GateStatus, Outcome] = {
    "pass": "advance",
    "miss": "close",
    "inconclusive": "inconclusive",
}


def decide(study: Study, evidence: Evidence, *, source: Basis = "run") -> Verdict:
    """With `source="table"`, results come from elsewhere: only `items` parity is checked."""
    with np.errstate(all="ignore"):
        return _Judgement(study, evidence, source).verdict()


def pending(study: Study, evidence: Evidence) -> tuple[TrialKey, ...]:
    """The trials to run next: a stage's, or at the end the diagnostics'. Empty once decided."""
    with np.errstate(all="ignore"):
        judgement = _Judgement(study, evidence, "run")
    if judgement.missing or judgement.void:
        return judgement.missing
    return tuple(key for key in study.trials_for(judgement.diagnostics) if key not in evidence)


class _Judgement:
    """Works through the stages until one blocks, is void or lacks a trial."""

    def __init__(self, study: Study, evidence: Evidence, source: Basis):
        self.study, self.evidence, self.source = study, evidence, source
        self.reached: list[stages.Step] = []
        self.missing: tuple[TrialKey, ...] = ()
        self.problems: dict[str, str] = {}
        self.parity: tuple[ParityResult, ...] = ()
        self.results: dict[str, GateResult] = {}
        self.validity: dict[str, GateResult] = {}
        self.statuses: list[GateStatus] = []
        for step in stages.steps(study):
            self.reached.append(step)
            self._judge_step(step)
            if self.void or self.statuses[-1] != "pass":
                break

    @cached_property
    def selector(self) -> Selector:
        return Selector(Reader(Frames(self.study, self.evidence)))

    @property
    def gates(self) -> list[Gate]:
        return [gate for step in self.reached for gate in step.stage.gates]

    @property
    def void(self) -> bool:
        invalid = any(check.status != "pass" for check in self.validity.values())
        return bool(self.problems) or invalid or any(row.voids for row in self.parity)

    @cached_property
    def sealed(self) -> set[str]:
        return stages.sealed(self.study, self.reached)

    @property
    def diagnostics(self) -> list[Gate]:
        return [each for each in self.study.diagnostics if self.sealed.isdisjoint(each.arms)]

    def verdict(self) -> Verdict:
        study, void = self.study, self.void
        results, statuses = ({}, []) if void else (self.results, self.statuses)
        problems = [f"{name}: {text}" if name else text for text, name in self.problems.items()]
        verdict = Verdict(
            study.name,
            study.mechanism,
            "void",
            gates=tuple(
                replace(results.get(gate.name) or unjudged(gate), stage=stage.name)
                for stage in study.stages
                for gate in stage.gates
            ),
            parity=self.parity,
            hypothesis=study.hypothesis,
            source=self.source,
            problems=tuple(problems[:MAX_PROBLEMS]),
            stages=tuple(
                StageResult(stage.name, statuses[index] if index < len(statuses) else "skipped")
                for index, stage in enumerate(study.stages)
                if stage.name is not None
            ),
            validity=tuple(self.validity.get(c.name) or unjudged(c) for c in study.validity),
            seeds=max((study.arms[name].seeds for g in self.gates for name in g.arms), key=len),
            unmatched=not any(_compares_matched_arms(study, gate) for gate in self.gates),
            method=f"seeds-by-items/{study.rules['bounds']}",
        )
        if void:
            return verdict
        diagnostics = tuple(map(self._diagnose, study.diagnostics))
        selections = self.selector.selections()
        shown = {key.arm for key in self.evidence} - self.sealed
        return replace(
            verdict,
            outcome=_OUTCOMES[statuses[-1]],
            blocked_at=None if statuses[-1] == "pass" else self.reached[-1].stage.name,
            diagnostics=diagnostics,
            selections=selections,
            arms=ablation_table(self.selector, self.gates, self.diagnostics, shown),
        )

    def _judge_step(self, step: stages.Step) -> None:
        needed = self._trials([gate for each in self.reached for gate in each.checks])
        self.missing = tuple(key for key in needed if key not in self.evidence)
        if self.missing:
            self.problems |= dict.fromkeys(_absences(self.missing), "")
            return
        rows = (*self._measured_parity(needed), *check_items(self.selector, self.gates))
        self.parity = tuple(sorted(rows, key=lambda row: CHECKS.index(row.check)))
        for check in step.validity:
            try:
                self.validity[check.name] = judge_gate(self.selector, check)
            except EvidenceError as error:
                self.problems.setdefault(str(error), check.name)
        sharing = risk_sharers(self.study)
        for gate in step.stage.gates:
            try:
                self.results[gate.name] = judge_gate(self.selector, gate, sharing)
                self.selector.require_held_out(gate)
            except EvidenceError as error:
                self.problems.setdefault(str(error), gate.name)
        if not self.problems:
            statuses = (self.results[gate.name].status or "pass" for gate in step.stage.gates)
            self.statuses.append(min(statuses, key=RANK.__getitem__))

    def _trials(self, gates: Sequence[Gate]) -> tuple[TrialKey, ...]:
        if self.source == "table":
            return stages.trials_read(self.study, gates)
        return self.study.trials_for(gates)

    def _measured_parity(self, keys: Iterable[TrialKey]) -> tuple[ParityResult, ...]:
        if self.source == "table":
            return ()
        from ablagate.judging.parity import compare

        return compare(
            self.study, {key: self.evidence[key] for key in keys if key in self.evidence}
        )

    @cached_property
    def _later_mismatches(self) -> list[ParityResult]:
        """What parity finds once the trials that only diagnostics read are added."""
        deciding = [gate for step in self.reached for gate in step.checks]
        keys = self._trials([*deciding, *self.diagnostics])
        if len(keys) == len(self._trials(deciding)):
            return []
        return [row for row in self._measured_parity(keys) if row.voids]

    def _diagnose(self, diagnostic: Gate) -> GateResult:
        if closed := sorted(self.sealed.intersection(diagnostic.arms)):
            return unjudged(diagnostic, ("sealed", first_few(closed)))
        try:
            result = judge_gate(self.selector, diagnostic)
        except EvidenceError as error:
            return unjudged(diagnostic, ("unreadable", str(error)))
        gated = stages.arms_of(self.gates)
        later = {*diagnostic.arms} - gated or {*diagnostic.arms}
        rows = [row for row in self._later_mismatches if later.intersection(row.arms)]
        rows += [row for row in check_items(self.selector, [diagnostic]) if row.voids]
        return replace(result, facts=(*result.facts, *(("parity", row) for row in rows)))


def _absences(missing: Iterable[TrialKey]) -> Iterator[str]:
    seeds: dict[View, list[int]] = defaultdict(list)
    for key in missing:
        seeds[View(key.arm, key.point)].append(key.seed)
    return (f"{view} has no results for seed {first_few(each)}." for view, each in seeds.items())


def _compares_matched_arms(study: Study, gate: Gate) -> bool:
    """An intervention is held to its parent's weights, and so to whatever its parent is held to."""
    groups = [
        {*group.arms}
        for group in study.parity
        if not all(group.waiver(check) for check in WAIVER_ALIASES["all"])
    ]
    for one, other in opposed(gate):
        arms = study.arms[one.arm], study.arms[other.arm]
        if any(arm.role == "reference" for arm in arms):
            continue
        lines = [{*lineage(study, arm.name)} for arm in arms]
        if one.arm == other.arm:
            if arms[0].split(one.at)[0] == arms[0].split(other.at)[0]:
                continue
        elif lines[0] & lines[1]:
            return True
        if any(lines[0] & group and lines[1] & group for group in groups):
            return True
    return False
