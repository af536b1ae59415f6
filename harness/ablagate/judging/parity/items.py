"""The `items` parity check: arms that a gate compares were scored on the same items."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.layouts import Layout
from ablagate.judging.data.readings import Scope, blocks_in
from ablagate.judging.data.selection import Selector
from ablagate.judging.findings import Fact, ParityResult
from ablagate.judging.parity.findings import mismatch
from ablagate.judging.parity.waivers import waiver_line
from ablagate.study.contrast import opposed
from ablagate.study.language.expression import Term
from ablagate.study.plan import Gate, Study
from ablagate.study.reads import lineage


@dataclass(frozen=True, eq=False)
class _Scored:
    """The rows that a term reads at some seeds."""

    who: str
    seeds: tuple[int, ...]
    layout: Layout
    rows: Array
    across: frozenset[str]


def check_items(selector: Selector, gates: Iterable[Gate]) -> tuple[ParityResult, ...]:
    """One row for all the arms that match, and one for each pair that does not."""
    study = selector.reader.study
    matched: set[str] = set()
    most = 0
    differing: dict[frozenset[str], ParityResult] = {}
    for gate in gates:
        for pair in opposed(gate):
            arms = tuple(name for name in study.arms if name in (pair[0].arm, pair[1].arm))
            try:
                count, difference = _compare(selector, gate, pair)
            except EvidenceError:
                continue  # The gate reports it.
            if difference:
                differing.setdefault(frozenset(arms), _unequal(study, arms, difference))
            elif count:
                matched.update(arms)
                most = max(most, count)
    rows = list(differing.values())
    if matched:
        arms = tuple(name for name in study.arms if name in matched)
        fact = ("other items" if rows else "items", most)
        rows.append(ParityResult("items", arms, "match", facts=(fact,)))
    read = tuple(dict.fromkeys(name for gate in gates for name in gate.arms))
    return tuple(rows) or (ParityResult("items", read, "absent", facts=(("no items",),)),)


def _compare(selector: Selector, gate: Gate, pair: tuple[Term, Term]) -> tuple[int, Fact | None]:
    """The number of items compared, and how they differ.

    Terms may pick different items on purpose, as two metrics with a `where` each do. That is no
    mismatch if the trials themselves hold the same items under the same labels.
    """
    study = selector.reader.study
    same_trials = selector.target(pair[0]).view == selector.target(pair[1]).view
    if same_trials or any(study.arms[term.arm].role == "step" for term in pair):
        return 0, None
    count, difference = _difference(*(list(_scored(selector, gate, term)) for term in pair))
    if difference is None:
        return count, None
    ones, others = (list(_scored(selector, gate, term, picked=False)) for term in pair)
    whole = _difference(ones, others)
    same_labels = len({each.layout.identity for each in (*ones, *others)}) == 1
    return whole if same_labels and whole[1] is None else (count, difference)


def _scored(selector: Selector, gate: Gate, term: Term, picked: bool = True) -> Iterator[_Scored]:
    reader, target = selector.reader, selector.target(term)
    found: dict[tuple[Layout, tuple[int, ...]], _Scored] = {}
    for column, scope in reader.scopes(term, target, gate.where):
        if not picked:
            where = {
                name: values for name, values in gate.where.items() if name not in scope.across
            }
            scope = Scope(reader.frames.filter(where), scope.seeds)
        for _, block, seeds in blocks_in(column, scope) if column.kind == "recorded" else ():
            scored = _Scored(
                str(target), seeds, block.layout, block.layout.rows(scope.allowed), scope.across
            )
            if earlier := found.get((block.layout, seeds)):
                scored = replace(scored, rows=np.union1d(earlier.rows, scored.rows))
            found[block.layout, seeds] = scored
    yield from found.values()


def _difference(ones: list[_Scored], others: list[_Scored]) -> tuple[int, Fact | None]:
    sides = [{seed: each for each in side for seed in each.seeds} for side in (ones, others)]
    if not all(sides):
        return 0, None
    pairs: dict[tuple[_Scored, _Scored], int] = {}
    for seed in sorted(sides[len(sides[1]) > len(sides[0])]):
        pairs.setdefault((sides[0].get(seed, ones[0]), sides[1].get(seed, others[0])), seed)
    most = 0
    for (one, other), seed in pairs.items():
        shared = (name for name in one.layout.identity if name in other.layout.identity)
        names = [name for name in shared if name not in one.across | other.across]
        if "item" in names:
            most = max(most, min(len(one.rows), len(other.rows)))
        if one.layout is other.layout and np.array_equal(one.rows, other.rows):
            continue
        for has, lacks in ((one, other), (other, one)):
            keys = [each.layout.keys(names, each.rows) for each in (has, lacks)]
            if len(extra := has.rows[~np.isin(keys[0], keys[1])]):
                sizes = (one.who, len(one.rows), other.who, len(other.rows))
                lacking = (lacks.who, has.layout.describe(extra[0]), len(extra) - 1)
                return most, ("seed", seed, ("items differ", *sizes, *lacking))
    return most, None


def _unequal(study: Study, arms: tuple[str, ...], fact: Fact) -> ParityResult:
    """The waiver of a group that holds both arms counts, or else of one that holds either."""
    held = [sum(not {*g.arms}.isdisjoint(lineage(study, a)) for a in arms) for g in study.parity]
    groups = [group for group, count in zip(study.parity, held, strict=True) if count == max(held)]
    if reason := next(filter(None, (group.waiver("items") for group in groups)), None):
        return ParityResult("items", arms, "waived", reason=reason, facts=(fact,))
    line = waiver_line(study, groups[0], [("items", mismatch(*fact))])
    return ParityResult("items", arms, "mismatch", waiver=line, facts=(fact,))
