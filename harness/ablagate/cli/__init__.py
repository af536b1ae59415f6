"""The command line: arguments and exit codes, nothing else.

Each command imports its workflow when it is called, which keeps `--help` quick.
"""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

from ablagate._version import __version__
from ablagate.cli import authoring, compare, preflight, records, running, tables
from ablagate.cli.output import complain
from ablagate.errors import AblagateError

OUR_BUG = 70

app = typer.Typer(
    help="Honest ablations: measured parity, pre-registered gates, signed verdicts.",
    epilog="Exit codes: 0 advance, 3 close, 4 inconclusive, 5 void; 1 a failed check, verify or "
    "replay; 2 bad input or a refusal; 6 a trial crashed; 70 a bug in ablagate.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (authoring, preflight, running, tables, records):
    for command in module.COMMANDS:
        app.command()(command)
app.command(cls=compare.WithProgram)(compare.compare)


def _version(asked: bool) -> None:
    if asked:
        print(f"ablagate {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Options of the program itself."""


def main() -> None:
    # Most objects come from imports and live to the end: searching them for garbage is wasted time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="ablagate")
    except AblagateError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        complain(
            f"{place}{error.strerror or error}.\nNothing finished is lost; mend that and rerun."
        )
        sys.exit(AblagateError.exit_code)
    except Exception:
        traceback.print_exc()
        complain("This is a bug in ablagate, and says nothing about your study. Please report it.")
        sys.exit(OUR_BUG)
