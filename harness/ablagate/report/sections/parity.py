"""What was measured of the arms' parity: failures first, then waivers, then what held."""

from collections.abc import Iterator, Sequence

from ablagate.judging.findings import ParityResult
from ablagate.report.model import Item, Items, Room, Section, at_most
from ablagate.report.words import counted, grouped, listed, one_line
from ablagate.study.checks import CHECKS

_ORDER = ("mismatch", "unobserved", "waived", "match", "absent")
_BEYOND_GROUPS = ("config", "health", "tuning", "items", "frozen")
"""These also hold between arms that share no parity group."""
_GROUPS_NAMED = 4


def parity_section(rows: Sequence[ParityResult], room: Room) -> Section:
    if not rows:
        return Section("Parity", ())
    rows = sorted(rows, key=lambda row: _ORDER.index(row.status))
    folded = [row for row in rows if room.folded and row.status in ("match", "absent")]
    spelled = rows[: len(rows) - len(folded)]
    groups = list(dict.fromkeys(row.arms for row in rows if row.check not in _BEYOND_GROUPS))
    groups = groups or [tuple(dict.fromkeys(arm for row in rows for arm in row.arms))]
    usual = groups[0] if len(groups) == 1 else None
    shown = [*at_most(room.entries, [*_spelled_out(spelled, usual)], "check")]
    shown += _folded(folded, rows)
    sampled = grouped((row for row in rows if row.coverage), lambda row: row.coverage)
    shown += (
        Item(f"{_checks(same)}: {same[0].coverage}", "coverage") for same in sampled[: room.groups]
    )
    legend = "; ".join(f"of {listed(arms)}" for arms in groups[:_GROUPS_NAMED])
    if groups[_GROUPS_NAMED:]:
        legend += f"; and of {counted(len(groups) - _GROUPS_NAMED, 'more group')}"
    return Section("Parity", (Items(tuple(shown)),), legend)


def _spelled_out(rows: Sequence[ParityResult], usual: tuple[str, ...] | None) -> Iterator[Item]:
    """Checks with the same finding share an entry, and a waiver's reason follows its last."""
    for waived_alike in grouped(rows, lambda row: (row.status, row.reason)):
        findings = grouped(waived_alike, lambda row: (row.arms, row.detail))
        for same in findings:
            row = same[0]
            arms = "" if row.arms == usual else f" of {listed(row.arms)}"
            explained = row.status == "waived" and row.reason and same is findings[-1]
            which = f" for these {len(findings):,}" if findings[1:] else ""
            notes = (f"reason{which}: {one_line(row.reason or '')}",) if explained else ()
            yield Item(row.detail, row.status, f"{_checks(same)}{arms}", notes)


def _folded(rows: Sequence[ParityResult], every: Sequence[ParityResult]) -> Iterator[Item]:
    """One entry a status. A check that came out otherwise for other arms names its own."""
    for same in grouped(rows, lambda row: row.status):
        elsewhere = {row.check for row in every if row.status != same[0].status}
        names = (
            f"{row.check} ({listed(row.arms, 3)})" if row.check in elsewhere else row.check
            for row in same
        )
        yield Item(listed(names, 2 * len(CHECKS)), same[0].status)


def _checks(rows: Sequence[ParityResult]) -> str:
    return listed((row.check for row in rows), len(CHECKS))
