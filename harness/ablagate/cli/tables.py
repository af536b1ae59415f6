"""Commands that read or write tables of results."""

from pathlib import Path
from typing import Annotated

import typer

from ablagate.cli.output import (
    Json,
    StudyFile,
    finish,
)


def judge(
    study: StudyFile,
    table: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines or Parquet.")],
    as_json: Json = False,
) -> None:
    """Apply the gates to results from elsewhere."""
    from ablagate.workflows.judge import judge

    finish(judge(study, table), as_json, study)


COMMANDS = (judge,)
