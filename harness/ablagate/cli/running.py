"""Commands that run trials."""

from dataclasses import asdict
from typing import Annotated

import typer

from ablagate.cli.output import (
    Executor,
    Jobs,
    Json,
    On,
    StudyFile,
    console,
    finish,
    print_json,
    print_report,
    progress,
    say,
)


def run(
    study: StudyFile, jobs: Jobs = None, on: On = Executor.local, as_json: Json = False
) -> None:
    """Run a study to a signed verdict."""
    from ablagate.workflows.run import run

    with progress() as notify:
        verdict = run(study, jobs=jobs, on=on.value, notify=notify)
    finish(verdict, as_json, study)


def diagnose(
    study: StudyFile, jobs: Jobs = None, on: On = Executor.local, as_json: Json = False
) -> None:
    """Add signed diagnostics to a decided study."""
    from ablagate.workflows.diagnose import diagnose

    with progress() as notify:
        verdict = diagnose(study, jobs=jobs, on=on.value, notify=notify)
    print_report(verdict, as_json, study)


def replay(
    study: StudyFile, jobs: Jobs = None, on: On = Executor.local, as_json: Json = False
) -> None:
    """Run a decided study afresh, and compare."""
    from ablagate.report.commands.listing import print_replay
    from ablagate.workflows.replay import replay

    with progress() as notify:
        found = replay(study, jobs=jobs, on=on.value, notify=notify)
    if as_json:
        print_json(asdict(found))
    else:
        print_replay(found, console())
    raise typer.Exit(1 if found.result == "different" else 0)


def trial(
    study: StudyFile,
    arm: Annotated[str, typer.Argument(help="An arm, or a point: 'static(depth=10)'.")],
    seed: Annotated[int | None, typer.Option(help="By default the arm's first.")] = None,
) -> None:
    """Run one trial in the foreground, to debug it."""
    from ablagate.workflows.trial import trial

    raise typer.Exit(trial(study, arm, seed))


def cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the trials that no verdict rests on.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="With --prune, also those that `diagnose` needs.")
    ] = False,
) -> None:
    """Show the trial cache's size, or prune it."""
    from ablagate.workflows.cache import cache
    from ablagate.workflows.project import current_root

    if everything and not prune:
        raise typer.BadParameter("--all goes with --prune.")
    say(str(cache(current_root(), prune=prune, everything=everything)))


COMMANDS = (run, diagnose, replay, trial, cache)
