"""A snapshot of the project: which files a workspace holds as copies, and which it links to.

Copies are kept once, by content, in `.ablagate/blobs/`, so a later edit does not reach them.
"""

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import xxhash

from ablagate.execute.cache.files import SETTLED_NS, stamp, write_whole
from ablagate.runtime.job import CACHE
from ablagate.runtime.tracking.places import ENVIRONMENT_MARKERS

MAX_FILE_BYTES = 8 << 20
MAX_FOLDER_FILES, MAX_FOLDER_BYTES = 1000, 32 << 20
"""A folder with more than this to copy is linked whole, unless a tenth of its files are Python."""
MAX_COPIES, MAX_COPIED_BYTES = 20_000, 256 << 20

_LEFT_OUT = frozenset({CACHE, ".git", "__pycache__", ".DS_Store"})


class Entry(NamedTuple):
    kind: Literal["folder", "copy", "link", "alias"]
    """A link leads to the user's file or folder; an alias is the user's own link, to a copy."""
    content: str = ""
    """A copy's blob, or an alias's target."""
    executable: bool = False
    modified: int = 0


Manifest = dict[str, Entry]
"""By path from the root. Each folder comes before what it holds."""


class Blobs:
    def __init__(self, project: Path) -> None:
        self.folder = project / CACHE / "blobs"

    def put(self, content: bytes) -> str:
        name = xxhash.xxh3_128_hexdigest(content)
        if not (self.folder / name).exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(self.folder / name, content)
        return name

    def get(self, name: str) -> bytes:
        content = (self.folder / name).read_bytes()
        if xxhash.xxh3_128_hexdigest(content) != name:
            (self.folder / name).unlink()
            raise OSError(f"its copy of a file was damaged ({name})")
        return content

    def save(self, manifest: Manifest) -> str:
        return self.put(json.dumps(sorted(manifest.items())).encode())

    def load(self, name: str) -> Manifest:
        return {path: Entry(*entry) for path, entry in json.loads(self.get(name))}


def scan(project: Path, shared: list[str]) -> Manifest:
    """The project as it is now. A file whose size and times are as last time is not read."""
    blobs, memo = Blobs(project), project / CACHE / "stamps.json"
    known, stamps = {}, {}
    with contextlib.suppress(OSError, ValueError):
        known, held = json.loads(memo.read_bytes()), set(os.listdir(blobs.folder))
        known = {name: each for name, each in known.items() if each[0] in held}
    manifest: Manifest = {}
    files = list(_files(project, "", shared, manifest))
    files.sort(key=lambda file: (not file[0].endswith(".py"), file[1].st_size))
    total, settled = 0, time.time_ns() - SETTLED_NS
    for count, (name, status) in enumerate(files):
        total += status.st_size
        manifest[name] = Entry("link")
        if count < MAX_COPIES and total <= MAX_COPIED_BYTES and status.st_size <= MAX_FILE_BYTES:
            blob, *then = known.get(name, [""])
            if then != list(stamp(status)):
                try:
                    content = (project / name).read_bytes()
                except OSError:
                    continue
                blob = blobs.put(content)
            if status.st_ctime_ns < settled:
                stamps[name] = [blob, *stamp(status)]
            executable = bool(status.st_mode & stat.S_IXUSR)
            manifest[name] = Entry("copy", blob, executable, min(status.st_mtime_ns, settled))
    if stamps != known:
        write_whole(memo, json.dumps(stamps).encode())
    return manifest


def is_left_out(name: str) -> bool:
    steps = name.split("/")
    return steps[0] == "ledger" or not _LEFT_OUT.isdisjoint(steps)


def _files(
    project: Path, prefix: str, shared: list[str], manifest: Manifest
) -> Iterator[tuple[str, os.stat_result]]:
    """Enter folders and links in `manifest`, and yield the plain files."""
    for found in _entries(os.path.join(project, prefix)):
        name = prefix + found.name
        if is_left_out(name):
            continue
        real = Path(os.path.realpath(found)) if found.is_symlink() else None
        above_shared = any(each.startswith(f"{name}/") for each in shared)
        if name in shared:
            manifest[name] = Entry("link")
        elif real and real.is_relative_to(project) and not real.is_relative_to(project / CACHE):
            manifest[name] = Entry("alias", os.path.relpath(real, project / prefix))
        elif found.is_file():
            with contextlib.suppress(FileNotFoundError):
                yield name, found.stat()
        elif found.is_dir() and (above_shared or not (real or _is_data(found.path))):
            manifest[name] = Entry("folder")
            yield from _files(project, f"{name}/", shared, manifest)
        else:
            manifest[name] = Entry("link")


def _is_data(folder: str) -> bool:
    """Or an environment. It looks no further than it must."""
    if any(os.path.lexists(os.path.join(folder, marker)) for marker in ENVIRONMENT_MARKERS):
        return True
    waiting, files, python, size = [folder], 0, 0, 0
    while waiting:
        for found in _entries(waiting.pop()):
            if found.is_dir(follow_symlinks=False):
                waiting.append(found.path)
                continue
            files += 1
            python += found.name.endswith(".py")
            with contextlib.suppress(OSError):
                size += each if (each := found.stat().st_size) <= MAX_FILE_BYTES else 0
            if files > MAX_FOLDER_FILES or size > MAX_FOLDER_BYTES:
                return python * 10 < files
    return False


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
        yield from (found for found in entries if found.name not in _LEFT_OUT)
