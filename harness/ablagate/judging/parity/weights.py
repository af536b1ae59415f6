"""The checks on a model's weights: `parameters` and `trained`."""

from collections.abc import Iterator

from ablagate.evidence.observation import Process
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.judging.parity.pair import Pair


def parameters(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.weights, pair.other.weights
    totals = ("totals", one.total, other.total)
    trainable = ("trainable", one.trainable, other.trainable)
    early, gap = pair.partial and not pair.shared, pair.gap(totals[1:], trainable[1:])
    if not one.total and not other.total:
        yield absent("no parameters")
    elif not pair.within("parameters", one.total, other.total):
        yield mismatch(*totals, provisional=early and pair.trains, gap=gap)
    elif not pair.within("parameters", one.trainable, other.trainable):
        yield mismatch(*trainable, provisional=early, gap=gap)
    elif (one.total, one.trainable) != (other.total, other.trainable):
        yield match(*pair.allowed("parameters", ("both", totals, trainable)))
    else:
        yield match("parameters", one.total, one.trainable)


def trained(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.weights, pair.other.weights
    until = None if pair.whole or not (pair.partial or pair.length_excused) else pair.shared
    ours, theirs = _trained(pair.one, until), _trained(pair.other, until)
    counts = ("trained counts", ours, theirs)
    same_model = one.initial.keys() == other.initial.keys() and one.trainable == other.trainable
    if not pair.trains:
        yield pair.without_updates(absent("no updates"))
    elif not pair.within("trained", ours, theirs):
        dead = [name for name in one.untrained if name not in other.untrained]
        dead += [name for name in other.untrained if name not in one.untrained]
        fact = ("untrained", counts, dead[:3]) if dead else counts
        early = _trained(pair.one, pair.shared) == _trained(pair.other, pair.shared)
        by_length, gap = early and pair.shared > 0, None if dead else pair.gap((ours, theirs))
        yield mismatch(*fact, by_length=by_length, provisional=pair.partial, gap=gap)
    elif same_model and one.fixed != other.fixed:
        yield mismatch("others frozen", ours, provisional=pair.partial)
    elif late := _frozen_late(pair):
        yield mismatch(*late)
    else:
        yield match(*pair.allowed("trained", counts)) if ours != theirs else match("trained", ours)


def _frozen_late(pair: Pair) -> Fact | None:
    """Arms that began with as many trainable parameters, and then froze other numbers of them."""
    one, other = pair.one.weights.thawed, pair.other.weights.thawed
    if not one or one.get(1) != other.get(1):
        return None
    for update in sorted(update for update in {*one, *other} if update <= pair.shared):
        ours, theirs = (counts[max(at for at in counts if at <= update)] for counts in (one, other))
        if not pair.within("trained", ours, theirs):
            return ("frozen late", update, ours, theirs)
    return None


def _trained(process: Process, until: int | None) -> int:
    counts = process.weights.trained.items()
    return max((count for update, count in counts if until is None or update <= until), default=0)
