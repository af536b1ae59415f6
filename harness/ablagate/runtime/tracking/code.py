"""Note the project code that a process really loads, as the very bytes that it runs.

Code is whatever is neither an installed library, Python itself, ablagate nor generated. It is
compiled from the bytes that were noted and never from a `.pyc`, whose timestamp can lie. An import
that would reach the user's own folder, as an editable install does, gets the workspace's file.
"""

import functools
import io
import os
import sys
from collections.abc import Sequence
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from ablagate.runtime.job import Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.libraries import new_modules
from ablagate.runtime.tracking.bytecode import compiled
from ablagate.runtime.tracking.files import FileTracker
from ablagate.runtime.tracking.places import code_name, holds_code, within


@functools.cache
def finder_of(folder: str) -> FileFinder:
    return FileFinder(
        folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"])
    )


class CodeTracker:
    def __init__(self, job: Job, journal: Journal, files: FileTracker) -> None:
        self.modules: dict[str, str] = {}
        self._job, self._journal, self._files = job, journal, files
        self._project = Path(job.project)
        self._folders: set[str] = set()
        self._editable = [f for f in sys.meta_path if "editable" in repr(f).lower()]

    def install(self) -> None:
        from_cache, find = SourceFileLoader.get_code, FileFinder.find_spec

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = loader.get_filename(fullname)
            source = self.note(path)
            if source is None:
                return from_cache(loader, fullname)
            return compiled(self._project, loader, source, path)

        def find_spec(
            finder: FileFinder, fullname: str, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            if own := self._in_workspace(os.path.abspath(finder.path)):
                finder = finder_of(own)
            spec = find(finder, fullname, target)
            # A file added later could shadow what was found, or answer what was not.
            if name := self._name(os.path.join(finder.path, fullname.rpartition(".")[2])):
                self.modules[name] = (spec and spec.origin and self._name(spec.origin)) or ""
            return spec

        FileFinder.find_spec = find_spec  # type: ignore[method-assign, assignment]
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        if self._editable:
            sys.meta_path.insert(sys.meta_path.index(self._editable[0]), self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Stands before the finders of editable installs, which name files and not folders."""
        for finder in self._editable:
            spec = finder.find_spec(fullname, path, target)
            if spec and spec.origin and (own := self._in_workspace(os.path.dirname(spec.origin))):
                return spec_from_file_location(fullname, Path(own, Path(spec.origin).name))
        return None

    def note(self, file: str) -> bytes | None:
        """Report `file` and return its content, if it is the user's code."""
        path = os.path.abspath(file)
        name = self._name(path)
        if name is None or self._files.wrote(path):
            return None
        with self._files.unwatched, io.FileIO(path) as stream:
            source = stream.readall()
        self._folders.add(os.path.dirname(path))
        self._journal.write(code={name: source})
        return source

    def note_extensions(self) -> None:
        """Report compiled modules that were built in the project or beside its code."""
        for _, file in new_modules():
            if file.endswith(tuple(EXTENSION_SUFFIXES)) and (
                within(file, self._job.root) or os.path.dirname(file) in self._folders
            ):
                self.note(file)

    def _name(self, path: str) -> str | None:
        return code_name(self._project, self._job.original(os.path.abspath(path)))

    def _in_workspace(self, folder: str) -> str | None:
        """The workspace's version of a folder of the project's code."""
        if within(folder, self._job.project) and holds_code(self._project, folder):
            return self._job.root + folder.removeprefix(self._job.project)
        return None
