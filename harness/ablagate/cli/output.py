"""What the commands share: their common arguments, and where their output goes."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from ablagate.judging.verdict import Verdict
    from ablagate.report.commands.progress import LiveProgress


class Executor(StrEnum):
    local = "local"
    ray = "ray"
    slurm = "slurm"


StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's YAML file.")]
StudyFiles = Annotated[list[Path], typer.Argument(metavar="STUDY...", help="YAML files.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Trials at once, at most.")]
On = Annotated[Executor, typer.Option(help="Where trials run.")]
Because = Annotated[str | None, typer.Option(help="The reason, signed for good.")]
Signers = Annotated[Path | None, typer.Option(help="Trust these keys, not ledger/signers.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, stderr: bool = False) -> None:
    """Plain lines, never wrapped, so that commands in them can be pasted."""
    stream = sys.stderr if stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def complain(text: str) -> None:
    say(f"error: {text}", stderr=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def progress() -> Iterator[LiveProgress]:
    from ablagate.report.commands.progress import LiveProgress

    with LiveProgress(console(stderr=True)) as live:
        yield live


def print_report(verdict: Verdict, as_json: bool, study: Path | str = "STUDY") -> None:
    if as_json:
        print_json(verdict.to_json())
    else:
        from ablagate.report.formats.terminal import print_verdict

        print_verdict(verdict, console(), study=str(study))


def finish(verdict: Verdict, as_json: bool, study: Path) -> NoReturn:
    print_report(verdict, as_json, study)
    raise typer.Exit(verdict.exit_code)
