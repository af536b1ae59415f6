"""The `preflight` command."""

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
    study: StudyFile, jobs: Jobs = None, on: On = Executor.local, as_json: Json = False
) -> None:
    """Check parity on a few updates of each arm."""
    from ablagate.workflows.preflight import preflight

    with progress() as notify:
        verdict = preflight(study, jobs=jobs, on=on.value, notify=notify)
    finish(verdict, as_json, study)


COMMANDS = (preflight,)
