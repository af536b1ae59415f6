"""The `data` check: what training was fed."""

from collections.abc import Iterator

from ablagate.evidence.observation import Data
from ablagate.evidence.series import Divergence, divergence
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.judging.parity.pair import Pair


def data(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.data, pair.other.data
    batches = (one.batches.length, other.batches.length)
    if not pair.trains and not any(batches):
        if one.rows != other.rows and pair.rules["data"] > 1:
            yield mismatch("fed differ", ["inputs"], aspect="inputs", provisional=pair.partial)
        yield pair.without_updates(absent("no data"))
        return
    alike = one.label_kind == other.label_kind
    differing = {} if pair.fed_alike else _differing(pair, alike)
    extra = divergence(one.others, other.others)
    if pair.rules["data"] > 1 and (reordered := _reordered(pair, differing)):
        differing = {"order": reordered}
    elif extra and (pair.rules["data"] > 1 or (extra.first > 3 and alike)):
        differing["extra"] = ("at", extra, ("extra",))
    # A few updates cannot show that two arms draw the same examples in the end.
    undecided = pair.partial and "data.order" in pair.group.waive
    for aspect, fact in differing.items():
        yield pair.from_acting(mismatch(*fact, aspect=aspect, provisional=undecided))
    if not pair.fed_alike and not differing.keys() - {"extra"}:
        yield from _amounts(pair)
    fact = ("batches", min(batches)) if all(batches) and not pair.divided else ("fed", pair.shared)
    both = [(one.inputs, other.inputs), (one.labels, other.labels)]
    both += [(one.batches, other.batches)] * all(batches)
    yield pair.over_shared(match(*fact) if alike else match("without targets", fact), *both)


def _differing(pair: Pair, alike: bool) -> dict[str, Fact]:
    """How the inputs and the labels differ, as delivered or else as used."""
    one, other = pair.one.data, pair.other.data
    delivered = (one.batches.length > 0, other.batches.length > 0)
    found: dict[str, Fact] = {}
    if where := divergence(one.batches, other.batches):
        at = "at" if 0 <= one.batches.length - pair.one.updates <= 1 else "at batch"
        parts = _differing_parts(one, other)
        how = ("fields differ", parts) if parts else ("batches differ",)
        aspects = ["inputs" if part == one.input_field else "labels" for part in parts]
        whole = ("inputs", "labels")[: max(1, len(one.fields))]
        found = dict.fromkeys(aspects or whole, (at, where, how))
    elif pair.shared and all(delivered) != any(delivered):
        return {"": ("one loader",)}
    fed: dict[str, Divergence | None] = {"inputs": divergence(one.inputs, other.inputs)}
    fed["labels"] = divergence(one.labels, other.labels) if alike else None
    kind = "edited" if all(delivered) and not found else "fed differ"
    for name, start in fed.items():
        if start:
            names = [each for each in fed if fed[each] == start]
            found.setdefault(name, ("at", start, (kind, names)))
    return found


def _differing_parts(one: Data, other: Data) -> list[str]:
    """Empty if all do, or if it cannot be told."""
    parts = [name for name in one.fields if one.fields[name] != other.fields.get(name)]
    told = one.batches.length == other.batches.length and len(parts) < len(one.fields)
    return sorted(parts) if told else []


def _reordered(pair: Pair, differing: dict[str, Fact]) -> Fact | None:
    one, other = pair.one.data, pair.other.data
    if "inputs" not in differing or {f"data.{one}" for one in differing} <= {*pair.group.waive}:
        return None
    if one.rows and one.rows == other.rows:
        return ("reordered", differing["inputs"])
    if pair.partial and one.source and one.source == other.source and "labels" in differing:
        return differing["inputs"]
    return None


def _amounts(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.data, pair.other.data
    batches = (one.batches.length, other.batches.length)
    if all(batches) and (where := divergence(one.sizes, other.sizes)):
        yield mismatch("at", where, ("regrouped",), aspect="order")
    elif pair.whole and batches[0] != batches[1]:
        by_length = not pair.trains and all(batches)
        if not by_length or "duration" not in pair.group.waive:
            yield mismatch("batch counts", *batches, by_length=by_length)
