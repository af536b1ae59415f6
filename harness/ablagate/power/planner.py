"""The scenarios of a forecast, and the sizes that would be enough for each."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from ablagate.judging.data import estimates
from ablagate.judging.gates import RANK
from ablagate.power.forecast import WANTED, PowerReport, Scenario, Size
from ablagate.power.model import Pilot
from ablagate.power.simulation import Draws, Simulation
from ablagate.study.plan import Study

_SEEDS = (*range(1, 21), 25, 30, 40, 50, 70, 100)
_ITEMS = tuple(
    n * 10**power for power in range(6) for n in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
)
_Rung = TypeVar("_Rung")


class Planner:
    def __init__(
        self, study: Study, pilot: Pilot, planned: Size, cost: Callable[[float], float | None]
    ):
        """`cost` gives the seconds that so many seeds take."""
        self.cost = cost
        self.study, self.pilot, self.planned = study, pilot, planned
        self._draws = Draws(pilot)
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
        if worthwhile := primary.gate.worthwhile:
            step = way * float(worthwhile.value)
        for steps in (1, 2, 4):
            name = "worthwhile" if worthwhile and steps == 1 else "beyond it"
            effects.setdefault(float(f"{threshold + steps * step:.12g}"), name)
        named = [*effects.items(), (pilot.effect, "as in the pilot")]
        named += [] if effect is None else [(effect, "as you asked")]
        scenarios: list[Scenario] = []
        for at, name in named:
            if name != "beyond it" or not scenarios or scenarios[-1].advance < 0.95:
                scenarios.append(self._scenario(name, at, way * (at - threshold) > 0))
        return replace(
            report,
            gate=primary.gate.name,
            require=str(primary.gate.claim),
            threshold=threshold,
            percent=primary.claims.is_share(primary.codes[0]),
            difference=none == 0,
            scenarios=tuple(scenarios),
            detectable=self._detectable(threshold, way * self._step()),
        )

    def _simulate(self, size: Size) -> Simulation:
        more = size.items / self.pilot.items if size.items and self.pilot.items else 1
        return Simulation(self.study, self.pilot, self._draws, size, more, self.planned.seeds)

    def _step(self) -> float:
        """A round number near the effect's standard error in the pilot."""
        assert self.pilot.primary is not None
        branch = self.pilot.branches.get(estimates.active(self.pilot.primary.groups[0][0].quantity))
        error = branch.standard_error if branch else 0
        return float(f"{1.5 * error or 0.01:.1g}")

    def _scenario(self, name: str, effect: float | None, worthy: bool) -> Scenario:
        shift = 0 if effect is None else effect - self.pilot.effect
        study, gates, seeds = self.simulate(self.planned).outcomes(shift)
        return Scenario(
            name,
            effect,
            advance=float(np.mean(study == RANK["pass"])),
            inconclusive=float(np.mean(study == RANK["inconclusive"])),
            close=float(np.mean(study == RANK["miss"])),
            gates={gate: float(np.mean(ranks == RANK["pass"])) for gate, ranks in gates.items()},
            seeds=float(seeds.mean()),
            seconds=self.cost(float(seeds.mean())),
            needed=tuple(dict.fromkeys(self._needed(shift))) if worthy else None,
        )

    def _needed(self, shift: float) -> Iterator[Size]:
        def enough(size: Size) -> bool:
            return self.simulate(size).advances(shift) >= WANTED

        seeds, items = self.planned.seeds, self.planned.items
        gates = [each.gate for each in self.pilot.gates]
        counts = _SEEDS[any(gate.confidence and not gate.over for gate in gates) :]
        counts = tuple(count for count in counts if count >= (self.planned.fewest or 0))
        if self.pilot.seeds == 1 or any("seed" in gate.each for gate in gates):
            counts = (seeds,)  # More seeds are of unknown use, or would change what a gate asks.
        ladders = [[replace(self.planned, seeds=count) for count in counts]] if counts[1:] else []
        ladders += [[replace(self.planned, items=count) for count in _ITEMS]] if items else []
        found = [size for ladder in ladders if (size := _first(ladder, enough))]
        yield from found
        if items and not found:
            both = [
                replace(self.planned, seeds=n, items=round(items * n / seeds))
                for n in counts
                if n > seeds
            ]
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
