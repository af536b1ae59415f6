"""The results of `check`, for the terminal, JUnit and a CI job's summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ablagate.judging.verdict import Verdict
from ablagate.report.formats import junit, markdown
from ablagate.report.model import Block, Item, Items, Prose
from ablagate.report.sections.summary import brief, labels
from ablagate.report.words import counted

if TYPE_CHECKING:
    from rich.console import Console

_SUMMARY_BYTES = 900_000
"""GitHub drops a step summary of more than 1 MiB."""


@dataclass(frozen=True)
class CheckResult:
    study: str
    """Its path."""
    expected: str
    passed: bool
    message: str
    verdict: Verdict | None


def print_checks(results: Sequence[CheckResult], console: Console) -> None:
    from ablagate.report.formats.terminal import print_blocks

    print_blocks(_blocks(results), console)


def checks_junit(results: Sequence[CheckResult]) -> str:
    """One test case a study. A close that was expected passes."""
    cases = (
        junit.Case(
            "ablagate.check",
            result.study,
            None if result.passed else "failure",
            f"expected {result.expected}",
            " ".join(_lines(result)),
        )
        for result in results
    )
    return junit.document("ablagate check", cases)


def checks_markdown(results: Sequence[CheckResult]) -> str:
    """The list of results, then as many whole reports as fit, those that failed first."""
    parts = ["# ablagate check", *markdown.paragraphs(_blocks(results))]
    size = sum(len(part.encode()) for part in parts)
    for result in sorted(results, key=lambda result: result.passed):
        if result.verdict is not None:
            report = markdown.render(result.verdict)
            size += len(report.encode())
            if size > _SUMMARY_BYTES:
                parts.append("The other reports do not fit here. Each is in the ledger.")
                break
            parts.append(report.rstrip("\n"))
    return "\n\n".join(parts) + "\n"


def _blocks(results: Sequence[CheckResult]) -> list[Block]:
    entries = []
    for result in results:
        text, *notes = _lines(result)
        entries.append(Item(text, "pass" if result.passed else "fail", result.study, tuple(notes)))
    passed = sum(result.passed for result in results)
    return [
        Items(tuple(entries)),
        Prose(f"{passed:,} of {counted(len(results), 'check')} passed."),
    ]


def _lines(result: CheckResult) -> list[str]:
    lines = result.message.splitlines() or [""]
    if (verdict := result.verdict) is None:
        return lines
    if not result.passed and result.expected not in (verdict.outcome, "recorded"):
        lines.append(brief(verdict))
    if flags := labels(verdict):
        lines.append(f"Labels: {', '.join(flags)}.")
    return lines
