"""What each kind of ledger entry says: the predicates of format 1.

These are stored for good. A later format adds to them, and goes on reading these.
"""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from ablagate.evidence.clock import now
from ablagate.judging.provenance import Provenance
from ablagate.judging.verdict import Outcome

FORMAT = 1


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Fingerprint(Stored):
    """A study's code, as far as it can be found without running it."""

    entry_points: list[str]
    files: dict[str, str]
    """Each file, from the project root, to its `code_digest`."""
    digest: str
    """Of all of it, whatever its file names, comments and docstrings."""
    sample: list[str]
    """Short digests of statements of the entry files, to know them once renamed and edited."""


class Record(Stored):
    kind: ClassVar[str]

    format: Literal[1] = 1
    mechanism: str
    previous: str | None = None
    """The SHA-256 of the statement of the entry before."""
    time: str = Field(default_factory=now)
    scope: dict[str, Any] = {}


class Head(Record):
    """Names a mechanism's last entry, in `previous`, so that its removal shows."""

    kind = "head"

    last: str | None


class Registration(Record):
    kind = "registration"

    study: dict[str, Any]
    code: Fingerprint
    because: str | None = None
    """Set for an amendment."""
    starts: bool = False
    """`run` registered it, so it is also the start of an attempt."""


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
    detail: str


class Judgement(Record):
    """A verdict or a diagnosis. `verify` recomputes all from `outcome` on."""

    study: dict[str, Any]
    code: Fingerprint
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


class Decision(Judgement):
    kind = "verdict"

    @property
    def locks(self) -> bool:
        return self.outcome == "close" and not self.regressed


class Diagnosis(Judgement):
    """The verdict before it, again, with more diagnostics."""

    kind = "diagnosis"


KINDS: dict[str, type[Record]] = {
    each.kind: each for each in (Head, Registration, Start, Reopened, Decision, Diagnosis)
}
