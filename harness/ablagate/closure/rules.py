"""What the ledger allows a study to do next, and what its verdict must show.

On the entry point of a closed mechanism, a study that
1. repeats a comparison that missed, on the same code, changing only numbers, is refused;
2. shares a comparison in any other way is refused until it declares `succeeds`;
3. does anything else runs, and its verdict names the related tries.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ablagate.closure.fingerprint import Code
from ablagate.closure.history import History
from ablagate.closure.related import Related, related
from ablagate.errors import Refusal
from ablagate.judging.provenance import PilotNote, Provenance, Relative
from ablagate.ledger.chain import Chain, own_chain
from ablagate.ledger.records import Decision, Pilot, Registration
from ablagate.study.contrast import Comparison, Contrast, comparisons, describe, main
from ablagate.study.meaning import arm_changes, changes
from ablagate.study.plan import Study


@dataclass(frozen=True)
class Standing:
    """Where a study and its code stand in a ledger."""

    study: Study
    code: Code
    chains: Mapping[str, Chain]

    @cached_property
    def history(self) -> History:
        return History.bearing_on(own_chain(self.chains, self.study.mechanism), self.study)

    def check_open(self) -> None:
        """Refuse if this mechanism is closed, under its own name or another."""
        if closing := self.own_closing:
            changed = changes(closing.resolved, self.study) or ("its code or inputs",)
            only = "Remove the closed claims, and amend the study.\n" * closing.resolved.claims
            raise Refusal(
                f"`{self.history.name}` is closed, and this run would differ from the one that "
                f"closed it:{bullets(changed)}",
                fix=only + _ways_on(self.history.mechanism),
            )
        # What has closed since it advanced was a different study.
        if not (self.is_regression and self.history.has_registered(self.study)):
            self._apply_rules(self._related)

    def check_merged(self, advance: Provenance) -> None:
        """Refuse an advance beside a close that it did not know of, and that did not know of it."""
        unknown = [
            each
            for each in self._related
            if each.closing and not advance.names(each.history.name)
            if not each.closing.provenance.names(self.history.name)
        ]
        self._apply_rules(unknown, "It was decided apart from a close that the ledger now holds. ")

    @cached_property
    def own_closing(self) -> Decision | None:
        """A close under this very name. One of claims binds only their comparisons."""
        for closing in self.history.closings:
            for claim, gates in closing.resolved.parts.items():
                theirs = main(comparisons(closing.resolved, gates))
                if closing.outcomes[claim] == "close" and (
                    claim is None or theirs & self._contrasts
                ):
                    return closing
        return None

    def _apply_rules(self, found: list[Related], lead: str = "") -> None:
        closed = [each for each in found if each.succeedable]
        closed.sort(key=lambda each: each.closing.time if each.closing else "", reverse=True)
        for each in closed:
            if each.repeated is not None:
                raise Refusal(
                    f"{lead}This study retries the closed mechanism `{each.name}`: it has the same "
                    f"code, and its arms differ in the same way, in {describe(each.repeated)}.\n"
                    "The rule: a comparison that missed is not repeated on the same code with only "
                    "other numbers, such as seeds, sizes, durations or thresholds.",
                    fix=_ways_on(each.history.mechanism),
                )
        if closed and (latest := closed[0]).history.mechanism not in self._ancestors:
            code = "the code" if latest.same_code else "new code on the entry point"
            raise Refusal(
                f"{lead}This study has {code} of the closed mechanism `{latest.name}`, and its "
                f"arms differ in the same way, in {describe(latest.shared or ())}.\n"
                "The rule: a study that shares a comparison with a closed one says what is new.",
                fix=f"Add this line, and the verdict will show the lineage:\n"
                f"  {_succeeds(latest.history.mechanism)}",
            )

    def check_unamended(self, shown: str) -> None:
        """Refuse a study that has changed since its trials started."""
        if self.history.attempts and not self.history.has_registered(self.study):
            changed = changes(self.history.registration.resolved, self.study)
            raise Refusal(
                f"The study has changed since trials of `{self.history.name}` started:"
                f"{bullets(changed)}",
                fix="Undo the change, or put it on record for good with "
                f"`ablagate register {shown} --amend --because TEXT`. Diagnostics added to a "
                f"decided study need only `ablagate diagnose {shown}`.",
            )

    def check_unpiloted(self) -> None:
        """Refuse seeds whose results a pilot has shown."""
        ours = {seed for arm in self.study.arms.values() for seed in arm.seeds}
        for entry in own_chain(self.chains, self.study.mechanism).entries:
            arms = entry.record.resolved.arms.values() if isinstance(entry.record, Pilot) else ()
            if seen := sorted(ours.intersection(seed for arm in arms for seed in arm.seeds)):
                raise Refusal(f"A pilot has already run seed {seen[0]}.", fix="Choose other seeds.")

    @cached_property
    def lineage(self) -> tuple[Relative, ...]:
        found: dict[str, Relative] = {}
        link = self.study.succeeds
        while link and link.mechanism not in (*found, self.study.mechanism):
            chain = self.chains.get(link.mechanism, Chain(link.mechanism))
            if not (scopes := History.by_scope(chain)):
                found[link.mechanism] = Relative(
                    link.mechanism, "not in this ledger", 0, link.because
                )
                break
            history = next((each for each in scopes if each.closings), scopes[-1])
            tries = len(history.attempts)
            found[link.mechanism] = Relative(link.mechanism, history.state, tries, link.because)
            link = history.registration.resolved.succeeds
        return tuple(found.values())

    @property
    def is_regression(self) -> bool:
        """Whether this very contrast has advanced, so that a miss now locks nothing."""
        ours = main(each for part in self._parts for each in part)
        return any(
            main(comparisons(record.resolved, record.resolved.gates)) == ours
            for record in (entry.record for entry in self.history.verdicts)
            if record.outcome == "advance"
        )

    def twins(self, keys_read: Collection[str]) -> tuple[Relative, ...]:
        """Earlier tries of the same idea, unless it `succeeds` a close or has new code.

        A scope that no trial read separates nothing, so its other values count too.
        """
        advanced = self.history.first_advance
        tries = [
            (each.history, Relative(each.name, each.state, len(each.history.attempts)))
            for each in self._related
            if each.shared is not None or each.widened
            if each.history.mechanism not in self._ancestors
            or (each.same_code and not each.succeedable)
        ] + [
            (history, _relative(history))
            for history in self._other_scopes
            if not any(
                key in keys_read and self.study.scope.get(key) != value
                for key, value in history.scope.items()
            )
        ]
        before = (r for h, r in tries if not advanced or h.attempts[0].started < advanced.time)
        return tuple(dict.fromkeys(before))

    @property
    def siblings(self) -> tuple[Relative, ...]:
        """Tries at other values of a scope, each with any terms of its own."""
        found = []
        for history in self._other_scopes:
            other = history.registration.resolved
            terms = "; ".join(changes(other, self.study, goalposts=True))
            found.append(replace(_relative(history), because=terms or None))
        return tuple(found)

    @property
    def neighbours(self) -> tuple[str, ...]:
        """Closed mechanisms on like code that this does not retry. A respelled retry shows here."""
        return tuple(
            each.name
            for each in self._related
            if each.closing and each.shared is None and not each.widened
            if each.history.mechanism not in self._ancestors
        )

    @property
    def pilots(self) -> tuple[PilotNote, ...]:
        """Of this mechanism, and of any name on its entry point that made its comparisons."""
        found = [
            pilot
            for chain in self.chains.values()
            for pilot in (e.record for e in chain.entries if isinstance(e.record, Pilot))
            if pilot.mechanism == self.study.mechanism
            or (
                self.code.shares_entry_point(pilot.code)
                and self._contrasts & main(comparisons(pilot.resolved, pilot.resolved.gates))
            )
        ]
        return tuple(
            PilotNote(
                each.time,
                each.mechanism,
                each.seeds,
                each.settings,
                arm_changes(each.resolved, self.study),
            )
            for each in sorted(found, key=lambda each: each.time)
        )

    @cached_property
    def _ancestors(self) -> set[str]:
        return {relative.mechanism for relative in self.lineage}

    @cached_property
    def _parts(self) -> list[list[Comparison]]:
        return [comparisons(self.study, gates) for gates in self.study.parts.values()]

    @cached_property
    def _contrasts(self) -> set[Contrast]:
        return {each.contrast for part in self._parts for each in part}

    @cached_property
    def _related(self) -> list[Related]:
        others = (chain for name, chain in self.chains.items() if name != self.study.mechanism)
        histories = (History.bearing_on(chain, self.study) for chain in others)
        return [found for each in histories for found in related(self._parts, self.code, each)]

    @cached_property
    def _other_scopes(self) -> list[History]:
        """Of this mechanism, or of its code and contrast under another name."""
        return [
            history
            for chain in self.chains.values()
            for history in History.by_scope(chain)
            if history.scope and history.attempts
            if history.of(Registration)[-1] not in History.bearing_on(chain, self.study).entries
            if chain.mechanism == self.study.mechanism
            or any(each.shared is not None for each in related(self._parts, self.code, history))
        ]


def bullets(lines: tuple[str, ...] | list[str], most: int = 8) -> str:
    more = [f"and {len(lines) - most} more"] if lines[most:] else []
    return "".join(f"\n  {line}" for line in (*lines[:most], *more))


def _relative(history: History) -> Relative:
    return Relative(history.name, history.state, len(history.attempts))


def _succeeds(mechanism: str) -> str:
    return f'succeeds: {{mechanism: {mechanism}, because: "WHAT IS NEW"}}'


def _ways_on(mechanism: str) -> str:
    return (
        "New code, or another model or data set, may go on with the lines\n"
        f"  mechanism: NEW-NAME\n  {_succeeds(mechanism)}\n"
        "If a bug decided the verdict, say so on the record:\n"
        f"  ablagate reopen {mechanism} --because TEXT"
    )
