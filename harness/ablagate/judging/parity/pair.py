"""Two processes that should have done the same, and the terms on which they are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from ablagate.evidence.observation import Process
from ablagate.evidence.series import Series, comparable
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, mismatch
from ablagate.study.parity import ParityGroup


@dataclass(frozen=True)
class Pair:
    one: Process
    other: Process
    group: ParityGroup
    rules: Mapping[str, int]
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

    def tolerance(self, check: str) -> Fraction:
        return self.group.tolerance.get(check, Fraction(0))

    def within(self, check: str, one: int | Fraction, other: int | Fraction) -> bool:
        """Whether the larger exceeds the smaller by no more than the check's tolerance."""
        if one == other:
            return True
        smaller, larger = sorted((Fraction(one), Fraction(other)))
        return larger - smaller <= self.tolerance(check) * smaller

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
