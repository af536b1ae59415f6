"""Commands for writing a study."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ablagate.cli.output import Json, StudyFile, StudyFiles, console, print_json, say


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    example: Annotated[
        str, typer.Option(help="starter, five-arm, ceer, rwebr or merited.")
    ] = "starter",
) -> None:
    """Write a working project."""
    from ablagate.workflows.init import init

    studies = init(folder, example)
    say(f"Wrote the {example} example. Read it, then run:")
    for study in studies:
        say(f"  ablagate run {shlex.quote(str(study))}")


def lint(studies: StudyFiles) -> None:
    """Validate studies without running them."""
    from ablagate.study.words import counted
    from ablagate.workflows.lint import lint

    for path in studies:
        study = lint(path)
        trials = len(study.trials_for(study.every_gate))
        say(f"{path} is valid: {counted(len(study.gates), 'gate')}, {counted(trials, 'trial')}.")


def schema() -> None:
    """Print the JSON Schema of study files."""
    from ablagate.study.loading.schema import json_schema

    print_json(json_schema())


def power(
    study: StudyFile,
    pilot: Annotated[Path, typer.Option(help="A table of pilot results, as for `judge`.")],
    seeds: Annotated[int | None, typer.Option(min=1, help="Plan for this many seeds.")] = None,
    items: Annotated[int | None, typer.Option(min=1, help="Plan for this many items.")] = None,
    effect: Annotated[
        float | None, typer.Option(help="The true value to plan for: 0.05 for 5pp.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the chance of each outcome."""
    from ablagate.report.commands.power import render_power
    from ablagate.workflows.power import power

    report = power(study, pilot, seeds=seeds, items=items, effect=effect)
    if as_json:
        print_json(report.to_json())
    else:
        console().print(render_power(report))


COMMANDS = (init, lint, schema, power)
