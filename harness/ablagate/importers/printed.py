"""Results in what a command printed: each match of a pattern is a row."""

import re

import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.evidence.curves import curve
from ablagate.evidence.labels import spelling
from ablagate.evidence.records import TrialEvidence
from ablagate.importers.rows import as_declared, chosen
from ablagate.study.results import POSITION, Results


def read_printed(text: str, how: Results, at: Location | None = None) -> TrialEvidence:
    """Unless `how` says otherwise, a name that is printed more than once is a curve."""
    assert how.stdout
    pattern = re.compile(how.stdout, re.MULTILINE)
    allowed = {name: {*map(spelling, values)} for name, values in how.where.items()}
    rows = [
        row
        for row in (match.groupdict() for match in pattern.finditer(text))
        if any(row.values()) and all(spelling(row[name]) in allowed[name] for name in allowed)
    ]
    if not rows:
        raise InputError(f"printed nothing that matches {how.stdout}", at=at)
    columns = {
        name: [row[name] for row in rows] for name in pattern.groupindex if name not in allowed
    }
    if how.item or how.step not in (None, POSITION):
        table = pa.table(
            {
                name: cells if name == how.item else [_number(name, cell, at) for cell in cells]
                for name, cells in columns.items()
            }
        )
        table = chosen(table, Results(item=how.item), at)
        return as_declared(table, how, at) or TrialEvidence(table)
    logs, curves = {}, {}
    for name, cells in columns.items():
        printed = [cell for cell in cells if cell is not None][-1 if how.row else 0 :]
        values = [_number(name, cell, at) or 0.0 for cell in printed]
        if values and (values[1:] or how.step):
            curves[name] = curve(None, values)
        elif values:
            logs[name] = values[0]
    return TrialEvidence(logs=logs, curves=curves)


def _number(name: str, text: str | None, at: Location | None) -> float | None:
    try:
        return None if text is None else float(f"{text[:-1]}e-2" if text.endswith("%") else text)
    except ValueError:
        message = f"printed {str(text)[:60]!r} for `{name}`, which is no number"
        raise InputError(message, at=at) from None
