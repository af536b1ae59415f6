"""The closure rules: what the ledger allows a study to do next, and what its verdict must show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ablagate.errors import Refusal
from ablagate.judging.provenance import Relative
from ablagate.ledger.chain import Chain
from ablagate.ledger.fingerprint import Code
from ablagate.ledger.history import History
from ablagate.ledger.records import Registration
from ablagate.study import from_document
from ablagate.study.contrast import Contrast, contrasts, describe
from ablagate.study.meaning import changes
from ablagate.study.plan import Study


@dataclass(frozen=True)
class _Twin:
    """Another mechanism that started trials on this entry point and contrast."""

    history: History
    contrast: Contrast
    same_code: bool


@dataclass(frozen=True)
class Standing:
    """Where a study and its code stand in a ledger."""

    study: Study
    code: Code
    chains: Mapping[str, Chain]

    @cached_property
    def history(self) -> History:
        mechanism = self.study.mechanism
        return History.bearing_on(self.chains.get(mechanism, Chain(mechanism)), self.study)

    def check_open(self) -> None:
        """Refuse if this mechanism is closed, under its own name or another."""
        if closing := self.history.closing:
            before = from_document(closing.record.study)
            changed = changes(before, self.study) or ("its code or inputs",)
            raise Refusal(
                f"`{self.history.name}` is closed, and this run would differ from the one that "
                f"closed it:{bullets(changed)}",
                fix=_ways_on(self.history.mechanism),
            )
        if self.history.first_advance and self.history.has_registered(self.study):
            return  # a regression rerun; what closed since then was a different study
        ancestors = {relative.mechanism for relative in self.lineage}
        closed = [twin for twin in self._twins if twin.history.closing]
        for twin in sorted(closed, key=lambda each: not each.same_code):
            name, keys = twin.history.name, describe(twin.contrast)
            if twin.same_code:
                raise Refusal(
                    f"This study retries the closed mechanism `{name}`: it has the same code, and "
                    f"its arms differ in the same way, in {keys}. Another name, seed, size or "
                    "threshold does not make it a new mechanism.",
                    fix=_ways_on(twin.history.mechanism),
                )
            if twin.history.mechanism not in ancestors:
                raise Refusal(
                    f"This study has new code on the entry point of the closed mechanism `{name}`, "
                    f"and its arms differ in the same way, in {keys}.",
                    fix="Say what is new, and the verdict will show the lineage:\n"
                    f"  {_succeeds(twin.history.mechanism)}",
                )

    def check_unamended(self, shown: str) -> None:
        """Refuse a study that has changed since its trials started."""
        if self.history.attempts and not self.history.has_registered(self.study):
            changed = changes(from_document(self.history.registration.study), self.study)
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
            link = from_document(history.registration.study).succeeds
        return tuple(found.values())

    @property
    def twins(self) -> tuple[Relative, ...]:
        """Earlier tries of this entry point and contrast, unless new code `succeeds` them."""
        ancestors = {relative.mechanism for relative in self.lineage}
        advanced = self.history.first_advance
        return tuple(
            _relative(twin.history)
            for twin in self._twins
            if twin.same_code or twin.history.mechanism not in ancestors
            if advanced is None or twin.history.attempts[0].started < advanced.time
        )

    @property
    def siblings(self) -> tuple[Relative, ...]:
        """Tries of this mechanism, or its code and contrast, at other values of a scope."""
        return tuple(
            _relative(history)
            for chain in self.chains.values()
            for history in History.by_scope(chain)
            if history.scope and history.attempts
            if history.entries[-1] not in History.bearing_on(chain, self.study).entries
            if chain.mechanism == self.study.mechanism or self._twin(history)
        )

    @cached_property
    def _twins(self) -> list[_Twin]:
        others = (chain for name, chain in self.chains.items() if name != self.study.mechanism)
        found = (self._twin(History.bearing_on(chain, self.study)) for chain in others)
        return [twin for twin in found if twin]

    def _twin(self, other: History) -> _Twin | None:
        if not other.starts or not other.of(Registration):
            return None
        closing = other.closing.record if other.closing else None
        code = closing.code if closing else other.starts[-1][1]
        same_code = self.code.same_as(code, closing.provenance.code if closing else {})
        if not same_code and not self.code.descends_from(code):
            return None
        missed = (
            {gate.name for gate in closing.gates if gate.status == "miss"} if closing else set()
        )
        documents = [closing.study] if closing else [e.record.study for e in other.of(Registration)]
        for document in documents:
            if shared := sorted(self._shared(from_document(document), missed)):
                return _Twin(other, shared[0], same_code)
        return None

    def _shared(self, other: Study, missed: set[str]) -> Iterator[Contrast]:
        """The contrasts that make this study a retry of `other`.

        Either study tests nothing that the other does not, or this one tests again what missed.
        Sharing a comparison that passed, such as one baseline against another, is not enough.
        """
        ours, theirs = self._contrasts, _ranked(other)
        our_main, their_main = _main(ours), _main(theirs)
        if our_main <= their_main:
            yield from our_main
        if their_main <= ours.keys():
            yield from their_main
        for gate in other.gates:
            if gate.name in missed:
                yield from contrasts(other, gate).keys() & their_main & ours.keys()

    @cached_property
    def _contrasts(self) -> dict[Contrast, int]:
        return _ranked(self.study)


def bullets(lines: tuple[str, ...] | list[str], most: int = 8) -> str:
    more = [f"and {len(lines) - most} more"] if lines[most:] else []
    return "".join(f"\n  {line}" for line in (*lines[:most], *more))


def _ranked(study: Study) -> dict[Contrast, int]:
    found = [pair for gate in study.gates for pair in contrasts(study, gate).items()]
    return dict(sorted(found, key=lambda pair: -pair[1]))


def _main(ranked: Mapping[Contrast, int]) -> set[Contrast]:
    lowest = min(ranked.values())
    return {contrast for contrast, rank in ranked.items() if rank == lowest}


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
