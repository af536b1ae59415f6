"""See the uses of files that raise no audit event: compiled libraries', and tests of existence."""

import builtins
import contextlib
import functools
import inspect
import io
import os
import pkgutil
import sys
import weakref
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from ablagate.imports import AfterImport
from ablagate.runtime.tracking.files import FileTracker

_CALLS = {
    "torch": ["w save 1", "w jit.save 1", "w jit.RecursiveScriptModule.save 1", "r jit.load 0"],
    "safetensors": ["r safe_open 0", "w serialize_file 1"],
    "pyarrow": ["m memory_map 0", "r input_stream 0", "w output_stream 0"],
    "pyarrow.ipc": ["r open_file 0", "r open_stream 0", "w new_file 0", "w new_stream 0"],
    "pyarrow.parquet": [
        *("r read_table 0", "r ParquetFile.__init__ 1", "r ParquetDataset.__init__ 1"),
        "w ParquetWriter.__init__ 1",
    ],
    "pyarrow.dataset": ["r dataset 0", "w write_dataset 1"],
    "pyarrow.feather": ["r read_table 0", "w write_feather 1"],
    "pyarrow.csv": ["r read_csv 0", "r open_csv 0", "w write_csv 1"],
    "pyarrow.json": ["r read_json 0"],
    "h5py": ["m File.__init__ 1"],
    "cv2": ["r imread 0", "w imwrite 0"],
}
"""For each module: whether a call reads, writes or goes by a mode; and which argument is a path."""
_KEYWORDS = ("f", "filename", "path", "source", "where", "name", "dest", "base_dir", "input_file")


def install(files: FileTracker, writing: weakref.WeakSet[IO[Any]]) -> None:
    builtins.open = io.open = _Opener(io.open, writing)
    for owner, names in ((os.path, "exists isfile isdir"), (Path, "exists is_file is_dir")):
        for name in names.split():
            setattr(owner, name, _probing(getattr(owner, name), files))
    AfterImport(_CALLS, lambda module: _watch(module, files))


def _watch(module: ModuleType, files: FileTracker) -> None:
    for kind, name, position in map(str.split, _CALLS[module.__name__]):
        above, _, last = name.rpartition(".")
        with contextlib.suppress(AttributeError):  # another version, or a project's own module
            owner = attrgetter(above)(module) if above else module
            real = getattr(owner, last)
            watched = _watched(real, kind, int(position), files)
            setattr(owner, last, watched)
            # Where it was defined, for callers there, and so that it can still be pickled.
            home = sys.modules.get(getattr(real, "__module__", ""))
            if inspect.isfunction(real) and getattr(home, last, None) is real:
                setattr(home, last, watched)


def _watched(real: Callable[..., Any], kind: str, position: int, files: FileTracker) -> Any:
    @functools.wraps(real, updated=())
    def watched(*args: Any, **options: Any) -> Any:
        named = (options[key] for key in _KEYWORDS if key in options)
        given = args[position] if args[position:] else next(named, ())
        mode = kind
        if kind == "m":
            mode = args[position + 1] if args[position + 1 :] else options.get("mode", "r")
        for file in given if isinstance(given, list | tuple) else [given]:
            if mode in ("r", "rb"):
                files.handle(files.read_all, file)
            else:
                files.handle(functools.partial(files.write, keep="w" not in mode), file)
        return real(*args, **options)

    return watched


def _probing(real: Callable[..., bool], files: FileTracker) -> Callable[..., bool]:
    @functools.wraps(real)
    def probing(*args: Any, **options: Any) -> bool:
        found = real(*args, **options)
        if not found and args:
            files.handle(files.missed, args[0])
        return found

    return probing


class _Opener:
    """Stands in for `open`. Like a built-in function, it does not bind as a class attribute."""

    def __init__(self, real: Callable[..., Any], writing: weakref.WeakSet[IO[Any]]) -> None:
        functools.update_wrapper(self, real)
        self._real = real
        self._writing = writing

    def __call__(self, *args: Any, **options: Any) -> Any:
        stream = self._real(*args, **options)
        if stream.writable():
            self._writing.add(stream)
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, ("io:open",)
