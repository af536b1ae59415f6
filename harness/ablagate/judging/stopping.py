"""At how many seeds a stage stops.

Seeds count in their order. A stage stops at the first look at which a gate misses on its bounds,
none is undecided, or the evidence is void. Gates that their value decides are judged there. What
lies beyond a look is never read at it, so the stop does not depend on which trials have ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ablagate.evidence.records import Evidence
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.frames import Frames, View
from ablagate.judging.data.reader import Reader
from ablagate.judging.data.selection import Selector
from ablagate.judging.gates import look_at, look_of
from ablagate.judging.stages import Step
from ablagate.judging.verdict import Look
from ablagate.study.language.expression import terms
from ablagate.study.plan import Gate, Study, TrialKey
from ablagate.study.reads import base_terms, column_names, metric_of


@dataclass(frozen=True)
class Stop:
    step: Step
    seeds: int
    """Of the study's range, if it has one."""
    trials: tuple[TrialKey, ...]
    """Those that count so far."""
    missing: tuple[TrialKey, ...] = ()
    """What the look at `seeds` lacks. Empty if the stage has stopped there."""


class Looker:
    """A study's evidence, as it stands at each look. A table need hold no `prerequisites`."""

    def __init__(self, study: Study, evidence: Evidence, *, prerequisites: bool) -> None:
        self._study, self._evidence, self._prerequisites = study, evidence, prerequisites
        self._selectors: dict[int, Selector] = {}
        self._looks: dict[tuple[int, int], Look] = {}

    def stop(self, step: Step) -> Stop:
        study = self._study
        last = max(look_of(study, gate) for gate in step.checks)
        first = study.looks.min if study.looks else 0
        trials = self.trials(step.checks, last)
        places = {key: study.arms[key.arm].seeds.index(key.seed) for key in trials if last}
        ranged = {key: place for key, place in places.items() if study.arms[key.arm].sequential}
        # The seeds before this one are complete.
        gap = min((ranged.get(key, -1) for key in self.lacking(trials)), default=last)
        looks = range(min(first, last) or first, max(first, last) + 1)
        seeds = next(n for n in looks if n >= last or n > gap or self._settles(step, n))
        needed = tuple(key for key in trials if ranged.get(key, -1) < seeds)
        if not (missing := self.lacking(needed)):
            return Stop(step, seeds, needed)
        if seeds > looks[0]:
            return Stop(step, seeds, self.trials(step.checks, seeds - 1), missing)
        earliest = self.first_seed(step)
        return Stop(step, seeds, () if self.lacking(earliest) else earliest, missing)

    def before(self, gate: Gate, seeds: int) -> tuple[Look, ...]:
        """The looks at `gate` that came before its stop at `seeds`."""
        looks = (self._looks.get((id(gate), n)) for n in range(seeds))
        return tuple(look for look in looks if look and look.seeds)

    def at(self, seeds: int) -> Selector:
        if seeds not in self._selectors:
            self._selectors[seeds] = self.of(self._study.with_first_seeds(seeds))
        return self._selectors[seeds]

    def of(self, study: Study) -> Selector:
        return Selector(Reader(self._frames.of(study)))

    def trials(self, gates: Sequence[Gate], seeds: int) -> tuple[TrialKey, ...]:
        read = self._study.with_first_seeds(seeds).trials_read(gates)
        return (
            self._study.with_prerequisites(read)
            if self._prerequisites
            else tuple(dict.fromkeys(read))
        )

    def first_seed(self, step: Step) -> tuple[TrialKey, ...]:
        arms, read = self._study.arms, self._study.trials_read(step.checks)
        return self._study.with_prerequisites(k for k in read if k.seed == arms[k.arm].seeds[0])

    def lacking(self, keys: Iterable[TrialKey]) -> tuple[TrialKey, ...]:
        return tuple(key for key in dict.fromkeys(keys) if key not in self._evidence)

    def absent_columns(self, stop: Stop) -> Iterator[str]:
        """What a waiting stage reads and its first seed does not have."""
        if not stop.trials:
            return
        study = self._study
        arms = {name: replace(arm, seeds=arm.seeds[:1]) for name, arm in study.arms.items()}
        frames = self._frames.of(replace(study, arms=arms))
        read = (term for gate in stop.step.checks for term in terms(gate.claim))
        for term in (base for each in read for base in base_terms(study, each)):
            try:
                view = View(term.arm, arms[term.arm].points_for(term.at)[0])
                for name in column_names(metric_of(study, term)):
                    frames.column(view, name)
            except EvidenceError as error:
                yield str(error)

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self._study, self._evidence)

    def _settles(self, step: Step, seeds: int) -> bool:
        selector = self.of(self._study.with_first_seeds(seeds))
        try:
            if any(
                look_at(selector, check).status != "pass"
                for check in step.validity
                if not check.confidence
            ):
                return True
            looks = {(id(g), seeds): look_at(selector, g) for g in step.checks if g.confidence}
        except (EvidenceError, OverflowError):
            return True
        self._looks |= looks
        open_ended = any(look.status == "inconclusive" and look.seeds for look in looks.values())
        return not open_ended or any(look.status == "miss" for look in looks.values())
