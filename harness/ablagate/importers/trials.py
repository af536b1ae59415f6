"""A table of results from elsewhere, as the evidence of a study's trials.

The table brings the seeds unless the study lists them. An arm that lacks a seed which the others
have is missing a trial: leaving a bad seed out must never pass for an arm that has fewer.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import decoded, encode, from_numpy, is_number, whole
from ablagate.evidence.labels import plain, spelling
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.importers import exported
from ablagate.importers.arms import arms_among, arms_not_found, with_arm_column
from ablagate.importers.delimited import HAD_SPREAD
from ablagate.importers.formats import in_order, trackers
from ablagate.importers.rows import as_declared, chosen, joined, renamed, undeclared, with_column
from ablagate.importers.tables import folded
from ablagate.study import results
from ablagate.study.language.expression import Name, Point, Scalar, arm_at, terms, walk
from ablagate.study.plan import Arm, Study, TrialKey
from ablagate.study.reads import column_names
from ablagate.study.words import first_few

MAX_TRIALS = 100_000
_KEYS = ("arm", "seed", "item")
_Key = TypeVar("_Key")
Runs = dict[int | None, pa.Table | TrialEvidence | None]
"""One arm's results by seed; None for a run that did not finish."""


@dataclass(frozen=True)
class Results:
    study: Study
    """With the seeds that the table brought."""
    evidence: Evidence
    notes: tuple[str, ...]


def columns_read(study: Study) -> set[str]:
    """Every column that judging `study` could look at."""
    names = {*_KEYS, *study.labels}
    names.update(term.name for gate in study.every_gate for term in terms(gate.claim))
    for arm in study.arms.values():
        names.update(arm.sweep, [arm.select.metric] if arm.select else [])
    for metric in study.metrics.values():
        nodes = walk(metric.expression) if metric.expression else ()
        names.update(node.name for node in nodes if isinstance(node, Name))
        names.update(column_names(metric), [metric.curve.curve] if metric.curve else [])
    for how in filter(None, [study.table, *(arm.results for arm in study.arms.values())]):
        names.update(filter(None, [how.item, how.step, *how.where]))
    if study.table:
        names.update(filter(None, [study.table.arm, study.table.seed]))
    return names


def as_results(study: Study, table: pa.Table, at: Location | None = None) -> Results:
    """Raises InputError if the rows cannot be told apart into trials."""
    ours = exported.MARK in table.column_names
    how, notes = results.Table() if ours else study.table or results.Table(), list[str]()
    given = table = trackers.marked(table, how, notes, at)
    notes += spread_notes(table)
    if not len(table):
        raise InputError(" ".join(["This table has no rows.", *notes]), at=at)
    table = with_arm_column(study, with_seed_column(chosen(table, how, at), how, at), how, at)
    table = with_keys(study, table, at)
    has_arms = "arm" in table.column_names
    known = arms_among(study, map(plain, encode(table["arm"])[1].to_pylist())) if has_arms else {}
    if not known:
        raise arms_not_found(study, given, how, at)
    found: dict[str, Runs] = {}
    others = set()
    for (name,), rows in _partition(table, ["arm"], at):
        if name is None and (count := len(trackers.finished(rows))):
            raise InputError(f"{count:,} of the rows have no `arm`.", at=at)
        if name in known:
            add_runs(found.setdefault(known[name], {}), rows, None, at)
        elif name is not None:
            others.add(str(name))
    ran = ours and table[exported.MARK][0].as_py() == study.name
    # A study's own export holds the seeds at which each of its stages stopped.
    as_run = bool(ran and study.looks and max(map(len, found.values())) >= study.looks.min)
    return gathered(study, found, dict.fromkeys(found, how), notes, sorted(others), at, as_run)


def add_runs(runs: Runs, rows: pa.Table, seed: int | None, at: Location | None) -> None:
    """Under the seeds that the rows name, or else under `seed`. A retry replaces a failed run."""
    numbered = "seed" in rows.column_names
    for (value,), part in _partition(rows, ["seed"], at) if numbered else [((seed,), rows)]:
        if len(done := trackers.finished(part)):
            _add(runs, _seed(value, at), done)
        elif value is not None:
            runs.setdefault(_seed(value, at), None)


def spread_notes(table: pa.Table) -> list[str]:
    names = [f"`{each.name}`" for each in table.schema if each.metadata == HAD_SPREAD]
    note = f"Of {first_few(names)}, only the means were read. The spread after each ± is unused."
    return [note] if names else []


def with_seed_column(table: pa.Table, how: results.Results, at: Location | None) -> pa.Table:
    """Runs that go by name or position are numbered, alike in every arm."""
    if not isinstance(how, results.Table) or not how.seed:
        return table
    if how.seed == results.POSITION:
        return with_column(table, "seed", from_numpy(np.arange(len(table))))
    table = renamed(table, how.seed, "seed", at)
    names = {*map(str, table["seed"].drop_null().unique().to_pylist())}
    if is_number(table["seed"].type) or all(name.isdecimal() for name in names):
        return table
    order = pa.array(in_order(names))
    return with_column(table, "seed", pc.index_in(table["seed"].cast(pa.string()), order))


def gathered(
    study: Study,
    found: Mapping[str, Runs],
    hows: Mapping[str, results.Results],
    notes: Iterable[str],
    others: Iterable[str] = (),
    at: Location | None = None,
    as_run: bool = False,
) -> Results:
    """`others` are names in the table that are no arm's."""
    if sum(map(len, found.values())) > MAX_TRIALS:
        raise InputError(f"This table holds more than {MAX_TRIALS:,} trials.", at=at)
    arms = study.arms if as_run else _with_seeds(study, found, at)
    evidence: dict[TrialKey, TrialEvidence] = {}
    unread = list(others)
    for name, arm in arms.items():
        for given, rows in sorted(found.get(name, {}).items(), key=lambda each: each[0] or 0):
            number = arm.seeds[0] if given is None else given
            if number not in arm.seeds:
                unread.append(f"{name} seed {number}")
                continue
            for point, trial in _points(arm, rows, at).items() if rows is not None else ():
                if point in arm.points:
                    key = TrialKey(name, point, number)
                    evidence[key] = _trial(study, key, trial, hows[name], at)
                else:
                    unread.append(arm_at(name, point))
    unlisted = first_few(dict.fromkeys(unread), 8)
    note = f"The study does not list {unlisted}, so those rows were not read."
    seeds = max((arm.seeds for arm in arms.values()), key=len)
    return Results(
        replace(study, arms=arms, seeds=seeds),
        evidence,
        tuple(dict.fromkeys([*notes, note] if unread else notes)),
    )


def with_keys(study: Study, table: pa.Table, at: Location | None) -> pa.Table:
    """Headers match in any case: taken for a plain column, `Seed` would merge all seeds."""
    names = table.column_names
    known, counts = columns_read(study), Counter(map(folded, names))
    absent = {folded(name): name for name in sorted(known.difference(names))}
    table = table.rename_columns(
        [n if n in known or counts[folded(n)] > 1 else absent.get(folded(n), n) for n in names]
    )
    labels = {*_KEYS, *study.labels, *(key for arm in study.arms.values() for key in arm.sweep)}
    for index, (name, kind) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
        inner = kind.value_type if pa.types.is_dictionary(kind) else kind
        if name in labels and not (is_number(inner) or inner == pa.string()):
            try:
                table = table.set_column(index, name, decoded(table[name]).cast(pa.string()))
            except pa.ArrowException:
                raise InputError(
                    f"`{name}` holds {inner}, which cannot be a label.", at=at
                ) from None
    return table


def _partition(
    table: pa.Table, names: list[str], at: Location | None
) -> Iterator[tuple[tuple[Scalar, ...], pa.Table]]:
    """The rows for each combination of values. Rows that already lie together are not copied."""
    codes = np.zeros(len(table), np.int32)
    combinations: list[tuple[Scalar, ...]] = [()]
    for name in names:
        places, distinct = encode(table[name])
        if len(combinations) * len(distinct) > MAX_TRIALS:
            raise InputError(f"This table holds more than {MAX_TRIALS:,} trials.", at=at)
        values = [*map(plain, distinct.to_pylist()), None]
        codes *= len(values)
        codes += places
        combinations = [(*before, value) for before in combinations for value in values]
    table = table.drop_columns(names)
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    if len(starts) < len(combinations) and len({codes[0], *codes[starts]}) > len(starts):
        edges = [0, *starts.tolist(), len(codes)]
        for start, end in pairwise(edges):
            yield combinations[codes[start]], table.slice(start, end - start)
        return
    if (index := table.schema.get_field_index("item")) >= 0 and table["item"].type == pa.string():
        # Codes are quicker to move than text, and judging would encode the ids anyway.
        table = table.set_column(index, "item", whole(table["item"].dictionary_encode()))
    order = np.argsort(codes.astype(np.min_scalar_type(len(combinations))), kind="stable")
    table, start = table.take(from_numpy(order)), 0
    for code, count in enumerate(np.bincount(codes).tolist()):
        if count:
            yield combinations[code], table.slice(start, count)
        start += count


def _add(tables: dict[_Key, pa.Table], key: _Key, rows: pa.Table) -> None:
    """Two spellings of one value, such as 1 and "1", are one trial."""
    tables[key] = joined([tables[key], rows]) if tables.get(key) else rows


def _seed(value: Scalar, at: Location | None) -> int | None:
    if value is None:
        return None
    try:
        return int(str(value))
    except ValueError:
        raise InputError(f"The seed {str(value)[:40]!r} is not a whole number.", at=at) from None


def _with_seeds(study: Study, found: Mapping[str, Runs], at: Location | None) -> dict[str, Arm]:
    """Rows without a seed stand for every seed, and so does a reference's or step's only seed."""
    gated = {name for gate in study.gates for name in gate.arms}
    alone: dict[str, tuple[int, ...]] = {}
    for name, trials in found.items():
        arm = study.arms[name]
        if None in trials and len(trials) > 1:
            raise InputError(f"Some rows of `{name}` have a `seed`, and some have none.", at=at)
        listed = arm.seeds[1:] and (study.document.get("seeds") or not arm.sequential)
        if None in trials and listed and not any(set(t) - {None} for t in found.values()):
            raise InputError(
                f"The study lists {len(arm.seeds)} seeds, and this table has no `seed`.",
                at=at,
                fix="Add that column, or take `seeds` out of the study.",
            )
        yardstick = arm.role in ("reference", "step") and not _has_own_seeds(study, name)
        if None in trials or (yardstick and len(trials) == 1):
            (seed,) = trials
            alone[name] = (arm.seeds[0] if seed is None else seed,)
    written = study.document.get("seeds")
    unlisted = [
        name
        for name in study.arms
        if name not in alone and not isinstance(written, list) and not _has_own_seeds(study, name)
    ]
    brought = {
        name: tuple(sorted(s for s in found.get(name, ()) if s is not None)) for name in unlisted
    }
    shared = tuple(sorted({seed for name in gated & {*unlisted} for seed in brought[name]}))
    seeds = {
        name: shared if name in gated and study.paired else own or shared
        for name, own in brought.items()
    }
    if written:  # a range
        first, most = study.seeds[0], len(study.seeds)
        seeds = {name: tuple(s for s in own if s >= first)[:most] for name, own in seeds.items()}
    seeds |= alone
    return {
        name: replace(
            arm,
            seeds=seeds.get(name) or (arm.seeds[:1] if name in unlisted else arm.seeds),
            sequential=arm.sequential and bool(written) and name not in alone,
        )
        for name, arm in study.arms.items()
    }


def _has_own_seeds(study: Study, name: str) -> bool:
    for section in ("arms", "steps"):
        written = study.document.get(section)
        if isinstance(written, Mapping) and (written.get(name) or {}).get("seeds"):
            return True
    parent = study.arms[name].parent
    return (
        parent is not None and study.arms[parent].role != "step" and _has_own_seeds(study, parent)
    )


def _points(arm: Arm, rows: pa.Table | TrialEvidence, at: Location | None) -> dict[Point, pa.Table]:
    keys = sorted(arm.sweep)
    if not keys:
        return {(): rows}
    if missing := [key for key in keys if key not in getattr(rows, "column_names", ())]:
        message = f"`{arm.name}` sweeps `{missing[0]}`, and this table has no such column."
        raise InputError(message, at=at)
    swept = [{spelling(value): value for value in arm.sweep[key]} for key in keys]
    points: dict[Point, pa.Table] = {}
    for values, trial in _partition(rows, keys, at):
        named = (each.get(spelling(v), v) for each, v in zip(swept, values, strict=True))
        _add(points, tuple(zip(keys, named, strict=True)), trial)
    return points


def _trial(
    study: Study,
    key: TrialKey,
    rows: pa.Table | TrialEvidence,
    how: results.Results,
    at: Location | None,
) -> TrialEvidence:
    if isinstance(rows, TrialEvidence):
        return rows
    if exported.MARK in rows.column_names:
        return exported.trial_of(rows)
    if trial := as_declared(rows, how, at):
        return trial
    if len(rows) > 1 and {"item", *study.labels}.isdisjoint(rows.column_names):
        raise undeclared(rows, how, str(key), at)
    return _items_and_logs(rows)


def _items_and_logs(rows: pa.Table) -> TrialEvidence:
    """Beside items, a row without an `item` holds the trial's logged values."""
    if "item" not in rows.column_names or not 0 < rows["item"].null_count < len(rows):
        return TrialEvidence(rows)
    loose = rows.filter(rows["item"].is_null())
    items = rows.filter(rows["item"].is_valid())
    logs: dict[str, float] = {}
    for name in loose.column_names:
        cells = decoded(loose[name]).drop_null()
        if len(cells) > 1 or (len(cells) and items[name].null_count < len(items)):
            # These are items that lost their ids, which judging reports.
            return TrialEvidence(rows)
        if len(cells) and is_number(cells.type):
            logs[name] = cells[0].as_py()
    return TrialEvidence(items, logs)
