"""A verdict's evidence as one table, and back.

A row with an `item` is an item, one with a `curve_point` a point of a curve, and one with neither
a trial's logged and measured values. Text that a spreadsheet would run as a formula, or that would
be read back as something else, is written after an apostrophe.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ablagate.evidence.arrays import decoded, from_numpy, repeated, texts
from ablagate.evidence.curves import curve
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.importers.rows import joined, numbers
from ablagate.study.plan import MEASURED

MARK = "exported_study"
_POINT, _STEP = "curve_point", "curve_step"
_NOT_TEXT = r"(?is)^([^\pL].*|na|n/a|null|none|true|false|nan|inf|infinity|)$"


def as_one_table(study: str, evidence: Evidence) -> pa.Table:
    parts = []
    for key, trial in evidence.items():
        keys = {"arm": key.arm, "seed": key.seed, **dict(key.point), MARK: study}
        for part in _parts(trial):
            own = {f"recorded.{n}" if n in keys else n: part[n] for n in part.column_names}
            parts.append(pa.table({k: repeated(v, len(part)) for k, v in keys.items()} | own))
    return joined(parts)


def escaped(table: pa.Table) -> pa.Table:
    return _rewritten(table, _NOT_TEXT, r"'\1")


def unescaped(table: pa.Table) -> pa.Table:
    return _rewritten(table, r"(?s)^'(.*)$", r"\1")


def trial_of(rows: pa.Table) -> TrialEvidence:
    rows = rows.drop_columns(MARK)
    items, rows = _split(rows, "item")
    points, rows = _split(rows, _POINT)
    curves = {}
    for name in {*points.column_names} - {_POINT, _STEP} if len(points) else ():
        own = points.filter(points[name].is_valid())
        if (
            len(own := own.take(pc.sort_indices(own[_POINT])))
            and (values := numbers(own[name])) is not None
        ):
            stepped = _STEP in own.column_names and not own[_STEP].null_count
            curves[name] = curve(numbers(own[_STEP]) if stepped else None, values)
    logged = {name: numbers(rows[name].drop_null()) for name in rows.column_names}
    logs = {name: float(v[0]) for name, v in logged.items() if v is not None and len(v)}
    items = items.select([n for n in items.column_names if items[n].null_count < len(items)])
    return TrialEvidence(items if len(items) else None, logs, curves=curves)


def _parts(trial: TrialEvidence) -> list[pa.Table]:
    parts = [trial.items] if trial.items else []
    own = {*trial.logs, *trial.curves, *(trial.items.column_names if trial.items else ())}
    measured = {name: getattr(trial.observation, name, None) for name in MEASURED}
    measured["seconds"] = trial.seconds
    values = {name: v for name, v in measured.items() if v is not None and name not in own}
    if values := {**trial.logs, **values}:
        parts.append(pa.table({name: repeated(float(value), 1) for name, value in values.items()}))
    for name, points in trial.curves.items():
        places = from_numpy(np.arange(1, len(points) + 1))
        parts.append(pa.table({_POINT: places, _STEP: points["step"], name: points["value"]}))
    return parts


def _split(rows: pa.Table, name: str) -> tuple[pa.Table, pa.Table]:
    """The rows that have `name`, and the others."""
    if name not in rows.column_names:
        return rows.slice(0, 0), rows
    return rows.filter(rows[name].is_valid()), rows.filter(rows[name].is_null())


def _rewritten(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    def text(cells: pa.Array) -> pa.Array:
        if (cells := decoded(cells)).type != pa.string():
            return cells
        return pc.replace_substring_regex(cells, pattern, replacement, max_replacements=1)

    return pa.table([*map(text, table.columns)], text(texts(table.column_names)).to_pylist())
