"""What a mechanism's entries add up to, for one value of its scope. Nothing here reads the disk."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from ablagate.judging.provenance import Amendment, Attempt, Reopening, State
from ablagate.ledger.chain import Chain
from ablagate.ledger.entry import Entry
from ablagate.ledger.records import (
    Decision,
    Diagnosis,
    Fingerprint,
    Judgement,
    Pilot,
    Planned,
    Record,
    Registration,
    Reopened,
    Start,
)
from ablagate.study.meaning import changes, changes_what_is_compared, meaning
from ablagate.study.plan import Study

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class History:
    mechanism: str
    entries: tuple[Entry[Record], ...]

    @classmethod
    def bearing_on(cls, chain: Chain, study: Study) -> History:
        """The entries of `chain`, less those whose registered scope leaves `study` out."""
        kept = (entry for entry in _without_pilots(chain) if _within(entry.record.scope, study))
        return cls(chain.mechanism, tuple(kept))

    @classmethod
    def by_scope(cls, chain: Chain) -> list[History]:
        """One history for each value of the scope that was registered."""
        entries = _without_pilots(chain)
        records = [entry.record for entry in entries]
        scopes = {json.dumps(r.scope, sort_keys=True): r.scope for r in records if r.scope}
        return [
            cls(chain.mechanism, tuple(e for e in entries if e.record.scope in ({}, scope)))
            for scope in list(scopes.values()) or [{}]
            if records
        ]

    def of(self, kind: type[R]) -> list[Entry[R]]:
        return [cast(Entry[R], each) for each in self.entries if isinstance(each.record, kind)]

    def since(self, kind: type[Record]) -> History:
        """From the last entry of `kind` on; everything if there is none."""
        found = [i for i, entry in enumerate(self.entries) if isinstance(entry.record, kind)]
        return History(self.mechanism, self.entries[found[-1] if found else 0 :])

    @property
    def before_verdict(self) -> History:
        """All that came before the latest verdict."""
        return History(self.mechanism, self.entries[: self.entries.index(self.verdicts[-1])])

    @property
    def registration(self) -> Registration:
        return self.of(Registration)[-1].record

    @cached_property
    def verdicts(self) -> list[Entry[Decision]]:
        """Those that no reopening has set aside."""
        return self.since(Reopened).of(Decision)

    @property
    def closings(self) -> list[Decision]:
        """Several only where claims closed at different times."""
        return [entry.record for entry in self.verdicts if entry.record.locks]

    @property
    def standing(self) -> list[Entry[Judgement]]:
        """The latest verdict and the diagnoses after it; nothing once it is reopened."""
        return self.since(Decision).of(Judgement) if self.verdicts else []

    @property
    def first_advance(self) -> Decision | None:
        return next((e.record for e in self.verdicts if e.record.outcome == "advance"), None)

    def standing_for(self, study: Study) -> Entry[Judgement] | None:
        """The standing verdict with its latest diagnoses, if it is of this very study."""
        wanted = meaning(study)
        found = any(meaning(each.record.resolved) == wanted for each in self.standing)
        return self.standing[-1] if found else None

    def has_registered(self, study: Study) -> bool:
        """Whether `study` is the latest registration, with or without later diagnostics."""
        latest = self.since(Registration)
        kinds: tuple[type[Planned], ...] = (Registration, Diagnosis)
        plans = (each.record.resolved for kind in kinds for each in latest.of(kind))
        return meaning(study) in map(meaning, plans)

    @property
    def scope(self) -> dict[str, Any]:
        return self.registration.scope

    @property
    def name(self) -> str:
        values = ", ".join(f"{key}={value}" for key, value in self.scope.items())
        return f"{self.mechanism} ({values})" if values else self.mechanism

    @property
    def state(self) -> State:
        if self.verdicts:
            latest = self.verdicts[-1].record
            return "regressed" if latest.regressed else latest.outcome
        if self.of(Reopened):
            return "reopened"
        return "running" if self.attempts else "registered"

    @cached_property
    def starts(self) -> list[tuple[int, Fingerprint]]:
        return [
            (index, record.code)
            for index, record in enumerate(entry.record for entry in self.entries)
            if isinstance(record, Start) or (isinstance(record, Registration) and record.starts)
        ]

    @cached_property
    def attempts(self) -> tuple[Attempt, ...]:
        attempts = []
        for number, (index, code) in enumerate(self.starts):
            following = [entry.record for entry in self.entries[index + 1 : index + 2]]
            ended = [record.outcome for record in following if isinstance(record, Decision)]
            before = self.starts[max(number - 1, 0)][1].files
            changed = sorted({name for name, _ in before.items() ^ code.files.items()})
            started = self.entries[index].record.time
            attempts.append(Attempt(started, ended[0] if ended else "abandoned", tuple(changed)))
        return tuple(attempts)

    @property
    def amendments(self) -> tuple[Amendment, ...]:
        found = []
        for old, new in itertools.pairwise(entry.record for entry in self.of(Registration)):
            if new.because is not None:
                pair = old.resolved, new.resolved
                # Format 1 did not count arms and waivers, and its advances stand.
                seen = new.format > 1 and any(
                    each.record.time < new.time and each.record.outcome != "void"
                    for each in self.of(Decision)
                )
                moved = bool(changes(*pair, goalposts=True))
                moved |= seen and changes_what_is_compared(*pair)
                found.append(Amendment(new.time, new.because, changes(*pair), moved))
        return tuple(found)

    @property
    def reopenings(self) -> tuple[Reopening, ...]:
        return tuple(Reopening(each.record.time, each.record.because) for each in self.of(Reopened))


def _without_pilots(chain: Chain) -> list[Entry[Record]]:
    return [entry for entry in chain.entries if not isinstance(entry.record, Pilot)]


def _within(scope: Mapping[str, Any], study: Study) -> bool:
    """A study leaves a scope only by giving one of its keys another value in every arm."""
    arms = [arm for arm in study.arms.values() if arm.role in ("treatment", "control")]
    return all(
        not arms or any(value in arm.sweep.get(key, [arm.config.get(key, value)]) for arm in arms)
        for key, value in scope.items()
    )
