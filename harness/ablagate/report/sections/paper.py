"""The table that a paper has: ticks for components, each metric, and the difference that it makes.

Only differences that the study itself asked for are shown, with the bounds that it gave them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from ablagate.judging.verdict import ArmResult, GateResult, Verdict
from ablagate.report.claims import ablated_arm
from ablagate.report.model import PAGE, Grid
from ablagate.report.numbers import Unit
from ablagate.report.sections.arms import arm_name, metric_name
from ablagate.report.sections.summary import headline, with_labels
from ablagate.report.words import counted, grouped, listed, one_line
from ablagate.study.language.expression import Binary, Term, arm_at, terms
from ablagate.study.language.parser import parse_claim

TICK, DELTA = "\N{CHECK MARK}", "\N{GREEK CAPITAL LETTER DELTA}"
_Difference = tuple[GateResult, ArmResult, ArmResult]


def paper_table(verdict: Verdict) -> Grid:
    most = max(result.seeds for result in verdict.arms)
    arms = {result.arm: result for result in verdict.arms}
    pairs = [*_differences(verdict)]
    uses = Counter(result.arm for _, *both in pairs for result in both[::-1])
    base = max(uses, key=uses.__getitem__, default="")
    if columns := [*_ticks(verdict)]:  # to call every arm but the first a control says nothing
        arms = {
            arm: replace(r, role="treatment") if r.role == "control" else r
            for arm, r in arms.items()
        }
    used = []
    for results in grouped(verdict.arms, metric_name)[: PAGE.columns]:
        own = [each for each in pairs if each[1] in results and base in (each[1].arm, each[2].arm)]
        used += own
        # Beside a difference, an arm's own bounds would mislead: they ignore the pairing.
        ends = {r.arm: (None, None) if own else (r.low, r.high) for r in results}
        cells = {r.arm: Unit(r.percent).bounded(r.value, *ends[r.arm]) for r in results}
        columns.append((metric_name(results[0]), cells))
        change = f"{DELTA} {metric_name(results[0])}"
        columns += [(change, dict(_against(base, *each) for each in own[::-1]))] * bool(own)
    rows = tuple(
        (arm_name(result, most), *(column.get(arm, "") for _, column in columns))
        for arm, result in arms.items()
    )
    caption = _caption(verdict, most, used, base)
    return Grid(("", *(name for name, _ in columns)), rows, " ".join(caption))


def _caption(verdict: Verdict, seeds: int, used: list[_Difference], base: str) -> Iterator[str]:
    claim = one_line(verdict.hypothesis or "").rstrip(".")
    yield f"Ablation study {verdict.study}{claim and ', of the hypothesis: '}{claim}."
    stated = " unless stated" * any(result.seeds < seeds for result in verdict.arms)
    yield f"Results are over {counted(seeds, 'seed')}{stated}."
    if used:
        pairing = ", on the seeds that both have" * bool(stated and verdict.paired)
        label = next(result.label for result in verdict.arms if result.arm == base)
        yield f"{DELTA} is the difference from {label or base}{pairing}."
    for gate, one, other in used:  # a claim or a stage may have stopped before its arms did
        own = next((c.seeds for c in verdict.claims if c.name == gate.claim), len(gate.by_seed))
        if 0 < own < min(one.seeds, other.seeds):
            arm = other if one.arm == base else one
            yield f"{DELTA} {one.metric} of {arm_name(arm, 0)} is over {counted(own, 'seed')}."
    levels = (f"{100 * level:g}%" for level in [gate.level for gate, *_ in used] or [0.95])
    yield f"Brackets hold the lower and upper one-sided {listed(levels, last='or')} bounds."
    yield f"Outcome: {with_labels(verdict)}."
    yield headline(verdict)


def _differences(verdict: Verdict) -> Iterator[_Difference]:
    """Each gate or diagnostic whose value is one arm's metric less another's."""
    for gate in (*verdict.gates, *verdict.diagnostics):
        match [side for side in parse_claim(gate.require).sides if terms(side)]:
            case [Term() as one, Term() as other] | [Binary("-", Term() as one, Term() as other)]:
                both = [_result(verdict, term, gate) for term in (one, other)]
                plain = (
                    gate.value is not None and not gate.groups and not (one.total or other.total)
                )
                if plain and one.name == other.name and both[0] and both[1]:
                    yield gate, both[0], both[1]


def _result(verdict: Verdict, term: Term, gate: GateResult) -> ArmResult | None:
    alike = (r for r in verdict.arms if (r.metric, r.where) == (term.name, gate.where))
    own = [result for result in alike if result.name == term.arm]
    exact = (result for result in own if result.arm == arm_at(term.arm, term.at))
    return next(exact, own[0] if len(own) == 1 else None)


def _against(base: str, gate: GateResult, one: ArmResult, other: ArmResult) -> tuple[str, str]:
    marks = [gate.value, gate.low, gate.high]
    if one.arm == base:
        one, marks = other, [mark and -mark for mark in (gate.value, gate.high, gate.low)]
    return one.arm, Unit(gate.percent, True).bounded(*marks)


def _ticks(verdict: Verdict) -> Iterator[tuple[str, dict[str, str]]]:
    """For each component of `ablate`, which of its arms have it."""
    without = {str(gate.claim): arm for gate in verdict.gates if (arm := ablated_arm(gate))}
    lacks = {"_".join(each): each for n in (1, 2) for each in permutations(without.values(), n)}
    for component, arm in without.items():
        yield (
            component,
            {name: TICK for name, gone in {"full": (), **lacks}.items() if arm not in gone},
        )
