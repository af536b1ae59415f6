"""Inspect's `.eval` and `.json` logs, through its own reader."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ablagate.errors import InputError, Location, missing_extra
from ablagate.importers.files import check_archive, reading
from ablagate.importers.tables import as_table

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "true": 1, "no": 0, "false": 0}


def read(files: Mapping[str, Path]) -> pa.Table:
    """A row for each sample, with each scorer's value over its epochs as the task reduces them."""
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise missing_extra("inspect-ai", "inspect") from None
    rows: list[dict[str, Any]] = []
    for name, file in files.items():
        at = Location(name)
        if file.suffix == ".eval":
            check_archive(file, at)
        with reading(at, Exception):
            log = read_eval_log(file.absolute(), exclude_fields={"messages", "events", "store"})
        if log.status != "success" or log.invalidated:
            state = "invalidated" if log.invalidated else log.status
            fix = "Finish it with `inspect eval-retry`, and name only the new log."
            raise InputError(f"This log's status is `{state}`, so it is no result.", at=at, fix=fix)
        if not log.samples or not log.reductions:
            fix = "Run it with a scorer, and without --no-log-samples."
            raise InputError("This log has no scored samples.", at=at, fix=fix)
        rows += _rows(log)
    return as_table(rows)


def _rows(log: Any) -> Iterator[dict[str, Any]]:
    """A sample that failed in any epoch has no value: Inspect would average the others."""
    several = len({each.reducer for each in log.reductions}) > 1
    values: dict[str, dict[str, Any]] = {}
    for each in log.reductions:
        name = f"{each.scorer}.{each.reducer}" if several else each.scorer
        for score in each.samples:
            parts = score.value if isinstance(score.value, dict) else {None: score.value}
            for key, value in parts.items():
                column = name if key is None else f"{name}.{key}"
                values.setdefault(str(score.sample_id), {})[column] = _number(value)
    failed = {sample.id for sample in log.samples if sample.error}
    for sample in {sample.id: sample for sample in log.samples}.values():
        asked = sample.input if isinstance(sample.input, str) else [m.text for m in sample.input]
        digest = hashlib.sha256(repr(asked).encode()).hexdigest()[:12]
        labels = {
            f"metadata.{key}": value
            for key, value in sample.metadata.items()
            if isinstance(value, int | float | str) and len(str(value)) <= 40
        }
        scores = {} if sample.id in failed else values.get(str(sample.id), {})
        row = {"item": f"{sample.id}:{digest}", "id": sample.id, "task": log.eval.task}
        yield labels | scores | row


def _number(value: object) -> object:
    """Inspect counts a word that it does not know as 0. Here it stays a word, and voids."""
    return _GRADES.get(value, _GRADES.get(value.lower(), value)) if type(value) is str else value
