"""Commands that read or write tables of results."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ablagate.cli.output import Json, StudyFile, finish, say
from ablagate.errors import InputError


def judge(
    study: StudyFile,
    results: Annotated[
        list[str],
        typer.Argument(
            metavar="TABLE | ARM=PATH...",
            help="One table, or each arm's files: a path, a folder or a glob.",
        ),
    ],
    as_json: Json = False,
) -> None:
    """Apply the gates to results from elsewhere."""
    from ablagate.workflows.judge import judge

    finish(judge(study, tables_in(results)), as_json, study)


def tables_in(results: list[str]) -> str | dict[str, set[str]]:
    if len(results) == 1 and ("=" not in results[0] or os.path.exists(results[0])):
        return results[0]
    files: dict[str, set[str]] = {}
    for each in results:
        arm, _, path = each.partition("=")
        if not path:
            fix = "Name one table, or each arm's files as ARM=PATH. Put a glob in quotes."
            raise InputError(f"Which arm is {each} of?", fix=fix)
        files.setdefault(arm, set()).add(path)
    return files


def export(
    study: StudyFile, file: Annotated[Path, typer.Argument(help="A .csv or .parquet to write.")]
) -> None:
    """Write a verdict's evidence as one table."""
    from ablagate.workflows.export import export

    say(f"Wrote {export(study, file):,} rows to {file}.")


COMMANDS = (judge, export)
