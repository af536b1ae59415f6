"""A study as its pilot runs it: on seeds of its own, and with other settings if asked."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ablagate.errors import InputError
from ablagate.study.contrast import flattened
from ablagate.study.language.expression import Binary, Claim, Expression, Term
from ablagate.study.loading.document import choices
from ablagate.study.plan import Arm, Gate, Stage, Study, Where, unused_seeds, with_settings

FIRST_SEED = 900_000
SEEDS = 3


def as_pilot(study: Study, seeds: int | None, settings: Mapping[str, Any]) -> Study:
    """A seed that a `where` names becomes the pilot's seed in the same place."""
    filters = [gate.where for gate in study.every_gate] + [m.where for m in study.metrics.values()]
    filters += [arm.select.where for arm in study.arms.values() if arm.select]
    counts = any(gate.at_least and "seed" in gate.each for gate in study.every_gate)
    if seeds is None:
        seeds = len(study.seeds) if counts or any("seed" in each for each in filters) else SEEDS
    own = unused_seeds(study.arms, FIRST_SEED, seeds)
    places: dict[Any, int] = dict(zip(study.seeds, own, strict=False))

    def moved(item: Any) -> Any:
        where: Where = item.where
        named = {"seed": tuple(places.get(s, s) for s in where["seed"])} if "seed" in where else {}
        return replace(item, where={**where, **named})

    arms = {
        name: replace(
            arm,
            seeds=own if arm.seeds[1:] or arm.seeds == study.seeds else own[:1],
            sequential=False,
            select=arm.select and moved(arm.select),
        )
        for name, arm in _with_settings(study, settings).items()
    }
    return replace(
        study,
        seeds=own,
        looks=None,
        arms=arms,
        metrics={name: moved(metric) for name, metric in study.metrics.items()},
        stages=tuple(Stage(each.name, tuple(map(moved, each.gates))) for each in study.stages),
        validity=tuple(map(moved, study.validity)),
        diagnostics=tuple(map(moved, study.diagnostics)),
    )


def with_values(study: Study, read: Iterable[Term]) -> Study:
    """For a study without gates: each term, less the first control's where there is one."""
    read = list(read)
    gates = []
    for term in read:
        controls = (t for t in read if t.name == term.name and study.arms[t.arm].role == "control")
        control = next(controls, None)
        value: Expression = term if control is None else Binary("-", term, control)
        if term != control or all(t.arm == term.arm for t in read if t.name == term.name):
            gates.append(Gate(str(term), Claim((term if term == control else value,), ())))
    return replace(study, stages=(Stage(None, tuple(gates)),))


def _with_settings(study: Study, settings: Mapping[str, Any]) -> dict[str, Arm]:
    """A bare key is one that the arms share, so that no setting can undo what sets them apart."""
    arms = dict(study.arms)
    configs = {name: dict(flattened(arm.config)) for name, arm in arms.items()}
    shared = dict(flattened(study.document.get("config") or {}))
    known = {key: (key, [n for n in arms if configs[n].get(key) == shared[key]]) for key in shared}
    known |= {f"{name}.{key}": (key, [name]) for name in arms for key in configs[name]}
    for setting, value in settings.items():
        if setting not in known:
            message = f"`{setting}` is neither in the shared config, nor an `ARM.KEY`."
            raise InputError(message, fix=choices(setting, known, "settings"))
        key, names = known[setting]
        for name in names:
            arms[name] = replace(arms[name], config=with_settings(arms[name].config, {key: value}))
    return arms
