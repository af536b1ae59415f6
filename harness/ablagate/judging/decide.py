"""The verdict that follows from a study and its evidence.

It is a pure function: no disk, clock, randomness or torch. The outcome rests only on the trials of
the stages that were reached, so nothing that a diagnostic reads or lacks can change it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from ablagate.evidence.records import Evidence
from ablagate.judging import details, stages
from ablagate.judging.ablation import ablation_table
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.frames import View
from ablagate.judging.findings import ParityResult
from ablagate.judging.gates import RANK, judge_gate, look_of, unjudged
from ablagate.judging.leaks import leaks
from ablagate.judging.parity import compare
from ablagate.judging.parity.differences import differences
from ablagate.judging.parity.items import check_items
from ablagate.judging.stats.looks import with_levels
from ablagate.judging.stopping import Looker, Stop
from ablagate.judging.tuning import Tuning, budgets, matches, settled
from ablagate.judging.verdict import (
    OUTCOMES,
    ArmResult,
    ClaimResult,
    GateResult,
    GateStatus,
    StageResult,
    Verdict,
)
from ablagate.study.contrast import opposed
from ablagate.study.controls import sized
from ablagate.study.plan import Gate, Study, TrialKey
from ablagate.study.reads import lineage
from ablagate.study.words import first_few

MAX_PROBLEMS = 20

Basis = Literal["run", "pilot", "table"]


class Pending(NamedTuple):
    """The trials to run. There are none once the study is decided."""

    study: Study
    """As they are to be run: its grid while it is tuned, and then with what was chosen."""
    now: tuple[TrialKey, ...] = ()
    """Those of the next seed or look."""
    later: tuple[TrialKey, ...] = ()
    """Those that are needed unless `now` voids the run."""
    maybe: tuple[TrialKey, ...] = ()
    """Those of later looks, in order."""


def decide(study: Study, evidence: Evidence, *, source: Basis = "run") -> Verdict:
    """With `source="table"`, results come from elsewhere: only `items` parity is checked."""
    with np.errstate(all="ignore"):
        return _Judgement(study, evidence, source).verdict()


def pending(study: Study, evidence: Evidence, source: Basis = "run") -> Pending:
    """A stage's trials, look by look, and at the end the diagnostics'."""
    with np.errstate(all="ignore"):
        judgement = _Judgement(study, evidence, source)
    if judgement.void:
        return Pending(judgement.study)
    if judgement.tuning and judgement.tuning.missing:
        return Pending(judgement.tuning.grid, judgement.tuning.missing)
    looks, waiting = judgement.looks, [stop for stop in judgement.stops if stop.missing]
    if not waiting:
        return Pending(judgement.study, looks.lacking(judgement.diagnostic_trials))
    needed = tuple(dict.fromkeys(key for stop in waiting for key in stop.missing))
    first = looks.lacking(key for stop in waiting for key in looks.first_seed(stop.step))
    rest = looks.lacking(judgement.study.trials_for(g for s in waiting for g in s.step.checks))
    maybe = sorted({*rest} - {*needed}, key=lambda key: (key.seed, str(key)))
    return Pending(judgement.study, first or needed, needed, tuple(maybe))


class _Judgement:
    """Works through the stages until one blocks, is void or lacks a trial; or every claim."""

    def __init__(self, study: Study, evidence: Evidence, source: Basis):
        study, self.source = sized(with_levels(study)), source
        self.tuning = tuning = Tuning(study, evidence) if study.tune and source != "table" else None
        self.fairness = (
            (*budgets(study), *(tuning.parity if tuning else ())) if source != "table" else ()
        )
        if tuning:
            own = {*study.trials_for(study.every_gate)}
            evidence = {key: trial for key, trial in evidence.items() if key in own}
            study = study if tuning.missing or tuning.void else tuning.tuned()
        self.study, self.evidence = study, evidence
        self.looks = Looker(self.study, evidence, prerequisites=source != "table")
        self.stops: list[Stop] = []
        self.problems = dict.fromkeys(tuning.problems if tuning else (), "")
        self.parity: tuple[ParityResult, ...] = ()
        self.results: dict[str, GateResult] = {}
        self.validity: dict[str, GateResult] = {}
        self.statuses: list[GateStatus | None] = []
        for step in stages.steps(study):
            self.stops.append(stop := self.looks.stop(step))
            self.statuses.append(None if stop.missing else self._judge(stop))
            if not study.claims and source != "pilot":
                self._check_parity()
                if self.void or self.statuses[-1] != "pass":
                    return
        if study.claims or source == "pilot":
            self._check_parity()

    @property
    def gates(self) -> list[Gate]:
        return [gate for stop in self.stops for gate in stop.step.stage.gates]

    @property
    def void(self) -> bool:
        invalid = any(check.status != "pass" for check in self.validity.values())
        return bool(self.problems) or invalid or any(row.voids for row in self.parity)

    @cached_property
    def sealed(self) -> set[str]:
        return stages.sealed(self.study, [stop.step for stop in self.stops])

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many seeds of the range counted, for each arm that a stage read."""
        stops = sorted(self.stops, key=lambda stop: stop.seeds)
        return {key.arm: stop.seeds for stop in stops for key in stop.trials}

    @cached_property
    def diagnostics(self) -> dict[str, int]:
        """Those that are not sealed, each with the seeds that all its arms already have."""
        arms, most = self.study.arms, max(stop.seeds for stop in self.stops)
        return {
            each.name: min(
                (
                    self.counts.get(name, most)
                    for arm in each.arms
                    for name in lineage(self.study, arm)
                    if arms[name].sequential
                ),
                default=most,
            )
            for each in self.study.diagnostics
            if self.sealed.isdisjoint(each.arms)
        }

    @cached_property
    def diagnostic_trials(self) -> list[TrialKey]:
        shown = (each for each in self.study.diagnostics if each.name in self.diagnostics)
        return [key for g in shown for key in self.looks.trials([g], self.diagnostics[g.name])]

    def verdict(self) -> Verdict:
        study, missing = self.study, [key for stop in self.stops for key in stop.missing]
        missing += self.tuning.missing if self.tuning else ()
        if missing and (self.source == "table" or not self.void):
            self.problems = dict.fromkeys(_absences(missing), "") | self.problems
        results, statuses = ({}, []) if self.void else (self.results, self.statuses)
        problems = [f"{name}: {text}" if name else text for text, name in self.problems.items()]
        ranged = study.looks if any(look_of(study, gate) for gate in self.gates) else None
        verdict = Verdict(
            study.name,
            study.mechanism,
            "void",
            gates=tuple(
                replace(
                    results.get(gate.name) or unjudged(gate),
                    stage=None if study.claims else stage.name,
                    claim=stage.name if study.claims else None,
                )
                for stage in study.stages
                for gate in stage.gates
            ),
            parity=self.parity,
            hypothesis=study.hypothesis,
            source=self.source,
            changes=dict(study.changes),
            problems=tuple(problems[:MAX_PROBLEMS]),
            stages=tuple(
                StageResult(stage.name, status or "skipped")
                for stage, status in zip_longest(study.stages, statuses)
                if stage.name is not None and not study.claims
            ),
            claims=tuple(
                ClaimResult(
                    stop.step.stage.name or "", OUTCOMES.get(status, "void"), len(self._seeds(stop))
                )
                for stop, status in zip_longest(self.stops, statuses)
                if study.claims
            ),
            validity=tuple(self.validity.get(c.name) or unjudged(c) for c in study.validity),
            seeds=max(map(self._seeds, self.stops), key=len),
            seed_range=(ranged.min, ranged.max) if ranged else None,
            paired=study.paired,
            differences=differences(study, self.evidence),
            unmatched=not any(_compares_matched_arms(study, gate) for gate in self.gates),
            method=f"seeds-by-items/{study.rules['bounds']}",
        )
        if self.void:
            seen = {key.seed for key in self.evidence}
            return replace(verdict, seeds=tuple(seed for seed in verdict.seeds if seed in seen))
        diagnostics = tuple(map(self._diagnose, study.diagnostics))
        used = dict.fromkeys([*(stop.seeds for stop in self.stops), *self.diagnostics.values()])
        selections = [each for seeds in used for each in self.looks.at(seeds).selections()]
        shown = {key.arm for key in self.evidence} - self.sealed
        opened = [each for each in study.diagnostics if each.name in self.diagnostics]
        counts = {arm: self.diagnostics[each.name] for each in opened for arm in each.arms}
        counted = study.with_first_seeds(max(used), counts | self.counts)
        selector = self.looks.at(self.stops[-1].seeds) if len(used) == 1 else self.looks.of(counted)
        return replace(
            verdict,
            outcome=OUTCOMES[min(statuses, key=RANK.__getitem__)],
            blocked_at=next((each.name for each in verdict.stages if each.status != "pass"), None),
            diagnostics=diagnostics,
            selections=(
                *matches(study),
                *(self.tuning.selections if self.tuning else ()),
                *selections,
            ),
            arms=tuple(map(self._marked, ablation_table(selector, self.gates, opened, shown))),
            curves=tuple(details.curves(selector, self.gates)),
            flips=details.flips(selector, self.gates),
            trained_once=details.trained_once(study, self.evidence, self.gates),
        )

    def _marked(self, result: ArmResult) -> ArmResult:
        name = result.name
        rows = () if name in stages.arms_of(self.gates) else self._later_mismatches
        return replace(result, unmatched=(*{row.check: 0 for row in rows if name in row.arms},))

    def _seeds(self, stop: Stop) -> tuple[int, ...]:
        arms = self.study.with_first_seeds(stop.seeds).arms
        return max((arms[name].seeds for g in stop.step.stage.gates for name in g.arms), key=len)

    def _judge(self, stop: Stop) -> GateStatus | None:
        selector, gates = self.looks.at(stop.seeds), stop.step.stage.gates
        failed = {name for name, result in self.validity.items() if result.status != "pass"}
        for check in (each for each in stop.step.validity if each.name not in failed):
            try:
                self.validity[check.name] = judge_gate(selector, check)
            except EvidenceError as error:
                self.problems.setdefault(str(error), check.name)
        for gate in gates:
            try:
                earlier = self.looks.before(gate, stop.seeds)
                self.results[gate.name] = judge_gate(selector, gate, earlier)
                selector.require_held_out(gate)
            except EvidenceError as error:
                self.problems.setdefault(str(error), gate.name)
        if self.problems:
            return None
        return min(
            (self.results[gate.name].status or "pass" for gate in gates), key=RANK.__getitem__
        )

    def _check_parity(self) -> None:
        """Of the stages that are judged. Of one that waits, only what more seeds cannot undo."""
        rows = [*self._measured_parity(key for stop in self.stops for key in stop.trials)]
        found = leaks(self.evidence, (key for stop in self.stops for key in stop.trials))
        self.problems |= dict.fromkeys(found, "")
        if waiting := [stop for stop in self.stops if stop.missing]:
            rows = [row for row in rows if row.check != "config"]
            self.problems |= {text: "" for s in waiting for text in self.looks.absent_columns(s)}
        if len({stop.seeds for stop in self.stops}) > 1 and not any(row.voids for row in rows):
            # Arms are identical only if they are at every seed, so each stop asks on its own.
            own = (self._measured_parity(stop.trials) for stop in self.stops if not stop.missing)
            rows += [row for found in own for row in found if row.check == "config" and row.voids]
        rows += self.fairness
        for seeds in dict.fromkeys(stop.seeds for stop in self.stops if not stop.missing):
            judged = (stop for stop in self.stops if stop.seeds == seeds and not stop.missing)
            gates = [gate for stop in judged for gate in stop.step.stage.gates]
            rows += check_items(self.looks.at(seeds), gates)
        if not waiting or any(row.voids for row in rows):
            self.parity = tuple(sorted(rows, key=lambda row: [*self.study.rules].index(row.check)))

    def _measured_parity(self, keys: Iterable[TrialKey]) -> tuple[ParityResult, ...]:
        if self.source == "table":
            return ()
        rows = compare(self.study, {k: self.evidence[k] for k in keys if k in self.evidence})
        return tuple(settled(self.study, row) for row in rows)

    @cached_property
    def _later_mismatches(self) -> list[ParityResult]:
        """What parity finds once the trials that only diagnostics read are added."""
        deciding = dict.fromkeys(key for stop in self.stops for key in stop.trials)
        if deciding.keys() >= {*self.diagnostic_trials}:
            return []
        rows = self._measured_parity([*deciding, *self.diagnostic_trials])
        return [row for row in rows if row.voids]

    def _diagnose(self, diagnostic: Gate) -> GateResult:
        if closed := sorted(self.sealed.intersection(diagnostic.arms)):
            return unjudged(diagnostic, ("sealed", first_few(closed)))
        selector = self.looks.at(self.diagnostics[diagnostic.name])
        try:
            result = judge_gate(selector, diagnostic)
        except EvidenceError as error:
            return unjudged(diagnostic, ("unreadable", str(error)))
        later = {*diagnostic.arms} - stages.arms_of(self.gates) or {*diagnostic.arms}
        rows = [row for row in self._later_mismatches if later.intersection(row.arms)]
        rows += [row for row in check_items(selector, [diagnostic]) if row.voids]
        return replace(result, facts=(*result.facts, *(("parity", row) for row in rows)))


def _absences(missing: Iterable[TrialKey]) -> Iterator[str]:
    seeds: dict[View, list[int]] = defaultdict(list)
    for key in missing:
        seeds[View(key.arm, key.point)].append(key.seed)
    return (f"{view} has no results for seed {first_few(each)}." for view, each in seeds.items())


def _compares_matched_arms(study: Study, gate: Gate) -> bool:
    """An intervention is held to its parent's weights, and so to whatever its parent is held to."""
    groups = [{*group.arms} for group in study.parity if not group.waives_all(study.rules)]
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
