"""The ablation table: each metric that the gates read, for every arm that has it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ablagate.judging.claims import Claims
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.selection import Selector
from ablagate.judging.gates import judge_gate
from ablagate.judging.verdict import ArmResult, GroupResult
from ablagate.study.language.expression import Claim, Point, Term, terms
from ablagate.study.plan import Gate
from ablagate.study.reads import base_terms, metric_of, shares

MAX_ROWS = 200
MAX_COHORTS = 24


def ablation_table(
    selector: Selector, gates: Sequence[Gate], diagnostics: Sequence[Gate], arms: set[str]
) -> tuple[ArmResult, ...]:
    """`arms` are those that may be shown. One that cannot be judged on a metric is left out."""
    return tuple(islice(_rows(selector, gates, diagnostics, arms), MAX_ROWS))


def _rows(
    selector: Selector, gates: Sequence[Gate], diagnostics: Sequence[Gate], arms: set[str]
) -> Iterator[ArmResult]:
    study = selector.reader.study
    read = [term for gate in (*gates, *diagnostics) for term in terms(gate.claim)]
    places: dict[str, list[Point]] = {
        name: list(dict.fromkeys(term.at for term in read if term.arm == name))
        or ([()] if arm.select else list(arm.points))
        for name, arm in study.arms.items()
        if name in arms
    }
    in_percent = {t.name for g in gates for t, by in shares(study, g).items() if by == 1}
    columns: dict[object, tuple[str, Gate, list[tuple[str, ...]]]] = {}
    for gate in gates:
        for term in (term for term in terms(gate.claim) if not term.total):
            macros = [metric_of(study, base).macro for base in base_terms(study, term)]
            mark = (term.name, tuple(sorted(gate.where.items())))
            columns.setdefault(mark, (term.name, gate, macros))[2].append(gate.each)
    for metric, gate, groupings in columns.values():
        rows: dict[str, ArmResult] = {}
        for name, at in islice(((n, at) for n, ats in places.items() for at in ats), MAX_ROWS):
            with suppress(EvidenceError):
                row = _row(selector, Term(name, metric, at), gate, groupings)
                rows.setdefault(row.arm, row)
        percent = metric in in_percent or all(row.percent for row in rows.values())
        yield from (replace(row, percent=percent) for row in rows.values())


def _row(selector: Selector, term: Term, gate: Gate, groupings: list[tuple[str, ...]]) -> ArmResult:
    alone = Gate(term.name, Claim((term,), ()), where=gate.where)
    result, arm = judge_gate(selector, alone), selector.reader.study.arms[term.arm]
    return ArmResult(
        str(selector.target(term)),
        arm.role,
        term.name,
        result.value,
        result.low,
        result.high,
        result.percent,
        len(Claims(selector, alone).seeds()),
        result.where,
        _cohorts(selector, alone, groupings),
        result.by_seed,
        arm.label,
    )


def _cohorts(
    selector: Selector, alone: Gate, groupings: list[tuple[str, ...]]
) -> tuple[GroupResult, ...]:
    """By all the labels that the study groups by or, if that is too many, by the first that fit."""
    groupings = [tuple(name for name in each if name != "seed") for each in groupings]
    together = tuple(dict.fromkeys(name for each in groupings for name in each))
    for labels in filter(None, dict.fromkeys([together, *groupings])):
        grouped = replace(alone, each=labels)
        with suppress(EvidenceError):
            if len(Claims(selector, grouped).groups()) <= MAX_COHORTS:
                return judge_gate(selector, grouped).groups
    return ()
