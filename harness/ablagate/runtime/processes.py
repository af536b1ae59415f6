"""Make sure that no process outlives its trial, even one that left its process group.

On Linux a process can adopt its orphaned descendants. A trial adopts its own while it lives, so
whatever the supervisor inherits belongs to a trial that has ended. Elsewhere, groups are killed.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Container
from pathlib import Path

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 36, 38
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def _set(option: int, value: int) -> None:
    if _prctl is not None:
        _prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def bind_to_parent() -> None:
    """Die when the parent does, and adopt orphans until then. Both last through an exec."""
    _set(_SET_PDEATHSIG, signal.SIGKILL)
    _set(_SET_CHILD_SUBREAPER, 1)


def outlive_parent() -> None:
    _set(_SET_PDEATHSIG, 0)


def forgo_privileges() -> None:
    """Neither this process nor its descendants will gain any, as through setuid."""
    _set(_SET_NO_NEW_PRIVS, 1)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill_orphans(spared: Container[int]) -> None:
    """Kill and reap our children but `spared`, and then the children that they leave to us."""
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    while listing.exists():
        orphans = [pid for pid in map(int, listing.read_text().split()) if pid not in spared]
        if not orphans:
            return
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
