"""Evidence as files: `trials.jsonl`, a line for each trial, and Parquet for items and curves.

`load` takes bytes from a stranger. It checks sizes before it expands anything.
"""

import base64
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from ablagate.errors import Location, VerificationError
from ablagate.evidence.arrays import reader
from ablagate.evidence.curves import SCHEMA, Curve
from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Evidence, Origin, TrialEvidence
from ablagate.evidence.sharing import sharing
from ablagate.study.language.expression import Scalar
from ablagate.study.plan import TrialKey

INDEX = "trials.jsonl"
CURVES = "curves.parquet"
MAX_CELLS = 500_000_000
MAX_EXPANDED_BYTES = 8 * 2**30


@dataclass(frozen=True)
class _Record:
    logs: dict[str, int | float | Literal["nan", "inf", "-inf"]]
    config_read: list[str]
    seconds: float | None
    origin: Origin | None
    observation: Observation | None


@dataclass(frozen=True)
class _Trial:
    arm: str
    point: dict[str, Scalar]
    seed: int
    rows: tuple[str, NonNegativeInt, NonNegativeInt] | None
    """The Parquet file that holds its items, its first row there, and how many."""
    record: _Record
    curves: dict[str, tuple[NonNegativeInt, PositiveInt]] = field(default_factory=dict)
    """Each curve's first row in CURVES, and how many."""


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def record_to_json(trial: TrialEvidence) -> dict[str, Any]:
    """One trial, without its items."""
    plain: dict[str, Any] = _adapter(_Record).dump_python(_record(trial), mode="json")
    packed = {name: base64.b64encode(_packed([each])) for name, each in trial.curves.items()}
    return plain | {"curves": {name: content.decode() for name, content in packed.items()}}


def record_from_json(plain: Mapping[str, Any]) -> TrialEvidence:
    """The reverse of `record_to_json`. Raises ValueError."""
    curves = {
        name: pq.ParquetFile(reader(base64.b64decode(text))).read()
        for name, text in plain.get("curves", {}).items()
    }
    return replace(_evidence(_adapter(_Record).validate_python(plain)), curves=curves)


def dump(evidence: Evidence) -> dict[str, bytes]:
    """File names to their contents. Trials of one arm share a Parquet file, schema permitting."""
    parts: dict[tuple[str, pa.Schema], tuple[str, list[pa.Table]]] = {}
    filled: dict[str, int] = {}
    curves: list[Curve] = []
    points = 0
    index = io.BytesIO()
    for key, trial in evidence.items():
        rows = None
        if trial.items is not None:
            unused = f"items-{len(parts):04}.parquet"
            name, tables = parts.setdefault((key.arm, trial.items.schema), (unused, []))
            tables.append(trial.items)
            rows = (name, filled.get(name, 0), len(trial.items))
            filled[name] = rows[1] + rows[2]
        entry = _Trial(key.arm, dict(key.point), key.seed, rows, _record(trial))
        for label, each in sorted(trial.curves.items()):
            entry.curves[label] = (points, len(each))
            curves.append(each)
            points += len(each)
        index.write(_adapter(_Trial).dump_json(entry) + b"\n")
    files = {INDEX: index.getvalue()} | {name: _parquet(tables) for name, tables in parts.values()}
    return files | {CURVES: _packed(curves)} if curves else files


def load(files: Mapping[str, bytes]) -> dict[TrialKey, TrialEvidence]:
    """The reverse of `dump`. Raises VerificationError, naming the file."""
    tables = _Tables(files)
    evidence = {}
    latest: dict[str, TrialEvidence] = {}
    for line in io.BytesIO(files.get(INDEX, b"")):
        try:
            trial: _Trial = _adapter(_Trial).validate_json(line)
        except ValidationError as error:
            raise _malformed(INDEX, error.errors()[0]["msg"]) from None
        key = TrialKey(trial.arm, tuple(sorted(trial.point.items())), trial.seed)
        if key in evidence:
            raise _malformed(INDEX, f"{key} is listed twice")
        items = tables.rows(*trial.rows) if trial.rows else None
        curves = {name: tables.rows(CURVES, *rows) for name, rows in trial.curves.items()}
        if any(each.schema != SCHEMA for each in curves.values()):
            raise _malformed(CURVES, "it does not hold steps and values")
        found = replace(_evidence(trial.record), items=items, curves=curves)
        evidence[key] = latest[key.arm] = sharing(found, latest.get(key.arm, found))
    return evidence


def _parquet(tables: list[pa.Table], **options: bool) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.concat_tables(tables).replace_schema_metadata()
    pq.write_table(table, sink, compression="zstd", store_schema=False, **options)
    return bytes(sink.getvalue())


def _packed(curves: list[Curve]) -> bytes:
    """Neighbouring points share their leading bytes, so each byte is stored beside its like."""
    return _parquet(curves, use_dictionary=False, use_byte_stream_split=True)


def _record(trial: TrialEvidence) -> _Record:
    logs: dict[str, Any] = {
        name: value if math.isfinite(value) else str(value) for name, value in trial.logs.items()
    }
    return _Record(logs, sorted(trial.config_read), trial.seconds, trial.origin, trial.observation)


def _evidence(record: _Record) -> TrialEvidence:
    return TrialEvidence(
        logs={k: float(v) if isinstance(v, str) else v for k, v in record.logs.items()},
        observation=record.observation,
        config_read=frozenset(record.config_read),
        seconds=record.seconds,
        origin=record.origin,
    )


def _malformed(name: str, why: str) -> VerificationError:
    return VerificationError(f"This evidence cannot be read: {why}.", at=Location(name))


class _Tables:
    """Reads each Parquet file once, within one budget for them all."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.tables: dict[str, pa.Table] = {}
        self.taken: dict[str, int] = {}
        self.cells = 0
        self.bytes = 0

    def rows(self, name: str, start: int, count: int) -> pa.Table:
        if name not in self.tables:
            try:
                self.tables[name] = self.read(name)
            except (pa.ArrowException, OSError, ValueError, KeyError) as error:
                raise _malformed(name, f"{type(error).__name__}: {error}"[:200]) from None
        if start != self.taken.get(name, 0) or start + count > len(self.tables[name]):
            raise _malformed(INDEX, f"its rows of {name} overlap or run past the end")
        self.taken[name] = start + count
        return self.tables[name].slice(start, count)

    def read(self, name: str) -> pa.Table:
        source = reader(self.files[name])
        footer = pq.ParquetFile(source)
        schema, groups = footer.schema_arrow, range(footer.num_row_groups)
        texts = [each.name for each in schema if each.type == pa.string()]
        for each in schema:
            if not (pa.types.is_primitive(each.type) or each.type in (pa.string(), pa.null())):
                raise ValueError(f"column {each.name} holds {each.type}")
        if len(set(schema.names)) < len(schema):
            raise ValueError("a column is repeated")
        for group in map(footer.metadata.row_group, groups):
            self.spend(name, max(group.num_rows, 0) * len(schema), max(group.total_byte_size, 0))
        # A long text that every row repeats is small until it is decoded, so measure it first.
        table = pq.ParquetFile(source, read_dictionary=texts).read()
        for chunk in (chunk for text in texts for chunk in table[text].chunks):
            import pyarrow.compute as pc

            lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
            self.spend(name, 0, pc.sum(lengths).as_py() or 0)
        return table.cast(schema) if texts else table

    def spend(self, name: str, cells: int, size: int) -> None:
        self.cells += cells
        self.bytes += size
        if self.cells > MAX_CELLS or self.bytes > MAX_EXPANDED_BYTES:
            limit = f"{MAX_CELLS:,} values and {MAX_EXPANDED_BYTES >> 30} GiB"
            raise _malformed(name, f"a verdict's items may expand to at most {limit}")
