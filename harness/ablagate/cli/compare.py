"""The command that sets a code change against its base."""

import os
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ablagate.cli.output import Executor, Jobs, Json, On, print_report, progress, say
from ablagate.errors import InputError

_PROGRAM = "ablagate.program"


class WithProgram(TyperCommand):
    """Keeps all that follows `--` apart, since CHANGE before it may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_PROGRAM] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- PROGRAM..."]


def _option(*names: str, metavar: str, says: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=says, show_default=False)


def compare(
    context: typer.Context,
    base: Annotated[str, typer.Argument(help="A branch, tag or commit.")],
    name: Annotated[str, _option("--name", metavar="NAME", says="It writes gates/NAME.yaml.")],
    worthwhile: Annotated[str, _option(metavar="GAIN", says="The smallest gain that matters.")],
    change: Annotated[
        str | None, typer.Argument(help="Another, or a patch file. By default the working tree.")
    ] = None,
    lower: Annotated[str, _option("--min", metavar="METRIC", says="Lower is better.")] = "",
    higher: Annotated[str, _option("--max", metavar="METRIC", says="Higher is better.")] = "",
    stdout: Annotated[str, _option(metavar="REGEX", says="Its named groups are metrics.")] = "",
    results: Annotated[str, _option(metavar="FILE", says="Or the file that holds them.")] = "",
    waive: Annotated[list[str] | None, _option(metavar="CHECK=REASON", says="May differ.")] = None,
    same_files: Annotated[
        list[str] | None, _option(metavar="PATH", says="Must be the same in both.")
    ] = None,
    shared: Annotated[
        list[str] | None, _option(metavar="FOLDER", says="Holds downloads, for all trials.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=3, help="The most seeds to run.")] = 10,
    jobs: Jobs = None,
    on: On = Executor.local,
    as_json: Json = False,
) -> None:
    """Decide whether a code change beats its base."""
    from ablagate.report import render
    from ablagate.report.sections.changes import pull_request_line
    from ablagate.study.files import shown
    from ablagate.workflows.compare import Request, write_study
    from ablagate.workflows.run import run

    if not (program := context.meta[_PROGRAM]):
        fix = "End the line with it: -- python train.py --seed {seed}"
        raise InputError("There is no program to run.", fix=fix)
    if bool(lower) == bool(higher):
        raise InputError("Name one metric.", fix="Give either --min METRIC or --max METRIC.")
    if stdout and results:
        raise InputError("Results come from one place.", fix="Give --stdout or --results.")
    reasons = dict(each.partition("=")[::2] for each in waive or ())
    if not all(map(str.strip, reasons.values())):
        raise InputError("A waiver needs its reason.", fix='Write --waive "CHECK=REASON".')
    where = {"stdout": stdout, "row": "last"} if stdout else {"file": results} if results else {}
    request = Request(
        *(name, base, change, program, lower or higher, bool(lower), worthwhile),
        *(where, reasons, same_files or (), shared or (), seeds),
    )
    study = write_study(request)
    with progress() as notify:
        verdict = run(study, jobs=jobs, on=on.value, notify=notify)
    print_report(verdict, as_json, shown(study))
    if not as_json:
        say(f"\n{pull_request_line(verdict)}")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(render(verdict, "md"))
    raise typer.Exit(verdict.exit_code)
