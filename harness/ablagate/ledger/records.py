"""What each kind of ledger entry says. These are stored for good, so fields are only added."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from ablagate.evidence.clock import now
from ablagate.judging.provenance import Provenance
from ablagate.judging.verdict import OUTCOMES, Outcome
from ablagate.ledger.format1 import read_format_1
from ablagate.study.loading.document import Document
from ablagate.study.plan import Study

FORMAT = 2


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Fingerprint(Stored):
    """A study's code, as far as it can be found without running it."""

    entry_points: list[str]
    files: dict[str, str]
    """Each file, from the project root, to its `code_digest`."""
    digest: str
    """Of all of it, whatever its file names, comments and docstrings."""
    links: str | None = None
    """Of which file each imported name comes from. Format 1 has none."""
    sample: list[str]
    """Short digests of statements of the entry files, to know them once renamed and edited."""


class Record(Stored):
    kind: ClassVar[str]

    format: Literal[1, 2] = 2
    mechanism: str
    previous: str | None = None
    """The SHA-256 of the statement of the entry before."""
    time: str = Field(default_factory=now)
    scope: dict[str, Any] = {}


class Head(Record):
    """Names a mechanism's last entry, in `previous`, so that its removal shows."""

    kind = "head"

    last: str | None


class Planned(Record):
    study: dict[str, Any]
    """As it was written."""
    plan: Study | None = None
    """As it was resolved. Format 1 has none."""
    code: Fingerprint

    @cached_property
    def resolved(self) -> Study:
        if self.plan is None:
            return read_format_1(Document(self.study))
        return replace(self.plan, document=self.study)


class Registration(Planned):
    kind = "registration"

    because: str | None = None
    """Set for an amendment."""
    starts: bool = False
    """`run` registered it, so it is also the start of an attempt."""


class Pilot(Planned):
    """That a pilot was run, and on which plan. It holds no results."""

    kind = "pilot"

    seeds: int
    settings: dict[str, Any]


class Start(Record):
    kind = "attempt"

    code: Fingerprint


class Reopened(Record):
    kind = "reopening"

    because: str


class GateDecision(Stored):
    name: str
    status: str | None
    value: float | None
    threshold: float | None
    low: float | None
    high: float | None


class ParityDecision(Stored):
    check: str
    arms: list[str]
    status: str
    detail: str = Field(default="", exclude=True)
    """Format 1 signed its wording too."""


class Judgement(Planned):
    """A verdict or a diagnosis. `verify` recomputes all from `outcome` on."""

    inputs: dict[str, str]
    provenance: Provenance
    regressed: bool
    method: str
    outcome: Outcome
    blocked_at: str | None
    gates: list[GateDecision]
    validity: list[GateDecision]
    diagnostics: list[GateDecision]
    parity: list[ParityDecision]

    @property
    def outcomes(self) -> dict[str | None, Outcome]:
        """Of each claim by its name, or else of the whole study."""
        if not (self.plan and self.plan.claims) or self.outcome == "void":
            return {None: self.outcome}
        statuses = {gate.name: gate.status for gate in self.gates}
        return {
            claim: next(
                OUTCOMES[s] for s in reversed(OUTCOMES) if s in {statuses[g.name] for g in gates}
            )
            for claim, gates in self.plan.parts.items()
        }


class Decision(Judgement):
    kind = "verdict"

    @property
    def locks(self) -> bool:
        return self.outcome == "close" and not self.regressed


class Diagnosis(Judgement):
    """The verdict before it, again, with more diagnostics."""

    kind = "diagnosis"


KINDS: dict[str, type[Record]] = {
    each.kind: each for each in (Head, Pilot, Registration, Start, Reopened, Decision, Diagnosis)
}
