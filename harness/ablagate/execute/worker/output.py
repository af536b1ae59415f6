"""Keep the end of a trial's output, in bounded memory and disk."""

import contextlib
import os
import re
from pathlib import Path

MAX_LOG_BYTES = 8 << 20
MAX_STDOUT_BYTES = 256 << 20
DROPPED = "[earlier output dropped]\n"
TAIL_BYTES = 4000
TAIL_LINES = 25

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Log:
    """A file that is cut to its last 4 MiB past `limit`. It is created by the first write."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        self._size = 0
        self._tail = b""
        self.complete = True
        """False once a write has failed, as on a full disk."""

    def write(self, data: bytes) -> None:
        self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        try:
            with self._path.open("a+b") as file:
                self._size += file.write(data)
                if self._size > self._limit:
                    file.seek(-MAX_LOG_BYTES // 2, os.SEEK_END)
                    kept = DROPPED.encode() + file.read()
                    file.truncate(0)
                    self._size = file.write(kept)
        except OSError:
            self.complete = False

    def tail(self) -> str:
        return last_lines(self._tail)


def plain(output: bytes) -> str:
    """Without colours and control codes, and with each redraw of a progress bar as a line."""
    return _CONTROL.sub("", re.sub(r"\r\n?", "\n", output.decode(errors="replace")))


def last_lines(output: bytes) -> str:
    return "\n".join(plain(output[-TAIL_BYTES:]).rstrip().splitlines()[-TAIL_LINES:])


def tail_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return last_lines(path.read_bytes())
    return ""
