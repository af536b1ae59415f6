"""Commands for writing a study."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ablagate.cli.output import (
    Executor,
    Jobs,
    Json,
    On,
    StudyFile,
    StudyFiles,
    console,
    print_json,
    print_report,
    progress,
    say,
)
from ablagate.cli.tables import tables_in


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    example: Annotated[
        str, typer.Option(help="starter, gpt, five-arm, ceer, rwebr or merited.")
    ] = "starter",
) -> None:
    """Write a working project."""
    from ablagate.workflows.init import init

    studies = init(folder, example)
    say(f"Wrote the {example} example. Read it, then try it with nothing at stake:")
    for study in studies:
        say(f"  ablagate pilot {shlex.quote(str(study))}")


def lint(studies: StudyFiles) -> None:
    """Validate studies without running them."""
    from ablagate.study.controls import every_trial
    from ablagate.study.words import counted
    from ablagate.workflows.lint import lint

    for path in studies:
        study = lint(path)
        trials = "up to " * bool(study.looks) + counted(len(every_trial(study)), "trial")
        say(f"{path} is valid: {counted(len(study.gates), 'gate')}, {trials}.")


def schema() -> None:
    """Print the JSON Schema of study files."""
    from ablagate.study.loading.schema import json_schema

    print_json(json_schema())


def power(
    study: StudyFile,
    pilot: Annotated[
        list[str] | None,
        typer.Option(help="A table, a verdict or each ARM=PATH, in place of the latest pilot."),
    ] = None,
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

    report = power(study, pilot and tables_in(pilot), seeds=seeds, items=items, effect=effect)
    if as_json:
        print_json(report.to_json())
    else:
        console().print(render_power(report))


def pilot(
    study: StudyFile,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A shared config value, or ARM.KEY."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, max=1000, help="By default 3.")] = None,
    jobs: Jobs = None,
    on: On = Executor.local,
    as_json: Json = False,
) -> None:
    """Try a study on seeds of its own. It decides nothing."""
    from ablagate.report.commands.power import print_pilot
    from ablagate.study.loading.yamlfile import plain_scalar
    from ablagate.workflows.pilot import pilot

    pairs = [each.partition("=") for each in settings or ()]
    if not all(equals for _, equals, _ in pairs):
        raise typer.BadParameter("--set takes KEY=VALUE.")
    values = {key: plain_scalar(value) for key, _, value in pairs}
    with progress() as notify:
        found = pilot(study, settings=values, seeds=seeds, jobs=jobs, on=on.value, notify=notify)
    if as_json:
        print_json(found.to_json())
    else:
        print_report(found.verdict, False, study)
        print_pilot(found.noise, found.forecast, console())
    raise typer.Exit(found.verdict.exit_code)


COMMANDS = (init, lint, schema, pilot, power)
