"""Commands that run trials."""

import shlex
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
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
from ablagate.errors import InputError, Refusal


def run(
    study: StudyFile,
    jobs: Jobs = None,
    on: On = Executor.local,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before a first run.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a study to a signed verdict."""
    from ablagate.workflows.run import run

    if not yes and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        _confirm(study)
    with progress() as notify:
        verdict = run(study, jobs=jobs, on=on.value, notify=notify)
    finish(verdict, as_json, study)


def _confirm(study: Path) -> None:
    from ablagate.report.commands.preview import preview
    from ablagate.report.formats.terminal import print_blocks
    from ablagate.workflows.power import power
    from ablagate.workflows.run import first_run

    if (plan := first_run(study)) is None:
        return
    forecast = None
    with suppress(InputError):
        forecast = power(study)
    print_blocks(preview(plan, shlex.quote(str(study)), forecast), console(stderr=True))
    if not typer.confirm("Run it?", err=True):
        raise Refusal("Nothing was run or recorded.")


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
    from ablagate.study.files import current_root
    from ablagate.workflows.cache import cache

    if everything and not prune:
        raise typer.BadParameter("--all goes with --prune.")
    say(str(cache(current_root(), prune=prune, everything=everything)))


COMMANDS = (run, diagnose, replay, trial, cache)
