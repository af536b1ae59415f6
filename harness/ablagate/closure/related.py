"""How a study is related to another mechanism that was tried on the same entry point."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ablagate.closure.fingerprint import Code
from ablagate.closure.history import History
from ablagate.ledger.records import Registration
from ablagate.study.contrast import Contrast, contains, contrasts, main, ranked
from ablagate.study.plan import Study


@dataclass(frozen=True)
class Related:
    history: History
    same_code: bool
    retried: Contrast | None = None
    """A contrast of theirs that the study tests again."""
    widened: bool = False
    """The study tests a contrast of theirs with further differences added."""


def related(ours: Mapping[Contrast, int], code: Code, other: History) -> Related | None:
    """For a study with the ranked contrasts `ours`. None unless `other` started on like code."""
    if not other.starts:
        return None
    closing = other.closing.record if other.closing else None
    theirs = closing.code if closing else other.starts[-1][1]
    same_code = code.same_as(theirs, closing.provenance.code if closing else {})
    if not same_code and not code.shares_entry_point(theirs):
        return Related(other, False) if code.resembles(theirs) else None
    missed = {gate.name for gate in closing.gates if gate.status == "miss"} if closing else set()
    records = [closing] if closing else [e.record for e in other.of(Registration)]
    widened = False
    for study in (record.resolved for record in records):
        their_main = main(ranked(study))
        if shared := sorted(_retried(ours, study, their_main, missed)):
            return Related(other, same_code, shared[0])
        widened |= all(any(contains(one, each) for one in ours) for each in their_main)
    return Related(other, same_code, widened=widened)


def _retried(
    ours: Mapping[Contrast, int], other: Study, theirs: set[Contrast], missed: set[str]
) -> Iterator[Contrast]:
    """Either study tests nothing that the other does not, or ours tests again what missed.

    Sharing a comparison that passed, such as one baseline against another, is not enough.
    """
    if main(ours) <= theirs:
        yield from main(ours)
    if theirs <= ours.keys():
        yield from theirs
    for gate in other.gates:
        if gate.name in missed:
            yield from contrasts(other, gate).keys() & theirs & ours.keys()
