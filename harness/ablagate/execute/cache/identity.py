"""What a trial's result depends on, and whether that is still so today.

Its config, seed and entry point name a *slot* in the cache. Everything else is a *condition* of an
entry in that slot, so that a trial which must be redone can say which condition changed.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
)
from pathlib import Path

from ablagate.errors import InputError
from ablagate.evidence.code import code_digest
from ablagate.execute.cache.files import digest_of, stamp, walk_input, write_whole
from ablagate.runtime import libraries
from ablagate.runtime.job import CACHE
from ablagate.runtime.tracking import module_file

OURS = ""
"""Stands for the driver's own folders of installed packages, wherever they are."""

_LOADERS = ((ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"]))
_SETTLED_NS = 2 * 10**9
"""A file younger than this could change again without its times showing it."""


@dataclass(frozen=True)
class Conditions:
    """What is known before a trial runs."""

    inputs: dict[str, str]
    prerequisites: list[str]
    """Their identities: the parent, then the needs by name."""
    settings: dict[str, str]
    """The interpreter, the resources and the depth of tracing."""

    def changes_since(self, earlier: "Conditions") -> Iterator[str]:
        for name in _differing(earlier.inputs, self.inputs):
            yield f"{name} changed"
        for name in _differing(earlier.settings, self.settings):
            yield f"{name} changed from {earlier.settings.get(name)} to {self.settings.get(name)}"
        if earlier.prerequisites != self.prerequisites:
            yield "a prerequisite was redone"


@dataclass(frozen=True)
class Used:
    """What a trial turned out to depend on, besides its code."""

    versions: dict[str, dict[str, str | None]]
    """Each folder of installed packages, to the libraries from it, as the driver has them."""
    modules: dict[str, str]
    """Each place in the project where it looked for a module, to the file found there, or ""."""
    files: dict[str, str]
    """The digests of the large or binary files that its command or config named."""


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


class Snapshot:
    """The one version of each file and library that a run uses: the first that it meets."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._sites = libraries.own_sites()
        self._code: dict[str, str | None] = {}
        self._modules: dict[str, str] = {}
        self._finders: dict[str, FileFinder] = {}
        self._versions: dict[tuple[str, str], str | None] = {}
        self._inputs: dict[str, tuple[str, str]] = {}
        self._digests: dict[bytes, str] = {}

    def digest(self, name: str, content: bytes) -> str:
        known = hashlib.sha256(os.fsencode(name) + b"\0" + content).digest()
        if known not in self._digests:
            self._digests[known] = code_digest(name, content)
        return self._digests[known]

    def on_disk(self, name: str) -> str | None:
        try:
            return self.digest(name, (self._root / name).read_bytes())
        except OSError:
            return None

    def name(self, noted: str) -> str:
        """From the project root, for a path that a journal gives in full as it lies outside."""
        return os.path.relpath(noted, self._root) if os.path.isabs(noted) else noted

    def site_name(self, site: str) -> str:
        return OURS if site in self._sites else os.path.relpath(site, self._root)

    def version(self, site: str, library: str) -> str | None:
        if (site, library) not in self._versions:
            sites = self._sites if site == OURS else [str(self._root / site)]
            self._versions[site, library] = libraries.version_in(sites, library)
        return self._versions[site, library]

    def inputs(self, paths: Iterable[str]) -> dict[str, str]:
        for path in paths:
            if path not in self._inputs:
                self._inputs[path] = _input(self._root, path)
        return {path: self._inputs[path][1] for path in paths}

    def inputs_changed(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if not (self._root / path).exists():
                yield f"{path} was removed"
            elif self.digest_now(path) != self._inputs[path][1]:
                yield f"{path} changed"

    def digest_now(self, path: str) -> str:
        now = _input(self._root, path, self._inputs.get(path))
        self._inputs.setdefault(path, now)
        return now[1]

    def meet(self, code: Mapping[str, str], used: Used) -> None:
        """Take a fresh trial's version of each file that this run has not met."""
        for name, digest in code.items():
            self._code.setdefault(name, digest)
        for place, found in used.modules.items():
            self._modules.setdefault(place, found)

    def changes_since(self, code: Mapping[str, str], used: Used) -> Iterator[str]:
        for name, digest in code.items():
            if name not in self._code:
                self._code[name] = self.on_disk(name)
            if self._code[name] != digest:
                yield f"{name} changed"
        for place, then in used.modules.items():
            if place not in self._modules:
                self._modules[place] = self._module_at(place)
            removed = then in code and self._code[then] is None
            if (found := self._modules[place]) != then and not removed:
                yield f"{found or then} was added"
        for name, digest in used.files.items():
            if not (self._root / name).is_file() or self.inputs([name])[name] != digest:
                yield f"{name} changed"
        for site, libraries_used in used.versions.items():
            for library, version in libraries_used.items():
                if (now := self.version(site, library)) != version:
                    yield f"{library} changed from {version or 'absent'} to {now or 'absent'}"

    def _module_at(self, place: str) -> str:
        folder, module = os.path.split(os.path.normpath(self._root / place))
        if folder not in self._finders:
            self._finders[folder] = FileFinder(folder, *_LOADERS)
        return self.name(module_file(self._root, self._finders[folder].find_spec(module)))


def input_digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each file, or of the names and contents in each folder."""
    return {path: _input(root, path)[1] for path in paths}


def _input(root: Path, name: str, known: tuple[str, str] | None = None) -> tuple[str, str]:
    """A digest of the input's sizes and times, or "" if too recent to trust, and of its content."""
    path = root / name
    try:
        if path.is_dir():
            stamps = sorted((each, stamp(status)) for each, status in walk_input(path))
        else:
            stamps = [("", stamp(path.stat()))]
        outline = digest_of([name, stamps])
        if known is not None and known[0] == outline:
            return known
        memo = root / CACHE / "inputs" / digest_of(name)
        with contextlib.suppress(OSError):
            remembered = memo.read_bytes().decode(errors="replace").split()
            if len(remembered) == 3 and remembered[::2] == [outline, digest_of(remembered[:2])]:
                return outline, remembered[1]
        settled = all(changed < time.time_ns() - _SETTLED_NS for _, (*_, changed) in stamps)
        contents = {each: _sha256(path / each) for each, _ in stamps}
    except OSError as error:
        raise InputError(
            f"The input `{name}` cannot be read: {error.strerror}.",
            fix="`inputs` lists files or folders that exist, by their path from the project root.",
        ) from None
    digest = contents.get("") or digest_of(contents)
    if not settled:
        return "", digest
    with contextlib.suppress(OSError):  # a project with no cache, or one that is read-only
        memo.parent.mkdir(exist_ok=True)
        write_whole(memo, f"{outline} {digest} {digest_of([outline, digest])}".encode())
    return outline, digest


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
