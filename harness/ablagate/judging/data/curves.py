"""One number from each run's curve.

- Points count in the order of their steps. Of a repeated step, the value written last stands.
- A value that gains from being looked for more often is read only at the steps that every compared
  run logged, for as long as it lasted. Nothing is interpolated. Runs that keep no schedule, since
  their points are episodes or have no steps, are read whole.
- A NaN among the points that are read is an error. One elsewhere is a fact for the report.
- A run that never reaches a target counts as the last step of any compared run. Where
  half an arm's runs do, its value is only a lower limit, and decides nothing by being low.
"""

import math
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ablagate.evidence.arrays import Array, to_numpy
from ablagate.evidence.curves import curve
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.findings import Fact
from ablagate.study.curves import CurveValue
from ablagate.study.language.expression import terms
from ablagate.study.plan import Study, TrialKey
from ablagate.study.reads import base_terms
from ablagate.study.words import first_few

MAX_STORED = 2_000
"""Points of one curve that a verdict keeps, where its exact values can be kept in their place."""
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NEVER = math.inf


@dataclass(frozen=True, eq=False)
class _Run:
    steps: Array
    values: Array
    stepped: bool
    """False if its steps are only positions."""
    counts: Mapping[str, float]
    """Of its `points`, of those that are `not finite`, and of the steps that were `repeated`."""
    condensed: bool


@dataclass(frozen=True, eq=False)
class _Span:
    """Where some runs can be compared."""

    steps: Array | None
    """None if each is read whole."""
    first: float
    last: float
    """The stretch that all of them cover."""
    horizon: float


class Curves:
    """The curves of one body of evidence, each put in order once."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._runs: dict[tuple[TrialKey, str], _Run] = {}

    def run(self, key: TrialKey, name: str) -> _Run:
        if (key, name) not in self._runs:
            self._runs[key, name] = _ordered(self.evidence[key], name)
        return self._runs[key, name]

    def series(self, study: Study, keys: Sequence[TrialKey], name: str) -> "Series | None":
        """What `name` takes from the curves of `keys`. None if it is no curve, nor made of one."""
        trials = [self.evidence[key] for key in keys]
        if name in study.metrics and (spec := study.metrics[name].curve):
            for key, trial in zip(keys, trials, strict=True):
                if spec.curve not in trial.curves:
                    has = first_few(sorted(trial.curves), 12)
                    fix = "Use `t.track`, or name the `step` in `results` or `table`."
                    raise EvidenceError(
                        f"{key} has no curve `{spec.curve}`. {f'It has: {has}.' if has else fix}"
                    )
            return Series(self, study, keys, name, spec)
        if not any(name in trial.curves and name not in trial.logs for trial in trials):
            return None
        has_all = all(name in trial.curves or name in trial.logs for trial in trials)
        of_items = any(trial.items and name in trial.items.column_names for trial in trials)
        bare = has_all and not of_items
        return Series(self, study, keys, name, CurveValue(name, "last")) if bare else None


@dataclass(eq=False)
class Series:
    """One curve metric, or a curve's bare name, for the runs of one arm."""

    curves: Curves
    study: Study
    keys: Sequence[TrialKey]
    name: str
    spec: CurveValue

    def value(self, key: TrialKey) -> float:
        taken = self._taken[key]
        return self._span.horizon if self.spec.reach and taken == _NEVER else taken

    def mostly_unreached(self, seeds: Collection[int]) -> bool:
        """Whether half of these runs or more never reached the target."""
        never = sum(key.seed in seeds and taken == _NEVER for key, taken in self._taken.items())
        return bool(self.spec.reach) and 2 * never >= len(seeds)

    @cached_property
    def grain(self) -> float:
        """How far apart the steps that `reach` finds must lie. 0 if it found none, or the runs
        are copies of each other."""
        runs = self._own.values()
        if not self.spec.reach or {*self._taken.values()} == {_NEVER}:
            return 0
        gaps = ((run.steps[-1] - run.steps[0]) / max(run.counts["points"] - 1, 1) for run in runs)
        return float(max(gaps)) if len({run.values[-1] for run in runs}) > 1 else 0

    def refuse_mean(self, metric: str) -> None:
        """`{mean: x}` would read as the mean along the curve, and be its last point."""
        most = max(run.counts["points"] for run in self._own.values())
        if most > 1 and self.name == self.spec.curve:
            raise EvidenceError(
                f"`{self.name}` is a curve of {most:,.0f} points, and `mean` is for items. Write "
                f"`{metric}: {{curve: {self.name}, take: mean}}`, or `take: last`."
            )

    def facts(self) -> Iterator[Fact]:
        """For `report.curves`. A count or a step that varies comes as its least and greatest."""
        spec, runs, arm = self.spec, self._own.values(), self.keys[0].arm
        term = f"{arm}.{self.name}"
        counts = [run.counts["points"] for run in runs]
        if spec.take == "last" and max(counts) > 1:
            ends = _range([run.steps[-1] for run in runs if run.stepped])
            yield "curve", "last", term, spec.window, _range(counts), ends
        if spec.take in ("min", "max"):
            yield "curve", spec.take, term, _range(counts)
        if _needs_span(spec) and not any(run.condensed for run in runs):
            read = [len(_read(spec, run, self._span)[0]) for run in runs]
            if read != counts:
                yield "curve", "shared", term, _range(read), _range(counts)
            elif self._span.steps is None:
                yield "curve", "whole", term, _range(counts)
        if spec.reach and (never := [*self._taken.values()].count(_NEVER)):
            target = f"{spec.curve} {spec.reach}"
            yield "curve", "unreached", arm, never, len(runs), target, self._span.horizon
        for kind in ("repeated", "not finite"):
            if count := sum(run.counts[kind] for run in runs):
                yield "curve", kind, f"{arm}.{spec.curve}", count

    @cached_property
    def _own(self) -> dict[TrialKey, _Run]:
        return self._runs(self.keys)

    @cached_property
    def _taken(self) -> dict[TrialKey, float]:
        taken = {}
        for key in self.keys:
            logs = self.curves.evidence[key].logs
            if self.name not in self.study.metrics and self.name in logs:
                taken[key] = logs[self.name]
            elif not (run := self._own[key]).condensed:
                span = self._span if _needs_span(self.spec) else None
                taken[key] = _take(key, self.spec, run, span)
            elif str(self.spec) in logs:
                taken[key] = logs[str(self.spec)]
            else:
                raise self._not_kept(key)
        return taken

    @cached_property
    def _span(self) -> _Span:
        """The arms that first decide on the metric fix it, so a later one changes no outcome."""
        study, arm = self.study, self.keys[0].arm
        sections = [study.gates] if study.claims else [stage.gates for stage in study.stages]
        read = (
            {
                term.arm: None
                for gate in gates
                for term in terms(gate.claim)
                if any(base.name == self.name for base in base_terms(study, term))
            }
            for gates in (*sections, study.validity, study.diagnostics)
        )
        first = next(filter(None, read), {arm: None})
        peers, everyone = (
            self._runs(
                [
                    TrialKey(name, point, seed)
                    for name in names
                    for point in study.arms[name].points
                    for seed in study.arms[name].seeds
                ]
            )
            for names in (first, first | {arm: None})
        )
        if kept := [key for key, run in everyone.items() if run.condensed]:
            if len(kept) < len(everyone):
                raise self._not_kept(kept[0])
            return _Span(None, 0, 0, max(run.steps[-1] for run in (peers or everyone).values()))
        span = _span(self.spec, everyone)
        if peers and len(peers) < len(everyone):
            theirs = _span(self.spec, peers)
            fewer = (
                len(_read(self.spec, run, span)[0]) != len(_read(self.spec, run, theirs)[0])
                for run in peers.values()
            )
            if any(fewer) or (self.spec.reach and span.horizon != theirs.horizon):
                raise EvidenceError(
                    f"`{self.name}` is read at the steps of {first_few(first)}, and {arm} logged "
                    f"`{self.spec.curve}` at others. Give that comparison a metric of its own."
                )
        return span

    def _runs(self, keys: Sequence[TrialKey]) -> dict[TrialKey, _Run]:
        evidence, name = self.curves.evidence, self.spec.curve
        there = (key for key in keys if key in evidence and name in evidence[key].curves)
        return {key: self.curves.run(key, name) for key in there}

    def _not_kept(self, key: TrialKey) -> EvidenceError:
        return EvidenceError(
            f"{key}: its verdict keeps only a sample of `{self.spec.curve}`, and the values that "
            f"its study took. `{self.name}` needs the whole curve."
        )


def condensed(study: Study, evidence: Evidence) -> Evidence:
    """Each long curve as a sample, with the study's exact values from it among the logged ones.

    A curve stays whole where a value depends on which runs it is compared with.
    """
    curves, result = Curves(evidence), dict(evidence)
    long = {n for t in evidence.values() for n, c in t.curves.items() if len(c) > MAX_STORED}
    for name in sorted(long):
        runs = {key: curves.run(key, name) for key in evidence if name in evidence[key].curves}
        specs = [m.curve for m in study.metrics.values() if m.curve and m.curve.curve == name]
        try:
            spans = {s: _span(s, runs) for s in specs if _needs_span(s)}
            read = ((_read(s, run, spans[s])[0], run) for s in spans for run in runs.values())
            if any(run.condensed for run in runs.values()) or any(
                len(steps) < len(run.steps) for steps, run in read
            ):
                continue
            taken = {
                key: {str(spec): _take(key, spec, run, spans.get(spec)) for spec in specs}
                for key, run in runs.items()
            }
        except EvidenceError:
            continue  # Judging will say why, and from the whole curve.
        for key, run in runs.items():
            logs = {str(CurveValue(name, "last")): float(run.values[-1]), **taken[key]}
            logs |= {f"{name}: {kind}": count for kind, count in run.counts.items()}
            kept = np.linspace(0, len(run.steps) - 1, min(len(run.steps), MAX_STORED)).astype(int)
            sample = curve(run.steps[kept], run.values[kept])
            logs[f"{name}: stepped"] = float(run.stepped)
            trial = result[key]
            result[key] = replace(
                trial, logs={**trial.logs, **logs}, curves={**trial.curves, name: sample}
            )
    return result


def _ordered(trial: TrialEvidence, name: str) -> _Run:
    steps, values = map(to_numpy, trial.curves[name].columns)
    if f"{name}: points" in trial.logs:
        kinds = ("points", "not finite", "repeated")
        counts = {kind: trial.logs.get(f"{name}: {kind}", 0) for kind in kinds}
        return _Run(steps, values, bool(trial.logs.get(f"{name}: stepped")), counts, True)
    if not (stepped := bool(np.isfinite(steps).all())):
        steps = np.arange(1.0, len(values) + 1)
    counts = {"not finite": int((~np.isfinite(values)).sum()), "repeated": 0}
    if not (steps[1:] > steps[:-1]).all():
        order = np.argsort(steps, kind="stable")
        steps, values = steps[order], values[order]
        again = steps[1:] == steps[:-1]
        counts["repeated"] = len(np.unique(steps[1:][again & (values[1:] != values[:-1])]))
        steps, values = (each[np.append(~again, True)] for each in (steps, values))
    return _Run(steps, values, stepped, counts | {"points": len(steps)}, False)


def _needs_span(spec: CurveValue) -> bool:
    return spec.window > 1 or (spec.at is None and spec.take != "last")


def _span(spec: CurveValue, runs: Mapping[TrialKey, _Run]) -> _Span:
    ends = [run.steps[-1] for run in runs.values()]
    first = max(run.steps[0] for run in runs.values())
    steps = _shared([*runs.values()]) if all(run.stepped for run in runs.values()) else None
    if steps is None and any(run.stepped for run in runs.values()):
        arms = {key.arm: [run for k, run in runs.items() if k.arm == key.arm] for key in runs}
        if any(_shared(own) is not None for own in arms.values() if own[1:]) or all(
            len(own) == 1 for own in arms.values()
        ):
            raise EvidenceError(
                f"{first_few(arms)} logged `{spec.curve}` at steps of which they share too few "
                "for a fair comparison. Log it at the same steps, or read it with `at` or "
                "`take: last`. If its points are episodes, write `step: row`."
            )
    return _Span(steps, first, min(ends), max(ends))


def _shared(runs: Sequence[_Run]) -> Array | None:
    """The steps that every run logged unless it had ended, if half of the sparsest run's are."""
    distinct = [*{run.steps.tobytes(): run.steps for run in runs}.values()]
    steps, logged = np.unique(np.concatenate(distinct), return_counts=True)
    ends = np.sort([each[-1] for each in distinct])
    steps = steps[logged + np.searchsorted(ends, steps) == len(distinct)]
    fewest = min(np.searchsorted(each, ends[0], "right") for each in distinct)
    return steps if np.searchsorted(steps, ends[0], "right") >= max(fewest / 2, 1) else None


def _read(spec: CurveValue, run: _Run, span: _Span | None) -> tuple[Array, Array]:
    """The points that count. A run that ends between two shared steps ends at the later one."""
    steps, values = run.steps, run.values
    if span is None:
        return steps, values
    if span.steps is not None:
        kept = np.isin(steps, span.steps, assume_unique=True)
        if not kept[-1] and spec.take not in ("mean", "area"):
            kept[-1] = True
            later = span.steps[np.searchsorted(span.steps, steps[-1]) :]
            steps = np.append(steps[:-1], later[0] if len(later) else span.horizon)
        steps, values = steps[kept], values[kept]
    if spec.take == "area" or (spec.take == "mean" and span.steps is not None):
        kept = (span.first <= steps) & (steps <= span.last)
        return steps[kept], values[kept]
    return steps, values


def _take(key: TrialKey, spec: CurveValue, run: _Run, span: _Span | None) -> float:
    said, window = f"{key}: `{spec.curve}`", spec.window
    if run.counts["repeated"] == len(run.steps) > 1:
        raise EvidenceError(
            f"{said} has several values at every step, so it holds more than one series. "
            "Pick one with `where`, or name the table's `seed` column."
        )
    steps, values = _read(spec, run, span)
    if spec.at is not None:
        if not len(place := np.flatnonzero(steps == spec.at)):
            near = sorted(steps[np.argsort(np.abs(steps - spec.at))[:2]])
            nearest = " and ".join(f"{step:.15g}" for step in near)
            raise EvidenceError(f"{said} has no value at step {spec.at:.15g}. Nearest: {nearest}.")
        steps, values = steps[: place[0] + 1], values[: place[0] + 1]
    if len(steps) < (needed := 2 if spec.take == "area" else window):
        raise EvidenceError(f"{said} has {len(steps)} points to read, and {needed} are needed.")
    if spec.at is not None or spec.take == "last":
        steps, values = steps[-window:], values[-window:]
    sound = int(np.argmin(np.append(np.isfinite(values), False)))
    if spec.reach and (place := _reached(spec, values[:sound])).size:
        return float(steps[place[0]])
    if sound < len(values):
        raise EvidenceError(f"{said} is {values[sound]} at step {steps[sound]:.15g}.")
    if spec.reach:
        return _NEVER
    if spec.take == "area":
        return _sum(np.diff(steps) * (values[1:] + values[:-1]) / 2)
    if spec.take in ("min", "max"):
        best = (np.argmin if spec.take == "min" else np.argmax)(_smoothed(values, window))
        values = values[best : best + window]
    return _sum(values) / len(values)


def _reached(spec: CurveValue, values: Array) -> Array:
    assert spec.reach
    comparison, number = spec.reach.split()
    means, target = _smoothed(values, spec.window), float(number)
    if spec.window > 1:
        means = np.where(np.isclose(means, target, rtol=1e-12, atol=0), target, means)
    return np.flatnonzero(_COMPARISONS[comparison](means, target)) + spec.window - 1


def _smoothed(values: Array, window: int) -> Array:
    """The mean of each full window. Sums restart in each block, so an early spike cannot linger."""
    if window == 1 or window > len(values):
        return values[window - 1 :]
    blocks = np.append(values, np.zeros(window - len(values) % window)).reshape(-1, window)
    tails = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1]
    tails[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return tails.ravel()[: len(values) - window + 1] / window


def _sum(values: Array) -> float:
    try:
        return math.fsum(values.tolist())
    except (OverflowError, ValueError):
        return math.nan


def _range(numbers: Sequence[float]) -> tuple[float, ...]:
    return (float(min(numbers)), float(max(numbers))) if numbers else ()
