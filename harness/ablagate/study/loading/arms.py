"""Arms and steps as written, to arms with all that they inherit."""

import graphlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ablagate.study.loading import schema
from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.loading.launch import overlaid
from ablagate.study.loading.values import where_of
from ablagate.study.plan import Arm, Select

MAX_TRIALS = 100_000
MAX_ARMS = 500


def build_arms(
    doc: Document, spec: schema.StudySpec, seeds: tuple[int, ...], sequential: bool
) -> dict[str, Arm]:
    """Steps, then arms, in the order written."""
    paths: dict[str, KeyPath] = {name: ("steps", name) for name in spec.steps}
    for name in spec.arms:
        if name in paths:
            raise doc.error(("arms", name), f"`{name}` is also a step.", "Rename one of them.")
        paths[name] = ("arms", name)
    if len(paths) > MAX_ARMS:
        raise doc.error(("arms",), f"A study may have at most {MAX_ARMS} arms.", "Use `sweep`.")
    specs = spec.steps | spec.arms
    shared = overlaid(doc, (), Arm("", seeds, sequential, config=spec.config), spec)
    built: dict[str, Arm] = {}
    trials = 0
    for name in _in_order_of_need(doc, specs, paths):
        arm = built[name] = _arm(doc, paths[name], specs[name], shared, built)
        trials += len(arm.seeds) * math.prod(map(len, arm.sweep.values()))
        if trials > MAX_TRIALS:
            fix = "For a cheap grid, record its points in one trial and use `select` with `by`."
            raise doc.error(paths[name], f"A study may have at most {MAX_TRIALS:,} trials.", fix)
    return {name: built[name] for name in specs}


def _in_order_of_need(
    doc: Document, specs: Mapping[str, schema.ArmSpec], paths: Mapping[str, KeyPath]
) -> list[str]:
    graph: dict[str, list[str]] = {name: [] for name in specs}
    for name, spec in specs.items():
        if not name.isidentifier():
            fix = "Use letters, digits and underscores, so that gates can name it."
            raise doc.error(paths[name], f"`{name}` is not a valid arm name.", fix)
        for key, other in [("from", spec.parent), *(("needs", need) for need in spec.needs)]:
            if other is None:
                continue
            if other not in specs:
                fix = choices(other, specs, "arms and steps")
                raise doc.error((*paths[name], key), f"There is no arm or step `{other}`.", fix)
            if specs[other].sweep:
                fix = "Declare the point that you mean as an arm of its own."
                raise doc.error((*paths[name], key), f"`{other}` is a sweep of trials.", fix)
            graph[name].append(other)
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"These wait for each other: {' -> '.join(cycle)}."
        raise doc.error(paths[cycle[0]], message, "Remove a `from` or `needs`.") from None


def _arm(
    doc: Document, path: KeyPath, spec: schema.ArmSpec, shared: Arm, built: Mapping[str, Arm]
) -> Arm:
    name, is_step = str(path[1]), path[0] == "steps"
    base = built[spec.parent] if spec.parent else shared
    if base.role == "step" and len(base.seeds) == 1:
        base = replace(base, seeds=shared.seeds, sequential=shared.sequential)
    if is_step and spec.role:
        raise doc.error((*path, "role"), "A step has no role.", "Remove it, or make it an arm.")
    arm = replace(
        overlaid(doc, path, base, spec),
        name=name,
        label=spec.label,
        seeds=tuple(sorted(spec.seeds or base.seeds)),
        sequential=base.sequential and not spec.seeds,
        config=merged(base.config, spec.config),
        role="step" if is_step else spec.role or "treatment",
        parent=spec.parent,
        needs=tuple(dict.fromkeys([*base.needs, *spec.needs])),
        sweep=where_of(spec.sweep),
        select=_select(doc, (*path, "select"), spec),
        at=doc.at(*path),
    )
    for other in (built[each] for each in (arm.parent, *arm.needs) if each):
        if other.seeds[1:] and not set(arm.seeds) <= set(other.seeds):
            message = f"`{name}` runs at seeds that its prerequisite `{other.name}` does not."
            raise doc.error(path, message, f"Give `{other.name}` those seeds, or a single one.")
    return arm


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(base)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        found[key] = merged(base[key], value) if nested else value
    return found


def goal_of(doc: Document, path: KeyPath, spec: schema.Goal) -> tuple[Literal["max", "min"], str]:
    if (metric := spec.max or spec.min) is None or (spec.max and spec.min):
        fix = "For example: `max: accuracy`, or `min: loss`."
        raise doc.error(path, f"`{path[-1]}` needs either `max` or `min`.", fix)
    return "max" if spec.max else "min", metric


def _select(doc: Document, path: KeyPath, arm: schema.ArmSpec) -> Select | None:
    if (spec := arm.select) is None:
        return None
    goal, metric = goal_of(doc, path, spec)
    if not arm.sweep and not spec.by:
        fix = "Add a `sweep`, or name a recorded label with `by`."
        raise doc.error(path, "`select` has nothing to choose among.", fix)
    return Select(goal, metric, where_of(spec.where), tuple(spec.by))
