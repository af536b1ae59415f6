"""Work out, from a finished job's journals and workspace, the code and data that it rests on."""

import contextlib
import filecmp
import glob
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ablagate.execute.cache.files import walk
from ablagate.execute.cache.identity import Snapshot
from ablagate.execute.cache.reads import ABSENT, ENV, GLOB, LIST, shown
from ablagate.execute.crashes import Unusable
from ablagate.execute.workspace.manifest import is_left_out
from ablagate.runtime import command
from ablagate.runtime.job import Job
from ablagate.runtime.journal import Message
from ablagate.runtime.tracking import variables
from ablagate.runtime.tracking.links import is_shared
from ablagate.runtime.tracking.patterns import Patterns, split_glob
from ablagate.runtime.tracking.places import ENVIRONMENT_MARKERS, within

OPENED_AS_CODE = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
"""Files of the project that steer a program without being imported."""
MAX_TEXT_BYTES = 256 << 10
MAX_JSON_FILES = 16
"""JSON is settings, and so code, unless a trial reads more than this from one folder."""


@dataclass
class Dependencies:
    code: dict[str, str] = field(default_factory=dict)
    reads: dict[str, str] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    leaks: dict[str, Literal["borrowed", "resumed", "foreign"]] = field(default_factory=dict)
    unsteady: list[str] = field(default_factory=list)
    """What changed while it ran, so that its digest may not be of what was read."""


def dependencies(
    job: Job, messages: list[Message], touched: list[str], snapshot: Snapshot
) -> Dependencies:
    """`job` is as its worker saved it, but for its folder. `touched` is from its `Ending`."""
    return _Tally(job, messages, snapshot).total(touched)


class _Tally:
    def __init__(self, job: Job, messages: list[Message], snapshot: Snapshot) -> None:
        self._job, self._messages, self._snapshot = job, messages, snapshot
        self._found = Dependencies()
        self._started = job.folder.job.stat().st_mtime_ns
        self._local = job.project == str(snapshot.project)
        outputs = job.folder.outputs
        self._outputs = (
            {n for n, _ in walk(outputs, follow_links=False)} if outputs.exists() else ()
        )
        self._written = {*self._outputs, *self._names("written")}

    def total(self, touched: list[str]) -> Dependencies:
        found, job = self._found, self._job
        self._add_code()
        seen = {self._name(path): at for m in self._messages for path, at in m.files.items()}
        named = set(self._named())
        self._add_files(seen, named, self._unseen(touched, named, seen))
        for pattern in self._names("listings"):
            if not self._is_output(pattern, seen):
                self._add(LIST + pattern)
        for pattern in set(self._scans()):
            self._add(LIST + pattern)
        for name in self._names("missing"):
            there = self._snapshot.reads.path(name).exists() or is_left_out(name)
            if not there and not self._wrote_in(name):
                found.reads[name] = ABSENT
        for name in self._variables():
            if variables.counts(name) and name not in job.env:
                found.reads[ENV + name] = variables.digest(job.key, name, job.inherited)
        found.leaks |= dict.fromkeys(self._names("borrowed"), "borrowed")
        # Less those that were found but are not its code: only probed for, or generated.
        for place, file in (pair for m in self._messages for pair in m.modules.items()):
            if not file or self._name(file) in found.code:
                found.modules[self._name(place)] = file and self._name(file)
        return found

    def _add_code(self) -> None:
        code, snapshot = self._found.code, self._snapshot
        for message in self._messages:
            for file, content in (*message.code.items(), *message.named.items()):
                name = self._name(file)
                digest, ours = snapshot.digest(name, content), snapshot.on_disk(name)
                if name in self._written and (digest != ours or name.startswith("../")):
                    continue
                if name in snapshot.revised and (digest != ours or name.startswith("../")):
                    self._found.leaks[name] = "foreign"
                    digest = ours or digest
                if code.setdefault(name, digest) != digest:
                    raise Unusable(
                        f"may have mixed two versions of {name}, which changed as it ran"
                    )

    def _add_files(self, seen: dict[str, int], named: set[str], unseen: set[str]) -> None:
        found, snapshot, edited = self._found, self._snapshot, self._names("edited")
        names = {*seen, *named, *unseen} - found.code.keys()
        names = {name for name in names if not self._is_declared(name)}
        for name in names.intersection(self._written):
            if name not in self._outputs and self._is_as_read(name, seen):
                continue
            if name not in seen or name in edited or name not in self._outputs:
                names.remove(name)
            elif self._is_rewritten(name):
                found.leaks[name] = "resumed"
        jsons = Counter(os.path.dirname(name) for name in names if name.endswith(".json"))
        patterns, globs, wide = Patterns(), self._names("globs"), set()
        trees = tuple(each.removesuffix("**/*") for each in globs if each.endswith("/**/*"))
        names = {name for name in names if not glob.escape(name).startswith(trees)}
        for name in sorted(names):
            if not patterns.covering(f"/./{name}"):
                patterns.add(f"/./{name}")
        for name in sorted(names | globs):
            few = name.endswith(".json") and jsons[os.path.dirname(name)] <= MAX_JSON_FILES
            if pattern := patterns.covering(f"/./{name}"):
                wide.add(pattern.removeprefix("/./"))
            elif name in globs:
                wide.add(name)
            elif digest := self._as_code(name, few or name in named):
                found.code[name] = digest
            else:
                self._add_file(name, seen.get(name), snapshot.reads.path(name))
        for pattern in wide:
            self._add(GLOB + pattern)

    def _add_file(self, name: str, modified: int | None, path: Path) -> None:
        if not path.exists() and (modified or 0) > self._started:
            return  # made by another program of the trial, and gone again
        self._add(name, steady=modified is not None)
        live = self._snapshot.reads.is_live(path)
        watched = modified is not None and live and self._local and not is_shared(self._job, name)
        if watched and (not path.exists() or path.stat().st_mtime_ns != modified):
            self._found.unsteady.append(f"{name} changed")

    def _add(self, name: str, steady: bool = False) -> None:
        path = name.removeprefix(GLOB).removeprefix(LIST)
        if self._is_declared(path):
            return
        with contextlib.suppress(PermissionError):  # nor could the trial read it
            self._found.reads[name] = self._snapshot.reads.digest(name)
        recent = self._snapshot.reads.touched.get(name, 0) > self._started
        if recent and self._local and not steady and not is_shared(self._job, path):
            self._found.unsteady.append(f"{shown(name)} changed")

    def _unseen(self, touched: list[str], named: set[str], seen: dict[str, int]) -> set[str]:
        """What access times show besides: other programs' reads, and compiled libraries'."""
        only_python = any(message.leader for message in self._messages)
        known = {*seen, *named, *self._found.code, *self._written}
        known |= self._names("globs") | self._names("listings")
        unseen = set()
        for name in touched:
            path = self._snapshot.reads.path(name)
            if path.is_dir():
                environment = any((path / marker).exists() for marker in ENVIRONMENT_MARKERS)
                counts = not (only_python or environment or any(within(n, name) for n in known))
            else:  # an editor may index the workspace
                counts = not (only_python and name.endswith((".py", ".md")))
            unseen.update([name] * counts)
        return unseen

    def _variables(self) -> set[str]:
        """Where reads cannot be seen, from a copy or in another language, what the code spells."""
        names = {name for message in self._messages for name in message.variables}
        copiers = self._names("copiers")
        for message in self._messages:
            for file, content in (*message.code.items(), *message.named.items()):
                if self._name(file) in copiers or (file in message.named and file[-3:] != ".py"):
                    names |= variables.spelled_in(content)
        return names

    def _scans(self) -> Iterator[str]:
        """Globs that other programs may have used: they listed a folder, and read such files."""
        read: dict[bool, set[str]] = {False: set(), True: set()}
        for message in self._messages:
            read[message.from_outside].update(map(self._name, (*message.files, *message.named)))
        scanned = self._names("scanned")
        for name in read[True] - read[False] - self._written:
            top = folder = os.path.dirname(name)
            if (folder or ".") in scanned and name in self._found.reads:
                while (above := os.path.dirname(top)) in scanned and above.strip("./"):
                    top = above
                last = f"{'**/' * (top != folder)}*{glob.escape(os.path.splitext(name)[1])}"
                yield os.path.join(glob.escape(top), last)

    def _named(self) -> Iterator[str]:
        """The files of the project that its command or config names."""
        job = self._job
        words = [w for argument in command.arguments(job) for w in command.words(argument)]
        results = command.results_glob(job)
        for word in {*_texts(job.config), *words}:
            name = self._name(os.path.join(job.project, job.cwd, word))
            ours = not name.startswith(("..", ".ablagate/")) and glob.escape(name) != results
            if ours and os.path.isfile(self._snapshot.reads.path(name)):
                yield name

    def _as_code(self, name: str, setting: bool) -> str | None:
        """A hidden file is never code, whose digests are public."""
        path = self._snapshot.reads.path(name)
        if name.startswith(".") or "/." in name or is_shared(self._job, name) or not path.is_file():
            return None
        if name.endswith(OPENED_AS_CODE) or (
            setting and path.stat().st_size <= MAX_TEXT_BYTES and b"\0" not in path.read_bytes()
        ):
            return self._snapshot.on_disk(name)
        return None

    def _is_as_read(self, name: str, seen: dict[str, int]) -> bool:
        path = self._snapshot.reads.path(name)
        return path.is_file() and path.stat().st_mtime_ns == seen.get(name, -1) < self._started

    def _is_rewritten(self, name: str) -> bool:
        before = self._snapshot.reads.path(name)
        if not before.is_file():
            return False
        return not filecmp.cmp(before, self._job.folder.outputs / name, shallow=False)

    def _is_output(self, pattern: str, seen: dict[str, int]) -> bool:
        """Whether it only wrote in that folder, as a logger does that numbers its runs."""
        folder = split_glob(pattern)[0]
        if not folder or not self._wrote_in(folder):
            return False
        return not any(within(name, folder) for name in (*seen, *self._names("globs")))

    def _wrote_in(self, folder: str) -> bool:
        return any(within(name, folder) for name in self._written)

    def _is_declared(self, name: str) -> bool:
        return any(within(name, os.path.normpath(each)) for each in self._job.inputs)

    def _names(self, fact: str) -> set[str]:
        paths = (path for message in self._messages for path in getattr(message, fact))
        if fact in ("globs", "listings"):
            return {os.path.relpath(path, glob.escape(self._job.project)) for path in paths}
        return set(map(self._name, paths))

    def _name(self, path: str) -> str:
        """From the project root. On a worker that has its own disk, the two roots differ."""
        path = os.path.normpath(os.path.join(self._job.project, path))
        root = self._job.project if within(path, self._job.project) else self._snapshot.project
        return os.path.relpath(path, root)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
