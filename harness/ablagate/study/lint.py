"""Rules that a study must meet before it is used. A study read out of a verdict is exempt."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from ablagate.errors import InputError
from ablagate.study.contrast import flattened, opposed
from ablagate.study.flags import check_flags
from ablagate.study.language.expression import Name, Term, directions, terms, walk
from ablagate.study.loading.document import Document
from ablagate.study.plan import MEASURED, Gate, Select, Study, Where
from ablagate.study.reads import base_terms

RESERVED_KINDS = ("registration", "attempt", "verdict", "reopening", "diagnosis")
"""After a number, these never name a mechanism. Later kinds of entry are reserved after a zero."""


def is_mechanism_name(name: str) -> bool:
    """Whether each part between slashes can be a folder, apart from the ledger's own files."""
    reserved = re.compile(rf"\.|\d{{4,}}-({'|'.join(RESERVED_KINDS)})$|0\d{{3}}-pilot$")
    parts = name.lower().split("/")
    return (
        name.isprintable()
        and len(parts) <= 8
        and len(quote(name)) <= 200
        and parts[0] != "signers"
        and not any(part in ("", "head.dsse.json") or reserved.match(part) for part in parts)
    )


def check_written(doc: Document, study: Study) -> None:
    """Refuse a name that the ledger cannot hold, and a setting that a sweep would override."""
    if not is_mechanism_name(study.mechanism):
        raise doc.error(
            ("mechanism" if doc.data.get("mechanism") else "study",),
            f"`{study.mechanism:.80}` cannot name a mechanism's folder in the ledger.",
            "Set `mechanism` to a short name such as attention/gated-values.",
        )
    for name, arm in ((name, arm) for name, arm in study.arms.items() if arm.sweep):
        section = "steps" if arm.role == "step" else "arms"
        own = doc.data[section][name].get("config") or {}
        if both := sorted(arm.sweep.keys() & {*own, *dict(flattened(own))}):
            message = f"`{both[0]}` is both swept and set in this arm's config."
            raise doc.error((section, name, "sweep", both[0]), message, "Remove one of them.")


def check_comparisons(study: Study) -> None:
    """Refuse a comparison that escapes parity, or that its own selection flatters."""
    for gate in study.gates:
        for one, other in opposed(gate):
            pair = {one.arm, other.arm}
            held = len(pair) == 2 and all(study.arms[name].matched_by_default for name in pair)
            if held and not any(pair <= set(group.arms) for group in study.parity):
                raise InputError(
                    f"`{gate.name}` compares `{one.arm}` with `{other.arm}`, "
                    "which share no parity group.",
                    at=gate.at,
                    fix="List both in one group's `arms`, or give one `role: reference`.",
                )
        for term, direction in directions(gate.claim).items():
            if select := study.arms[term.arm].select:
                _check_selection(study, gate, term, direction, select)


def check_entry_points(study: Study) -> None:
    """Refuse a study that only `judge` could use."""
    for name in dict.fromkeys(key.arm for key in study.trials_for(study.every_gate)):
        arm = study.arms[name]
        if not arm.run and not arm.command:
            raise InputError(
                f"`{name}` has nothing to run.",
                at=arm.at,
                fix="Set `run: module:function` or `command`. For results that you already have, "
                "use `ablagate judge`.",
            )
    check_flags(study)


def check_runnable(study: Study) -> None:
    """Refuse a study that no run could decide."""
    check_entry_points(study)
    for arm in study.arms.values():
        if arm.match and not any({arm.name, arm.match.target} <= {*g.arms} for g in study.parity):
            message = (
                f"`{arm.name}` is sized after `{arm.match.target}`, in no parity group with it."
            )
            raise InputError(message, at=arm.at, fix="List both in one group's `arms`.")
    for gate in study.every_gate:
        _check_range(study, gate)
    for gate in (*study.gates, *study.validity):
        read = {base.name for term in terms(gate.claim) for base in base_terms(study, term)}
        counted = read <= {*MEASURED} - {"seconds", *study.metrics}
        one_seed = all(len(study.arms[name].seeds) < 2 for name in gate.arms)
        if gate.confidence and one_seed and not (gate.over or counted or "seed" in gate.each):
            raise InputError(
                f"`{gate.name}` cannot be decided: one seed cannot show how seeds vary.",
                at=gate.at,
                fix="There are three ways on:\n"
                "  seeds: {min: 3, max: 10}   more seeds, run only until the study is decided\n"
                "  over: items                bounds for these checkpoints only\n"
                "  confidence: none           the estimate decides, and the verdict says so",
            )


def _check_range(study: Study, gate: Gate) -> None:
    """Nobody knows beforehand which seeds of a range will count, or how many."""
    for term in terms(gate.claim):
        arm = study.arms[term.arm]
        filters = [gate.where, dict(term.at), *(where for _, where in _columns(study, term.name))]
        filters += [arm.select.where] if arm.select else []
        named = any("seed" in each for each in filters) or (gate.at_least and "seed" in gate.each)
        if arm.sequential and named:
            message = f"`{gate.name}` names or counts seeds, and `{arm.name}` has a range of them."
            raise InputError(message, at=gate.at, fix="List the seeds, as in `seeds: [0, 1, 2]`.")


def _check_selection(study: Study, gate: Gate, term: Term, direction: int, select: Select) -> None:
    """Refuse the overlap that the study itself shows. Judging finds any other in the evidence."""
    arm = study.arms[term.arm]
    if {*arm.sweep, *select.by} <= dict(term.at).keys():
        return
    if term.name == select.metric and direction == (-1 if select.goal == "max" else 1):
        return
    labels = {key: (value,) for key, value in arm.split(term.at)[1]}
    for chosen_column, chosen_where in _columns(study, select.metric):
        for column, where in _columns(study, term.name):
            choosing, gating = (select.where, chosen_where), (gate.where, where, labels)
            on_items = column == chosen_column or (any(choosing) and any(gating))
            if on_items and _some_item_meets(*choosing, *gating):
                raise InputError(
                    f"`{term.arm}` is selected on items that `{gate.name}` also uses, so the "
                    "choice would fit their noise and inflate the gate.",
                    at=gate.at,
                    fix="Choose on other items: `where: {split: dev}` in `select`, and "
                    "`where: {split: test}` in the gate. Only the best control, on the gate's own "
                    "metric, may be chosen on the gate's items.",
                )


def _columns(study: Study, name: str) -> Iterator[tuple[str, Where]]:
    """The columns that the metric `name` reads, each with the filter that it reads through."""
    metric = study.metrics.get(name)
    if metric is None:
        yield name, {}
    elif metric.expression:
        for node in walk(metric.expression):
            if isinstance(node, Name):
                yield from _columns(study, node.name)
    else:
        yield from ((column, metric.where) for column in metric.ratio or [metric.mean or name])


def _some_item_meets(*filters: Where) -> bool:
    labels = {label for where in filters for label in where}
    return all(
        set.intersection(*(set(where[label]) for where in filters if label in where))
        for label in labels
    )
