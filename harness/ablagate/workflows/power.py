"""`power`: the chance of each outcome, from a pilot, before anything is registered."""

from __future__ import annotations

import bisect
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from ablagate.errors import InputError
from ablagate.evidence import store
from ablagate.evidence.results import Results
from ablagate.judging import estimates
from ablagate.judging.forecast import WANTED, PowerReport, Scenario, Size
from ablagate.judging.frames import Frames
from ablagate.judging.gates import RANK
from ablagate.judging.pilot import Pilot
from ablagate.judging.reader import Reader
from ablagate.judging.selection import Selector
from ablagate.judging.trouble import Trouble
from ablagate.study import PathLike, load
from ablagate.study.plan import Study
from ablagate.study.words import first_few
from ablagate.workflows.judge import read_results
from ablagate.workflows.simulation import Simulation

_SEEDS = (*range(1, 21), 25, 30, 40, 50, 70, 100)
_ITEMS = tuple(
    n * 10**power for power in range(6) for n in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
)
_MAX_PLANNED_SEEDS = 200
_Rung = TypeVar("_Rung")


def power(
    study: PathLike,
    pilot: object,
    *,
    seeds: int | None = None,
    items: int | None = None,
    effect: float | None = None,
) -> PowerReport:
    """`pilot` is a table, as for `judge`, or a verdict's folder. Its seeds may be any.

    The planned size is the study's seeds and the pilot's items, unless `seeds` or `items` say
    otherwise. `effect` adds a scenario of your own.
    """
    plan = load(study)
    results = _read(_for_pilot(plan), pilot)
    with np.errstate(all="ignore"):
        model, notes = _model(plan, results)
        if seeds is None:
            seeds = max(len(plan.arms[name].seeds) for gate in plan.gates for name in gate.arms)
            runs = any(arm.run or arm.command for arm in plan.arms.values())
            seeds = seeds if seeds > 1 or runs or plan.document.get("seeds") else model.seeds
        if not 1 <= seeds <= _MAX_PLANNED_SEEDS or (items is not None and not 2 <= items <= 10**9):
            raise InputError(f"Plan for 1 to {_MAX_PLANNED_SEEDS:,} seeds, and 2 items or more.")
        if effect is not None and not (math.isfinite(effect) and model.primary):
            raise InputError("`effect` needs a finite number, and a gate with one threshold.")
        planned = Size(seeds, model.items and (items or model.items))
        return _Planner(plan, model, planned).report(effect, (*results.notes, *notes))


def _for_pilot(study: Study) -> Study:
    """The pilot brings its own seeds. A median's spread is modelled as a mean's."""
    arms = {
        name: replace(
            arm, seeds=(0,), role="reference" if len(arm.seeds) < len(study.seeds) else arm.role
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
    arms = {
        name: replace(arm, seeds=tuple(sorted({k.seed for k in evidence if k.arm == name})) or (0,))
        for name, arm in study.arms.items()
    }
    return Results(replace(study, arms=arms), evidence, ())


def _model(study: Study, results: Results) -> tuple[Pilot, list[str]]:
    present = {key.arm for key in results.evidence}
    gates = [gate for gate in study.gates if present.issuperset(gate.arms)]
    if not gates:
        missing = first_few(name for name in study.gates[0].arms if name not in present)
        raise InputError(f"The pilot has no results for {missing}.")
    try:
        model = Pilot(Selector(Reader(Frames(results.study, results.evidence))), gates)
    except (Trouble, OverflowError) as trouble:
        raise InputError(f"The pilot cannot be used. {trouble}") from None
    if model.seeds == 1 and model.items is None:
        raise InputError(
            "The pilot has one value for each arm, so it cannot show how results vary.",
            fix="Bring two seeds or more, or a row for each item.",
        )
    notes = []
    if left_out := [gate.name for gate in study.gates if gate not in gates]:
        notes.append(
            f"The pilot lacks arms of {first_few(left_out)}, so the chances leave those out."
        )
    if model.seeds == 1:
        notes.append("The pilot has one seed, so seeds are taken not to matter. They usually do.")
    elif model.seeds < 5:
        notes.append(f"{model.seeds} seeds give only a rough idea of how much seeds vary.")
    if any(metric.seeds == "median" for metric in study.metrics.values()):
        notes.append("Medians are treated as means. Their bounds are wider, so plan more seeds.")
    return model, notes


class _Planner:
    def __init__(self, study: Study, pilot: Pilot, planned: Size):
        self.study, self.pilot, self.planned = study, pilot, planned
        self.simulate = lru_cache(maxsize=8)(self._simulate)

    def report(self, effect: float | None, notes: tuple[str, ...]) -> PowerReport:
        pilot, primary = self.pilot, self.pilot.primary
        report = PowerReport(
            self.study.name,
            Size(pilot.seeds, pilot.items),
            self.planned,
            gate=None,
            require=None,
            threshold=None,
            percent=False,
            difference=False,
            scenarios=(),
            detectable=None,
            notes=notes,
        )
        if primary is None:
            return replace(report, scenarios=(self._scenario("as in the pilot", None, True),))
        condition = primary.groups[0][0]
        threshold, none = float(condition.threshold), primary.no_effect()
        way = 1 if 1 in condition.signs else -1
        sought = none is not None and way * (threshold - none) > 0
        step = way * (abs(threshold - none) / 2 if none is not None and sought else self._step())
        effects = {} if none is None else {none: "no effect"}
        effects.setdefault(threshold, "at the threshold")
        for steps in (1, 2, 4):
            effects.setdefault(float(f"{threshold + steps * step:.12g}"), "beyond it")
        named = [*effects.items(), (pilot.effect, "as in the pilot")]
        named += [] if effect is None else [(effect, "as you asked")]
        return replace(
            report,
            gate=primary.gate.name,
            require=str(primary.gate.claim),
            threshold=threshold,
            percent=primary.claims.is_share(primary.codes[0]),
            difference=none == 0,
            scenarios=tuple(self._scenario(n, at, way * (at - threshold) > 0) for at, n in named),
            detectable=self._detectable(threshold, way * self._step()),
        )

    def _simulate(self, size: Size) -> Simulation:
        more = size.items / self.pilot.items if size.items and self.pilot.items else 1
        return Simulation(self.study, self.pilot, size.seeds, more, self.planned.seeds)

    def _step(self) -> float:
        """A round number near the effect's standard error in the pilot."""
        assert self.pilot.primary is not None
        branch = self.pilot.branches.get(estimates.active(self.pilot.primary.groups[0][0].quantity))
        error = branch.standard_error if branch else 0
        return float(f"{1.5 * error or 0.01:.1g}")

    def _scenario(self, name: str, effect: float | None, worthy: bool) -> Scenario:
        shift = 0 if effect is None else effect - self.pilot.effect
        study, gates = self.simulate(self.planned).outcomes(shift)
        return Scenario(
            name,
            effect,
            advance=float(np.mean(study == RANK["pass"])),
            inconclusive=float(np.mean(study == RANK["inconclusive"])),
            close=float(np.mean(study == RANK["miss"])),
            gates={gate: float(np.mean(ranks == RANK["pass"])) for gate, ranks in gates.items()},
            needed=tuple(dict.fromkeys(self._needed(shift))) if worthy else None,
        )

    def _needed(self, shift: float) -> Iterator[Size]:
        def enough(size: Size) -> bool:
            return self.simulate(size).advances(shift) >= WANTED

        seeds, items = self.planned.seeds, self.planned.items
        gates = [each.gate for each in self.pilot.gates]
        counts = _SEEDS[any(gate.confidence and not gate.over for gate in gates) :]
        if self.pilot.seeds == 1 or any("seed" in gate.each for gate in gates):
            counts = (seeds,)  # More seeds are of unknown use, or would change what a gate asks.
        ladders = [[Size(count, items) for count in counts]] if counts[1:] else []
        ladders += [[Size(seeds, count) for count in _ITEMS]] if items else []
        found = [size for ladder in ladders if (size := _first(ladder, enough))]
        yield from found
        if items and not found:
            both = [Size(count, round(items * count / seeds)) for count in counts if count > seeds]
            yield from filter(None, [_first(both, enough)])

    def _detectable(self, threshold: float, step: float) -> float | None:
        """A cap can fail again as the effect grows, so this walks out and does not bisect."""
        simulation = self.simulate(self.planned)
        effects = [threshold + step * (1.03**n - 1) for n in range(250)]

        def enough(effect: float) -> bool:
            return simulation.advances(effect - self.pilot.effect) >= WANTED

        found = (_first(effects[start : start + 10], enough) for start in range(0, 250, 10))
        return next((effect for effect in found if effect is not None), None)


def _first(ladder: Sequence[_Rung], enough: Callable[[_Rung], bool]) -> _Rung | None:
    """The first rung that is enough, where each after it is too."""
    if not ladder or not enough(ladder[-1]):
        return None
    return ladder[bisect.bisect_left(ladder, True, hi=len(ladder) - 1, key=enough)]
