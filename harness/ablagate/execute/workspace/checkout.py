"""A folder in `.ablagate/work/` that one process holds, and lays manifests out in.

Only what differs from the manifest is written, so a checkout serves one trial after another, and
the next run too. Whatever a killed trial left is found the same way.
"""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from ablagate.execute.cache.files import stamp
from ablagate.execute.workspace.manifest import Blobs, Entry, Manifest
from ablagate.runtime.job import CACHE, LEVELS_ABOVE


class Checkout:
    def __init__(self, project: Path, use: str) -> None:
        self.project = project
        self._blobs = Blobs(project)
        for number in itertools.count():
            self._home = project / CACHE / "work" / f"{socket.gethostname()}-{use}-{number}"
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(self._home / "lock", os.O_RDWR | os.O_CREAT)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                os.close(self._lock)
        self.root = self._home.joinpath("top", *project.parts[1:][-LEVELS_ABOVE:])
        self._above = list(zip(self.root.parents, project.parents[:LEVELS_ABOVE], strict=False))
        self._name = ""
        self._manifest: Manifest = {}
        self._laid: dict[str, list[object]] = {}
        """Each copy and link, to its entry and its stamp."""
        with contextlib.suppress(OSError, ValueError):
            self._laid = json.loads((self._home / "laid.json").read_bytes())

    def lay_out(self, manifest: str) -> None:
        if manifest != self._name:
            self._name, self._manifest = manifest, self._blobs.load(manifest)
        self.root.mkdir(parents=True, exist_ok=True)
        for _, found in self._strays_above():
            _remove(found.path)
        self._link_neighbours()
        sound = set()
        for name, found in self._walk():
            if not self._is_sound(name, found):
                _remove(found.path)
            else:
                sound.add(name)
                if self._was_read(name, found):
                    self._reset_times(name)
        for name, entry in self._manifest.items():
            if name not in sound:
                self._place(name, entry)

    def harvest(self, outputs: Path) -> list[str]:
        """Move what was written to `outputs`, and return the names of what was read."""
        touched = []
        for level, found in self._strays_above():
            _move(found.path, outputs / f"{level}-above" / found.name)
        for name, found in self._walk(new_folders=True):
            if self._is_sound(name, found):
                touched += [name] * self._was_read(name, found)
            elif found.is_file(follow_symlinks=False) and not self._is_unedited_copy(name, found):
                _move(found.path, outputs / name)
        return touched

    def release(self) -> None:
        """Leave no link for a copy of the project to follow."""
        with contextlib.suppress(OSError):
            for ours, _ in self._above:
                for found in list(os.scandir(ours)):
                    if found.is_symlink():
                        os.unlink(found)
            for _, found in self._walk(new_folders=True):
                if found.is_symlink():
                    os.unlink(found)
            laid = {name: each for name, each in self._laid.items() if name in self._manifest}
            (self._home / "laid.json").unlink(missing_ok=True)
            (self._home / "laid.json").write_text(json.dumps(laid))
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        os.close(self._lock)

    def _walk(self, new_folders: bool = False) -> Iterator[tuple[str, os.DirEntry[str]]]:
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            for found in list(os.scandir(f"{self.root}/{prefix}")):
                name = prefix + found.name
                yield name, found
                entered = (
                    found.name != "__pycache__" if new_folders else self._is_sound(name, found)
                )
                if found.is_dir(follow_symlinks=False) and entered:
                    waiting.append(f"{name}/")

    def _is_sound(self, name: str, found: os.DirEntry[str]) -> bool:
        entry = self._manifest.get(name)
        if entry is None or entry.kind == "folder":
            return entry is not None and found.is_dir(follow_symlinks=False)
        return self._laid.get(name) == [*entry[:3], *stamp(found.stat(follow_symlinks=False))]

    def _was_read(self, name: str, found: os.DirEntry[str]) -> bool:
        plain = self._manifest[name].kind in ("copy", "link")
        return plain and found.stat(follow_symlinks=False).st_atime_ns != 0

    def _is_unedited_copy(self, name: str, found: os.DirEntry[str]) -> bool:
        """Of a linked file that was opened for writing."""
        with contextlib.suppress(OSError):
            return stamp(found.stat())[:2] == stamp(os.stat(self.project / name))[:2]
        return False

    def _place(self, name: str, entry: Entry) -> None:
        path = f"{self.root}/{name}"
        if entry.kind == "folder":
            os.mkdir(path)
            return
        if entry.kind == "copy":
            mode = 0o777 if entry.executable else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(self._blobs.get(entry.content))
        else:
            os.symlink(entry.content or self.project / name, path)
        self._reset_times(name)

    def _reset_times(self, name: str) -> None:
        """An access time of zero is one that any read moves, unless the disk keeps none."""
        path, entry = f"{self.root}/{name}", self._manifest[name]
        os.utime(path, ns=(0, entry.modified), follow_symlinks=False)
        self._laid[name] = [*entry[:3], *stamp(os.lstat(path))]

    def _strays_above(self) -> Iterator[tuple[int, os.DirEntry[str]]]:
        for level, (ours, _) in enumerate(self._above, 1):
            for found in list(os.scandir(ours)):
                if not found.is_symlink() and found.name != self.root.parts[-level]:
                    yield level, found

    def _link_neighbours(self) -> None:
        for ours, theirs in self._above:
            with contextlib.suppress(PermissionError):
                wanted, present = set(os.listdir(theirs)) - {".git"}, set(os.listdir(ours))
                for name in wanted - present:
                    os.symlink(theirs / name, ours / name)
                for name in present - wanted:
                    os.unlink(ours / name)


def _move(source: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    os.chmod(path, 0o700)  # a trial may have made it read-only
    for found in list(os.scandir(path)):
        _remove(found.path)
    os.rmdir(path)
