"""Commands that write to the ledger or read it, and run no trial."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from ablagate.cli.output import (
    Because,
    Json,
    Signers,
    StudyFile,
    StudyFiles,
    console,
    print_json,
    print_report,
    say,
)
from ablagate.report import Format


def register(
    study: StudyFile,
    amend: Annotated[
        bool, typer.Option("--amend", help="Change a study whose trials have started.")
    ] = False,
    because: Because = None,
) -> None:
    """Sign a study before it runs."""
    from ablagate.workflows.register import register

    folder = register(study, amend=amend, because=because)
    say(f"Registered as {folder}. Commit it." if folder else "Already registered, and unchanged.")


def reopen(mechanism: str, because: Because = None) -> None:
    """Set aside a verdict that a bug decided."""
    from ablagate.study.files import current_root
    from ablagate.workflows.register import reopen

    folder = reopen(current_root(), mechanism, because)
    say(f"Reopened in {folder}. Every later verdict of {mechanism} will show it.")


def trust(
    name: Annotated[str | None, typer.Option(help="What verdicts will call you.")] = None,
) -> None:
    """Add your key to ledger/signers."""
    from ablagate.study.files import current_root
    from ablagate.workflows.register import trust

    key, added = trust(current_root(), name)
    say(f"Added {key} to ledger/signers. Commit it." if added else f"{key} is already a signer.")


def status(
    grep: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only rows that match.")
    ] = None,
    form: Annotated[Literal["text", "html"], typer.Option("--format", "-f")] = "text",
    as_json: Json = False,
) -> None:
    """List the ledger's mechanisms."""
    from ablagate.report.commands.listing import print_status, status_page
    from ablagate.study.files import current_root
    from ablagate.workflows.status import status

    rows = status(current_root(), grep)
    if as_json:
        print_json([asdict(row) for row in rows])
    elif form == "html":
        sys.stdout.write(status_page(rows))
    else:
        print_status(rows, console())


def check(
    studies: StudyFiles,
    expect: Annotated[
        Literal["advance", "close", "inconclusive", "void", "recorded"],
        typer.Option(help="The outcome; `recorded` is any but void."),
    ] = "advance",
    allow_amended: Annotated[
        bool, typer.Option("--allow-amended", help="Accept an advance on amended terms.")
    ] = False,
    accept: Annotated[
        list[Path] | None, typer.Option(metavar="STUDY", help="Likewise, for this study alone.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="GIT_REF", help="The ledger only grew from here; trust its signers."),
    ] = None,
    signers: Signers = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to this file.")] = None,
) -> None:
    """Assert verdicts, for CI."""
    from ablagate.report.commands.checks import checks_junit, checks_markdown, print_checks
    from ablagate.workflows.check import check

    results = check(
        *studies,
        expect=expect,
        allow_amended=allow_amended or accept or False,
        since=since,
        signers=signers,
    )
    print_checks(results, console())
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_text(checks_junit(results), encoding="utf-8")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(checks_markdown(results))
    raise typer.Exit(0 if all(result.passed for result in results) else 1)


def verify(
    folder: Annotated[Path, typer.Argument(metavar="VERDICT_DIR", help="A verdict's folder.")],
    signers: Signers = None,
    as_json: Json = False,
) -> None:
    """Recompute a verdict from its evidence."""
    from ablagate.workflows.verify import verify

    verdict = verify(folder, signers=signers)
    if not as_json:
        say("Verified: a trusted key signed it, and it follows from its evidence.\n")
    print_report(verdict, as_json)


def show(
    study: StudyFile,
    form: Annotated[Format, typer.Option("--format", "-f")] = "text",
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write its figures there, as SVG and PDF.")
    ] = None,
) -> None:
    """Print the report of a study's verdict."""
    from ablagate.report import render, save_figures
    from ablagate.workflows.verify import show

    found = show(study)
    if not found.of_this_study:
        say(f"{study} has changed since this verdict.", stderr=True)
    if figures:
        written = save_figures(found.verdict, figures)
        say(f"Wrote {len(written)} files to {figures}.", stderr=True)
    if form == "text":
        print_report(found.verdict, False, study)
    else:
        sys.stdout.buffer.write(render(found.verdict, form).encode())


COMMANDS = (register, reopen, trust, status, check, verify, show)
