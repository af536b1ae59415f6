"""The checks on a model's weights: `parameters`, `trained` and `init`."""

from ablagate.evidence.observation import Process
from ablagate.judging.parity.findings import Finding, counted, listed
from ablagate.judging.parity.pair import Pair


def parameters(pair: Pair) -> Finding:
    one, other = pair.one.weights, pair.other.weights
    if not one.total and not other.total:
        return Finding("absent", "no arm used a torch model with parameters")
    totals = f"{one.total:,} against {counted(other.total, 'parameter')}"
    trainable = f"{one.trainable:,} against {other.trainable:,} trainable"
    provisional = pair.partial and pair.trains and not pair.shared
    if not pair.within("parameters", one.total, other.total):
        return Finding("mismatch", totals, provisional=provisional)
    if not pair.within("parameters", one.trainable, other.trainable):
        return Finding("mismatch", trainable, provisional=pair.partial and not pair.shared)
    if (one.total, one.trainable) != (other.total, other.trainable):
        return Finding("match", f"{totals}, {trainable}, {pair.allowance('parameters')}")
    return Finding("match", f"{counted(one.total, 'parameter')}, {one.trainable:,} trainable")


def trained(pair: Pair) -> Finding:
    if not pair.trains:
        return Finding("absent", "no arm made an update")
    one, other = pair.one.weights, pair.other.weights
    until = None if pair.whole or not (pair.partial or pair.length_excused) else pair.shared
    ours, theirs = _trained(pair.one, until), _trained(pair.other, until)
    counts = f"{ours:,} against {counted(theirs, 'parameter')} trained"
    if not pair.within("trained", ours, theirs):
        dead = [name for name in one.untrained if name not in other.untrained]
        dead += [name for name in other.untrained if name not in one.untrained]
        detail = f"{counts}; not trained: {listed(dead[:3])}" if dead else counts
        early = _trained(pair.one, pair.shared) == _trained(pair.other, pair.shared)
        return Finding(
            "mismatch", detail, by_length=early and pair.shared > 0, provisional=pair.partial
        )
    same_model = one.initial.keys() == other.initial.keys() and one.trainable == other.trainable
    if same_model and one.fixed != other.fixed:
        detail = f"{counted(ours, 'parameter')} trained in each, but other tensors are frozen"
        return Finding("mismatch", detail, provisional=pair.partial)
    if late := _frozen_late(pair):
        return Finding("mismatch", late)
    if ours != theirs:
        return Finding("match", f"{counts}, {pair.allowance('trained')}")
    return Finding("match", f"{counted(ours, 'parameter')} trained")


def _frozen_late(pair: Pair) -> str | None:
    """Arms that began with as many trainable parameters, and then froze other numbers of them."""
    one, other = pair.one.weights.thawed, pair.other.weights.thawed
    if not one or one.get(1) != other.get(1):
        return None
    for update in sorted(update for update in {*one, *other} if update <= pair.shared):
        ours, theirs = (counts[max(at for at in counts if at <= update)] for counts in (one, other))
        if not pair.within("trained", ours, theirs):
            return f"by update {update:,}: {ours:,} against {theirs:,} trainable"
    return None


def _trained(process: Process, until: int | None) -> int:
    counts = process.weights.trained.items()
    return max((count for update, count in counts if until is None or update <= until), default=0)


def init(pair: Pair) -> Finding:
    one, other = pair.one.weights.initial, pair.other.weights.initial
    # An added layer without weights renumbers a Sequential: the same tensors, under other names.
    if one.keys() != other.keys() and sorted(one.values()) == sorted(other.values()):
        return Finding("match", f"{counted(len(one), 'tensor')} began equal, some renamed")
    shared = [name for name in one if name in other]
    if not shared and one and sorted(map(_shape, one)) == sorted(map(_shape, other)):
        detail = f"{counted(len(one), 'tensor')} of equal shapes, renamed, began with other values"
        return Finding("mismatch", detail, provisional=pair.partial and not pair.shared)
    if not shared:
        return Finding("absent", "no parameters share a name and shape")
    if differing := [name.partition("[")[0] for name in shared if one[name] != other[name]]:
        detail = (
            f"{len(differing):,} of {counted(len(shared), 'shared tensor')} began with other "
            f"values: {listed(sorted(differing))}"
        )
        return Finding("mismatch", detail, provisional=pair.partial and not pair.shared)
    return Finding("match", f"{counted(len(shared), 'shared tensor')} began equal")


def _shape(name: str) -> str:
    return name.rpartition("[")[2].partition("]")[0]
