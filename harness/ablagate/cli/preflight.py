"""The `preflight` command."""

from typing import Annotated

import typer

from ablagate.cli.output import (
    Executor,
    Jobs,
    Json,
    On,
    StudyFile,
    finish,
    progress,
)


def preflight(
    study: StudyFile,
    updates: Annotated[int, typer.Option(min=1, metavar="N", help="Updates to look at.")] = 5,
    jobs: Jobs = None,
    on: On = Executor.local,
    as_json: Json = False,
) -> None:
    """Check parity on a few updates of each arm."""
    from ablagate.workflows.preflight import preflight

    with progress() as notify:
        verdict = preflight(study, updates=updates, jobs=jobs, on=on.value, notify=notify)
    finish(verdict, as_json, study)


COMMANDS = (preflight,)
