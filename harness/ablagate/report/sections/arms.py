"""The ablation table: each arm on each metric, overall and by cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ablagate.judging.verdict import ArmResult, Selection, Verdict
from ablagate.report.claims import Aim, aims
from ablagate.report.model import Block, Grid, Prose, Room, Section, cut
from ablagate.report.numbers import Unit
from ablagate.report.sections import charts
from ablagate.report.words import counted, group_name, grouped, labelled, listed

_TABLES_BY_COHORT = 4


def arms_section(verdict: Verdict, room: Room) -> Section:
    seeds = sorted({result.seeds for result in verdict.arms})
    if not seeds:
        return Section("Arms", ())
    legend = f"over {counted(seeds[-1], 'seed')}{' unless stated' if seeds[1:] else ''}"
    if any(result.low != result.high for result in verdict.arms):
        legend += ", with one-sided 95% bounds"
    return Section("Arms", tuple(_blocks(verdict, room)), legend)


def _blocks(verdict: Verdict, room: Room) -> Iterator[Block]:
    metrics = grouped(verdict.arms, metric_name)
    yield from _overall(verdict.arms, metrics, room)
    for results in metrics[:_TABLES_BY_COHORT]:
        yield from charts.seeds(results[: room.columns], metric_name(results[0]), verdict.paired)
    by_cohort = list(_distinct_by_cohort(metrics))
    for results in by_cohort[:_TABLES_BY_COHORT]:
        yield from _cohorts(results, room)
    yield from cut(len(by_cohort), _TABLES_BY_COHORT, "table")
    if tuned := [each for each in verdict.selections if each.scores]:
        yield from _tuning(tuned, verdict.arms, room)
    wanted = aims(verdict)
    sentences = [
        *(text for results in metrics for text in _ahead(results, wanted.get(results[0].metric))),
        *(_choice(selection, verdict.arms) for selection in verdict.selections),
    ]
    yield from map(Prose, sentences[: room.entries])
    yield from cut(len(sentences), room.entries, "note")


def _overall(
    results: Sequence[ArmResult], metrics: list[list[ArmResult]], room: Room
) -> Iterator[Block]:
    most_seeds = max(result.seeds for result in results)
    arms = {result.arm: arm_name(result, most_seeds) for result in results}
    columns = [{r.arm: Unit(r.percent).bounded(r.value, r.low, r.high) for r in m} for m in metrics]
    rows = tuple(
        (arms[arm], *(column.get(arm, "") for column in columns))
        for arm in list(arms)[: room.entries]
    )
    grid = Grid(("arm", *(metric_name(metric[0]) for metric in metrics)), rows)
    yield grid.columns(range(1, 1 + min(len(metrics), room.columns)))
    yield from cut(len(arms), room.entries, "arm")
    yield from cut(len(metrics), room.columns, "metric")


def _cohorts(results: Sequence[ArmResult], room: Room) -> Iterator[Block]:
    shown = results[: room.columns]
    columns = [
        {tuple(cohort.group.items()): cohort.value for cohort in result.cohorts} for result in shown
    ]
    cohorts = list(dict.fromkeys(cohort for column in columns for cohort in column))
    rows = tuple(
        (
            group_name(dict(cohort)),
            *(
                Unit(result.percent).figure(column.get(cohort))
                for column, result in zip(columns, shown, strict=True)
            ),
        )
        for cohort in cohorts[: room.entries]
    )
    labels = listed(key for key, _ in cohorts[0])
    header = ("cohort", *(arm_name(replace(result, role="treatment"), 0) for result in shown))
    yield Grid(header, rows, f"{metric_name(results[0])} by {labels}")
    yield from cut(len(cohorts), room.entries, "cohort")
    yield from cut(len(results), room.columns, "arm")


def _distinct_by_cohort(metrics: list[list[ArmResult]]) -> Iterator[list[ArmResult]]:
    """A gate on some of the cohorts would only repeat rows of the table for all of them."""
    seen: set[object] = set()
    for results in metrics:
        cells = {
            (result.arm, result.metric, tuple(cohort.group.items()), cohort.value)
            for result in results
            for cohort in result.cohorts
        }
        if not cells <= seen:
            seen |= cells
            yield [result for result in results if result.cohorts]


def _ahead(results: Sequence[ArmResult], aim: Aim | None) -> Iterator[str]:
    """A sentence for each reference that beats, on one metric, an arm that the gates favour."""
    if aim is None:
        return
    scored = [(result, result.value) for result in results if result.value is not None]
    favoured = {result.arm for result in results if result.name in aim.arms}
    compared = [pair for pair in scored if pair[0].arm in favoured or pair[0].role == "control"]
    for reference, mark in (pair for pair in scored if pair[0].role == "reference"):
        behind = {one.arm: value for one, value in compared if aim.direction * (mark - value) > 0}
        if favoured.intersection(behind):
            unit = Unit(reference.percent)
            own = unit.figure(mark, list(behind.values()))
            others = (f"{arm} ({unit.figure(behind[arm], [mark])})" for arm in behind)
            yield (
                f"The reference {reference.arm} has {'higher' if aim.direction > 0 else 'lower'} "
                f"{metric_name(reference)}, at {own}, than {listed(others, 4)}."
            )


def _choice(selection: Selection, results: Sequence[ArmResult]) -> str:
    chosen = labelled(selection.chosen)
    figure = Unit(_is_share(selection, results)).figure(selection.value)
    if selection.by == "match":
        return f"For {selection.arm}, {chosen} matches in {selection.metric}, with {figure}."
    how = "tuned on other seeds" if selection.by == "tune" else "selected"
    return (
        f"For {selection.arm}, {chosen} was {how} from "
        f"{counted(selection.candidates, 'candidate')}, with {selection.metric} {figure}."
    )


def _is_share(selection: Selection, results: Sequence[ArmResult]) -> bool:
    return any(result.percent for result in results if result.metric == selection.metric)


def _tuning(
    tuned: Sequence[Selection], results: Sequence[ArmResult], room: Room
) -> Iterator[Block]:
    """Each arm's score at each point of the grid."""
    shown, percent = tuned[: room.columns], _is_share(tuned[0], results)
    rows = [
        (
            labelled(scores[0].group),
            *(
                (Unit(percent).figure(score.value) or "diverged")
                + " (best)" * (score.group == arm.chosen)
                for arm, score in zip(shown, scores, strict=True)
            ),
        )
        for scores in zip(*(each.scores for each in shown), strict=True)
    ]
    header = ("point", *(each.arm for each in shown))
    yield Grid(header, tuple(rows[: room.entries]), f"{tuned[0].metric} while tuning")
    yield from cut(len(rows), room.entries, "point")
    yield charts.tuning(shown, percent)


def arm_name(result: ArmResult, most_seeds: int) -> str:
    facts = [] if result.role == "treatment" else [str(result.role)]
    if result.seeds < most_seeds:
        facts.append(counted(result.seeds, "seed"))
    facts += ["unmatched"] * bool(result.unmatched)
    name = (result.label or result.name) + result.arm.removeprefix(result.name)
    return f"{name} ({', '.join(facts)})" if facts else name


def metric_name(result: ArmResult) -> str:
    return f"{result.metric} ({labelled(result.where)})" if result.where else result.metric
