"""Have Linux say which paths a process and its descendants are about to use, whatever they are.

This is seccomp's user notification, `seccomp_unotify(2)`. It needs no root and works in a
container. It is no sandbox here: a call waits until it has been looked at, and then goes on.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import struct
import sys
from typing import NamedTuple

from ablagate.runtime import processes

_CALLS: dict[str, tuple[str, list[tuple[int | None, int]], int, int | None]] = {
    # What it does; where its folder and path are among the arguments; its number on x86-64 and Arm.
    "open": ("opened", [(None, 0)], 2, None),
    "openat": ("opened", [(0, 1)], 257, 56),
    "openat2": ("opened", [(0, 1)], 437, 437),
    "creat": ("opened", [(None, 0)], 85, None),
    "truncate": ("edited", [(None, 0)], 76, 45),
    "chmod": ("edited", [(None, 0)], 90, None),
    "fchmodat": ("edited", [(0, 1)], 268, 53),
    "utimensat": ("edited", [(0, 1)], 280, 88),
    "rename": ("moved", [(None, 0), (None, 1)], 82, None),
    "renameat": ("moved", [(0, 1), (2, 3)], 264, 38),
    "renameat2": ("moved", [(0, 1), (2, 3)], 316, 276),
    "link": ("moved", [(None, 1)], 86, None),
    "linkat": ("moved", [(2, 3)], 265, 37),
    "symlink": ("moved", [(None, 1)], 88, None),
    "symlinkat": ("moved", [(1, 2)], 266, 36),
    "mkdir": ("moved", [(None, 0)], 83, None),
    "mkdirat": ("moved", [(0, 1)], 258, 34),
    "unlink": ("removed", [(None, 0)], 87, None),
    "rmdir": ("removed", [(None, 0)], 84, None),
    "unlinkat": ("removed", [(0, 1)], 263, 35),
    "chdir": ("entered", [(None, 0)], 80, 49),
}
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
"""Which of those numbers it takes, its `AUDIT_ARCH`, and the number of `seccomp` itself."""
_MACHINE = _MACHINES.get(os.uname().machine) if sys.platform == "linux" else None
_NUMBERS = {name: row[2:][_MACHINE[0]] for name, row in _CALLS.items()} if _MACHINE else {}
_NAMES = {number: name for name, number in _NUMBERS.items() if number}

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_MODE_FILTER = 1
_FLAGS = 4 | 8 | 16
"""`SPEC_ALLOW`, `NEW_LISTENER` and `TSYNC_ESRCH`. Linux before 5.7 refuses the last, as it should:
before 5.5 a call could not be let go on."""
_WAIT_KILLABLE = 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_AT_FDCWD, _PATH_MAX, _ADDRESS = -100, 4096, 2**56 - 1

_PROGRAM = [
    (_LOAD, 0, 0, 4),
    (_JUMP_IF_EQUAL, 0, len(_NAMES) + 1, _MACHINE[1] if _MACHINE else 0),
    (_LOAD, 0, 0, 0),
    *((_JUMP_IF_EQUAL, len(_NAMES) - at, 0, number) for at, number in enumerate(_NAMES)),
    (_RETURN, 0, 0, _ALLOW),
    (_RETURN, 0, 0, _NOTIFY),
]
_FILTER = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _PROGRAM))
_libc = ctypes.CDLL(None)


class Call(NamedTuple):
    id: int
    pid: int
    action: str
    """The method of `FileTracker` that it calls for."""
    paths: list[tuple[str, str]]
    """Each as it was written, after the folder that it is relative to, or "" if it is absolute."""
    flags: int


def install() -> int | None:
    """In the process to be watched. Returns the descriptor to listen on, if Linux gives one."""
    if _MACHINE is None:
        return None
    described = struct.pack("HP", len(_PROGRAM), ctypes.addressof(_FILTER))
    processes.forgo_privileges()
    for flags in (_FLAGS | _WAIT_KILLABLE, _FLAGS):
        words = map(ctypes.c_long, (_MACHINE[2], _SET_MODE_FILTER, flags))
        if (listener := int(_libc.syscall(*words, described))) >= 0:
            return listener
    return None


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.over = False
        """Whether every process that it listens to has ended."""
        with contextlib.suppress(OSError):  # Linux 6.6 and later then hand over on one core.
            fcntl.ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def receive(self, milliseconds: int = 0) -> Call | None:
        """A call that waits to be answered. It has no paths if they cannot be read."""
        for _, events in self._poll.poll(milliseconds):
            self.over = bool(events & select.POLLHUP)
            if events & select.POLLIN:
                with contextlib.suppress(FileNotFoundError, InterruptedError):  # it was killed
                    return _call(fcntl.ioctl(self.descriptor, _RECEIVE, bytes(_NOTIFICATION.size)))
        return None

    def answer(self, call: Call, error: int = 0) -> None:
        """Let it go on, or fail with `error`."""
        with contextlib.suppress(FileNotFoundError):
            response = _RESPONSE.pack(call.id, 0, -error, 0 if error else _CONTINUE)
            fcntl.ioctl(self.descriptor, _SEND, response)


def _call(notification: bytes) -> Call:
    identity, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    name = _NAMES[number]
    action, places = _CALLS[name][:2]
    paths, flags = [], os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with contextlib.suppress(OSError):
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            if name == "openat2":
                flags = int.from_bytes(os.pread(memory, 8, arguments[2] & _ADDRESS), sys.byteorder)
            elif name != "creat":
                flags = arguments[places[0][1] + 1]
            for folder, at in places:
                path = os.pread(memory, _PATH_MAX, arguments[at] & _ADDRESS).partition(b"\0")[0]
                held = _AT_FDCWD if folder is None else ctypes.c_int(arguments[folder]).value
                link = f"/proc/{pid}/cwd" if held == _AT_FDCWD else f"/proc/{pid}/fd/{held}"
                paths.append(("" if path[:1] == b"/" else os.readlink(link), os.fsdecode(path)))
        finally:
            os.close(memory)
    return Call(identity, pid, action, paths, flags)
