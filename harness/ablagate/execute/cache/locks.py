"""A run's place in `.ablagate/`: its scratch folder, and the locks that it shares with others.

The system releases a lock when its holder dies, so nothing is ever left locked. Two runs would be
correct without the lock on a slot, each in its own attempt; it only saves doing the work twice.
"""

import os
from pathlib import Path

from filelock import FileLock, Timeout

from ablagate.execute.cache.files import write_whole
from ablagate.execute.cache.store import remove
from ablagate.runtime.job import CACHE


def try_lock(path: Path) -> FileLock | None:
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def cache_lock(root: Path) -> FileLock:
    """Held while a run enters, and for all of a prune."""
    return FileLock(root / CACHE / "lock")


def live_runs(root: Path) -> int:
    """How many runs are using the cache. Clears up after dead ones; call it in the cache_lock."""
    live = 0
    for scratch in (root / CACHE / "runs").glob("*/"):
        if lock := try_lock(scratch / "lock"):
            lock.release()
            remove(scratch)
        else:
            live += 1
    return live


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.folder = root / CACHE
        self.scratch = self.folder / "runs" / os.urandom(4).hex()
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        ignore = self.folder / ".gitignore"
        if not ignore.is_file() or not ignore.stat().st_size:
            ignore.write_text("*\n")
        with cache_lock(root):
            if not (self.folder / "key").exists():
                write_whole(self.folder / "key", os.urandom(32).hex().encode())
                (self.folder / "key").chmod(0o600)
            live_runs(root)
            self.scratch.mkdir(parents=True)
            self._alive = FileLock(self.scratch / "lock", thread_local=False)
            self._alive.acquire()

    def try_lock(self, name: str) -> FileLock | None:
        return try_lock(self.folder / "locks" / name)

    def close(self) -> None:
        self._alive.release()
        remove(self.scratch)
