"""How the trials of an arm are started."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ablagate.study.results import Results


@dataclass(frozen=True)
class Resources:
    cpus: int = 1
    gpus: int | None = None
    """None if not said: the trial sees the machine's GPUs, as it would when run by hand."""
    timeout: float | None = None
    """Seconds."""


@dataclass(frozen=True)
class Flags:
    """How `{flags}` spells a config."""

    style: Literal["space", "equals", "hydra"] = "space"
    booleans: Literal["bare", "negate", "python", "json"] | None = None
    """None if not said: as `bare`, where that cannot lose a difference between arms."""
    dashes: bool = False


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
    shared: tuple[str, ...] = ()
    """Folders that all trials write to in common, from the project root."""
    flags: Flags | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    """From the project root."""
    git: str | None = None
    """A branch, tag or commit, as written."""
    commit: str | None = None
    """What `git` stood for at registration."""
    patch: str | None = None
    """A file to apply over `git`, or else over the working tree."""
