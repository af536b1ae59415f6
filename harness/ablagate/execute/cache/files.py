"""Digest files and folders, and write a file so that it is either whole or absent."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from ablagate.runtime.job import CACHE

_IGNORED = frozenset({"__pycache__", ".DS_Store"})

SETTLED_NS = 2 * 10**9
"""A file younger than this could change again without its times showing it."""

Stamp = tuple[int, int, int]


def stamp(status: os.stat_result) -> Stamp:
    """Size, modification time, and the change time, which no program can set back."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def checksum(path: Path) -> str:
    """A fast digest, against accidents only. Of a link, it covers where the link points."""
    if path.is_symlink():
        return xxhash.xxh3_128_hexdigest(os.fsencode(path.readlink()))
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def walk(
    folder: Path, *, follow_links: bool, skipped: frozenset[str] = frozenset()
) -> Iterator[tuple[str, os.stat_result]]:
    """The files below `folder`, by their paths from it, in a fixed order."""
    waiting = [("", folder, frozenset({os.path.realpath(folder)}))]
    while waiting:
        prefix, current, above = waiting.pop()
        for found in sorted(os.scandir(current), key=lambda found: found.name):
            if found.name in _IGNORED or found.name in skipped:
                continue
            if found.is_dir(follow_symlinks=follow_links):
                if (real := os.path.realpath(found)) not in above:
                    waiting.append((f"{prefix}{found.name}/", Path(found), above | {real}))
            elif found.is_file() or (found.is_symlink() and not follow_links):
                yield prefix + found.name, found.stat(follow_symlinks=follow_links)


def walk_input(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """The files that a folder in `inputs` stands for."""
    return walk(folder, follow_links=True, skipped=frozenset({CACHE, ".git"}))


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
