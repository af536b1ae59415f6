"""The checks on a model's weights: `parameters`, `trained` and `init`."""

from ablagate.evidence.observation import Process
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.judging.parity.pair import Pair


def parameters(pair: Pair) -> Finding:
    one, other = pair.one.weights, pair.other.weights
    if not one.total and not other.total:
        return absent("no parameters")
    totals = ("totals", one.total, other.total)
    trainable = ("trainable", one.trainable, other.trainable)
    provisional = pair.partial and pair.trains and not pair.shared
    if not pair.within("parameters", one.total, other.total):
        return mismatch(*totals, provisional=provisional)
    if not pair.within("parameters", one.trainable, other.trainable):
        return mismatch(*trainable, provisional=pair.partial and not pair.shared)
    if (one.total, one.trainable) != (other.total, other.trainable):
        return match(*pair.allowed("parameters", ("both", totals, trainable)))
    return match("parameters", one.total, one.trainable)


def trained(pair: Pair) -> Finding:
    if not pair.trains:
        return absent("no updates")
    one, other = pair.one.weights, pair.other.weights
    until = None if pair.whole or not (pair.partial or pair.length_excused) else pair.shared
    ours, theirs = _trained(pair.one, until), _trained(pair.other, until)
    counts = ("trained counts", ours, theirs)
    if not pair.within("trained", ours, theirs):
        dead = [name for name in one.untrained if name not in other.untrained]
        dead += [name for name in other.untrained if name not in one.untrained]
        fact = ("untrained", counts, dead[:3]) if dead else counts
        early = _trained(pair.one, pair.shared) == _trained(pair.other, pair.shared)
        return mismatch(*fact, by_length=early and pair.shared > 0, provisional=pair.partial)
    same_model = one.initial.keys() == other.initial.keys() and one.trainable == other.trainable
    if same_model and one.fixed != other.fixed:
        return mismatch("others frozen", ours, provisional=pair.partial)
    if late := _frozen_late(pair):
        return mismatch(*late)
    return match(*pair.allowed("trained", counts)) if ours != theirs else match("trained", ours)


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


def init(pair: Pair) -> Finding:
    one, other = pair.one.weights.initial, pair.other.weights.initial
    # An added layer without weights renumbers a Sequential: the same tensors, under other names.
    if one.keys() != other.keys() and sorted(one.values()) == sorted(other.values()):
        return match("renamed", len(one))
    shared, provisional = [name for name in one if name in other], pair.partial and not pair.shared
    if not shared and one and sorted(map(_shape, one)) == sorted(map(_shape, other)):
        return mismatch("renamed differ", len(one), provisional=provisional)
    if names := sorted(name.partition("[")[0] for name in shared if one[name] != other[name]):
        return mismatch("init differs", len(names), len(shared), names, provisional=provisional)
    return match("init", len(shared)) if shared else absent("no shared tensors")


def _shape(name: str) -> str:
    return name.rpartition("[")[2].partition("]")[0]
