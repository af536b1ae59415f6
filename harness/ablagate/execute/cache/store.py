"""Finished trials on disk: `trials/SLOT/ATTEMPT/`, under the project's `.ablagate/`.

A trial runs in the folder where it will stay, and becomes an entry only when `entry.json` is
written. That file carries its own checksum and those of all the others, so a folder that is
partial, damaged or altered is never taken for a result.
"""

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import xxhash

from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.evidence.store import record_from_json, record_to_json
from ablagate.execute.cache.files import Stamp, checksum, digest_of, stamp, walk, write_whole
from ablagate.execute.cache.identity import Conditions, Used
from ablagate.runtime.job import Folder

_ALWAYS_REREAD = 1 << 20
"""Smaller files are checked by content even when their size and times are unchanged."""


@dataclass(frozen=True)
class CachedTrial:
    folder: Folder
    evidence: TrialEvidence
    """Without its items."""
    conditions: Conditions
    used: Used
    files: dict[str, tuple[str, Stamp]]
    items: str | None
    """Their checksum."""
    results: dict[str, tuple[str, str]]
    """What a command left as its results: each name, to its path from the folder and checksum."""

    @property
    def origin(self) -> Origin:
        assert self.evidence.origin is not None
        return self.evidence.origin

    @property
    def identity(self) -> str:
        return self.origin.identity

    def altered_files(self) -> list[str]:
        """The files that were changed, added or removed since it finished."""
        try:
            now = dict(walk(self.folder.files, follow_links=False))
            altered = now.keys() ^ self.files.keys()
            for name in now.keys() - altered:
                digest, then = self.files[name]
                if then[0] < _ALWAYS_REREAD or stamp(now[name]) != then:
                    if checksum(self.folder.files / name) == digest:
                        self.files[name] = (digest, stamp(now[name]))
                    else:
                        altered.add(name)
        except OSError:
            return ["its folder"]
        return sorted(altered)

    def load(self) -> TrialEvidence | None:
        """Its evidence, or None if anything in the folder is damaged."""
        if self.altered_files():
            return None
        with contextlib.suppress(OSError):
            if any(checksum(self.folder.path / path) != was for path, was in self.results.values()):
                return None
            if self.items is None:
                return self.evidence
            content = self.folder.items.read_bytes()
            if xxhash.xxh3_128_hexdigest(content) == self.items:
                return replace(self.evidence, items=pa.ipc.open_stream(content).read_all())
        return None


class Cache:
    def __init__(self, folder: Path) -> None:
        self.trials = folder / "trials"

    def attempts(self, slot: str) -> list[Folder]:
        try:
            names = sorted(os.listdir(self.trials / slot))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [Folder(self.trials / slot / name) for name in names]

    def every_attempt(self) -> Iterator[Folder]:
        for slot in sorted(self.trials.glob("*")):
            yield from self.attempts(slot.name)

    def new_attempt(self, slot: str) -> Path:
        return self.trials / slot / os.urandom(4).hex()

    def find(self, identity: str) -> Iterator[CachedTrial]:
        slot = identity.partition("-")[0]
        for entry in map(read_entry, self.attempts(slot) if slot.isalnum() else ()):
            if entry is not None and entry.identity == identity:
                yield entry


def read_entry(folder: Folder) -> CachedTrial | None:
    """None if the trial never finished, or its record is damaged."""
    try:
        expected, _, content = folder.entry.read_bytes().partition(b"\n")
        if expected != xxhash.xxh3_128_hexdigest(content).encode():
            return None
        plain = json.loads(content)
        evidence = record_from_json(plain["evidence"])
        conditions, used = Conditions(**plain["conditions"]), Used(**plain["used"])
        results = {name: (path, digest) for name, (path, digest) in plain["results"].items()}
    except (OSError, ValueError, KeyError, TypeError):  # the last two: another version's format
        return None
    if not evidence.origin or not evidence.origin.identity.startswith(folder.path.parent.name):
        return None
    files = {name: (digest, tuple(times)) for name, (digest, times) in plain["files"].items()}
    return CachedTrial(folder, evidence, conditions, used, files, plain["items"], results)


def seal(
    folder: Folder, trial: TrialEvidence, conditions: Conditions, used: Used, kept: dict[str, str]
) -> CachedTrial:
    """Make a finished attempt an entry, and give it its identity.

    The identity covers what it made as well as what it was made from, so that the children of a
    trial that was redone with other weights are redone too.
    """
    assert trial.origin is not None
    files = {}
    for name, status in walk(folder.files, follow_links=False):
        path = folder.files / name
        if status.st_nlink == 1 and not path.is_symlink():
            path.chmod(stat.S_IMODE(status.st_mode) & ~0o222)
        files[name] = (checksum(path), stamp(path.lstat()))
    items = None
    if trial.items is not None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, trial.items.schema) as writer:
            writer.write_table(trial.items)
        folder.items.write_bytes(buffer := sink.getvalue())
        items = xxhash.xxh3_128_hexdigest(buffer)
    results = {name: (path, checksum(folder.path / path)) for name, path in kept.items()}
    made = [trial.origin.results, {name: digest for name, (digest, _) in files.items()}]
    content = digest_of([vars(conditions), trial.origin.code, used.versions, used.reads, made])
    origin = replace(trial.origin, identity=f"{folder.path.parent.name}-{content[:24]}")
    evidence = replace(trial, items=None, origin=origin)
    plain = {
        "evidence": record_to_json(evidence),
        "conditions": vars(conditions),
        "used": vars(used),
        "files": files,
        "items": items,
        "results": results,
    }
    text = json.dumps(plain).encode()
    write_whole(folder.entry, xxhash.xxh3_128_hexdigest(text).encode() + b"\n" + text)
    for scaffold in (folder.job, folder.ticket, folder.ending):
        scaffold.unlink(missing_ok=True)
    remove(folder.journals)
    remove(folder.wrappers)
    return CachedTrial(folder, evidence, conditions, used, files, items, results)


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
