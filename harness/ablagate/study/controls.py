"""The studies that `match` and `tune` stand for, before and after they have chosen."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from ablagate.study.contrast import flattened
from ablagate.study.language.expression import Claim, Term
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Arm, Gate, Match, Stage, Study, TrialKey, with_settings
from ablagate.study.reads import lineage

MATCH_TOLERANCE = Fraction(1, 100)
HELD = {"parameters": ("parameters", "trained"), "flops": ("flops",)}
"""The checks that enforce each quantity."""


def multiples(match: Match) -> range:
    """Which multiples of `match.multiple` lie `within` its ends."""
    low, high = (Fraction(str(end)) / Fraction(str(match.multiple)) for end in match.within)
    return range(math.ceil(low), math.floor(high) + 1)


def sizes(match: Match) -> list[int | float]:
    step = Fraction(str(match.multiple))
    values = (step * n for n in multiples(match))
    return [int(value) if step.denominator == 1 else float(value) for value in values]


def match_tolerance(study: Study, name: str, match: Match) -> Fraction:
    groups = (group for group in study.parity if {name, match.target} <= {*group.arms})
    return next(
        (g.tolerance[match.quantity] for g in groups if match.quantity in g.tolerance),
        MATCH_TOLERANCE,
    )


def with_config(study: Study, values: Mapping[str, Mapping[str, Any]]) -> Study:
    """Each arm's `values` also reach the arms that are `from` it, unless those set their own."""
    arms = dict(study.arms)
    for name, arm in study.arms.items():
        origin = study.arms[lineage(study, name)[-1]]
        ours, theirs = dict(flattened(arm.config)), dict(flattened(origin.config))
        own = values.get(origin.name, {})
        inherited = {key: value for key, value in own.items() if ours.get(key) == theirs.get(key)}
        arms[name] = replace(arm, config=with_settings(arm.config, inherited))
    return replace(study, arms=arms)


def sized(study: Study) -> Study:
    """With the sizes that were found. Such an arm is held to its target's amount, and no shape."""
    found = {name: arm.match for name, arm in study.arms.items() if arm.match and arm.match.found}
    if not found:
        return study
    parity = study.parity
    for name, match in found.items():
        parity = tuple(each for g in parity for each in _split(study, g, name, match))
    values = {name: {match.by: match.found[0]} for name, match in found.items() if match.found}
    return replace(with_config(study, values), parity=parity)


def _split(study: Study, group: ParityGroup, name: str, match: Match) -> Iterator[ParityGroup]:
    if not {name, match.target} <= {*group.arms}:
        yield group
        return
    if group.arms[2:]:
        yield replace(group, arms=tuple(arm for arm in group.arms if arm != name))
    tolerance = dict.fromkeys(HELD[match.quantity], match_tolerance(study, name, match))
    yield replace(
        group,
        arms=tuple(arm for arm in group.arms if arm in (name, match.target)),
        tolerance={**tolerance, **group.tolerance},
        waive={"architecture": f"{name} is matched in {match.quantity}", **group.waive},
    )


def builds_on_tuned(arms: Mapping[str, Arm], arm: Arm) -> bool:
    earlier = (arms[name] for name in filter(None, (arm.parent, *arm.needs)))
    return any(each.matched_by_default or builds_on_tuned(arms, each) for each in earlier)


def tuning(study: Study) -> Study:
    """The grid as a study of its own, whose gates are the score at each point."""
    assert study.tune
    tune, used = study.tune, {key.arm for key in study.trials_for(study.every_gate)}
    arms = {
        name: replace(arm, seeds=tune.seeds, sequential=False) if arm.seeds[1:] else arm
        for name, arm in study.arms.items()
        if not builds_on_tuned(study.arms, arm)
    }
    tuned = [arm for arm in arms.values() if arm.matched_by_default and arm.name in used]
    groups = (replace(g, arms=tuple(filter(arms.__contains__, g.arms))) for g in study.parity)
    tuned = [replace(arm, sweep=tune.grid, seeds=tune.seeds, select=None) for arm in tuned]
    scores = (Term(arm.name, tune.select.metric, point) for arm in tuned for point in arm.points)
    gates = tuple(Gate(str(term), Claim((term,), ()), where=tune.select.where) for term in scores)
    return replace(
        study,
        arms=arms | {arm.name: arm for arm in tuned},
        parity=tuple(group for group in groups if group.arms),
        stages=(Stage(None, gates),),
        validity=(),
        diagnostics=(),
        claims=False,
        looks=None,
        tune=None,
    )


def first_phase(study: Study) -> Study:
    """What a run begins with, and so what its preflight looks at."""
    return tuning(sized(study)) if study.tune else sized(study)


def every_trial(study: Study) -> tuple[TrialKey, ...]:
    """All that a verdict may hold: the grid's trials, then the study's own."""
    grid = tuning(study) if study.tune else study
    return tuple(
        dict.fromkeys((*grid.trials_for(grid.every_gate), *study.trials_for(study.every_gate)))
    )
