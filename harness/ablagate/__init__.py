"""Honest ablations: measured parity, pre-registered gates, signed verdicts.

Every trial and every pytest run imports this package, so each name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ablagate._version import __version__

if TYPE_CHECKING:
    from ablagate.errors import AblagateError, InputError, Refusal, TrialCrashed, VerificationError
    from ablagate.judging.verdict import Verdict
    from ablagate.runtime.session import current
    from ablagate.runtime.trial import Trial
    from ablagate.workflows.check import check
    from ablagate.workflows.judge import judge
    from ablagate.workflows.pilot import pilot
    from ablagate.workflows.run import run
    from ablagate.workflows.verify import verify

__all__ = [
    "AblagateError",
    "InputError",
    "Refusal",
    "Trial",
    "TrialCrashed",
    "Verdict",
    "VerificationError",
    "__version__",
    "check",
    "current",
    "judge",
    "pilot",
    "run",
    "verify",
]

_HOMES = {
    "errors": ("AblagateError", "InputError", "Refusal", "TrialCrashed", "VerificationError"),
    "runtime.session": ("current",),
    "runtime.trial": ("Trial",),
    "judging.verdict": ("Verdict",),
    **{f"workflows.{name}": (name,) for name in ("check", "judge", "pilot", "run", "verify")},
}


def __getattr__(name: str) -> Any:
    if name == "report":
        return import_module("ablagate.report")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ablagate.{home}"), name)
    raise AttributeError(f"module 'ablagate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
