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
_TIMES = "\N{MULTIPLICATION SIGN}"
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
    "it ignores its seed; `reseed: true` mends one that the script sets",
    "same points": "every point of {} ended with identical weights and results",
    "same arms": "{} and {} ended with identical weights and results: "
    "what sets them apart does nothing",
    "fixed seed": "{} sets the seed {} itself, and ran alike at seeds {} and {}: "
    "pass it the trial's seed, or add `reseed: true`",
    "seeds by rounding": "{} ran alike at seeds {} and {}, but for rounding: it ignores its seed",
    "by rounding": "{} and {} ran the same operators, and parted only by rounding: "
    "what sets them apart does nothing",
    "no gradient": "{} and {} computed other things, and trained the same model: "
    "what sets them apart never reached its gradients",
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
    "drawn alike": "{:#shared tensor} began alike, {:,} as other draws from one distribution",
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
    "reordered": "{}; the same examples come in another order",
    "only passes": "{:#backward pass} without an update",
    "pass counts": "{:,} against {:#backward pass} without an update",
    "gradients": "cleared alike, with like edits between steps",
    "only one": "only {} {}, from update {:,}",
    "factors": "each {}, by a factor of {:.6g} against {:.6g}",
    "edit counts": "each {}, {:#time} from update {:,} against {:#time} from update {:,}",
    "clearing": "leaves its gradients uncleared",
    "dropping": "clears its gradients within an update",
    "edits": "edits its gradients before a step",
    "weights": "edits its weights between steps",
    "state": "edits its optimizer's state between steps",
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
    "modes": "in {}: mode {} against {}",
    "by examples": "batches of other sizes are compared by the examples that pass each module",
    "counts only": "only the number of calls is compared",
    "one compiled": "only one arm is compiled, which hides the shapes of its calls",
    "boundary": "shapes in compiled code are seen at its boundary",
    "no flops": "no arm did matrix work",
    "no backward": "no arm did matrix work in a backward pass",
    "flop": "{:flop}",
    "flop each": "{:flop} an update",
    "work": "{:work}",
    "untraced": "only {} ran other matrix operators in update {:,}, which was not traced; "
    "`trace: all` measures it",
    "work differ": "other amounts of work",
    "passes": "{:notes}",
    "passes differ": "more passes",
    "traced calls": "traced {:#model call}, which is all",
    "traced shared": "traced {:,} of {:#update} that both made, without evaluation",
    "traced": "traced {:,} of {:#update} and {:#evaluation call}",
    "no model": "no arm ran a torch model",
    "precision": "{} on {}, autocast {}, {:#thread}",
    "versions": "{} {} against {}",
    "no scoring": "no arm scored a torch model",
    "no scoring inputs": "its models were scored only on what other models made, or on no tensor",
    "scored": "the same {:#distinct row}, with the same labels",
    "scored unlabelled": "the same {:#distinct row}; no labels were seen in both",
    "scored last": "the rows that were scored last differ",
    "scored last alike": "the rows that were scored last agree",
    "last round": "a sample of the last round of scoring",
    "one in": "one distinct row in {:,}",
    "rows": "scored on {:,} against {:#distinct row}",
    "rows differ": "each was scored on {:#distinct row}, but not the same ones",
    "labels differ": "the same rows were scored with other labels or further inputs",
    "healthy": "no fault in any trial",
    "nan weight": "{} is not a number",
    "infinite loss": "the loss of update {:,} is not finite",
    "nan output": "a model returned NaN in scoring",
    "idle": "no weight changed in {:#backward pass}",
    "stale": "the model that was scored last is not the one that was trained",
    "stray": "the optimizer holds tensors of no model, and not {}",
    "missed load": "a load of weights matched no key, such as {}",
    "dropout": "dropout was on in scoring",
    "all trained": "every row that was scored last had been trained on",
    "mixed": "{:,} of {:#scored row} had been trained on",
    "operators": "operators: {:operators} against {:operators}",
    "operator counts": "operators: {:recounted}",
    "operator": "{} {:notes}",
    "from update": "by update {:,}: {}",
    "first gradient": "first gradient {:times} times that of {}",
    "buffers": "buffers that differ: {:list}",
    "functions": "after scoring calls: {:functions} against {:functions}",
    "tokens": "{:,} against {:#token} in scoring",
    "files": "the arms have the same {:list}",
    "files differ": "the arms differ in {:list}",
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
    "buffer": "in {}, the buffer {} is not as training left it in {}",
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
    pairs = (
        f"{name} {one.get(name, 'unset')} against {other.get(name, 'unset')}" for name in names
    )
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
    "times": lambda ratio: f"{ratio:.1f}" if ratio >= 1.95 else f"{ratio:.3g}",
    "functions": lambda names: first_few(names) or "nothing more",
    "operators": lambda counts: (
        first_few(f"{k} {_TIMES}{n:,}" for k, n in counts.items()) or "none"
    ),
    "recounted": lambda counts: first_few(
        f"{name} {_TIMES}{one:,} against {_TIMES}{other:,}" for name, (one, other) in counts.items()
    ),
    "flop": _flop,
    "work": lambda notes: _flop(tuple(int(note["flop"]) for note in notes)),
    "notes": _differences,
    "calls": _calls,
}
