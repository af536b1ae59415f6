"""What a runner tells its caller as it goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ablagate.study.plan import TrialKey


@dataclass(frozen=True)
class Event:
    kind: Literal[
        "planned", "started", "finished", "reused", "redone", "retried", "failed", "waiting", "note"
    ]
    key: TrialKey | None = None
    detail: str = ""
    """One line, which never holds results: for `redone`, what changed."""


Notify = Callable[[Event], None]
