"""The words for what parity found.

A field's format is Python's own, `#noun` for a count, or a name in `_FORMS`. A tuple without one
is a further fact.
"""

import string
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ablagate.judging.findings import Fact, ParityResult
from ablagate.study.words import counted, first_few

_MOST = 3
_Notes = tuple[Mapping[str, str], Mapping[str, str]]

WORDS = {
    "text": "{}",
    "arm": "{}: {}",
    "arms": "{} against {}: {}",
    "seed": "seed {}: {}",
    "rank": "rank {}, {}",
    "at": "{:update}: {}",
    "at batch": "{:batch}: {}",
    "later": "{:update}: {}; at {}",
    "in evaluation": "in evaluation: {}",
    "within": "{}, within {:percent}",
    "no trial": "{} was not observed",
    "no torch": "{} did nothing in torch, and only torch can be watched",
    "outside torch": "{} and {} did the same in torch, but their results differ",
    "processes": "{} against {:#process} at work",
    "no updates": "no arm made an update",
    "lengths": "{:,} against {:#update}",
    "equal until": "{}; equal over the first {:,}",
    "shared": "the {:#update} that both made, without evaluation",
    "most shared": "the first {:,} of the {:#update} that both made, without evaluation",
    "unread": "`{}` differs, but was never read by {:or}",
    "read": "{:list} {:differ} read",
    "no keys": "no config key differs",
    "distinct": "no two trials ended with identical weights and results",
    "same seeds": "{} ended with identical weights and results at seeds {} and {}: "
    "it ignores its seed",
    "same points": "every point of {} ended with identical weights and results",
    "same arms": "{} and {} ended with identical weights and results: "
    "what sets them apart does nothing",
    "no parameters": "no arm used a torch model with parameters",
    "parameters": "{:#parameter}, {:,} trainable",
    "totals": "{:,} against {:#parameter}",
    "trainable": "{:,} against {:,} trainable",
    "both": "{}, {}",
    "trained": "{:#parameter} trained",
    "trained counts": "{:,} against {:#parameter} trained",
    "untrained": "{}; not trained: {:list}",
    "others frozen": "{:#parameter} trained in each, but other tensors are frozen",
    "frozen late": "by update {:,}: {:,} against {:,} trainable",
    "no shared tensors": "no parameters share a name and shape",
    "init": "{:#shared tensor} began equal",
    "renamed": "{:#tensor} began equal, some renamed",
    "renamed differ": "{:#tensor} of equal shapes, renamed, began with other values",
    "init differs": "{:,} of {:#shared tensor} began with other values: {:list}",
    "no data": "no arm had training data",
    "batches": "{:#batch}, in order",
    "fed": "inputs and labels of {:#update}",
    "without targets": "{}; without the losses' targets, which take other forms",
    "batch counts": "{:,} against {:#batch}",
    "batches differ": "the batches differ",
    "fields differ": "the batches differ, only in {:fields}",
    "one loader": "only one arm's batches come from a loader or t.batches",
    "fed differ": "the {:and} differ",
    "edited": "the {:and} differ, though the batches were delivered equal",
    "extra": "further inputs or targets differ",
    "regrouped": "equal batches went into other updates",
    "updates": "{:#update}, {:#example}",
    "amounts": "{:,} against {:#update}, {:,} against {:#example}",
    "in all": "{} ({})",
    "sizes": "{:notes}",
    "sizes differ": "other numbers of examples",
    "no optimizer": "no arm stepped an optimizer",
    "optimizer": "{}, equal at every update",
    "settings": "{:notes}",
    "settings differ": "the settings differ",
    "group sizes": "the groups hold {:sum} against {:sum} parameters",
    "group members": "the groups hold other tensors",
    "no modules": "no arm called a module that owns parameters",
    "modules": "{:#call}, with equal shapes and modes",
    "call counts": "{:,} against {:#call}",
    "calls": "{:calls}",
    "calls differ": "other calls, shapes or modes",
    "counts only": "only the number of calls is compared",
    "one compiled": "only one arm is compiled, which hides the shapes of its calls",
    "boundary": "shapes in compiled code are seen at its boundary",
    "no flops": "no arm did matrix work",
    "no backward": "no arm did matrix work in a backward pass",
    "flop": "{:flop}",
    "flop each": "{:flop} an update",
    "work": "{:work}",
    "work differ": "other amounts of work",
    "passes": "{:notes}",
    "passes differ": "more passes",
    "traced calls": "traced {:#model call}, which is all",
    "traced shared": "traced {:,} of {:#update} that both made, without evaluation",
    "traced": "traced {:,} of {:#update} and {:#evaluation call}",
    "no model": "no arm ran a torch model",
    "precision": "{} on {}, autocast {}, {:#thread}",
    "versions": "{} {} against {}",
    "no items": "no gate compares items",
    "items": "the same {:,} items",
    "other items": "the other comparisons are on the same {:,} items",
    "items differ": "{} has {:,} items and {} {:,}; {} lacks {}{:more}",
    "frozen": "{:#tensor} of {}, unchanged",
    "changed": "{} changed {}",
    "trained on": "{} changed {} in {:#update}",
    "bare tensors": "{} computes with tensors that are in no module",
    "ran no model": "{} ran no model",
    "parent unseen": "the final weights of {} were not observed",
    "before training": "{} used the weights of {} before training",
    "not final": "{:,} of {:#tensor} in {} are not the final weights of {}: {:list}",
    "statistics": "{} has other normalisation statistics than {}",
}


def worded_row(row: ParityResult) -> ParityResult:
    detail = "; ".join(say(fact) for fact in row.facts if fact[0] != "coverage")
    coverage = "".join(say(fact[1]) for fact in row.facts if fact[0] == "coverage")
    return replace(row, detail=detail or row.detail, coverage=coverage or row.coverage)


def say(fact: Fact) -> str:
    return _Words().format(WORDS[fact[0]], *fact[1:]) if fact else ""


class _Words(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        if format_spec in _FORMS:
            return _FORMS[format_spec](value)
        return say(value) if isinstance(value, tuple) else format(value, format_spec)


def _place(unit: str, first: int, last: int) -> str:
    return (
        f"{unit} {first:,}" if first == last else f"from some {unit} between {first:,} and {last:,}"
    )


def _flop(counts: tuple[float, ...]) -> str:
    """Amounts of work in one unit, with the digits that tell them apart."""
    power = max(0, min(5, (len(str(int(max(counts)))) - 1) // 3))
    for digits in range(2 if power else 0, 16):
        texts = dict.fromkeys(f"{count / 1000**power:.{digits}f}" for count in counts)
        if len(texts) == len(set(counts)):
            break
    return f"{' against '.join(texts)} {' kMGTP'[power].strip()}FLOP"


def _differences(notes: _Notes) -> str:
    """The entries in which two notes differ, such as `lr 0.001 against 0.003`."""
    one, other = notes
    names = sorted(name for name in {*one, *other} if one.get(name) != other.get(name))
    if "class" in names:
        return f"{one['class']} against {other['class']}"
    pairs = (f"{name} {one.get(name, 'none')} against {other.get(name, 'none')}" for name in names)
    return "; ".join(list(pairs)[:_MOST])


def _calls(notes: _Notes) -> str:
    one, other = notes
    totals = f"{one['calls']} against {other['calls']} calls" * (one["calls"] != other["calls"])
    # A note that ends in "..." lists only its first kinds of call.
    ours = [kind for kind in sorted(one) if kind not in other and kind != "..."]
    theirs = [kind for kind in sorted(other) if kind not in one and kind != "..."]
    recounted = [k for k in sorted(one) if k != "calls" and one[k] != other.get(k, one[k])]
    if ours and theirs and not totals:
        return f"{ours[0]} against {theirs[0]}"
    kinds = recounted + ours * ("..." not in other) + theirs * ("..." not in one)
    hows = [f"{kind} {one.get(kind, 0)} against {other.get(kind, 0)} times" for kind in kinds[:1]]
    return "; ".join(filter(None, (totals, *hows))) or WORDS["calls differ"]


_FORMS: dict[str, Callable[[Any], str]] = {
    "update": lambda where: _place("update", *where),
    "batch": lambda where: _place("batch", *where),
    "list": lambda names: first_few(names, _MOST),
    "fields": lambda names: first_few((f"batch[{n}]" if n.isdecimal() else n for n in names), 3),
    "and": " and ".join,
    "or": " or ".join,
    "sum": lambda counts: " + ".join(f"{count:,}" for count in counts),
    "more": lambda count: f" and {count:,} more" if count else "",
    "differ": lambda count: "differs, and was" if count == 1 else "differ, and were",
    "percent": lambda share: f"{share * 100:g}%",
    "flop": _flop,
    "work": lambda notes: _flop(tuple(int(note["flop"]) for note in notes)),
    "notes": _differences,
    "calls": _calls,
}
