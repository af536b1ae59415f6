"""What a study means, apart from how it is written, and how two meanings differ."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from typing import Any

from ablagate.study.contrast import flattened
from ablagate.study.language.expression import Name, Number, terms, walk
from ablagate.study.plan import Arm, Gate, Metric, Study

Meaning = dict[tuple[str, ...], object]
"""A key's path to its value, for every value that is set."""


def meaning(study: Study) -> Meaning:
    """Equal for studies that differ only in comments, order, spelling of defaults or timeouts."""
    found: Meaning = {
        ("study",): study.name,
        ("mechanism",): study.mechanism,
        ("hypothesis",): study.hypothesis,
        ("paired",): None if study.paired else "false",
        ("tune",): _plain(study.tune),
        ("scope",): _plain(list(study.scope)),
        ("claims" if study.claims else "stages",): _plain(
            [stage.name for stage in study.stages if stage.name], ordered=not study.claims
        ),
    }
    if study.succeeds:
        found["succeeds",] = _plain(vars(study.succeeds))
    for name, arm in study.arms.items():
        found |= {("arms", name, *key): value for key, value in _arm(arm)}
        if arm.sequential and study.looks:
            first = f", first: {arm.seeds[0]}" if arm.seeds[0] else ""
            found["arms", name, "seeds"] = (
                f"{{min: {study.looks.min}, max: {study.looks.max}{first}}}"
            )
    for name, metric in study.metrics.items():
        found |= _fields(("metrics", name), metric)
    for stage in study.stages:
        for gate in stage.gates:
            found |= _fields(("gates", gate.name), gate) | {
                ("gates", gate.name, "stage"): stage.name
            }
    for section, gates in (("validity", study.validity), ("diagnostics", study.diagnostics)):
        for gate in gates:
            found |= _fields((section, gate.name), gate)
    groups = sorted(study.parity, key=lambda group: (_plain(group.arms), _plain(group)))
    for number, group in enumerate(groups, 1):
        path = ("parity", str(number)) if groups[1:] else ("parity",)
        found |= {(*path, key): _plain(value) for key, value in flattened(vars(group)) if value}
    return {path: value for path, value in found.items() if value not in (None, "")}


def deciding(study: Study) -> Study:
    """`study` without its diagnostics, and the metrics and unmatched arms that only they read."""
    gates = (*study.gates, *study.validity)
    needed = {key.arm for key in study.trials_for(gates)}
    needed |= {name for group in study.parity for name in group.arms}
    arms = {name: arm for name, arm in study.arms.items() if name in needed}
    names = [term.name for gate in gates for term in terms(gate.claim)]
    names += [arm.select.metric for arm in arms.values() if arm.select]
    names += [study.tune.select.metric] if study.tune else []
    for name in names:
        if name in study.metrics and (expression := study.metrics[name].expression):
            names += [node.name for node in walk(expression) if isinstance(node, Name)]
    metrics = {name: metric for name, metric in study.metrics.items() if name in names}
    return replace(study, arms=arms, metrics=metrics, diagnostics=())


def changes(before: Study, after: Study, *, goalposts: bool = False) -> tuple[str, ...]:
    """One line for each value that differs. A change made to every arm is one line.

    With `goalposts`, only what decides: gates, validity checks, their metrics, selection and seeds.
    """
    if goalposts:
        before, after = deciding(before), deciding(after)
    old, new = meaning(before), meaning(after)
    grouped: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for path in old | new:
        if old.get(path) == new.get(path) or (goalposts and not _is_goalpost(path)):
            continue
        change = f"{old.get(path, 'unset')} -> {new.get(path, 'unset')}"
        arm, rest = ([path[1]], path[2:]) if path[0] == "arms" else ([], path)
        grouped.setdefault((rest, change), []).extend(arm)
    lines = []
    for (path, change), arms in grouped.items():
        whose = f" of {', '.join(arms)}" if arms and set(arms) != after.arms.keys() else ""
        lines.append(f"{'.'.join(path)}{whose}: {change}")
    return tuple(lines)


def arm_changes(before: Study, after: Study) -> tuple[str, ...]:
    """How the config of the arms that both have differs."""
    arms = {
        name: replace(arm, config=before.arms[name].config, sweep=before.arms[name].sweep)
        for name, arm in after.arms.items()
        if name in before.arms
    }
    return changes(replace(after, arms={**after.arms, **arms}), after)


def changes_what_is_compared(before: Study, after: Study) -> bool:
    """Whether an arm that decides became another, or parity was loosened."""
    old, new = meaning(deciding(before)), meaning(deciding(after))
    return any(_compares(path, path in old) for path in old | new if old.get(path) != new.get(path))


def _compares(path: tuple[str, ...], was_set: bool) -> bool:
    if path[0] == "arms":
        # `flags` only spells the config, and `commit` says what `git` stood for.
        return path[2] not in ("resources", "shared", "flags", "git")
    if path[0] == "parity":  # A reworded or removed waiver admits nothing more.
        return path[-1].startswith(("arms", "tolerance", "same_files")) or not was_set
    return path == ("tune",)


def _is_goalpost(path: tuple[str, ...]) -> bool:
    in_arm = path[0] == "arms" and path[2] in ("seeds", "select")
    return in_arm or path[0] in ("gates", "stages", "claims", "validity", "metrics", "paired")


def _arm(arm: Arm) -> Iterator[tuple[tuple[str, ...], object]]:
    apart = ("name", "at", "label", "match", "sequential", "parent", "resources", "config", "sweep")
    for key in (field.name for field in fields(arm)):
        if key not in apart:
            yield (key,), _plain(getattr(arm, key), ordered=key == "command")
    yield ("from",), arm.parent
    yield ("match",), _plain(arm.match and replace(arm.match, found=None))
    yield ("resources", "cpus"), str(arm.resources.cpus)
    yield ("resources", "gpus"), _plain(arm.resources.gpus)
    for key, value in flattened(arm.config):
        yield ("config", key), json.dumps(value, sort_keys=True, ensure_ascii=False)
    for key, values in arm.sweep.items():
        yield ("sweep", key), _plain(values, ordered=True)


def _fields(path: tuple[str, ...], item: Gate | Metric) -> Meaning:
    found: Meaning = {}
    for field in fields(item):
        value = getattr(item, field.name)
        if field.name in ("claim", "expression"):
            found[path] = value
        elif field.name not in ("name", "at") and value != field.default:
            found[*path, field.name] = _plain(value, ordered=field.name == "ratio")
    return found


def _plain(value: Any, ordered: bool = False) -> str:
    """`value` as text that ignores the order of keys and, unless `ordered`, of lists."""
    match value:
        case None | False:
            return ""
        case Fraction():
            return f"{float(value * 100):.15g}%"
        case Mapping():
            pairs = sorted(f"{key}: {text}" for key in value if (text := _plain(value[key])))
            return f"{{{', '.join(pairs)}}}" if pairs else ""
        case Number():
            return f"{float(value.value):.15g}"
        case _ if is_dataclass(value):
            return _plain(vars(value))
        case tuple() | list():
            parts = [json.dumps(each, ensure_ascii=False) for each in value]
            parts = parts if ordered else sorted(parts, key=lambda part: (len(part), part))
            return f"[{', '.join(parts)}]" if parts else ""
    return str(value)
