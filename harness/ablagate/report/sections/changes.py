"""The diff between arms that are commits or patches."""

from collections.abc import Iterator

from ablagate.judging.verdict import Verdict
from ablagate.report.model import Block, Listing, Prose, Room, Section, cut
from ablagate.report.sections.gates import account
from ablagate.report.sections.summary import headline, labels, outcome_word
from ablagate.report.words import listed, one_line

LINES_PER_ENTRY = 4
"""A diff gets this many lines for each entry that a list has room for."""
_HEADERS = ("diff --git ", "index ")


def changes_section(verdict: Verdict, room: Room) -> Section:
    return Section("Code", tuple(_blocks(verdict, room.entries * LINES_PER_ENTRY)))


def sentences(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """For each arm whose code is not the base's: what differs, and its diff."""
    for name, change in verdict.changes.items():
        if change.diff:
            base = f"{change.base} is {verdict.changes[change.base].source}"
            files = listed(change.edits) or "file modes"
            yield f"{name} is {change.source}, and {base}. They differ in {files}.", change.diff


def pull_request_line(verdict: Verdict) -> str:
    terms = ", ".join(labels(verdict))
    outcome = outcome_word(verdict) + f" ({terms})" * bool(terms)
    sources = " against ".join(change.source for change in verdict.changes.values())
    if verdict.outcome == "void":
        return one_line(f"ablagate: {outcome} for {sources}. {headline(verdict)}")
    waived = listed(row.check for row in verdict.parity if row.status == "waived")
    parts = [*map(account, verdict.gates), f"{len(verdict.seeds)} seeds."]
    parts += [f"Waived: {waived}."] * bool(waived)
    return one_line(
        f"ablagate: {outcome} for {sources}. {' '.join(parts)} Signed in {verdict.path}"
    )


def _blocks(verdict: Verdict, most: int) -> Iterator[Block]:
    for sentence, diff in sentences(verdict):
        lines = [line for line in diff.rstrip("\n").split("\n") if not line.startswith(_HEADERS)]
        yield Prose(sentence)
        yield Listing(tuple(line.expandtabs(4) for line in lines[:most]))
        yield from cut(len(lines), most, "line")
