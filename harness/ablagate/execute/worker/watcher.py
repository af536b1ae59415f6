"""Track the files of a trial's compiled libraries and other programs, as those of Python are.

It sees Python's calls too, without knowing who asked. So it passes over all that might be a
program's own installation or cache, which the trial's own tracker judges better.
"""

import contextlib
import errno
import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

from ablagate.execute.worker import seccomp
from ablagate.runtime.job import CACHE, Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.tracking.files import FileTracker
from ablagate.runtime.tracking.links import OUR_OWN
from ablagate.runtime.tracking.places import is_hidden, within

SWITCH = "ABLAGATE_SECCOMP"
"""`0` does without, for a trial that starts a setuid program."""

_SYSTEM = re.compile(r"/(proc|sys|dev|etc|usr|lib(64)?|run(?!/media)|var/(run|lib))/")
_INSTALLED = ("lib", "lib64", "share", "etc", "ssl")
_NO_DATA = re.compile(r"(/pyvenv\.cfg|/lock\.mdb|/LOCK|\.lock|-(shm|wal|journal))$")
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_AT_ONCE = 64
"""Calls, after which other trials have their turn."""


class _FromOutside(Journal):
    def write(self, **facts: Any) -> None:
        super().write(**facts, from_outside=True)


class Watcher:
    """Call `attach` in the trial's first process, and then `listen` in its parent."""

    def __init__(self, job: Job) -> None:
        self.failure: str | None = None
        self.listener: seccomp.Listener | None = None
        self._job, self._journal = job, _FromOutside(job.folder.journals)
        self._files = FileTracker(job, self._journal)
        self._ours, self._theirs = socket.socketpair()
        self._programs: dict[tuple[int, str], tuple[str, ...]] = {}
        self._scanned: set[str] = set()
        self._covered: set[tuple[str, str, str, int]] = set()
        """Kinds of read that a glob stands for already, as most of a data set's are."""

    def attach(self) -> None:
        wanted = os.environ.get(SWITCH) != "0"
        listeners = [found] if wanted and (found := seccomp.install()) is not None else []
        socket.send_fds(self._theirs, [b"."], listeners)
        for descriptor in (*listeners, self._ours.detach(), self._theirs.detach()):
            os.close(descriptor)

    def popen_options(self) -> dict[str, Any]:
        """To close descriptors, the child might open a folder while its parent cannot answer."""
        return {"preexec_fn": self.attach, "close_fds": False} if sys.platform == "linux" else {}

    def listen(self) -> None:
        self._theirs.close()
        with self._ours:
            for descriptor in socket.recv_fds(self._ours, 1, 1)[1]:
                os.set_inheritable(descriptor, False)
                self.listener = seccomp.Listener(descriptor)

    def serve(self, milliseconds: int = 0) -> bool:
        """Answer the calls that wait. False once no more can come."""
        assert self.listener
        for _ in range(_AT_ONCE):
            if (call := self.listener.receive(milliseconds)) is None:
                break
            error = 0
            try:
                for folder, name in call.paths:
                    kind = (folder, name.rpartition("/")[0], name.rpartition(".")[2], call.flags)
                    if call.action != "opened" or kind not in self._covered:
                        path = os.path.normpath(os.path.join(folder, name))
                        self._see(call, folder, path, name)
                        if _reads(call) and self._files.is_covered(path):
                            self._covered.add(kind)
            except OSError as problem:  # The call must not go on to the user's file.
                error = problem.errno or errno.EIO
                if error in (errno.ENOSPC, errno.EDQUOT):
                    self.failure = "used files that could not be tracked; the disk is full"
            self.listener.answer(call, error)
        return not self.listener.over

    def close(self) -> None:
        if self.listener:
            os.close(self.listener.descriptor)
        if self._scanned:
            self._journal.write(scanned=self._scanned)

    def _see(self, call: seccomp.Call, folder: str, path: str, written: str) -> None:
        files, flags, action = self._files, call.flags, call.action
        inside = within(path, self._job.root)
        if written.startswith(OUR_OWN) or not (inside or self._may_be_data(path)):
            return
        if action == "opened" and flags & (os.O_DIRECTORY | os.O_PATH):
            # Not to list it but to work in it, as `cp` and `mkdir -p` do.
            if inside and (flags & os.O_PATH or not flags & os.O_CLOEXEC) and os.path.isdir(path):
                files.handle(files.entered, path)
            self._scanned.add(self._job.original(path))
            return
        if (_reads(call) or not inside) and not self._is_data(call.pid, path, inside):
            return
        if not (_reads(call) or inside or action == "entered"):
            self._refuse_through_link(folder, path)
        if action != "opened":
            files.handle(getattr(files, action), path)
        elif _NO_DATA.search(path):
            files.handle(files.edited, path)
        else:
            files.handle(files.opened, path, "", flags)

    def _may_be_data(self, path: str) -> bool:
        """Of a path outside the workspace."""
        if "/site-packages/" in path or path.startswith(self._job.path):
            return False
        project = self._job.project
        if within(path := self._job.original(path), project):
            return not within(path, f"{project}/{CACHE}")
        system = _SYSTEM.match(path) and not path.startswith(os.path.dirname(project) + "/")
        return not system and not _LIBRARY.search(path) and not is_hidden(project, path)

    def _is_data(self, pid: int, path: str, inside: bool) -> bool:
        """Python's code is tracked as code, and git reads every edited file to say that it is."""
        program = ""
        with contextlib.suppress(OSError):
            program = os.readlink(f"/proc/{pid}/exe")
        name = os.path.basename(program)
        if name == "git" or (name.startswith("python") and path.endswith((".py", ".pyc"))):
            return False
        if _NO_DATA.search(path) or (inside and _LIBRARY.search(path) and not os.path.exists(path)):
            return False
        if (pid, program) not in self._programs:
            self._programs[pid, program] = self._meet(pid, program)
        return not self._job.original(path).startswith(self._programs[pid, program])

    def _meet(self, pid: int, program: str) -> tuple[str, ...]:
        """Learn where a process downloads to, and return where its program is installed."""
        with contextlib.suppress(OSError):
            pairs = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
            self._files.share_downloads(dict(pair.partition("=")[::2] for pair in pairs))
        prefix, found, _ = self._job.original(program).rpartition("/bin/")
        installed = found and prefix != self._job.project
        return tuple(f"{prefix}/{part}/" for part in _INSTALLED) if installed else ()

    def _refuse_through_link(self, folder: str, path: str) -> None:
        """A program that holds a linked folder open, as `rm -r` does, is in the user's own."""
        job = self._job
        if not folder or not within(folder, job.project) or self._files.is_shared(path):
            return
        if os.path.realpath(job.root + folder.removeprefix(job.project)) == folder:
            self.failure = (
                f"tried to change the project's own {os.path.relpath(path, job.project)}, in a "
                "folder too large to copy. Write under `{dir}`, or list the folder in `shared`"
            )
            raise OSError(errno.EROFS, self.failure)


def _reads(call: seccomp.Call) -> bool:
    return call.action == "opened" and not call.flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
