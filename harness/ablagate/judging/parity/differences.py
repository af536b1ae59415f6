"""The treatment: how each pair of arms that a gate compares was declared and measured to differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ablagate.evidence.observation import Process
from ablagate.evidence.records import Evidence
from ablagate.evidence.series import Series
from ablagate.judging.findings import Difference, Fact
from ablagate.study.contrast import flattened, opposed
from ablagate.study.language.expression import Point, arm_at
from ablagate.study.plan import Study

_NOTABLE = 0.05
"""First gradients that differ by a smaller share go unmentioned."""
_Side = tuple[str, Point]


def differences(study: Study, evidence: Evidence) -> tuple[Difference, ...]:
    """A control or a parent comes second. What is measured is of the first seed of both arms."""
    pairs: dict[frozenset[_Side], list[_Side]] = {}
    for gate in study.gates:
        for terms in opposed(gate):
            sides = [(term.arm, study.arms[term.arm].split(term.at)[0]) for term in terms]
            if sides[0] != sides[1]:
                sides.sort(key=lambda side: study.arms[side[0]].role != "treatment")
                if study.arms[sides[1][0]].parent == sides[0][0]:
                    sides.reverse()
                pairs.setdefault(frozenset(sides), sides)
    found = (_difference(study, evidence, *sides) for sides in pairs.values())
    return tuple(one for one in found if one.declared or one.facts)


def _difference(study: Study, evidence: Evidence, *sides: _Side) -> Difference:
    names = (arm_at(*sides[0]), arm_at(*sides[1]))
    ours, theirs = given = [_declared(study, side) for side in sides]
    declared = {
        key: {name: one[key] for name, one in zip(names, given, strict=True) if key in one}
        for key in {**ours, **theirs}
        if repr(ours.get(key, ...)) != repr(theirs.get(key, ...))
    }
    one, other = (_processes(evidence, side) for side in sides)
    shared = sorted(one.keys() & other.keys())
    facts = _measured(one[shared[0]], other[shared[0]], names[1]) if shared else ()
    return Difference(names, dict(sorted(declared.items())), facts=tuple(facts))


def _declared(study: Study, side: _Side) -> dict[str, Any]:
    arm = study.arms[side[0]]
    code = {"run": arm.run, "command": " ".join(arm.command or ()), "from": arm.parent}
    if change := study.changes.get(arm.name):
        code["code"] = change.source
    settings = {key: value for key, value in code.items() if value}
    settings |= {f"${name}": value for name, value in arm.env.items()}
    sweep = {key: list(values) for key, values in arm.sweep.items()}
    return settings | dict(flattened(arm.config)) | sweep | dict(side[1])


def _processes(evidence: Evidence, side: _Side) -> dict[int, Process]:
    """By seed, the process that did the most, at the first point that the side may mean."""
    found: dict[int, Process] = {}
    for key in sorted((key for key in evidence if key.arm == side[0]), key=str):
        observation = evidence[key].observation
        if observation and observation.processes and {*side[1]} <= {*key.point}:
            found.setdefault(key.seed, max(observation.processes, key=lambda one: one.updates))
    return found


def _measured(one: Process, other: Process, control: str) -> Iterator[Fact]:
    if one.steps.operators.length and other.steps.operators.length:
        yield from _first_parting(one.steps.operators, other.steps.operators)
    ours, theirs = one.steps.first_gradient, other.steps.first_gradient
    if ours and theirs and abs(ours / theirs - 1) > _NOTABLE:
        yield ("first gradient", ours / theirs, control)
    buffers = one.weights.buffers.items() ^ other.weights.buffers.items()
    if buffers and one.weights.total and other.weights.total:
        learned = {*one.weights.learned_buffers, *other.weights.learned_buffers}
        if names := sorted({name.partition("[")[0] for name, _ in buffers if name not in learned}):
            yield ("buffers", names)
    if one.scoring.elements and other.scoring.elements:
        functions = [dict.fromkeys(each.scoring.functions, "1") for each in (one, other)]
        only = [
            [name for name in functions[side] if name not in functions[1 - side]] for side in (0, 1)
        ]
        if any(only):
            yield ("functions", *only)
        tokens = (one.scoring.tokens, other.scoring.tokens)
        if any(tokens) and (tokens[0] != tokens[1] or not one.updates):
            yield ("tokens", *tokens)


def _first_parting(one: Series, other: Series) -> Iterator[Fact]:
    for update in sorted({*one.notes, *other.notes}):
        ours, theirs = one.note_at(update), other.note_at(update)
        if ours and theirs and ours != theirs and update <= min(one.length, other.length):
            for fact in _operators(ours, theirs):
                yield ("from update", update, fact) if update > 2 else fact
            return


def _operators(one: Mapping[str, str], other: Mapping[str, str]) -> Iterator[Fact]:
    """Counts are totals. An operator that both run as often is told by its settings."""
    kinds: defaultdict[str, tuple[Counter[str], Counter[str]]]
    kinds = defaultdict(lambda: (Counter(), Counter()))
    for side, note in enumerate((one, other)):
        for kind, count in note.items():
            kinds[kind.partition(" ")[0]][side][kind] = int(count)
    only: tuple[dict[str, int], dict[str, int]] = ({}, {})
    recounted, settings = {}, []
    for name, (ours, theirs) in sorted(kinds.items()):
        if not ours or not theirs:
            both = ours or theirs
            telling = len(both) == 1 and (name == "dropout" or " by=" in min(both))
            only[not ours][min(both) if telling else name] = both.total()
        elif ours.total() != theirs.total():
            recounted[name] = (ours.total(), theirs.total())
        elif ours != theirs:
            words = (min(extra).split(" ")[1:] for extra in (ours - theirs, theirs - ours))
            notes = [dict(word.partition("=")[::2] for word in each) for each in words]
            settings.append(("operator", name, notes))
    if any(only):
        yield ("operators", *only)
    if recounted:
        yield ("operator counts", recounted)
    yield from settings
