"""What a trial's result depends on, and whether that is still so today.

Its config, seed and entry point name a *slot* in the cache. Everything else is a *condition* of an
entry in that slot, so that a trial which must be redone can say which condition changed.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ablagate.errors import InputError
from ablagate.evidence.code import code_digest
from ablagate.execute.cache.reads import ABSENT, ENV, GLOB, LIST, Reads, shown
from ablagate.runtime import libraries
from ablagate.runtime.tracking.code import finder_of

OURS = ""
"""Stands for the driver's own folders of installed packages, wherever they are."""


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
    reads: dict[str, str]
    """Files, folders and variables; see `reads`."""


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


class Snapshot:
    """The one version of each file and library that a run uses: the first that it meets."""

    def __init__(self, project: Path, root: Path | None = None, manifest: str = "") -> None:
        """`root` is a checkout of `manifest`. Without one, this looks at the project itself."""
        self.project, self.root, self.manifest = project, root or project, manifest
        self.reads = Reads(project, root)
        self.revised: frozenset[str] = frozenset()
        """The files that are not the working tree's."""
        self._sites = libraries.own_sites()
        self._code: dict[str, str | None] = {}
        self._modules: dict[str, str] = {}
        self._versions: dict[tuple[str, str], str | None] = {}
        self._met: dict[str, str] = {}
        self._digests: dict[bytes, str] = {}

    def beside(self, root: Path, manifest: str, revised: frozenset[str]) -> "Snapshot":
        """Of another revision, which must meet the same version of all that it leaves alone."""
        other = Snapshot(self.project, root, manifest)
        other.revised, other._met = revised, self._met
        return other

    def digest(self, name: str, content: bytes) -> str:
        known = hashlib.sha256(os.fsencode(name) + b"\0" + content).digest()
        if known not in self._digests:
            self._digests[known] = code_digest(name, content)
        return self._digests[known]

    def on_disk(self, name: str) -> str | None:
        try:
            return self.digest(name, self.reads.path(name).read_bytes())
        except OSError:
            return None

    def site_name(self, site: str) -> str:
        return OURS if site in self._sites else os.path.relpath(site, self.project)

    def version(self, site: str, library: str) -> str | None:
        if (site, library) not in self._versions:
            sites = self._sites if site == OURS else [str(self.project / site)]
            self._versions[site, library] = libraries.version_in(sites, library)
        return self._versions[site, library]

    def inputs(self, paths: Iterable[str]) -> dict[str, str]:
        found = {path: self._read(path) for path in paths}
        for path in (path for path in found if found[path] == ABSENT):
            raise InputError(
                f"The input `{path}` cannot be read.",
                fix="`inputs` lists files or folders, by their path from the project root.",
            )
        return found

    def inputs_changed(self, paths: Iterable[str]) -> Iterator[str]:
        return (f"{path} changed" for path in paths if self._now(path) != self._read(path))

    def meet(self, code: Mapping[str, str], used: Used) -> None:
        """Take a fresh trial's version of each file that this run has not met."""
        for name, digest in code.items():
            self._code.setdefault(name, digest)
        for place, found in used.modules.items():
            self._modules.setdefault(place, found)
        for name, digest in used.reads.items():
            if not name.startswith(ENV):
                self._met.setdefault(self._key(name), digest)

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
        for name, digest in used.reads.items():
            if self._read(name) != digest:
                yield f"{shown(name)} {'was added' if digest == ABSENT else 'changed'}"
        for site, libraries_used in used.versions.items():
            for library, version in libraries_used.items():
                if (now := self.version(site, library)) != version:
                    yield f"{library} changed from {version or 'absent'} to {now or 'absent'}"

    def _read(self, name: str) -> str:
        if (key := self._key(name)) not in self._met:
            self._met[key] = self._now(name)
        return self._met[key]

    def _now(self, name: str) -> str:
        try:
            return self.reads.digest(name)
        except OSError:
            return ABSENT

    def _key(self, name: str) -> str:
        start = name.removeprefix(GLOB).removeprefix(LIST).partition("*")[0]
        revised = any(each.startswith(start) for each in self.revised)
        return f"{self.manifest} {name}" if revised else name

    def _module_at(self, place: str) -> str:
        folder, module = os.path.split(os.path.normpath(self.reads.path(place)))
        finder = finder_of(folder)
        finder.invalidate_caches()
        spec = finder.find_spec(module)
        if spec is None or spec.origin is None:
            return ""
        return os.path.join(os.path.dirname(place), os.path.relpath(spec.origin, folder))
