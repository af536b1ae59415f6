"""Gates, validity checks and diagnostics, as forest plots and as sentences."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ablagate.judging.verdict import GateResult, GroupResult
from ablagate.report.axis import Axis, Estimate
from ablagate.report.claims import summed, unit_of
from ablagate.report.curves import mostly_unreached
from ablagate.report.model import (
    MAX_SEEDS,
    Forest,
    Plot,
    Room,
    Row,
    Scale,
    Section,
    cut,
)
from ablagate.report.numbers import Unit
from ablagate.report.words import counted, foremost, group_name, grouped, labelled, left_out, listed

WITHIN_NOISE = "within noise: its bounds would leave it undecided"

_FEWEST_GROUPS = 3
_GATES_IN_FULL = 6
"""More gates with groups than this share the room that so many would have."""
_URGENCY = {"miss": 0, "inconclusive": 1, "pass": 2, None: 2, "skipped": 3}


def account(gate: GateResult) -> str:
    """One sentence on how a gate or validity check came out."""
    if gate.status == "skipped":
        return f"{gate.name} was skipped."
    if gate.value is None:
        return f"{gate.name} has no value{''.join(f'; {note}' for note in gate.notes)}."
    unit = unit_of(gate)
    estimate = Estimate(gate.value, gate.low, gate.high)
    value, bounds = unit.shown(estimate, _thresholds(gate))
    assert gate.threshold is not None  # for a band, the edge that decides
    needs = f"{gate.comparison} {unit.threshold(gate.threshold, estimate)}{_confidence(gate)}"
    if gate.worthwhile and gate.status in ("miss", "inconclusive"):
        worthy = gate.threshold + gate.worthwhile * (1 if ">" in (gate.comparison or "") else -1)
        ruled = "ruled out" if gate.status == "miss" else "not ruled out"
        needs += f"; a worthwhile {unit.threshold(worthy)} is {ruled}"
    if gate.decided_by == "bounds":
        value = f"{value} {bounds}".rstrip()
    if gate.status == "inconclusive" and (late := listed(mostly_unreached(gate.facts))):
        needs += f"; half or more of the runs of {late} never reached the target"
    noise = " (within noise)" if gate.within_noise else ""
    if not gate.groups:
        return f"{gate.name} is {value} and needs {needs}{noise}."
    return (
        f"{gate.name} {_tally(gate)}; "
        f"at {labelled(gate.group or {})} it is {value} and needs {needs}{noise}."
    )


def notes_of(gate: GateResult) -> tuple[str, ...]:
    """What is said alike of several arms is said once."""
    parted = (re.split("(?=:? )", f"{note} ", maxsplit=1) for note in gate.notes)
    return (WITHIN_NOISE,) * gate.within_noise + tuple(
        f"{'each of ' * bool(same[1:])}{listed(name for name, _ in same)}{same[0][1][:-1]}"
        for same in grouped(parted, lambda parts: parts[1])
    )


def forest_section(
    title: str, gates: Sequence[GateResult], room: Room, added_later: Sequence[str] = ()
) -> Section:
    shown = foremost(gates, room.entries, lambda gate: _URGENCY[gate.status])
    sharing = max(_GATES_IN_FULL, sum(bool(gate.groups) for gate in shown))
    most = max(_FEWEST_GROUPS, room.groups * _GATES_IN_FULL // sharing)
    usual = Counter(filter(None, map(_meaning_of_bounds, shown))).most_common(1)
    legend = usual[0][0] if usual else ""
    plots = {gate.name: _plot(gate, most, legend, gate.name in added_later, room) for gate in shown}
    drawn = (gate for gate in shown if plots[gate.name].rows and (_lines(gate) or gate.groups))
    for alike in grouped(drawn, _units):
        plots |= {plot.name: plot for plot in _on_one_scale(alike, plots)}
    forest = Forest(tuple(plots.values()))
    return Section(title, (forest, *cut(len(gates), len(shown), "row")), legend)


def _units(gate: GateResult) -> object:
    """Equal for gates that can share an axis: all shares, or sums of the same metrics."""
    metrics = frozenset(summed(gate))
    if gate.band or not metrics:
        return gate.name
    return unit_of(gate), gate.percent or metrics


def _lines(gate: GateResult) -> tuple[float, ...]:
    return _thresholds(gate) or (0.0,) * unit_of(gate).difference


def _on_one_scale(gates: Sequence[GateResult], plots: Mapping[str, Plot]) -> Iterator[Plot]:
    unit, rows = unit_of(gates[0]), [row for gate in gates for row in plots[gate.name].rows]
    marks = [mark for row in rows for mark in (*row.estimate, *row.seeds) if mark is not None]
    marks += [line for gate in gates for line in _lines(gate)] + [0.0] * unit.difference
    axes = [Axis.around(marks, _lines(gate), _passing(gate)) for gate in gates]
    metrics = listed(sorted({name for gate in gates for name in summed(gate)}), 3)
    label = f"difference in {metrics}" if metrics and unit.difference else metrics
    scale = Scale(label, tuple((at, unit.threshold(at) if at else "0") for at in axes[0].ticks()))
    for gate, axis in zip(gates, axes, strict=True):
        yield replace(plots[gate.name], axis=axis, scale=scale)


def _plot(gate: GateResult, most: int, legend: str, added_later: bool, room: Room) -> Plot:
    unit, thresholds = unit_of(gate), _thresholds(gate)
    groups = foremost(gate.groups, most, lambda group: _urgency(group, gate))
    rows = []
    for group in groups or [GroupResult({}, None, gate.value, gate.low, gate.high)]:
        if group.value is not None:
            estimate = Estimate(group.value, group.low, group.high)
            value, bounds = unit.shown(estimate, thresholds)
            name, seeds = group_name(group.group), () if room.folded else gate.by_seed[:MAX_SEEDS]
            rows.append(Row(estimate, value, bounds, name, group.status or "", seeds))
    meaning = _meaning_of_bounds(gate)
    missing = listed(group_name(group.group) for group in groups if group.value is None)
    plainly_passed = sum(group.status == "pass" for group in groups) == len(gate.groups)
    notes = (
        _tally(gate) if gate.groups and gate.status and not plainly_passed else "",
        left_out(len(gate.groups), len(groups), "group"),
        missing and f"no value for {missing}",
        meaning if meaning != legend else "",
        "added after the verdict" if added_later else "",
        *notes_of(gate),
    )
    return Plot(
        name=gate.name,
        status=gate.status or "",
        claim=_claim(gate),
        rows=tuple(rows),
        axis=None,
        notes=tuple(filter(None, notes)),
    )


def _claim(gate: GateResult) -> str:
    each = f", each {listed(gate.groups[0].group)}" if gate.groups else ""
    where = f", where {labelled(gate.where)}" if gate.where else ""
    worthwhile = (
        f", worthwhile {unit_of(gate).threshold(gate.worthwhile)}" if gate.worthwhile else ""
    )
    return f"{gate.require}{_confidence(gate)}{worthwhile}{each}{where}"


def _confidence(gate: GateResult) -> str:
    return f" at {_level(gate.level)} confidence" if gate.decided_by == "bounds" else ""


def _urgency(group: GroupResult, gate: GateResult) -> int:
    return -1 if group.group == gate.group else _URGENCY[group.status]


def _tally(gate: GateResult) -> str:
    statuses = Counter(group.status for group in gate.groups)
    undecided = f", {statuses['inconclusive']:,} undecided" if statuses["inconclusive"] else ""
    needed = "all" if gate.at_least is None else f"{gate.at_least:,}"
    return (
        f"holds in {statuses['pass']:,} of {counted(len(gate.groups), 'group')}"
        f"{undecided} ({needed} needed)"
    )


def _thresholds(gate: GateResult) -> tuple[float, ...]:
    return tuple(gate.band or (() if gate.threshold is None else (gate.threshold,)))


def _passing(gate: GateResult) -> tuple[float, float] | None:
    if gate.band is not None:
        return min(gate.band), max(gate.band)
    if gate.threshold is None or gate.comparison in (None, "=="):
        return None
    above = gate.comparison in (">", ">=")
    return (gate.threshold, math.inf) if above else (-math.inf, gate.threshold)


def _meaning_of_bounds(gate: GateResult) -> str:
    results: Sequence[GateResult | GroupResult] = gate.groups or [gate]
    if all({result.low, result.high} <= {None, result.value} for result in results):
        return ""
    over = f" over {listed(gate.covers)}" if gate.covers else ""
    return f"one-sided {_level(gate.level)} bounds{over}"


def _level(level: float) -> str:
    return Unit(percent=True).threshold(level, [1.0])
