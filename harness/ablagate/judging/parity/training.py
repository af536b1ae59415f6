"""The checks on how training stepped: `updates`, `optimizer` and `gradients`."""

import re
from collections.abc import Iterator

from ablagate.evidence.observation import Edit
from ablagate.evidence.series import Divergence, Series, divergence
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch, parted
from ablagate.judging.parity.pair import Pair

_ASPECTS = {"gradient clipping": "clipping", "began at update": "restarts"}
_EDITS = {"clearing": "clearing", "dropping": "clearing"} | {
    kind: kind for kind in ("edits", "weights", "state")
}


def updates(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one, pair.other
    if not pair.trains:
        if (passes := (one.steps.passes, other.steps.passes))[0] != passes[1]:
            yield pair.from_scoring(mismatch("pass counts", *passes, provisional=pair.partial))
        yield pair.without_updates(absent("no updates"))
        return
    counts = [(one.updates, other.updates), (one.data.examples, other.data.examples)]
    amounts = ("amounts", *counts[0], *counts[1])
    if any(a != b for a, b in counts) and all(pair.within("updates", a, b) for a, b in counts):
        yield match(*pair.allowed("updates", amounts))
        return
    if not pair.fed_alike and (where := divergence(one.data.sizes, other.data.sizes)):
        fact = parted("sizes", one.data.sizes, other.data.sizes, where)
        fact = fact if pair.partial else ("in all", fact, amounts)
        provisional = pair.partial and pair.tolerance("updates") > 0
        yield pair.from_acting(mismatch(*fact, aspect="examples", provisional=provisional))
    if pair.unequal_length:
        yield mismatch(*amounts, by_length=pair.shared > 0)
    yield match("updates", one.updates, one.data.examples)


def optimizer(pair: Pair) -> Iterator[Finding]:
    if not pair.trains:
        yield pair.without_updates(absent("no updates"))
        return
    one, other = pair.one, pair.other
    series = (one.optimizer, other.optimizer)
    if where := divergence(*series):
        together, each = parted("settings", *series, where), _settings(pair)
        for aspect, fact in (each or {"groups": together}).items():
            yield mismatch(*(fact if len(each) > 1 else together), aspect=aspect)
    same_model = one.weights.initial.keys() == other.weights.initial.keys()
    terms = {"aspect": "groups", "provisional": pair.partial}
    if same_model and one.groups != other.groups and sum(one.groups) == sum(other.groups):
        yield mismatch("group sizes", one.groups, other.groups, **terms)
    alike = same_model and one.weights.trainable == other.weights.trainable
    if alike and one.groups == other.groups and one.groups[1:] and one.members != other.members:
        yield mismatch("group members", **terms)
    if not one.optimizer.length and not other.optimizer.length:
        yield absent("no optimizer")
    else:
        name = (one.optimizer.note_at(1) or {}).get("class", "settings")
        yield pair.over_shared(match("optimizer", name), series)


def _settings(pair: Pair) -> dict[str, Fact]:
    """Each aspect in which the settings differ. Of two classes, those that both have count."""
    one, other = pair.one.settings, pair.other.settings
    names = {*one, *other}
    if _parting(pair, "class"):
        names = {*one} & {*other} - {"decoupled_weight_decay"}
    found: dict[str, Fact] = {}
    for name in sorted(names, key=lambda name: (name != "class", name)):
        if fact := _parting(pair, name):
            aspect = "lr" if name.startswith("plateau ") else re.sub(r"\W", "_", name)
            found.setdefault(_ASPECTS.get(name, aspect), fact)
    return found


def _parting(pair: Pair, name: str) -> Fact | None:
    ours, theirs = both = [one.settings.get(name, "none") for one in (pair.one, pair.other)]
    if isinstance(ours, Series) and isinstance(theirs, Series):
        where = divergence(ours, theirs)
        return parted("settings", ours, theirs, where) if where else None
    changes = (update for one in both if isinstance(one, Series) for update in one.notes)
    for update in sorted(update for update in {1, *changes} if update <= pair.shared):
        notes = [one.note_at(update) if isinstance(one, Series) else {name: one} for one in both]
        if notes[0] != notes[1]:
            return ("at", Divergence(update, update), ("settings", [note or {} for note in notes]))
    return None


def gradients(pair: Pair) -> Iterator[Finding]:
    if not pair.trains:
        yield pair.without_updates(absent("no updates"))
        return
    for kind, aspect in _EDITS.items():
        edits = [process.steps.edits.get(kind) for process in (pair.one, pair.other)]
        ours, theirs = (edit if edit and edit.first <= pair.shared else None for edit in edits)
        # Dividing summed gradients by hand is one way to accumulate them.
        if (kind != "edits" or not pair.divided) and (fact := _unlike(pair, kind, ours, theirs)):
            yield mismatch(*fact, aspect=aspect, provisional=pair.partial and kind != "clearing")
    yield pair.over_shared(match("gradients"))


def _unlike(pair: Pair, kind: str, ours: Edit | None, theirs: Edit | None) -> Fact | None:
    """When and how often is compared only where every update shows it."""
    if ours is None or theirs is None:
        only = ours or theirs
        return ("only one", pair.names[ours is None], (kind,), only.first) if only else None
    if (
        kind != "edits"
        and ours.factor
        and theirs.factor
        and abs(ours.factor - theirs.factor) > 1e-6
    ):
        return ("factors", (kind,), ours.factor, theirs.factor)
    recounted = pair.one.updates == pair.other.updates and ours.count != theirs.count
    if ours.count and theirs.count and (recounted or ours.first != theirs.first):
        return ("edit counts", (kind,), ours.count, ours.first, theirs.count, theirs.first)
    return None
