"""The errors that are not our own bugs, divided by what the user does next.

Each carries the exit code of the command line. Anything else that escapes is a bug: exit 70.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in a user's file. Lines count from 1."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class AblagateError(Exception):
    """What went wrong, where, and what to do about it. All three are plain text."""

    exit_code = 2

    def __init__(self, message: str, *, at: Location | None = None, fix: str | None = None):
        super().__init__(message)
        self.message = message
        self.at = at
        self.fix = fix

    def __str__(self) -> str:
        text = self.message if self.at is None else f"{self.at}: {self.message}"
        return text if self.fix is None else f"{text}\n{self.fix}"


class InputError(AblagateError):
    """A study, table, option or installation that cannot be used as it is."""


class Refusal(AblagateError):
    """A well-formed request that the ledger's rules do not allow."""


class VerificationError(AblagateError):
    """A verdict or ledger that is damaged, untrusted, or does not follow from its evidence."""

    exit_code = 1


class NewerRelease(VerificationError):
    """A trusted entry holds a rule, kind or field that this release does not know."""

    def __init__(self, what: str, *, at: Location | None = None):
        message = f"It was written by a newer release: this one does not know {what}."
        super().__init__(message, at=at, fix="Upgrade ablagate.")
        self.what = what


class TrialCrashed(AblagateError):
    """A trial did not finish. There is no verdict; a rerun resumes."""

    exit_code = 6


def missing_extra(package: str, extra: str) -> InputError:
    """The error for an optional dependency that is not installed."""
    return InputError(
        f"{package} is not installed.",
        fix=f"In a clone of ablagate, run: pip install '.[{extra}]'",
    )
