"""The charts of a verdict, as lines of numbers."""

from collections.abc import Iterator, Sequence

from ablagate.judging.verdict import ArmResult, GateResult, Selection, Verdict
from ablagate.report.claims import unit_of
from ablagate.report.model import MAX_SEEDS, Chart, Line, Room
from ablagate.report.words import grouped, labelled

_MOST = 8
"""Charts of one kind."""


def looks(gates: Sequence[GateResult]) -> Iterator[Chart]:
    for gate in [gate for gate in gates if gate.looks][:_MOST]:
        seeds, unit = [look.seeds for look in gate.looks], unit_of(gate)
        lines = (
            Line("estimate", "points", seeds, [look.value for look in gate.looks]),
            Line("passes beyond", "passes", seeds, [look.passes for look in gate.looks]),
            Line("misses beyond", "misses", seeds, [look.misses for look in gate.looks]),
        )
        caption = f"{gate.name} at each look. The boundaries follow the spread that it had then."
        yield Chart(f"looks-{gate.name}", caption, "seeds", gate.name, lines, unit.suffix)


def seeds(results: Sequence[ArmResult], metric: str, paired: bool) -> Iterator[Chart]:
    if not any(result.by_seed for result in results):
        return
    places = range(len(results))
    points = [
        [each.by_seed[seed] if seed < len(each.by_seed) else None for each in results]
        for seed in range(min(max(len(each.by_seed) for each in results), MAX_SEEDS))
    ]
    lines = [Line("", "seed", places, values) for values in points]
    if not paired:
        lines = [Line("", "seed", [at], [line.y[at]]) for line in lines for at in places]
    means = zip(*((each.value, each.low, each.high) for each in results), strict=True)
    yield Chart(
        f"seeds-{metric}",
        f"{metric} at each seed, and over all with its bounds.",
        "",
        metric,
        (*lines, Line("", "estimates", places, *means)),
        "%" * results[0].percent,
        tuple(each.label or each.arm for each in results),
    )


def tuning(tuned: Sequence[Selection], percent: bool) -> Chart:
    points, metric = [score.group for score in tuned[0].scores], tuned[0].metric
    lines = tuple(
        Line(each.arm, "points", range(len(points)), [score.value for score in each.scores])
        for each in tuned
    )
    caption = f"{metric} at each point of the grid, on the tuning seeds."
    return Chart("tuning", caption, "", metric, lines, "%" * percent, (*map(labelled, points),))


def curves(verdict: Verdict, room: Room) -> Iterator[Chart]:
    labels = {result.arm: result.label for result in verdict.arms}
    for arms in grouped(verdict.curves, lambda each: each.curve)[: 2 if room.folded else _MOST]:
        name = arms[0].curve
        lines = tuple(
            Line(labels.get(c.arm) or c.arm, "curve", c.steps, c.mean, c.low, c.high) for c in arms
        )
        caption = f"{name}: the mean over seeds, in a band from the least to the most."
        yield Chart(f"curve-{name}", caption, "step", name, lines, sketched=True)
