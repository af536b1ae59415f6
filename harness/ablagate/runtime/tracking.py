"""Note the project code that a process really loads, as the very bytes that it runs.

Code is whatever is neither an installed library, Python itself, ablagate nor generated. It is
compiled from the bytes that were noted and never from a `.pyc`, whose timestamp can lie.
"""

import builtins
import contextlib
import functools
import io
import os
import pkgutil
import weakref
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import IO, Any

from ablagate.runtime.bytecode import compiled
from ablagate.runtime.job import CACHE, Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.libraries import new_modules

OPENED_AS_CODE = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
"""Files of the project that steer a program without being imported."""
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
MAX_TEXT_BYTES = 256 << 10
MAX_JSON_FILES = 16
"""JSON holds settings or data, and a process that reads more files than this is reading data."""

_HARNESS = Path(__file__).parents[1]
_STANDARD = Path(os.__file__).parent
_INSTALLED = frozenset({"site-packages", "dist-packages", CACHE})


@functools.cache
def holds_code(root: Path, folder: str) -> bool:
    """Whether the files in `folder`, an absolute path, are the user's own."""
    path = Path(folder)
    for home in (_HARNESS, _STANDARD):
        if path.is_relative_to(home) and not root.is_relative_to(home):
            return False
    steps = [step for step in Path(os.path.relpath(path, root)).parts if step != ".."]
    if _INSTALLED.intersection(steps):
        return False
    if path.name == "bin" and any((path.parent / name).exists() for name in ENVIRONMENT_MARKERS):
        return False
    if path.is_relative_to(root):
        return True
    # Outside the project, hidden folders and compilers' folders hold downloads and generated code.
    return path.name != "bin" and not any(s.startswith((".", "torchinductor_")) for s in steps)


def code_name(root: Path, path: str) -> str | None:
    """What journals call the file at the absolute `path`, or None if it is not the user's code."""
    if not holds_code(root, os.path.dirname(path)):
        return None
    return path.removeprefix(f"{root}{os.sep}")


def small_text(path: str) -> bytes | None:
    with io.FileIO(path) as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    return content if len(content) <= MAX_TEXT_BYTES and b"\0" not in content else None


def module_file(root: Path, spec: ModuleSpec | None) -> str:
    """What journals call the file that a finder found, or "" for none."""
    return (spec and spec.origin and code_name(root, os.path.abspath(spec.origin))) or ""


class Tracker:
    def __init__(self, job: Job, journal: Journal) -> None:
        self.modules: dict[str, str] = {}
        self._root = Path(job.root)
        self._named_files = {os.path.join(job.root, name) for name in job.named_files}
        self._json_left = MAX_JSON_FILES
        self._pid = os.getpid()
        self._journal = journal
        self._noted: set[str] = set()
        self._written: set[str] = set()
        self._writing: weakref.WeakSet[IO[Any]] = weakref.WeakSet()

    def install(self) -> None:
        from_cache, find = SourceFileLoader.get_code, FileFinder.find_spec

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = loader.get_filename(fullname)
            source = self.note(path)
            if source is None:
                return from_cache(loader, fullname)
            return compiled(self._root, loader, source, path)

        def find_spec(
            finder: FileFinder, fullname: str, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            # A file added later could shadow what was found, or answer what was not.
            spec = find(finder, fullname, target)
            place = os.path.abspath(os.path.join(finder.path, fullname.rpartition(".")[2]))
            if name := code_name(self._root, place):
                self.modules[name] = module_file(self._root, spec)
            return spec

        FileFinder.find_spec = find_spec  # type: ignore[method-assign, assignment]
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        builtins.open = io.open = _Opener(io.open, self._opened)
        io.open_code = _Opener(io.open_code, self._opened)  # type: ignore[assignment]

    def note(self, file: str) -> bytes | None:
        """Report `file` and return its content, if it is the user's code."""
        path = os.path.abspath(file)
        name = code_name(self._root, path)
        if name is None or path in self._written:
            return None
        with io.FileIO(path) as stream:
            source = stream.readall()
        self._noted.add(path)
        self._journal.write(code={name: source})
        return source

    def note_extensions(self) -> None:
        """Report compiled modules that were built in the project or beside its code."""
        folders = {os.path.dirname(path) for path in self._noted}
        for _, file in new_modules():
            if file.endswith(tuple(EXTENSION_SUFFIXES)) and (
                Path(file).is_relative_to(self._root) or os.path.dirname(file) in folders
            ):
                self.note(file)

    def flush(self) -> None:
        """Flush the files left open, as a full interpreter shutdown would."""
        for stream in list(self._writing):
            with contextlib.suppress(ValueError):
                stream.flush()

    def _opened(self, file: Any, stream: IO[Any]) -> None:
        writes = stream.writable()
        if writes:
            self._writing.add(stream)
        if isinstance(file, int):
            return
        path = os.path.abspath(os.fsdecode(file))
        if writes and path.endswith(".py") and path.startswith(f"{self._root}{os.sep}"):
            return  # a module of the project is code, whoever edits it
        if path.endswith((*OPENED_AS_CODE, ".json")) or path in self._named_files:
            if not writes:
                with contextlib.suppress(FileNotFoundError):  # opened relative to another folder
                    self._note_read(path)
            elif path not in self._written and (name := code_name(self._root, path)):
                self._written.add(path)
                self._journal.write(written={name})

    def _note_read(self, path: str) -> None:
        if path in self._noted or not path.startswith(f"{self._root}{os.sep}"):
            return
        if path.endswith(OPENED_AS_CODE) or (path in self._named_files and small_text(path)):
            self.note(path)
        elif self._json_left and os.getpid() == self._pid and small_text(path):
            self._json_left -= self.note(path) is not None


class _Opener:
    """Stands in for `open`. Like a built-in function, it does not bind as a class attribute."""

    def __init__(self, real: Callable[..., Any], opened: Callable[[Any, IO[Any]], None]) -> None:
        functools.update_wrapper(self, real)
        self._real = real
        self._opened = opened

    def __call__(self, file: Any, *args: Any, **options: Any) -> Any:
        stream = self._real(file, *args, **options)
        self._opened(file, stream)
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"io:{self._real.__name__}",)
