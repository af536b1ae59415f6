"""`power`: the chance of each outcome, from a pilot, before anything is registered."""

import json
import math
import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from urllib.parse import quote

import numpy as np

from ablagate.errors import InputError
from ablagate.evidence import store
from ablagate.evidence.records import Evidence
from ablagate.importers.trials import Results
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.frames import Frames
from ablagate.judging.data.reader import Reader
from ablagate.judging.data.selection import Selector
from ablagate.judging.stats.looks import with_levels
from ablagate.power.forecast import PowerReport, Size
from ablagate.power.model import Pilot
from ablagate.power.planner import Planner
from ablagate.report.words import labelled
from ablagate.runtime.job import CACHE
from ablagate.study import PathLike
from ablagate.study.plan import Study
from ablagate.study.words import first_few
from ablagate.workflows.judge import read_results
from ablagate.workflows.project import Project

SETTINGS = "settings.json"
"""Beside a pilot's evidence, and written last."""
_MAX_PLANNED_SEEDS = 200


def power(
    study: PathLike,
    pilot: object = None,
    *,
    seeds: int | None = None,
    items: int | None = None,
    effect: float | None = None,
) -> PowerReport:
    """`pilot` is a table, as for `judge`, or a verdict's folder; by default, the latest pilot.

    The planned size is the study's seeds and the pilot's items, unless `seeds` or `items` say
    otherwise. `effect` adds a scenario of your own.
    """
    plan = Project.of(study, refs="recorded").study
    remarks = []
    if pilot is None:
        if not (settings := (pilot := latest_pilot(plan)) / SETTINGS).is_file():
            fix = f"Run `ablagate pilot {os.fspath(study)}`, or name a table with --pilot."
            raise InputError(f"This machine has no pilot of `{plan.mechanism}`.", fix=fix)
        if changed := json.loads(settings.read_bytes()):
            remarks.append(f"The pilot had {labelled(changed)}, so its noise and time may mislead.")
    results = _read(_for_pilot(plan), pilot)
    with np.errstate(all="ignore"):
        model, notes = _model(plan, results)
        arms = [plan.arms[name] for gate in plan.gates for name in gate.arms]
        own = any(
            arm.run or arm.command or not arm.sequential for arm in arms
        ) or plan.document.get("seeds")
        if seeds is None:
            seeds = max(len(arm.seeds) for arm in arms) if own else model.seeds
        ranged = own and plan.looks and plan.looks.min < seeds and any(a.sequential for a in arms)
        if not 1 <= seeds <= _MAX_PLANNED_SEEDS or (items is not None and not 2 <= items <= 10**9):
            raise InputError(f"Plan for 1 to {_MAX_PLANNED_SEEDS:,} seeds, and 2 items or more.")
        if effect is not None and not (math.isfinite(effect) and model.primary):
            raise InputError("`effect` needs a finite number, and a gate with one threshold.")
        planned = Size(
            seeds,
            model.items and (items or model.items),
            plan.looks.min if plan.looks and ranged else None,
        )
        cost = partial(_seconds, plan, results.evidence)
        return Planner(plan, model, planned, cost).report(
            effect, (*results.notes, *remarks, *notes)
        )


def latest_pilot(study: Study) -> Path:
    """The folder for its evidence, which stays out of the ledger."""
    assert study.root
    return study.root / CACHE / "pilots" / quote(study.mechanism, safe="")


def _seconds(study: Study, pilot: Evidence, seeds: float) -> float | None:
    """The time that the gates' trials take at so many seeds, going by the pilot's."""
    times = defaultdict(list)
    for key, trial in pilot.items():
        if (seconds := trial.seconds) is not None:
            times[key.arm].append(seconds)
    points = {(key.arm, key.point) for key in study.trials_for(study.gates)}
    if not all(times[name] for name, _ in points):
        return None
    return sum(
        fmean(times[name]) * (seeds if study.arms[name].seeds[1:] else 1) for name, _ in points
    )


def _for_pilot(study: Study) -> Study:
    """The pilot brings its own seeds. A median's spread is modelled as a mean's."""
    arms = {
        name: replace(
            arm,
            seeds=(0,),
            sequential=False,
            role="reference" if len(arm.seeds) < len(study.seeds) else arm.role,
        )
        for name, arm in study.arms.items()
    }
    metrics = {name: replace(metric, seeds="mean") for name, metric in study.metrics.items()}
    return replace(study, arms=arms, metrics=metrics, document={})


def _read(study: Study, pilot: object) -> Results:
    """A verdict's evidence is not verified here: a forecast is signed by nobody."""
    if not (isinstance(pilot, str | os.PathLike) and Path(pilot, store.INDEX).is_file()):
        return read_results(study, pilot)
    files = (Path(pilot, store.INDEX), *Path(pilot).glob("*.parquet"))
    evidence = store.load({file.name: file.read_bytes() for file in files if file.is_file()})
    tuning = study.tune.seeds if study.tune else ()
    evidence = {key: trial for key, trial in evidence.items() if key.seed not in tuning}
    seeds = {name: sorted({key.seed for key in evidence if key.arm == name}) for name in study.arms}
    # An arm that stopped before the rest is of a claim or a stage that was decided.
    stopped = {name for name in seeds if 1 < len(seeds[name]) < max(map(len, seeds.values()))}
    evidence = {key: trial for key, trial in evidence.items() if key.arm not in stopped}
    arms = {name: replace(arm, seeds=(*(seeds[name] or [0]),)) for name, arm in study.arms.items()}
    return Results(replace(study, arms=arms), evidence, ())


def _model(study: Study, results: Results) -> tuple[Pilot, list[str]]:
    present = {key.arm for key in results.evidence}
    gates = [gate for gate in study.gates if present.issuperset(gate.arms)]
    if not gates:
        missing = first_few(name for name in study.gates[0].arms if name not in present)
        raise InputError(f"The pilot has no results for {missing}.")
    try:
        arms = {
            n: replace(a, sequential=study.arms[n].sequential)
            for n, a in results.study.arms.items()
        }
        as_judged = with_levels(replace(results.study, arms=arms))
        model = Pilot(Selector(Reader(Frames(as_judged, results.evidence))), gates)
    except (EvidenceError, OverflowError) as error:
        raise InputError(f"The pilot cannot be used. {error}") from None
    if model.seeds == 1 and model.items is None:
        raise InputError(
            "The pilot has one value for each arm, so it cannot show how results vary.",
            fix="Bring two seeds or more, or a row for each item.",
        )
    for each in (each for each in model.gates if each.gate.confidence and model.seeds > 1):
        noises = [model.branches[leaf].noise for group in each.leaves() for leaf in group]
        if noises and all(math.isinf(noise.margin(1, 0.05)) for noise in noises):
            message = f"The pilot shows no spread in {each.gate.name}, so nothing can be forecast."
            raise InputError(message, fix="See that the script uses its seed.")
    notes = []
    if left_out := [gate.name for gate in study.gates if gate not in gates]:
        notes.append(
            f"The pilot lacks arms of {first_few(left_out)}, so the chances leave those out."
        )
    if study.claims and model.primary:
        notes.append(f"The chances are for the claim of {model.primary.gate.name} alone.")
    if model.seeds == 1:
        notes.append("The pilot has one seed, so seeds are taken not to matter. They usually do.")
    elif model.seeds < 5:
        notes.append(f"{model.seeds} seeds give only a rough idea of how much seeds vary.")
    if any(metric.seeds == "median" for metric in study.metrics.values()):
        notes.append("Medians are treated as means. Their bounds are wider, so plan more seeds.")
    return model, notes
