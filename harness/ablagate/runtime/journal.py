"""What the processes of a trial tell the driver.

Each process appends to a file of its own, so a forked worker that never runs an exit handler
still reports what it imported, and processes on several machines never share a file.
"""

import contextlib
import os
import pickle
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Any

from ablagate.evidence.observation import Observation
from ablagate.runtime.curves import Tracked
from ablagate.runtime.recording import Rows


@dataclass
class Message:
    """Any part of one process's report."""

    code: dict[str, bytes] = field(default_factory=dict)
    """Project files as they were when it loaded them."""
    named: dict[str, bytes] = field(default_factory=dict)
    """Programs that the command names, as they were when it started."""
    files: dict[str, int] = field(default_factory=dict)
    """Other files that it read, with their modification times. Paths from here on are absolute."""
    edited: set[str] = field(default_factory=set)
    """Those of them that it opened for writing too."""
    globs: set[str] = field(default_factory=set)
    """Stand for files that are too many to name."""
    listings: set[str] = field(default_factory=set)
    """Globs of which it asked for the names. A listed folder is `folder/*`."""
    scanned: set[str] = field(default_factory=set)
    """Folders that were opened, for all that can be told from outside."""
    from_outside: bool = False
    """It comes from the system calls of any program, and not from within a Python process."""
    missing: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """What it wrote outside its workspace."""
    borrowed: set[str] = field(default_factory=set)
    """What it read there that another trial wrote."""
    variables: set[str] = field(default_factory=set)
    copiers: set[str] = field(default_factory=set)
    """The files whose code copied or went through the whole environment."""
    modules: dict[str, str] = field(default_factory=dict)
    """Each place where it looked for a module, such as `models/net`, to the file found, or ""."""
    read: set[str] = field(default_factory=set)
    logs: dict[str, float] = field(default_factory=dict)
    rows: Rows | None = None
    tracked: Tracked | None = None
    rank: int = 0
    observation: Observation | None = None
    blind: str | None = None
    """Why a process that used torch could not be observed."""
    libraries: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each folder of installed packages, to the versions of those imported from it."""
    interpreter: dict[str, str] = field(default_factory=dict)
    unsaved: int = 0
    """1 when it begins to hold results in memory and -1 when it has written them."""
    returned: bool = False
    leader: bool = False
    """It is the trial's first process, and not one that a shell or another program started."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._token = os.urandom(4).hex()

    def write(self, **facts: Any) -> None:
        data = memoryview(pickle.dumps(Message(**facts), protocol=5))
        with FileIO(self._folder / f"{self._token}-{os.getpid()}", "a") as file:
            while data:
                data = data[file.write(data) :]


def read_journals(folder: Path) -> list[list[Message]]:
    """Each process's messages, in the order written, less one that a kill cut short."""
    processes = []
    for path in sorted(folder.iterdir()):
        messages = []
        with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.append(pickle.load(file))
        processes.append(messages)
    return processes
