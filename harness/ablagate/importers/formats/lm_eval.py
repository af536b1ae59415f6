"""lm-eval 0.4: `samples_TASK_STAMP.jsonl` from `--log-samples`, and `results_STAMP.json`.

Nearly all of a sample is its prompts, so Arrow's parser is told to keep only a few of its keys.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ablagate.errors import InputError, Location
from ablagate.evidence.arrays import encode, reader, repeated, texts
from ablagate.importers.files import reading, suffix_of, text_of, unpacked
from ablagate.importers.rows import block, joined
from ablagate.importers.tables import as_table, folded, json_lines, parse_json
from ablagate.study.results import Results

STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_LONGEST_LABEL = 40
_BLOCKS = (1 << 20, 1 << 24, 1 << 28)
"""Small blocks are quick, and each must hold a whole line."""
_KINDS = {bool: pa.bool_(), int: pa.float64(), float: pa.float64(), str: pa.string()}


def read(files: Mapping[str, Path], how: Results, only: Collection[str] | None) -> pa.Table:
    """A row for each task, document and filter; without samples, for each task and filter."""
    samples = [name for name in files if suffix_of(name) != ".json"]
    tables: dict[str, pa.Table] = {}
    for name in samples or files:
        named = re.fullmatch(rf"samples_(.+)_{STAMP}\..+", PurePath(name).name)
        task, at = named[1] if named else PurePath(name).stem if samples else "", Location(name)
        if task in tables:
            message = "This is one of several evaluations, where one is expected."
            raise InputError(message, at=at, fix="Give each run an --output_path of its own.")
        with reading(at):
            tables[task] = (
                _samples(files[name], task, only, at) if samples else _summary(files[name], at)
            )
        filters = encode(tables[task]["filter"])[1].to_pylist()
        if filters[1:] and "filter" not in how.where:
            where = {**how.where, "filter": filters[:1]}
            raise InputError(
                f"Each question is scored under {len(filters)} filters: {', '.join(filters)}.",
                at=at,
                fix=f"Say which counts:\n  {block(how, where=where)}  # or another",
            )
    return joined([*tables.values()])


def _samples(file: Path, task: str, only: Collection[str] | None, at: Location) -> pa.Table:
    content = unpacked(file, at) if file.suffix == ".gz" else None
    with pa.input_stream(file if content is None else pa.py_buffer(content)) as stream:
        line = b""
        while b"\n" not in line and (more := stream.read(max(len(line), 1 << 16))):
            line += more
    first = parse_json(line.partition(b"\n")[0].decode("utf-8-sig"), Location(at.file, 1))
    match first:
        case {"doc_id": int(), "metrics": list(metrics)}:
            pass
        case _:
            fix = "Name the samples_*.jsonl that lm-eval 0.4.7 or later writes with --log-samples."
            raise InputError("This row has no `doc_id` and `metrics`.", at=at, fix=fix)
    # A metric of the whole corpus, such as BLEU, leaves a list in each row.
    kinds = {m: _KINDS[type(first[m])] for m in map(str, metrics) if type(first.get(m)) in _KINDS}
    kinds |= {"doc_id": pa.int64(), "doc_hash": pa.string(), "filter": pa.string()}
    doc = first["doc"] if isinstance(first.get("doc"), dict) else {}
    wanted = None if only is None else {*map(folded, only)}
    labels = {
        name: _KINDS[type(value)]
        for name, value in doc.items()
        if type(value) in _KINDS and (wanted is None or folded(f"doc.{name}") in wanted)
    }
    table = _parsed(file, content, kinds | ({"doc": pa.struct(labels)} if labels else {}), at)
    columns = {
        # lm-eval's perplexity is of the mean of these, which is not the mean of perplexities.
        "loglikelihood" if name == "perplexity" else name: cells
        for name, cells in zip(table.column_names, table.columns, strict=True)
        if only is not None or not name.startswith("doc.") or _is_label(cells)
    }
    ids, hashes = table["doc_id"].cast(pa.string()), columns.pop("doc_hash")
    if hashes.null_count < len(hashes):
        ids = pc.binary_join_element_wise(
            ids, pc.utf8_slice_codeunits(hashes, 0, 12), texts([":"])[0]
        )
    return pa.table({"item": ids, "task": repeated(task, len(table)), **columns})


def _parsed(file: Path, content: bytes | None, kinds: dict[str, Any], at: Location) -> pa.Table:
    keys = pyarrow.json.ParseOptions(pa.schema(kinds), unexpected_field_behavior="ignore")
    for size in _BLOCKS:
        source = file if content is None else reader(content)
        try:
            batches = pyarrow.json.open_json(source, pyarrow.json.ReadOptions(False, size), keys)
            return batches.read_all().flatten()
        except pa.ArrowInvalid as error:
            if "straddl" not in str(error):
                break
    # Line by line is slow, but it takes a column of mixed types, and knows the line of a fault.
    rows = []
    for row in json_lines(text_of(file, at), at):
        doc = row["doc"] if isinstance(row.get("doc"), dict) else {}
        labels = {f"doc.{each.name}": doc.get(each.name) for each in kinds.get("doc", ())}
        rows.append({name: row.get(name) for name in kinds if name != "doc"} | labels)
    return as_table(rows)


def _is_label(cells: pa.ChunkedArray) -> bool:
    """Questions and passages stay out of the ledger."""
    if cells.type != pa.string():
        return True
    return (pc.max(pc.utf8_length(cells)).as_py() or 0) <= _LONGEST_LABEL


def _summary(file: Path, at: Location) -> pa.Table:
    """`acc,none` is also `acc`, in the row of the filter `none`."""
    rows: dict[tuple[str, str], dict[str, object]] = {}
    document = parse_json(text_of(file, at), at)
    results = document.get("results") if isinstance(document, dict) else None
    for task, values in results.items() if isinstance(results, dict) else ():
        for key, value in values.items() if isinstance(values, dict) else ():
            metric, _, name = key.partition(",")
            if name and isinstance(value, int | float):
                row = rows.setdefault((task, name), {"task": task, "filter": name})
                row[metric] = row[key] = value
    if not rows:
        raise InputError("This holds no `results` of lm-eval.", at=at)
    return as_table([*rows.values()])
