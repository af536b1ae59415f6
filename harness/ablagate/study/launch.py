"""How the trials of an arm are started."""

from dataclasses import dataclass

from ablagate.study.results import Results


@dataclass(frozen=True)
class Resources:
    cpus: int = 1
    gpus: int | None = None
    """None if not said: the trial sees the machine's GPUs, as it would when run by hand."""
    timeout: float | None = None
    """Seconds."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """`run` and `command` are never both set, and both are None only in a study for `judge`."""

    run: str | None = None
    command: tuple[str, ...] | None = None
    results: Results | None = None
    inputs: tuple[str, ...] = ()
    """Paths from the project root."""
    resources: Resources = Resources()
    reseed: bool = False
    """Whether the trial's seed is mixed into any seed that the script sets."""
