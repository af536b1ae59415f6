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
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import IO, Any

from ablagate.execute.bytecode import compiled
from ablagate.execute.job import CACHE
from ablagate.execute.libraries import new_modules
from ablagate.execute.notes import Journal

OPENED_AS_CODE = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
"""Files of the project that steer a program without being imported."""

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
    markers = ("pyvenv.cfg", "conda-meta")
    if path.name == "bin" and any((path.parent / marker).exists() for marker in markers):
        return False
    if path.is_relative_to(root):
        return True
    # Outside the project, hidden folders and compilers' folders hold downloads and generated code.
    return path.name != "bin" and not any(s.startswith((".", "torchinductor_")) for s in steps)


def code_name(root: Path, path: str) -> str | None:
    """What notes call the file at the absolute `path`, or None if it is not the user's code."""
    if not holds_code(root, os.path.dirname(path)):
        return None
    return path.removeprefix(f"{root}{os.sep}")


class Tracker:
    def __init__(self, root: Path, journal: Journal) -> None:
        self._root = root
        self._journal = journal
        self._noted: set[str] = set()
        self._written: set[str] = set()
        self._writing: weakref.WeakSet[IO[Any]] = weakref.WeakSet()

    def install(self) -> None:
        from_cache = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = loader.get_filename(fullname)
            source = self.note(path)
            if source is None:
                return from_cache(loader, fullname)
            return compiled(self._root, loader, source, path)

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
        if isinstance(file, int) or not (text := os.fsdecode(file)).endswith(OPENED_AS_CODE):
            return
        path = os.path.abspath(text)
        if writes:
            self._written.add(path)
        elif path not in self._noted and Path(path).is_relative_to(self._root):
            with contextlib.suppress(FileNotFoundError):  # opened relative to another folder
                self.note(path)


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
