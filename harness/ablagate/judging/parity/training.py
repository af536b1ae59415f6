"""The checks on what training was fed and how it stepped: `data`, `updates` and `optimizer`."""

from dataclasses import replace

from ablagate.evidence.observation import Data
from ablagate.evidence.series import divergence
from ablagate.judging.parity.findings import Finding, counted, differences, listed, place
from ablagate.judging.parity.pair import Pair, explain

_OWN_FROM_THE_START = 3
"""A further input that differs within this many updates is taken to be the mechanism's own."""
_NO_UPDATES = Finding("absent", "no arm made an update")


def data(pair: Pair) -> Finding:
    one, other = pair.one.data, pair.other.data
    batches = (one.batches.length, other.batches.length)
    if not pair.trains and not any(batches):
        return Finding("absent", "no arm had training data")
    if where := divergence(one.batches, other.batches):
        unit = "update" if 0 <= batches[0] - pair.one.updates <= 1 else "batch"
        return Finding("mismatch", f"{place(where, unit)}: {_differing_part(one, other)}")
    if pair.shared and all(batches) != any(batches):
        return Finding("mismatch", "only one arm's batches come from a loader or t.batches")
    inputs, labels = divergence(one.inputs, other.inputs), divergence(one.labels, other.labels)
    left_out = []
    if one.label_kind != other.label_kind:
        labels, left_out = None, ["the losses' targets, which take other forms"]
    if where := min(filter(None, (inputs, labels)), key=lambda found: found.first, default=None):
        what = " and ".join(
            name for name, found in (("inputs", inputs), ("labels", labels)) if found == where
        )
        hint = ", though the batches were delivered equal" if all(batches) else ""
        if not hint and where == inputs and where.first <= 2:
            hint = "; batches drawn from a generator of their own would not shift with the model"
        return Finding("mismatch", f"{place(where)}: the {what} differ{hint}")
    if where := divergence(one.others, other.others):
        if where.first > _OWN_FROM_THE_START and not left_out:
            return Finding("mismatch", f"{place(where)}: further inputs or targets differ")
        left_out.append("further inputs, which differ from the start")
    if all(batches) and (where := divergence(one.sizes, other.sizes)):
        return Finding("mismatch", f"{place(where)}: equal batches went into other updates")
    if pair.whole and batches[0] != batches[1]:
        detail = f"{batches[0]:,} against {counted(batches[1], 'batch')}"
        if pair.trains or not all(batches):
            return Finding("mismatch", detail)
        if "duration" not in pair.group.waive:
            return Finding("mismatch", detail, by_length=True)
    if all(batches):
        finding = Finding("match", f"{counted(min(batches), 'batch')}, in order")
    else:
        finding = Finding("match", f"inputs and labels of {counted(pair.shared, 'update')}")
    if left_out:
        finding = replace(finding, detail=f"{finding.detail}; without {' or '.join(left_out)}")
    both = [(one.inputs, other.inputs), (one.labels, other.labels)]
    return pair.over_shared(finding, *both, *[(one.batches, other.batches)] * all(batches))


def _differing_part(one: Data, other: Data) -> str:
    parts = [name for name in one.fields if one.fields[name] != other.fields.get(name)]
    if one.batches.length != other.batches.length or not 0 < len(parts) < len(one.fields):
        return "the batches differ"
    names = [f"batch[{name}]" if name.isdecimal() else name for name in sorted(parts)]
    return f"the batches differ, only in {listed(names)}"


def updates(pair: Pair) -> Finding:
    if not pair.trains:
        return _NO_UPDATES
    one, other = pair.one, pair.other
    sizes = (one.data.sizes, other.data.sizes)
    examples = (one.data.examples, other.data.examples)
    both = (
        f"{one.updates:,} against {counted(other.updates, 'update')}, "
        f"{examples[0]:,} against {counted(examples[1], 'example')}"
    )
    counts = [(one.updates, other.updates), examples]
    if any(a != b for a, b in counts) and all(pair.within("updates", a, b) for a, b in counts):
        return Finding("match", f"{both}, {pair.allowance('updates')}")
    if where := divergence(*sizes):
        detail = explain(sizes, where, differences, "other numbers of examples")
        totals = f" ({both})" if not pair.partial else ""
        provisional = pair.partial and pair.tolerance("updates") > 0
        return Finding("mismatch", detail + totals, provisional=provisional)
    if pair.unequal_length:
        return Finding("mismatch", both, by_length=pair.shared > 0)
    seen = f", {counted(examples[0], 'example')}" if examples[0] else ""
    return Finding("match", counted(one.updates, "update") + seen)


def optimizer(pair: Pair) -> Finding:
    if not pair.trains:
        return _NO_UPDATES
    one, other = pair.one, pair.other
    series = (one.optimizer, other.optimizer)
    if where := divergence(*series):
        return Finding("mismatch", explain(series, where, differences, "the settings differ"))
    same_model = one.weights.initial.keys() == other.weights.initial.keys()
    if same_model and one.groups != other.groups and sum(one.groups) == sum(other.groups):
        sizes = " against ".join(" + ".join(f"{n:,}" for n in arm.groups) for arm in (one, other))
        return Finding("mismatch", f"the groups hold {sizes} parameters", provisional=pair.partial)
    alike = same_model and one.weights.trainable == other.weights.trainable
    if alike and one.groups == other.groups and one.groups[1:] and one.members != other.members:
        return Finding("mismatch", "the groups hold other tensors", provisional=pair.partial)
    if not one.optimizer.length and not other.optimizer.length:
        return Finding("absent", "no arm stepped an optimizer")
    name = (one.optimizer.note_at(1) or {}).get("class", "settings")
    return pair.over_shared(Finding("match", f"{name}, equal at every update"), series)
