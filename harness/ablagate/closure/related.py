"""How a study is related to what another mechanism tried on the same entry point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ablagate.closure.fingerprint import Code
from ablagate.closure.history import History
from ablagate.judging.provenance import State
from ablagate.ledger.records import Decision, Registration
from ablagate.study.contrast import Comparison, Contrast, comparisons, contains, main


@dataclass(frozen=True)
class Related:
    """A mechanism or, if it has claims, one of them."""

    history: History
    claim: str | None
    state: State
    closing: Decision | None = None
    same_code: bool = False
    repeated: Contrast | None = None
    """A comparison that missed there, and that the study makes again with only other numbers."""
    shared: Contrast | None = None
    """A comparison that the study makes too."""
    widened: bool = False
    """The study makes its comparisons with further differences added."""

    @property
    def succeedable(self) -> bool:
        """Whether a successor on the same code answers for it, by the second rule."""
        return self.closing is not None and self.shared is not None

    @property
    def name(self) -> str:
        return self.history.name if self.claim is None else f"{self.history.name}: {self.claim}"


def related(parts: Sequence[list[Comparison]], code: Code, other: History) -> Iterator[Related]:
    """For a study with these comparisons, part by part. Nothing unless `other` ran like code."""
    ours = [each for part in parts for each in part]
    contrasts = {each.contrast for each in ours}
    closed: set[str | None] = set()
    for closing in other.closings:
        same_code = code.same_as(closing.code, closing.provenance.code)
        near = same_code or code.shares_entry_point(closing.code)
        missed = {gate.name for gate in closing.gates if gate.status == "miss"}
        for claim in (each for each, outcome in closing.outcomes.items() if outcome == "close"):
            closed.add(claim)
            if near:
                theirs = comparisons(closing.resolved, closing.resolved.parts[claim])
                again = (e for e in theirs if e.gate in missed and any(map(e.repeats, ours)))
                repeated = next((each.contrast for each in again if same_code), None)
                shared = min(main(theirs) & contrasts, default=repeated)
                if repeated is not None and closing.inputs and code.has_new_data(closing.inputs):
                    repeated = None
                widened = _widens(contrasts, theirs)
                yield Related(other, claim, "close", closing, same_code, repeated, shared, widened)
            elif code.resembles(closing.code):
                yield Related(other, claim, "close", closing)
    if not other.starts or None in closed:
        return
    same_code = code.same_as(last := other.starts[-1][1], {})
    if not same_code and not code.shares_entry_point(last):
        return
    latest = other.verdicts[-1].record.outcomes if other.verdicts else {}
    for plan in (entry.record.resolved for entry in other.of(Registration)):
        for claim in (each for each in plan.parts if each not in closed):
            theirs = comparisons(plan, plan.parts[claim])
            # One baseline in common does not make it another try at the same thing.
            tried = [main(part) for part in parts if main(part) <= main(theirs)]
            tried += [main(theirs)] * (main(theirs) <= contrasts)
            state: State = latest.get(claim) or "running" if claim else other.state
            shared, widened = min(tried[0]) if tried else None, _widens(contrasts, theirs)
            yield Related(other, claim, state, None, same_code, None, shared, widened)


def _widens(ours: set[Contrast], theirs: list[Comparison]) -> bool:
    return all(any(contains(one, each) for one in ours) for each in main(theirs))
