"""The checks on what training was fed and how it stepped: `data`, `updates` and `optimizer`."""

from ablagate.evidence.observation import Data
from ablagate.evidence.series import divergence
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch, parted
from ablagate.judging.parity.pair import Pair


def data(pair: Pair) -> Finding:
    one, other = pair.one.data, pair.other.data
    batches = (one.batches.length, other.batches.length)
    if not pair.trains and not any(batches):
        return absent("no data")
    if where := divergence(one.batches, other.batches):
        at = "at" if 0 <= batches[0] - pair.one.updates <= 1 else "at batch"
        return mismatch(at, where, _differing_part(one, other))
    if pair.shared and all(batches) != any(batches):
        return mismatch("one loader")
    alike = one.label_kind == other.label_kind
    fed = {"inputs": divergence(one.inputs, other.inputs)}
    fed["labels"] = divergence(one.labels, other.labels) if alike else None
    if where := min(filter(None, fed.values()), default=None):
        names = [name for name in fed if fed[name] == where]
        return mismatch("at", where, ("edited" if all(batches) else "fed differ", names))
    extra = divergence(one.others, other.others)
    if extra and pair.rules["data"] == 1 and extra.first > 3 and alike:
        return mismatch("at", extra, ("extra",))
    if all(batches) and (where := divergence(one.sizes, other.sizes)):
        return mismatch("at", where, ("regrouped",))
    if pair.whole and batches[0] != batches[1]:
        by_length = not pair.trains and all(batches)
        if not by_length or "duration" not in pair.group.waive:
            return mismatch("batch counts", *batches, by_length=by_length)
    fact = ("batches", min(batches)) if all(batches) else ("fed", pair.shared)
    both = [(one.inputs, other.inputs), (one.labels, other.labels)]
    both += [(one.batches, other.batches)] * all(batches)
    finding = pair.over_shared(match(*fact) if alike else match("without targets", fact), *both)
    if extra and pair.rules["data"] > 1:
        return mismatch("at", extra, ("extra",), aspect="extra")
    return finding


def _differing_part(one: Data, other: Data) -> Fact:
    parts = [name for name in one.fields if one.fields[name] != other.fields.get(name)]
    if one.batches.length != other.batches.length or not 0 < len(parts) < len(one.fields):
        return ("batches differ",)
    return ("fields differ", sorted(parts))


def updates(pair: Pair) -> Finding:
    if not pair.trains:
        return absent("no updates")
    one, other = pair.one, pair.other
    counts = [(one.updates, other.updates), (one.data.examples, other.data.examples)]
    amounts = ("amounts", *counts[0], *counts[1])
    if any(a != b for a, b in counts) and all(pair.within("updates", a, b) for a, b in counts):
        return match(*pair.allowed("updates", amounts))
    if where := divergence(one.data.sizes, other.data.sizes):
        fact = parted("sizes", one.data.sizes, other.data.sizes, where)
        if pair.partial:
            return mismatch(*fact, provisional=pair.tolerance("updates") > 0)
        return mismatch("in all", fact, amounts)
    if pair.unequal_length:
        return mismatch(*amounts, by_length=pair.shared > 0)
    return match("updates", one.updates, one.data.examples)


def optimizer(pair: Pair) -> Finding:
    if not pair.trains:
        return absent("no updates")
    one, other = pair.one, pair.other
    series = (one.optimizer, other.optimizer)
    if where := divergence(*series):
        return mismatch(*parted("settings", *series, where))
    same_model = one.weights.initial.keys() == other.weights.initial.keys()
    if same_model and one.groups != other.groups and sum(one.groups) == sum(other.groups):
        return mismatch("group sizes", one.groups, other.groups, provisional=pair.partial)
    alike = same_model and one.weights.trainable == other.weights.trainable
    if alike and one.groups == other.groups and one.groups[1:] and one.members != other.members:
        return mismatch("group members", provisional=pair.partial)
    if not one.optimizer.length and not other.optimizer.length:
        return absent("no optimizer")
    name = (one.optimizer.note_at(1) or {}).get("class", "settings")
    return pair.over_shared(match("optimizer", name), series)
