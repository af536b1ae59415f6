"""`tune` and `match`: what they chose, and whether the arms had an equal chance."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from ablagate.evidence.records import Evidence
from ablagate.judging.data.errors import EvidenceError, NotFinite
from ablagate.judging.data.frames import Frames
from ablagate.judging.data.reader import Reader
from ablagate.judging.data.selection import Selector
from ablagate.judging.findings import Fact, ParityResult
from ablagate.judging.leaks import leaks
from ablagate.judging.parity import compare
from ablagate.judging.parity.findings import mismatch
from ablagate.judging.parity.groups import measure
from ablagate.judging.parity.health import diverged
from ablagate.judging.parity.waivers import waiver_line, waiver_name
from ablagate.judging.verdict import GroupResult, Selection
from ablagate.study.contrast import opposed
from ablagate.study.controls import HELD, tuning, with_config
from ablagate.study.language.expression import Point, Scalar, Term, directions
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Study, TrialKey

_TUNED = "as  tuned"
"""The reason of a difference that tuning explains. No study can give it, for its two spaces."""


class Tuning:
    """The grid of a study with `tune`, as far as the evidence has it."""

    def __init__(self, study: Study, evidence: Evidence) -> None:
        assert study.tune
        self._study, self._select, self.grid = study, study.tune.select, tuning(study)
        self.trials = self.grid.trials_for(self.grid.gates)
        self._evidence = {key: evidence[key] for key in self.trials if key in evidence}
        self.missing = tuple(key for key in self.trials if key not in evidence)
        self.problems: list[str] = []
        self.selections: list[Selection] = []
        self.parity: list[ParityResult] = []
        if self.missing:
            return
        self.problems += leaks(evidence, self.trials)
        selector = Selector(Reader(Frames(self.grid, self._evidence)))
        try:
            for name in dict.fromkeys(gate.arms[0] for gate in self.grid.gates):
                self.selections.append(self._choose(selector, name))
        except EvidenceError as error:
            self.problems.append(f"tune: {error}")
            return
        lost = {
            (s.arm, _point(p.group)) for s in self.selections for p in s.scores if p.value is None
        }
        sound = {key: trial for key, trial in self._evidence.items() if key[:2] not in lost}
        self.parity += [row for row in compare(self.grid, sound) if row.voids]
        self.parity += self._edges()

    @property
    def void(self) -> bool:
        return bool(self.problems) or any(row.voids for row in self.parity)

    def tuned(self) -> Study:
        """The study at each arm's best point.

        Arms at different points may differ in whatever one arm's own trials at those points do.
        """
        parity = []
        for group in self._study.parity:
            chosen = {s.arm: _point(s.chosen) for s in self.selections if s.arm in group.arms}
            explained = {
                name: _TUNED
                for arm, point in chosen.items()
                for other in {*chosen.values()} - {point}
                for name in self._changed(arm, point, other)
            }
            parity.append(replace(group, waive={**explained, **group.waive}))
        study = with_config(self._study, {each.arm: each.chosen for each in self.selections})
        return replace(study, parity=tuple(parity))

    def _choose(self, selector: Selector, name: str) -> Selection:
        """A tie goes to a point inside the grid, and then to the first."""
        select, arm, scores = self._select, self.grid.arms[name], []
        for point in arm.points:
            term, value = Term(name, select.metric, point), None
            try:
                found = selector.reader.estimate(term, selector.target(term), select.where)
                value = None if self._diverged(name, point) else float(found.value)
            except NotFinite:
                pass
            scores.append(GroupResult(dict(point), None, value))
        sign = 1 if select.goal == "max" else -1
        ranked = [
            (sign * s.value, -len([*self._beyond(s.group)]), -at)
            for at, s in enumerate(scores)
            if s.value is not None
        ]
        if not ranked:
            raise EvidenceError(f"{name} diverged at every point of the grid.")
        value, _, at = max(ranked)
        return Selection(
            name, scores[-at].group, select.metric, sign * value, len(scores), "tune", tuple(scores)
        )

    def _diverged(self, name: str, point: Point) -> bool:
        trials = (
            self._evidence[TrialKey(name, point, seed)] for seed in self.grid.arms[name].seeds
        )
        return any(trial.observation and diverged(trial.observation) for trial in trials)

    def _beyond(self, chosen: dict[str, Scalar]) -> Iterator[tuple[str, list[float]]]:
        """Each numeric key whose value lies at an edge other than 0, with a wider grid."""
        assert self._study.tune
        for key, written in self._study.tune.grid.items():
            values = sorted(
                v for v in written if isinstance(v, int | float) and type(v) is not bool
            )
            if len(values) == len(written) and chosen[key] in {values[0], values[-1]} - {0}:
                edge, inner, third = values[:3] if chosen[key] == values[0] else values[:-4:-1]
                even = math.isclose(edge - inner, inner - third) and (2 * edge - inner) * edge >= 0
                further = 2 * edge - inner if even or edge * inner <= 0 else edge * edge / inner
                whole = all(isinstance(each, int) for each in values)
                yield key, sorted({*values, round(further) if whole else float(f"{further:.2g}")})

    def _edges(self) -> Iterator[ParityResult]:
        for each in self.selections:
            for key, wider in self._beyond(each.chosen):
                yield _row(self._study, (each.arm,), "edge", ("edge", key, each.chosen[key], wider))

    def _changed(self, arm: str, *points: Point) -> Iterator[str]:
        """The checks and aspects in which the arm's own trials at two points differ."""
        keys = [TrialKey(arm, point, self.grid.arms[arm].seeds[0]) for point in points]
        alone = replace(self.grid, arms={arm: self.grid.arms[arm]})
        both = {key: self._evidence[key] for key in keys}
        for check, findings in measure(alone, ParityGroup((arm,)), both).items():
            yield from (waiver_name(check, each) for each in findings if each.status == "mismatch")


def settled(study: Study, row: ParityResult) -> ParityResult:
    """What tuning explains is a match, and no waiver admits a miss of what `match` holds equal."""
    for name, arm in study.arms.items():
        held = arm.match and {name, arm.match.target} == {*row.arms} and HELD[arm.match.quantity]
        if held and row.check == held[0] and row.status == "waived":
            return replace(row, status="mismatch", reason=None)
    if row.reason == _TUNED:
        return replace(row, status="match", reason="as tuned")
    entry = rf'[\w.]+: "{_TUNED}"'
    return replace(row, waiver=row.waiver and re.sub(rf"{entry}, |, {entry}", "", row.waiver))


def matches(study: Study) -> Iterator[Selection]:
    for name, arm in study.arms.items():
        if (match := arm.match) and match.found:
            value, amount, probed = match.found
            yield Selection(name, {match.by: value}, match.quantity, amount, probed, "match")


def budgets(study: Study) -> Iterator[ParityResult]:
    """A row for each arm that `select` chose from more points than the arm that it must beat."""
    unequal: dict[tuple[str, ...], Fact] = {}
    for gate in study.gates if "tuning" in study.rules else ():
        for pair in opposed(gate):
            counts = [len(study.arms[term.arm].points_for(term.at)) for term in pair]
            more, fewer = pair if counts[0] > counts[1] else pair[::-1]
            arm, select = study.arms[more.arm], study.arms[more.arm].select
            if select is None or counts[0] == counts[1] or arm.role != "treatment":
                continue
            way = directions(gate.claim)[more] * (1 if select.goal == "max" else -1)
            hinders = more.name == select.metric and way < 0
            if not hinders and all(study.arms[term.arm].matched_by_default for term in pair):
                unequal[more.arm, fewer.arm] = (
                    "budget",
                    more.arm,
                    max(counts),
                    fewer.arm,
                    min(counts),
                )
    return (_row(study, arms, "budget", fact) for arms, fact in unequal.items())


def _row(study: Study, arms: tuple[str, ...], aspect: str, fact: Fact) -> ParityResult:
    group = next((each for each in study.parity if arms[0] in each.arms), study.parity[0])
    if reason := group.waiver("tuning", aspect):
        return ParityResult("tuning", arms, "waived", reason=reason, facts=(fact,))
    line = waiver_line(study, group, [("tuning", mismatch(*fact, aspect=aspect))])
    return ParityResult("tuning", arms, "mismatch", waiver=line, facts=(fact,))


def _point(values: dict[str, Scalar]) -> Point:
    return tuple(sorted(values.items()))
