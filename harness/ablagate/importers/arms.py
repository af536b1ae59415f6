"""Where a table says which arm a result is of: in a column of names, or in its header."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import decoded, encode, from_numpy, repeated
from ablagate.evidence.labels import plain, spelling
from ablagate.importers.rows import RUN_NAMES, block, column_named, joined, renamed, with_column
from ablagate.importers.tables import folded
from ablagate.study.language.expression import Scalar, terms
from ablagate.study.plan import Study
from ablagate.study.reads import base_terms, column_names, metric_of
from ablagate.study.results import Table
from ablagate.study.words import first_few


def arms_among(study: Study, names: Iterable[Scalar]) -> dict[Scalar, str]:
    """Each name that is an arm's label or name. Failing that, `Full Model` is `full_model`."""
    left = [*dict.fromkeys(names)]
    found: dict[Scalar, str] = {}
    for key, loose in (("label", False), ("name", False), ("label", True), ("name", True)):
        same = _loose if loose else _exact
        spelled: dict[str | None, list[Scalar]] = {}
        for name in left:
            spelled.setdefault(same(name), []).append(name)
        for arm in study.arms.values():
            if (wanted := getattr(arm, key)) and arm.name not in found.values():
                alike = [name for name in spelled.get(same(wanted), ()) if name not in found]
                found |= dict.fromkeys(alike if len(alike) == 1 or not loose else (), arm.name)
    return found


def with_arm_column(study: Study, table: pa.Table, how: Table, at: Location | None) -> pa.Table:
    """`table` as it is if it has none, and no column for each arm either."""
    if how.arm or any(folded(name) == "arm" for name in table.column_names):
        return renamed(table, how.arm or "arm", "arm", at)
    declared = how.value or how.metric
    heads = {n: n if declared else n.partition(".")[0] for n in table.column_names}
    arms = arms_among(study, (head for n, head in heads.items() if declared or head != n))
    rest = table.select([name for name, head in heads.items() if head not in arms])
    parts = []
    for head, arm in arms.items():
        own = {name: table[name] for name in heads if heads[name] == head}
        part = rest
        if how.metric:
            part = _transposed(rest, column_named(rest, how.metric, at), own[head], at)
        for name, cells in {} if how.metric else own.items():
            part = with_column(part, how.value or name.partition(".")[2], cells)
        parts.append(with_column(part, "arm", repeated(arm, len(part))))
    return joined(parts) if parts else table


def arms_not_found(study: Study, table: pa.Table, how: Table, at: Location | None) -> InputError:
    """With the `table` block that would fit, from the column that holds most of the arms."""
    labels = {
        name: [*map(plain, encode(cells)[1].slice(0, 1_000).to_pylist())]
        for name, cells in zip(table.column_names, table.columns, strict=True)
        if decoded(cells.slice(0, 0)).type in (pa.string(), pa.large_string())
    }
    held = {name: len(arms_among(study, values)) for name, values in labels.items()}
    read = [b for term in terms(study.gates[0].claim) for b in base_terms(study, term)]
    metric = column_names(metric_of(study, read[0]))[0]
    keys: dict[str, object] = {} if how.seed else _guess("seed", table, RUN_NAMES)
    if not (how.item or how.step or how.row):
        keys |= _guess("step", table, ("step", "epoch"))
    more = ""
    if arms_among(study, table.column_names) and not any(held.values()):
        naming = [name for name, values in labels.items() if metric in values]
        keys |= {"arm": None, "metric": naming[0]} if naming else {"arm": None, "value": metric}
        if not naming and len(table) > 1 and not (how.seed or {"seed", "step"} & {*keys}):
            keys |= {} if {"seed", "item"} & {*map(folded, table.column_names)} else {"seed": "row"}
    elif labels:
        column = max(held, key=lambda name: (held[name], folded(name) == folded(how.arm or "arm")))
        keys["arm"] = column
        if not held[column]:
            more = (
                f"\nIts values are: {first_few(labels[column], 12)}. Give each arm its own, as in:"
                f"\n  arms: {{{read[0].arm}: {{label: {str(labels[column][0])!r}}}}}"
            )
    else:
        keys["arm"] = "COLUMN"
    has = how.arm or "arm" in map(folded, table.column_names)
    return InputError(
        f"This table has {'none of the arms' if has else 'no `arm` column'}. "
        f"Its columns are: {first_few(table.column_names, 20)}.",
        at=at,
        fix=f"This may fit it:\n  {block(how, **keys)}{more}\n"
        "If a file holds one arm, name it as ARM=PATH.",
    )


def _guess(key: str, table: pa.Table, names: Collection[str]) -> dict[str, object]:
    if key == "seed" and "seed" in map(folded, table.column_names):
        return {}
    return next(({key: name} for name in table.column_names if folded(name) in names), {})


def _exact(name: Scalar) -> str | None:
    """Apart from what nobody can see: kinds of space, and how an accent is encoded."""
    text = spelling(name)
    return text and " ".join(unicodedata.normalize("NFC", text).split())


def _loose(name: Scalar) -> str:
    return re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", folded(str(_exact(name))))


def _transposed(rest: pa.Table, by: str, cells: pa.ChunkedArray, at: Location | None) -> pa.Table:
    """Rows that are metrics, as columns: one row, or one for each seed."""
    seed = next((name for name in rest.column_names if folded(name) == "seed"), None)
    seeds = encode(rest[seed])[0] if seed else np.zeros(len(rest), int)
    count = int(seeds.max(initial=0)) + 1
    rows: dict[str, list[int | None]] = {}
    for row, (name, place) in enumerate(zip(rest[by].to_pylist(), seeds.tolist(), strict=True)):
        if name is not None and rows.setdefault(str(name), [None] * count)[place] is not None:
            raise InputError(f"Two rows are called `{name}`.", at=at, fix="Pick one with `where`.")
        if name is not None:
            rows[str(name)][place] = row
    columns = {name: cells.take(pa.array(places, pa.int64())) for name, places in rows.items()}
    if seed:
        columns["seed"] = rest[seed].take(from_numpy(np.unique(seeds, return_index=True)[1]))
    return pa.table(columns)
