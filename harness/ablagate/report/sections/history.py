"""What the ledger knows of a verdict: registration, attempts, amendments, lineage and trials."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ablagate.judging.provenance import Amendment, Attempt, PilotNote, Provenance, Relative
from ablagate.report.model import Item, Items, Room, Section, at_most
from ablagate.report.words import counted, labelled, left_out, listed, moment, one_line


def history_section(history: Provenance, method: str, room: Room) -> Section:
    return Section("History", (Items(tuple(_entries(history, method, room))),))


def _entries(history: Provenance, method: str, room: Room) -> Iterator[Item]:
    times = f"{moment(history.registered)}; decided {moment(history.decided)}"
    reused = f", {len(history.reused):,} reused" if history.reused else ""
    yield Item(f"{times}; {counted(history.trials, 'trial')}{reused}", "registered")
    if history.scope:
        values = (
            f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in history.scope.items()
        )
        yield Item(", ".join(values), "scope")
    attempts = [_attempt(number, one) for number, one in enumerate(history.attempts, 1)]
    kinds = {
        "ancestor": [_relative(one, "succeeds") for one in history.lineage],
        "twin": [_relative(one, "twin", "same code and contrast") for one in history.twins],
        "sibling": [_sibling(one) for one in history.siblings],
        "pilot": [_pilot(one) for one in history.pilots],
        "reopening": [
            Item(f"{moment(one.time)}, because: {one_line(one.because)}", "reopened")
            for one in history.reopenings
        ],
        "amendment": [_amendment(one, room) for one in history.amendments],
        "attempt": attempts if len(attempts) > 1 else [],
    }
    for noun, entries in kinds.items():
        yield from at_most(room.groups, entries, noun)
    if history.neighbours:
        others = listed(history.neighbours, room.groups)
        yield Item(f"on this or similar code: {others}", "closed")
    if history.retried:
        yield Item(f"after a lost worker: {listed(history.retried, room.groups)}", "retried")
    if not room.folded:
        versions = [f"{name} {version}" for name, version in history.environment.items()]
        details: dict[str, Sequence[str]] = {
            "reused": history.reused,
            "unstored": history.unstored,
            "code": list(history.code),
            "environment": versions,
            "method": [method] if method else [],
        }
        yield from (Item(listed(names, 30), kind) for kind, names in details.items() if names)
    if history.signer:
        yield Item(history.signer, "signed")


def _attempt(number: int, attempt: Attempt) -> Item:
    changed = f", after changes to {listed(attempt.changed, 5)}" if attempt.changed else ""
    return Item(f"{moment(attempt.started)}{changed}: {attempt.ended}", f"attempt {number}")


def _pilot(pilot: PilotNote) -> Item:
    settings = f", with {labelled(pilot.settings)}" if pilot.settings else ""
    notes = (f"changed since: {listed(pilot.changed, 4)}",) if pilot.changed else ()
    text = f"{moment(pilot.time)}, of {pilot.mechanism} on {counted(pilot.seeds, 'seed')}{settings}"
    return Item(text, "pilot", notes=notes)


def _amendment(amendment: Amendment, room: Room) -> Item:
    changes = amendment.changes[: room.groups]
    more = left_out(len(amendment.changes), len(changes), "change")
    return Item(
        f"{moment(amendment.time)}, because: {one_line(amendment.because)}",
        "amended",
        notes=tuple(filter(None, (*changes, more))),
    )


def _sibling(sibling: Relative) -> Item:
    entry = _relative(replace(sibling, because=None), "sibling", "another scope")
    return replace(entry, notes=(f"changed since: {sibling.because}",) if sibling.because else ())


def _relative(relative: Relative, kind: str, *facts: str) -> Item:
    attempts = counted(relative.attempts, "attempt") if relative.attempts else ""
    state = ", ".join(filter(None, (*facts, relative.state, attempts)))
    because = f", because: {one_line(relative.because)}" if relative.because else ""
    return Item(f"{relative.mechanism} ({state}){because}", kind)
