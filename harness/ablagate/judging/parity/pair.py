"""Two processes that should have done the same, and the terms on which they are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from ablagate.evidence.observation import Process
from ablagate.evidence.series import Series, comparable, divergence
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, match, mismatch
from ablagate.study.parity import ParityGroup


@dataclass(frozen=True)
class Pair:
    one: Process
    other: Process
    group: ParityGroup
    rules: Mapping[str, int]
    names: tuple[str, str]
    intervenes: bool
    """Whether either is a `from` arm, which may change its inputs on purpose."""
    stopped: tuple[bool, bool]
    """Whether a preflight cut each of them short."""

    @property
    def partial(self) -> bool:
        return any(self.stopped)

    @property
    def shared(self) -> int:
        """The updates that both made."""
        return min(self.one.updates, self.other.updates)

    @property
    def trains(self) -> bool:
        return bool(self.one.updates or self.other.updates)

    @property
    def unequal_length(self) -> bool:
        """Whether one is known to have made fewer updates."""
        shorter = self.other.updates < self.one.updates
        return self.one.updates != self.other.updates and not self.stopped[shorter]

    @property
    def whole(self) -> bool:
        """Whether everything is compared, evaluation too, and not just the shared updates."""
        return not self.partial and not (self.unequal_length and self.shared)

    @property
    def length_excused(self) -> bool:
        within = self.within("updates", self.one.updates, self.other.updates)
        return self.shared > 0 and ("duration" in self.group.waive or within)

    @cached_property
    def divided(self) -> bool:
        """Whether they divide an update among other numbers of backward passes."""
        ours, theirs = (process.work.passes.note_at(1) for process in (self.one, self.other))
        return self.rules["data"] > 1 and bool(ours and theirs) and ours != theirs

    @cached_property
    def fed_alike(self) -> bool:
        """Whether, though so divided, delivered batches gave each update the same examples."""
        one, other = self.one.data, self.other.data
        seen = one.rows and one.batches.length and other.batches.length
        return self.divided and bool(seen) and not divergence(one.fed, other.fed)

    def without_updates(self, otherwise: Finding) -> Finding:
        passes = min(self.one.steps.passes, self.other.steps.passes)
        any_passes = self.one.steps.passes or self.other.steps.passes
        return match("only passes", passes) if any_passes else otherwise

    def from_acting(self, finding: Finding) -> Finding:
        """`finding` would follow if each arm gathered its data by its own actions.

        That is advised where both began on one input, and mostly act. It only shapes the line.
        """
        acts = self.one.opening == self.other.opening and all(
            not one.data.batches.length and one.steps.passes and one.acting > one.steps.passes
            for one in (self.one, self.other)
        )
        advised = "data.on_policy" if acts else finding.advised
        return replace(finding, causes=(*finding.causes, "data.on_policy"), advised=advised)

    def from_episodes(self, finding: Finding) -> Finding:
        """`finding` is of work in training, which follows if the models were given more or less."""
        one, other = self.one, self.other
        amounts = one.model_calls != other.model_calls or one.data.examples != other.data.examples
        return self.from_acting(finding) if amounts and not self.divided else finding

    def from_scoring(self, finding: Finding) -> Finding:
        """`finding` is of work in scoring, which follows if the models were given more or less."""
        one, other = self.one.scoring, self.other.scoring
        if one.elements == other.elements:
            return finding
        advised = "evaluation.inputs" * (one.inputs != other.inputs or not self.trains)
        causes = ("evaluation.inputs", "evaluation")
        return self.from_acting(replace(finding, causes=causes, advised=advised))

    def tolerance(self, check: str) -> Fraction:
        return self.group.tolerance.get(check, Fraction(0))

    def within(self, check: str, one: int | Fraction, other: int | Fraction) -> bool:
        """Whether the larger exceeds the smaller by no more than the check's tolerance."""
        if one == other:
            return True
        smaller, larger = sorted((Fraction(one), Fraction(other)))
        return larger - smaller <= self.tolerance(check) * smaller

    @staticmethod
    def gap(*amounts: tuple[int | Fraction, int | Fraction]) -> Fraction | None:
        """The least tolerance within which each of `amounts` is."""
        unequal = [sorted(map(Fraction, both)) for both in amounts if both[0] != both[1]]
        if not all(smaller for smaller, _ in unequal):
            return None
        return max((larger / smaller - 1 for smaller, larger in unequal), default=Fraction(0))

    def allowed(self, check: str, fact: Fact) -> Fact:
        return ("within", fact, float(self.tolerance(check)))

    def over_shared(self, finding: Finding, *series: tuple[Series, Series]) -> Finding:
        """`finding` is a match over the shared updates. Say so, or object to the rest."""
        if not self.unequal_length:
            return finding
        lengths = ("lengths", self.one.updates, self.other.updates)
        if not self.shared:
            return mismatch(*lengths)
        if not self.length_excused:
            fact = ("equal until", lengths, self.shared)
            return mismatch(*fact, coverage=finding.coverage, by_length=True)
        covered = min([self.shared, *(comparable(*both) for both in series)])
        most = ("most shared", covered) if covered < self.shared else ("shared",)
        return replace(finding, coverage=finding.coverage or (*most, self.shared))
