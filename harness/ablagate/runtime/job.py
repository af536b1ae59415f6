"""What a worker is told about one trial, and what it answers.

A job never holds the name of its arm, so neither does anything that a trial can see.
"""

import json
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

CACHE = ".ablagate"
LEVELS_ABOVE = 3
"""How far above its root a workspace looks like the project, so that `../data` is found."""
JOB_VARIABLE = "ABLAGATE_TRIAL"
"""Holds the job's folder in every process of a trial."""


@dataclass(frozen=True)
class _Child:
    name: str

    def __get__(self, folder: "Folder", owner: object = None) -> Path:
        return folder.path / self.name if folder else Path(self.name)


@dataclass(frozen=True)
class Folder:
    """Names the files of one attempt at a trial. It stays in place as the cache entry."""

    path: Path

    job = _Child("job.json")
    files = _Child("files")  # `t.dir`
    journals = _Child("journals")
    log = _Child("log.txt")
    stdout = _Child("stdout.txt")
    outputs = _Child("outputs")  # what it wrote in its workspace
    marked = _Child("marked")  # while it runs, what it has opened for writing elsewhere
    wrappers = _Child("bin")
    stopped = _Child("stopped")  # present once preflight has seen enough
    ticket = _Child("ticket")  # present while a cluster holds the job, which may outlive its driver
    ending = _Child("ending.json")  # where such a job says how it ended
    entry = _Child("entry.json")  # written last: without it, the folder is no result
    items = _Child("items.arrow")


@dataclass(frozen=True)
class Job:
    """Paths are absolute on the worker. `command`, `results_file` and `env` hold templates."""

    path: str
    project: str
    """The user's own folder, which the trial leaves alone."""
    seed: int
    config: dict[str, Any]
    run: str | None = None
    command: list[str] | None = None
    results_file: str | None = None
    flags: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    shared: list[str] = field(default_factory=list)
    parent: str | None = None
    needs: dict[str, str] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    cpus: int = 1
    gpus: int | None = None
    """None where the study does not say and the code might use them."""
    timeout: float | None = None
    preload: list[str] = field(default_factory=list)
    trace_all: bool = False
    reseed: bool = False
    preflight: int = 0
    """For a preflight, how many updates it looks at."""
    conditions: str = ""
    """A digest of its inputs and prerequisites, by which a later run recognises the job."""
    manifest: str = ""
    """The file that says what its workspace holds."""
    marks: str = ""
    """The folder that says which trial last wrote each file outside a workspace."""
    key: str = ""
    """For digests of what may be secret."""
    root: str = ""
    """Its workspace. The worker fills in this and the rest."""
    inherited: dict[str, str] = field(default_factory=dict)
    """The digest of each environment variable that it starts with."""
    gpu: str = ""
    """The models of the GPUs that it sees."""

    @property
    def folder(self) -> Folder:
        return Folder(Path(self.path))

    @property
    def start(self) -> Path:
        return Path(self.root or self.project, self.cwd)

    @property
    def keeps_stdout(self) -> bool:
        return self.command is not None and self.results_file is None

    def original(self, path: str) -> str:
        """The user's path for an absolute one that may lie in the workspace or just above it."""
        ours, theirs = self.root, self.project
        for _ in range(LEVELS_ABOVE + 1):
            if f"{path}/".startswith(f"{ours}/"):
                return os.path.normpath(theirs.rstrip("/") + path[len(ours) :] or "/")
            if theirs == "/":
                break
            ours, theirs = ours.rpartition("/")[0], theirs.rpartition("/")[0] or "/"
        return path

    def save(self) -> None:
        """Make the folder ready for a worker."""
        self.folder.files.mkdir(parents=True, exist_ok=True)
        self.folder.journals.mkdir(exist_ok=True)
        self.folder.job.write_text(json.dumps(vars(self)))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**json.loads(Folder(Path(path)).job.read_bytes()))


@dataclass(frozen=True)
class Ending:
    """How the job in the folder `path` ended."""

    path: str
    failure: str | None = None
    """None for exit status 0; otherwise a phrase, such as `was killed by SIGSEGV`."""
    tail: str = ""
    """The end of its output."""
    seconds: float = 0.0
    timed_out: bool = False
    lost: bool = False
    """Its worker went away, through no fault of the trial."""
    touched: list[str] = field(default_factory=list)
    """The files and links of its workspace whose access times show that something read them."""


def failure_of(code: int) -> str | None:
    """The phrase for a process's return code."""
    if code < 0:
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-code, f'signal {-code}')}"
    return f"exited with status {code}" if code else None
