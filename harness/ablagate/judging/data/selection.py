"""`select`: one choice for all seeds, among an arm's sweep points and recorded labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.estimates import Quantity
from ablagate.judging.data.frames import View
from ablagate.judging.data.reader import Reader, Target
from ablagate.judging.data.readings import Reading
from ablagate.judging.verdict import Selection
from ablagate.study.language.expression import Point, Term, directions
from ablagate.study.plan import Arm, Gate, Select


@dataclass(frozen=True)
class _Choice:
    target: Target
    score: Quantity
    candidates: int


@dataclass(frozen=True)
class Luck:
    """A reading of the best of several candidates, which won partly by chance."""

    choice: Target
    candidates: int
    side: int
    """1 if that raised the reading, -1 if it lowered it, and 0 if it could have done either."""
    in_items: bool
    """It was chosen on the reading's own items. Otherwise only the seeds are the same."""


class Selector:
    """Says which results each term reads, and remembers what it chose."""

    def __init__(self, reader: Reader):
        self.reader = reader
        self._choices: dict[tuple[str, Point], _Choice] = {}

    def target(self, term: Term) -> Target:
        arm = self.reader.study.arms[term.arm]
        point, labels = arm.split(term.at)
        if (choice := self._choice(term)) is None:
            return Target(View(arm.name, arm.points_for(point)[0]), labels)
        return Target(
            choice.target.view, tuple(sorted(dict(labels + choice.target.labels).items()))
        )

    def selections(self) -> tuple[Selection, ...]:
        arms = self.reader.study.arms
        order = list(arms)
        return tuple(
            Selection(
                name,
                dict(sorted(choice.target.view.point + choice.target.labels)),
                select.metric,
                float(choice.score.value),
                choice.candidates,
            )
            for (name, _), choice in sorted(
                self._choices.items(), key=lambda c: order.index(c[0][0])
            )
            if (select := arms[name].select)
        )

    def luck(self, term: Term, readings: list[Reading]) -> Iterator[tuple[Reading, Luck]]:
        """Those of the readings of `term` that share seeds or items with its selection."""
        select, choice = self.reader.study.arms[term.arm].select, self._choice(term)
        if select is None or choice is None or choice.candidates == 1:
            return
        slope = estimates.active(choice.score).slope
        for reading in readings:
            in_items = any(_overlap(each, reading) for each in slope)
            if in_items or any(each.by_seed.keys() & reading.by_seed.keys() for each in slope):
                rise = sum(c for each, c in slope.items() if each.columns == reading.columns)
                side = ((rise > 0) - (rise < 0)) * (1 if select.goal == "max" else -1)
                yield reading, Luck(choice.target, choice.candidates, side, in_items)

    def require_held_out(self, gate: Gate) -> None:
        """A choice fits the noise of its items, so only a gate that it hinders may share them."""
        for term, direction in directions(gate.claim).items():
            select, choice = self.reader.study.arms[term.arm].select, self._choice(term)
            if select is None or choice is None or choice.candidates == 1:
                continue
            if term.name == select.metric and direction == (-1 if select.goal == "max" else 1):
                continue
            gated = estimates.readings(self.reader.estimate(term, self.target(term), gate.where))
            for chosen_on in estimates.readings(choice.score):
                if shared := next(
                    filter(None, (_overlap(chosen_on, each) for each in gated)), None
                ):
                    raise EvidenceError(
                        f"`{term.arm}` is selected on results that the gate also uses: {shared}. "
                        "Give `select` and the gate a `where` each, on different items."
                    )

    def _choice(self, term: Term) -> _Choice | None:
        arm = self.reader.study.arms[term.arm]
        if arm.select is None:
            return None
        free = {*arm.sweep, *arm.select.by}
        fixed = tuple(pair for pair in term.at if pair[0] in free)
        if len(fixed) == len(free):
            return None
        if (arm.name, fixed) not in self._choices:
            self._choices[arm.name, fixed] = self._choose(arm, arm.select, fixed)
        return self._choices[arm.name, fixed]

    def _choose(self, arm: Arm, select: Select, fixed: Point) -> _Choice:
        """Ties go to the first: points as the sweep lists them, then labels in sorted order."""
        term = Term(arm.name, select.metric)
        scored = [
            (target, self.reader.estimate(term, target, select.where))
            for target in self._candidates(arm, select, fixed)
        ]
        if not scored:
            raise EvidenceError(
                f"`{select.metric}` of {arm.name} has no `{select.by[0]}` to select by."
            )
        best, best_score = scored[0]
        for target, score in scored[1:]:
            rival = estimates.scaled(estimates.active(best_score), -1)
            gain = estimates.active(estimates.add(estimates.active(score), rival))
            if gain.sign() == (1 if select.goal == "max" else -1):
                best, best_score = target, score
        return _Choice(best, best_score, len(scored))

    def _candidates(self, arm: Arm, select: Select, fixed: Point) -> Iterator[Target]:
        labels = arm.split(fixed)[1]
        free = tuple(name for name in select.by if name not in dict(labels))
        for point in arm.points_for(fixed):
            whole = Target(View(arm.name, point), labels)
            term = Term(arm.name, select.metric)
            found = self.reader.groups(term, whole, select.where, free) if free else {()}
            for codes in sorted(found):
                chosen = dict(labels) | self.reader.frames.named(free, codes)
                yield Target(whole.view, tuple(sorted(chosen.items())))


def _overlap(one: Reading, other: Reading) -> str | None:
    """Something that both read. Values that are not of items overlap only within one column."""
    if not (one.sampled and other.sampled) and set(one.columns).isdisjoint(other.columns):
        return None
    for part in one.parts:
        for each in (each for each in other.parts if each.layout is part.layout):
            seeds = part.seeds if one.sampled else sorted({*part.seeds} & {*each.seeds})
            if seeds and len(rows := np.intersect1d(part.rows, each.rows, assume_unique=True)):
                what = part.layout.describe(rows[0]) if one.sampled else f"`{one.metric.name}`"
                more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
                return f"{what}{more}, of {one.view.at(seeds[0])}"
    return None
