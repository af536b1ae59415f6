"""The files of one run, as the tool that made them wrote them."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePath

import pyarrow as pa

from ablagate.errors import InputError, Location
from ablagate.evidence.records import TrialEvidence
from ablagate.importers.formats import inspect_logs, lm_eval, tensorboard_events, trackers, trainer
from ablagate.importers.rows import chosen, joined
from ablagate.importers.tables import read_table
from ablagate.study.results import POSITION, Format, Results

OF_ONE_RUN: dict[Format, str] = {
    "lm-eval": rf"(samples_.+|results)_{lm_eval.STAMP}\.jsonl?(\.gz)?",
    "inspect": r".+\.eval|\d{4}-\d\d-\d\dT[\d+-]+_.+_\w{22}\.json",
    "tensorboard": r".*\.tfevents\..*",
    "trainer": r"trainer_state\.json",
}
"""The formats whose files hold one run, each with the names that its tool gives them."""


def format_of(how: Results, name: str) -> Format | None:
    """As declared, or as the file's name says, unless its rows are to be read by position."""
    if how.format or how.row or how.item == POSITION:
        return how.format
    base = PurePath(name).name
    return next((each for each, names in OF_ONE_RUN.items() if re.fullmatch(names, base)), None)


def in_order(names: Iterable[str]) -> list[str]:
    """With `run-2` before `run-10`."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(30), name))


def runs_among(how: Results, names: Iterable[str]) -> list[list[str]]:
    """The files of each run. Most runs have one."""
    runs: dict[object, list[str]] = {}
    for name in in_order(names):
        folder, run = PurePath(name).parent, name
        match format_of(how, name):
            case "lm-eval" if stamp := re.search(lm_eval.STAMP, PurePath(name).name):
                run = f"{folder}/{stamp[0]}"
            case "tensorboard" | "trainer":
                run = re.sub(r"(^|/)checkpoint-\d+$", "", str(folder)) or "."
        runs.setdefault(run, []).append(name)
    return list(runs.values())


def read_run(
    how: Results, files: Mapping[str, Path], only: Collection[str] | None, notes: list[str]
) -> pa.Table | TrialEvidence:
    """Rows that `where` has picked, or curves. `notes` gains the runs that did not finish."""
    files = {name: files[name] for name in in_order(files)}
    at = Location(next(iter(files)))
    kind, *others = {format_of(how, name) for name in files}
    if others:
        raise InputError("The files of this run are of several formats.", at=at)
    if kind in ("tensorboard", "trainer"):
        if how.item or how.row or how.where or how.step not in (None, "step", POSITION):
            message = f"`{kind}` files hold curves by their own steps."
            raise InputError(message, at=at, fix="Remove `item`, `row`, `step` and `where`.")
        read = trainer.read if kind == "trainer" else tensorboard_events.read
        return TrialEvidence(curves=read(files, stepped=how.step != POSITION))
    if kind == "lm-eval":
        table = lm_eval.read(files, how, only)
    elif kind == "inspect":
        table = inspect_logs.read(files)
    else:
        ids = ("arm", how.item or "item")
        tables = [read_table(path, only, ids, Location(name)) for name, path in files.items()]
        table = trackers.marked(joined(tables) if tables[1:] else tables[0], how, notes, at)
    return chosen(table, how, at)
