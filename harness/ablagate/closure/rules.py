"""The closure rules: what the ledger allows a study to do next, and what its verdict must show."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ablagate.closure.fingerprint import Code
from ablagate.closure.history import History
from ablagate.closure.related import Related, related
from ablagate.errors import Refusal
from ablagate.judging.provenance import Relative
from ablagate.ledger.chain import Chain, own_chain
from ablagate.ledger.records import Registration
from ablagate.study.contrast import Contrast, describe, main, ranked
from ablagate.study.meaning import changes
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
        if closing := self.history.closing:
            before = closing.record.resolved
            changed = changes(before, self.study) or ("its code or inputs",)
            raise Refusal(
                f"`{self.history.name}` is closed, and this run would differ from the one that "
                f"closed it:{bullets(changed)}",
                fix=_ways_on(self.history.mechanism),
            )
        if self.is_regression and self.history.has_registered(self.study):
            return  # what has closed since it advanced was a different study
        for twin in sorted(self._related, key=lambda each: not each.same_code):
            if twin.retried is None or not twin.history.closing:
                continue
            name, keys = twin.history.name, describe(twin.retried)
            if twin.same_code:
                raise Refusal(
                    f"This study retries the closed mechanism `{name}`: it has the same code, and "
                    f"its arms differ in the same way, in {keys}. Another name, seed, size or "
                    "threshold does not make it a new mechanism.",
                    fix=_ways_on(twin.history.mechanism),
                )
            if twin.history.mechanism not in self._ancestors:
                raise Refusal(
                    f"This study has new code on the entry point of the closed mechanism `{name}`, "
                    f"and its arms differ in the same way, in {keys}.",
                    fix="Say what is new, and the verdict will show the lineage:\n"
                    f"  {_succeeds(twin.history.mechanism)}",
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
            history = next((each for each in scopes if each.closing), scopes[-1])
            tries = len(history.attempts)
            found[link.mechanism] = Relative(link.mechanism, history.state, tries, link.because)
            link = history.registration.resolved.succeeds
        return tuple(found.values())

    @property
    def is_regression(self) -> bool:
        """Whether this very contrast has advanced, so that a miss now locks nothing."""
        return any(
            main(ranked(entry.record.resolved)) == main(self._contrasts)
            for entry in self.history.verdicts
            if entry.record.outcome == "advance"
        )

    def twins(self, keys_read: Collection[str]) -> tuple[Relative, ...]:
        """Earlier tries of the same idea, unless new code `succeeds` them.

        A scope that no trial read separates nothing, so its other values count too.
        """
        advanced = self.history.first_advance
        tries = [
            each.history
            for each in self._related
            if each.retried is not None or each.widened
            if each.same_code or each.history.mechanism not in self._ancestors
        ] + [
            history
            for history in self._other_scopes
            if not any(
                key in keys_read and self.study.scope.get(key) != value
                for key, value in history.scope.items()
            )
        ]
        return tuple(
            _relative(history)
            for history in tries
            if advanced is None or history.attempts[0].started < advanced.time
        )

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
            each.history.name
            for each in self._related
            if each.history.closing and each.retried is None and not each.widened
            if each.history.mechanism not in self._ancestors
        )

    @cached_property
    def _ancestors(self) -> set[str]:
        return {relative.mechanism for relative in self.lineage}

    @cached_property
    def _contrasts(self) -> dict[Contrast, int]:
        return ranked(self.study)

    @cached_property
    def _related(self) -> list[Related]:
        others = (chain for name, chain in self.chains.items() if name != self.study.mechanism)
        histories = (History.bearing_on(chain, self.study) for chain in others)
        return [found for each in histories if (found := related(self._contrasts, self.code, each))]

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
            or (
                (found := related(self._contrasts, self.code, history))
                and found.retried is not None
            )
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
        "A new idea needs new code, a `mechanism` name of its own and the line\n"
        f"  {_succeeds(mechanism)}\n"
        "If a bug decided the verdict, say so on the record:\n"
        f"  ablagate reopen {mechanism} --because TEXT"
    )
