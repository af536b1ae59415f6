"""What `judge` is given: one table, or each arm's own files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ablagate.errors import InputError, Location
from ablagate.evidence.records import TrialEvidence
from ablagate.importers import exported, formats
from ablagate.importers.files import reading, suffix_of, text_of
from ablagate.importers.printed import read_printed
from ablagate.importers.tables import read_table
from ablagate.importers.trials import (
    Results,
    Runs,
    add_runs,
    as_results,
    columns_read,
    gathered,
    spread_notes,
    with_keys,
    with_seed_column,
)
from ablagate.study import results
from ablagate.study.loading.document import choices
from ablagate.study.plan import Arm, Study

_SEED = "{seed}"


def from_file(study: Study, path: str) -> Results:
    how, at = study.table or results.Table(), Location(path)
    ids = (how.arm or "arm", how.item or "item")
    if (kind := formats.format_of(results.Table(), path)) or (
        (kind := how.format) in formats.OF_ONE_RUN and suffix_of(path) not in (".csv", ".parquet")
    ):
        arms = " ".join(f"{name}=PATH" for name in study.gates[0].arms)
        message = f"A file of {kind} holds one run of one arm."
        raise InputError(message, at=at, fix=f"Name each arm's files: {arms}")
    with reading(at):
        # Reading only the study's columns is quick. The rest may show what would fit instead.
        if not (how.value or how.metric or how.row or how.step):
            with suppress(InputError):
                table = read_table(path, {*columns_read(study), *formats.trackers.COLUMNS}, ids)
                if exported.MARK not in table.column_names and _names_arms(table.column_names, ids):
                    return as_results(study, table, at)
        table = read_table(path, None, ids, expected=columns_read(study))
        if exported.MARK in table.column_names and suffix_of(path) != ".parquet":
            table = exported.unescaped(table)
        return as_results(study, table, at)


def from_arms(study: Study, patterns: Mapping[str, Iterable[str]]) -> Results:
    """A pattern is a file, a folder or a glob. With `{seed}` in it, it says each run's seed."""
    found: dict[str, Runs] = {}
    hows: dict[str, results.Results] = {}
    notes: list[str] = []
    owners: dict[str, str] = {}
    for name, given in patterns.items():
        if name not in study.arms:
            raise InputError(f"There is no arm `{name}`.", fix=choices(name, study.arms, "arms"))
        arm, runs = study.arms[name], found.setdefault(name, {})
        how = hows[name] = study.table or arm.results or results.Table()
        only = None if how.row or how.step else {*columns_read(study), *formats.trackers.COLUMNS}
        for seed, names in _runs(arm, how, given):
            at = Location(names[0])
            if (owner := owners.setdefault(os.path.realpath(names[0]), name)) != name:
                raise InputError(f"This is named for both `{owner}` and `{name}`.", at=at)
            with reading(at):
                if how.stdout:
                    rows = read_printed(text_of(Path(names[0]), at), how, at)
                else:
                    rows = formats.read_run(how, {each: Path(each) for each in names}, only, notes)
                if isinstance(rows, TrialEvidence):
                    runs[seed] = rows
                elif not len(rows):
                    raise InputError("This table has no rows.", at=at)
                else:
                    notes += spread_notes(rows)
                    add_runs(runs, with_keys(study, with_seed_column(rows, how, at), at), seed, at)
    return gathered(study, found, hows, notes)


def _names_arms(columns: Iterable[str], ids: tuple[str, str]) -> bool:
    return any(ids[0].casefold() in (c.casefold(), c.casefold().partition(".")[2]) for c in columns)


def _runs(arm: Arm, how: results.Results, given: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs that do not say their seed take the arm's seeds, in the order of their names."""
    seeds = {name: seed for pattern in given for name, seed in _matches(pattern, how)}
    taken: dict[int, str] = {}
    for place, names in enumerate(formats.runs_among(how, seeds)):
        if (seed := seeds[names[0]]) is None:
            seed = arm.seeds[min(place, len(arm.seeds) - 1)] + max(place + 1 - len(arm.seeds), 0)
        if taken.setdefault(seed, names[0]) != names[0]:
            message = f"This and {taken[seed]} are both `{arm.name}` at seed {seed}."
            raise InputError(message, at=Location(names[0]), fix="Name only the one that counts.")
        yield seed, names


def _matches(pattern: str, how: results.Results) -> list[tuple[str, int | None]]:
    before, numbered, after = os.path.expanduser(pattern).partition(_SEED)
    places: list[tuple[str, int | None]] = [(before, None)]
    if numbered:
        rest = re.split(r"[*?\[/]", after)[0]
        stem = re.escape(re.split(r"[*?\]/]", before)[-1])
        folders = glob.glob(f"{before}[0-9]*", recursive=True)
        digits = (
            re.findall(rf"{stem}(\d+){re.escape(rest)}", os.path.basename(f)) for f in folders
        )
        seeds = {each for found in digits for each in found}
        places = [(before + each + after.replace(_SEED, each), int(each)) for each in seeds]
    found = [
        (name, seed)
        for place, seed in places
        for path in ([place] if os.path.exists(place) else glob.glob(place, recursive=True))
        for name in (_within(path, how) if os.path.isdir(path) else [path])
    ]
    if not found:
        fix = "Name its files, or a folder of a tool's own files. Put a glob in quotes."
        raise InputError("No results are here.", at=Location(pattern), fix=fix)
    return found


def _within(folder: str, how: results.Results) -> list[str]:
    """The files that a tool's names mark as its results."""
    names = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
    kinds = {name: formats.format_of(results.Results(), name) for name in names}
    kinds = {name: kind for name, kind in kinds.items() if kind and how.format in (None, kind)}
    if len(found := sorted({*map(str, kinds.values())})) > 1:
        message = f"This folder holds files of {' and '.join(found)}."
        raise InputError(message, at=Location(folder), fix=f"Add `table: {{format: {found[0]}}}`.")
    return [*kinds]
