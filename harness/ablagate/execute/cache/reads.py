"""Digests of what a trial read besides its code, by names that say how to take them again.

| Name | What counts |
|---|---|
| `data/a.csv`, `data` | The content of the file, or the names and contents in the folder |
| `glob:data/*.jpg` | The names and contents of the files that match |
| `list:data/*` | The names that match |
| `env:LR`, `env:APP_` | The variable's value; those of all that begin with `APP_` |

Line ends in text do not count. A variable or a hidden file may be a short secret, so its digest is
keyed, with a key that never leaves `.ablagate/`.
"""

import contextlib
import functools
import glob
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ablagate.execute.cache.files import (
    SETTLED_NS,
    Stamp,
    digest_of,
    stamp,
    walk_input,
    write_whole,
)
from ablagate.runtime.job import CACHE
from ablagate.runtime.tracking import variables
from ablagate.runtime.tracking.places import within
from ablagate.runtime.tracking.variables import key_name, keyed

ABSENT = "absent"
GLOB, LIST, ENV = "glob:", "list:", "env:"

_Stamps = list[tuple[str, Stamp]]

_CHUNK = 1 << 20
_MEMO_BYTES = 8 << 20
"""A file this large is remembered by itself, so that a change beside it costs little."""
_PRIVATE = re.compile(r"(^|[:/])\.[^./]|^\.\./|secret|token(?!i|s)|passw|credential|key\b", re.I)
_NOT_DATA = re.compile(rf"^ledger(/|$)|(^|/)(__pycache__|site-packages|{re.escape(CACHE)})(/|$)")


class Reads:
    """Takes digests today, of `root`: the project, or a checkout of it."""

    def __init__(self, project: Path, root: Path | None = None) -> None:
        self._project, self._root = project, root or project
        self._memos = project / CACHE / "inputs"
        self._known: dict[str, str] = {}
        self.touched: dict[str, int] = {}
        """When what each name covers last changed, as of its latest digest."""

    @functools.cached_property
    def key(self) -> str:
        with contextlib.suppress(OSError):
            return (self._project / CACHE / "key").read_text()
        return ""

    def digest(self, name: str, hashed: Callable[[Path], str] | None = None) -> str:
        """Raises OSError for what is there but cannot be read."""
        if name.startswith(ENV):
            name = name.removeprefix(ENV)
            return variables.digest(self.key, name, variables.inherited(self.key, name))
        if name.startswith(LIST):
            names = self.matches(name)
            folders = {os.path.dirname(each) for each in names}
            live = (path for path in map(self.path, folders) if self.is_live(path))
            self.touched[name] = max((path.stat().st_mtime_ns for path in live), default=0)
            digest = digest_of(names) if names else ABSENT
            # No two checkouts have the same names at their root.
            return keyed(self.key, digest) if name == f"{LIST}*" else digest
        base, stamps = self._stamps(name)
        if not stamps and not (base.is_dir() and not name.startswith(GLOB)):
            return ABSENT
        # A copy's change time is when it was laid out, so only its modification time counts.
        is_live = functools.cache(lambda folder: self.is_live(base / folder))
        times = (times[1 + is_live(each.rpartition("/")[0])] for each, times in stamps)
        self.touched[name] = max(times, default=0)
        if hashed is not None:
            contents = {each: hashed(base / each) for each, _ in stamps}
            return contents.get("") or digest_of(contents)
        digest = self._remembered(name, stamps, lambda: self._content(base, stamps))
        return keyed(self.key, digest) if self.key and self._is_private(name, stamps) else digest

    def matches(self, name: str) -> list[str]:
        pattern = name.partition(":")[2]
        found = glob.iglob(pattern, root_dir=self._base(pattern), recursive=True)
        return sorted(each for each in found if not _NOT_DATA.search(each))

    def path(self, name: str) -> Path:
        return self._base(name) / name

    def is_live(self, path: Path) -> bool:
        """Whether it is the user's own, which may change, and not a checkout's copy."""
        return not within(os.path.realpath(path), str(self._root))

    def _base(self, name: str) -> Path:
        return self._project if name.startswith("..") else self._root

    def _stamps(self, name: str) -> tuple[Path, _Stamps]:
        if name.startswith(GLOB):
            base = self._base(name.removeprefix(GLOB))
            return base, list(_files(str(base), self.matches(name)))
        path = self.path(name)
        if path.is_dir():
            return path, sorted((each, stamp(status)) for each, status in walk_input(path))
        return path, [("", stamp(path.stat()))] if path.exists() else []

    def _is_private(self, name: str, stamps: _Stamps) -> bool:
        return sum(size for _, (size, *_) in stamps) < 4096 and bool(_PRIVATE.search(name))

    def _content(self, base: Path, stamps: _Stamps) -> str:
        contents = {}
        for each, times in stamps:
            path = base / each
            if times[0] < _MEMO_BYTES or not each:
                contents[each] = _sha256(path)
            else:
                real = os.path.realpath(path)
                contents[each] = self._remembered(real, [("", times)], lambda p=path: _sha256(p))  # type: ignore[misc]
        return contents.get("") or digest_of(contents)

    def _remembered(self, name: str, stamps: _Stamps, compute: Callable[[], str]) -> str:
        """A digest is kept for as long as the sizes and times stay, once they can be trusted."""
        outline, memo = digest_of([name, stamps]), self._memos / digest_of(["text", name])
        if outline in self._known:
            return self._known[outline]
        with contextlib.suppress(OSError, ValueError):
            then, digest, check = json.loads(memo.read_bytes())
            if [then, check] == [outline, digest_of([outline, digest])]:
                return self._known.setdefault(outline, digest)
        settled = all(changed < time.time_ns() - SETTLED_NS for _, (*_, changed) in stamps)
        digest = compute()
        if settled:
            self._known[outline] = digest
            with contextlib.suppress(OSError):  # a project with no cache, or one that is read-only
                self._memos.mkdir(exist_ok=True)
                write_whole(
                    memo, json.dumps([outline, digest, digest_of([outline, digest])]).encode()
                )
        return digest


def changed_reads(project: Path, recorded: Mapping[str, str]) -> list[str]:
    """Those of a verdict's `inputs` that differ today, as `shown` words them.

    What cannot be compared here is passed over: data that is absent, the list of a folder that
    lacks such data, and what was keyed in another checkout, which includes every variable.
    """
    reads, changed, absent = Reads(project), [], []
    for name, then in sorted(recorded.items(), key=lambda pair: pair[0].startswith(LIST)):
        if then.startswith("key-") and not then.startswith(key_name(reads.key)):
            continue
        with contextlib.suppress(OSError):
            now = reads.digest(name)
            if now in then.split(", "):
                continue
            if now == ABSENT:
                absent.append(name.removeprefix(GLOB))
            elif name.startswith(LIST):
                folder = name.removeprefix(LIST).partition("*")[0]
                changed += [name] * (not any(each.startswith(folder) for each in absent))
            # Format 1 keyed nothing, and took every byte as it was.
            elif name.startswith((ENV, GLOB)) or all(
                reads.digest(name, hashed) != then for hashed in (_sha256, _raw)
            ):
                changed.append(name)
    return list(map(shown, changed))


def shown(name: str) -> str:
    if name.startswith(LIST):
        return f"the list of {name.removeprefix(LIST)}"
    return f"${name.removeprefix(ENV)}" if name.startswith(ENV) else name.removeprefix(GLOB)


def _files(base: str, names: list[str]) -> Iterator[tuple[str, Stamp]]:
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(f"{base}/{name}")
            if stat.S_ISREG(status.st_mode):
                yield name, stamp(status)


def _sha256(path: Path) -> str:
    """Text is taken with Unix line ends. As for git, text has no zero byte near its start."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        chunk = file.read(_CHUNK)
        text = b"\0" not in chunk[:8000]
        while chunk:
            while text and chunk.endswith(b"\r") and (following := file.read(1)):
                chunk += following
            digest.update(chunk.replace(b"\r\n", b"\n") if text else chunk)
            chunk = file.read(_CHUNK)
    return digest.hexdigest()


def _raw(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
