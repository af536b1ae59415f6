"""Which trial wrote a file outside the workspaces, where nothing can be kept apart.

Opening a file for writing leaves a mark with the file's stamp. The file is that trial's once the
stamp differs: a database is opened so even to be read. When the trial ends, the mark takes the
stamp that it left, so that a later change is known to be the user's.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from ablagate.runtime.job import Job

_OPEN, _LEFT = "open", "left"


class Mark:
    def __init__(self, job: Job, real: str) -> None:
        self._job, self._real = job, real
        self._name = hashlib.sha256(os.fsencode(real)).hexdigest()[:32]
        self._path = Path(job.marks, self._name)

    def writer(self) -> str | None:
        """The folder of the trial that made the file what it is."""
        with contextlib.suppress(OSError, ValueError):
            state, stamp, writer = os.readlink(self._path).split(" ", 2)
            return writer if (stamp == _stamp(self._real)) == (state == _LEFT) else None
        return None

    def open(self) -> None:
        stamp = _stamp(self._real)
        with contextlib.suppress(OSError):  # It has before; or the cache is full, as it will say.
            self._job.folder.marked.mkdir(exist_ok=True)
            (self._job.folder.marked / self._name).symlink_to(f"{stamp} {self._real}")
        self._put(_OPEN, "written" if self.writer() else stamp)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        (self._job.folder.marked / self._name).unlink(missing_ok=True)

    def _settle(self, before: str) -> None:
        if (now := _stamp(self._real)) != before or self.writer():
            self._put(_LEFT, now)
        else:
            self.remove()

    def _put(self, state: str, stamp: str) -> None:
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            self._path.unlink(missing_ok=True)
            self._path.symlink_to(f"{state} {stamp} {self._job.path}")


def settle(job: Job) -> None:
    """Its last process has ended."""
    with contextlib.suppress(FileNotFoundError):
        for own in list(job.folder.marked.iterdir()):
            before, real = os.readlink(own).split(" ", 1)
            Mark(job, real)._settle(before)
            own.unlink(missing_ok=True)


def _stamp(path: str) -> str:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return f"{status.st_ino},{status.st_size},{status.st_mtime_ns},{status.st_ctime_ns}"
    return "absent"
