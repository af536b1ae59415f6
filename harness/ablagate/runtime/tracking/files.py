"""Note the files and folders that a process reads, and keep its writes from the user's files.

Python's audit events come before the act, so a link can still be replaced by a copy. Outside the
workspace each write leaves a mark, by which a later read knows whether the file is another trial's.
"""

import contextlib
import glob
import os
import stat
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ablagate.runtime.job import Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.tracking import links
from ablagate.runtime.tracking.callers import caller, is_projects
from ablagate.runtime.tracking.marks import Mark
from ablagate.runtime.tracking.patterns import Patterns, split_glob
from ablagate.runtime.tracking.places import holds_data, is_hidden, within

MAX_SETTINGS_BYTES = 1 << 20
"""Outside the project, a hidden file no larger than this is taken for some tool's settings."""

_DOWNLOADS = (
    *("~/.cache", "~/nltk_data", "~/scikit_learn_data", "~/tensorflow_datasets"),
    os.path.join(os.environ.get("TMPDIR", "/tmp"), "data-gym-cache"),  # tiktoken's
)
_DOWNLOAD_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "TORCH_HOME",
)


class _Unwatched(threading.local):
    """Entered around our own use of files."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


class FileTracker:
    def __init__(self, job: Job, journal: Journal) -> None:
        self.unwatched = _Unwatched()
        self._job, self._journal = job, journal
        self._project = Path(job.project)
        self._started = os.stat(job.folder.job).st_mtime_ns
        self._patterns = Patterns()
        self._told: set[tuple[str, str]] = set()
        self._written: set[str] = set()
        self._shared = {*links.shared_folders(job.project, [*_DOWNLOADS, *job.shared])}
        self.share_downloads(os.environ)

    def share_downloads(self, variables: Mapping[str, str]) -> None:
        homes = filter(None, map(variables.get, _DOWNLOAD_VARIABLES))
        self._shared.update(links.shared_folders(self._job.project, homes))

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self.opened,
            "sqlite3.connect": lambda file: self.opened(file, None, os.O_RDWR),
            "os.listdir": self._listed,
            "os.scandir": self._scanned,
            "glob.glob/2": self._globbed,
            "pathlib.Path.glob": lambda folder, pattern: self._globbed(pattern, True, folder),
            "pathlib.Path.rglob": lambda top, pattern: self._globbed(f"**/{pattern}", True, top),
            "os.rename": self._renamed,
            "os.link": lambda _, new, *__: self.moved(new),
            "os.symlink": lambda _, new, *__: self.moved(new),
            "os.chdir": self.entered,
            "os.mkdir": self.moved,
            "os.remove": self.removed,
            "os.rmdir": self.removed,
            **dict.fromkeys(("os.truncate", "os.chmod", "os.utime", "shutil.rmtree"), self.edited),
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                self.handle(handlers[event], *arguments)

        sys.addaudithook(audit)

    def handle(self, handler: Callable[..., None], file: Any, *rest: Any) -> None:
        if not self.unwatched.depth and isinstance(file, str | bytes | os.PathLike | None):
            # What is no path at all is for the call itself to refuse.
            with self.unwatched, contextlib.suppress(ValueError, FileNotFoundError):
                handler(os.fsdecode(file or "."), *rest)

    def wrote(self, path: str) -> bool:
        """Whether this trial made the file at the absolute `path` what it is."""
        if path in self._written:
            return True
        with contextlib.suppress(OSError):
            return within(path, self._job.root) and os.lstat(path).st_mtime_ns > self._started
        return False

    def read(self, file: str, *, to_edit: bool = False) -> None:
        path, original = self._located(file)
        if not original or self._patterns.covering(original):
            return
        inside, shared = within(path, self._job.root), self.is_shared(original)
        if not inside and not shared and (writer := self._writer(path)):
            if writer != self._job.path:
                self._tell("borrowed", original)
            return
        if ("files", original) in self._told or (not shared and self.wrote(path)):
            return
        try:
            status = os.stat(path)
        except OSError:
            self.missed(file)
            return
        if stat.S_ISREG(status.st_mode) and not self._is_setting(original, status.st_size):
            self._told.add(("files", original))
            edited = {original} if to_edit else set()
            self._journal.write(files={original: status.st_mtime_ns}, edited=edited)
            if pattern := self._patterns.add(original):
                self._tell("globs", pattern)

    def is_covered(self, path: str) -> bool:
        """Whether every file like it in its folder counts as read."""
        return self._patterns.covering(self._job.original(path)) is not None

    def read_all(self, file: str) -> None:
        """A file, or all that is in a folder."""
        if not os.path.isdir(file):
            self.read(file)
        elif original := self._located(file)[1]:
            self._tell("globs", f"{glob.escape(original)}/**/*")

    def missed(self, file: str) -> None:
        path, original = self._located(file)
        if within(path, self._job.root) and original and not self.is_shared(original):
            self._tell("missing", original)

    def write(self, file: str, *, keep: bool = False) -> None:
        path, original = self._located(file)
        if not original or self.is_shared(original):
            return
        self._written.add(path)
        if within(path, self._job.root):
            links.make_private(self._job, os.path.relpath(path, self._job.root), keep=keep)
        elif mark := self._mark(path):
            self._tell("written", original)
            mark.open()

    def opened(self, file: str, mode: str | None, flags: int) -> None:
        access, keep = flags & os.O_ACCMODE, not flags & os.O_TRUNC
        # `os.open`, which has no mode, may be relative to a folder that the event does not name.
        sought = mode is not None or os.path.exists(file)
        if sought and access != os.O_WRONLY and keep and not flags & os.O_APPEND:
            self.read(file, to_edit=access == os.O_RDWR)
        if access != os.O_RDONLY and not os.path.isdir(file):
            self.write(file, keep=keep)

    def edited(self, file: str, *_: object) -> None:
        self.write(file, keep=True)

    def moved(self, file: str, *_: object) -> None:
        """Its folder gains or loses an entry. A link itself may be moved or removed safely."""
        path, original = self._located(file)
        if not within(path, self._job.root):
            self.write(file)
        elif original and not self.is_shared(original):
            self._written.add(path)
            links.make_private(self._job, os.path.relpath(os.path.dirname(path), self._job.root))

    def entered(self, folder: str) -> None:
        """Through a link, relative paths would lead to the user's folder."""
        self.moved(os.path.join(folder, "file"))

    def _renamed(self, old: str, new: Any, *_: object) -> None:
        self.moved(old)
        self.moved(os.fsdecode(new))

    def removed(self, file: str, folder: int = -1) -> None:
        if folder < 0:
            self.moved(file)
            if mark := self._mark(os.path.abspath(file)):
                mark.remove()

    def _listed(self, folder: str) -> None:
        frame = caller()
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        globbing = module.startswith(("glob", "pathlib")) and function not in ("iterdir", "walk")
        if not globbing and not module.startswith(("importlib", "_frozen_importlib")):
            self._globbed("*", False, folder)

    def _scanned(self, folder: str) -> None:
        """`os.walk` and `rglob` do not enter a link, where they would have entered the folder."""
        self._listed(folder)
        path = os.path.abspath(folder)
        by_glob = caller().f_code.co_name == "_iterdir"  # which does
        if within(path, self._job.root) and not by_glob and links.realpath(path) == path:
            with contextlib.suppress(OSError):
                for found in list(os.scandir(path)):
                    name = os.path.relpath(found, self._job.root)
                    original = os.path.join(self._job.project, name)
                    if found.is_symlink() and _is_real_folder(original):
                        links.make_private(self._job, name)

    def _globbed(self, pattern: str, recursive: bool, folder: Any, *_: object) -> None:
        base = os.path.abspath(os.fsdecode(folder or "."))
        fixed, rest = split_glob(pattern if recursive else pattern.replace("**", "*"))
        folder = os.path.normpath(os.path.join(base, fixed))
        # Libraries look through the import path for modules and plugins.
        on_path = any(folder == os.path.abspath(each) for each in sys.path)
        if on_path and not is_projects(self._job, caller("os", "glob", "pathlib")):
            return
        top = self._located(os.path.join(folder, "file"))[1]
        if top and not self.is_shared(top) and not self._is_setting(top, 0):
            self._tell("listings", os.path.join(glob.escape(os.path.dirname(top)), rest))

    def _located(self, file: str) -> tuple[str, str]:
        """Its absolute path, and the user's path for it, or "" if it is none of the user's."""
        path = os.path.abspath(file)
        original = self._job.original(path)
        return path, original if holds_data(self._project, os.path.dirname(original)) else ""

    def is_shared(self, original: str) -> bool:
        ours = within(original, self._job.project)
        return any(
            within(original, each) and ours == within(each, self._job.project)
            for each in self._shared
        )

    def _is_setting(self, original: str, size: int) -> bool:
        if size > MAX_SETTINGS_BYTES or within(original, self._job.project):
            return False
        return is_hidden(self._project, original)

    def _mark(self, path: str) -> Mark | None:
        real = links.realpath(path)
        if not holds_data(self._project, os.path.dirname(real)) or self._is_setting(real, 0):
            return None
        return Mark(self._job, real)

    def _writer(self, path: str) -> str | None:
        return mark.writer() if os.path.isfile(path) and (mark := self._mark(path)) else None

    def _tell(self, fact: str, name: str) -> None:
        if (fact, name) not in self._told:
            self._told.add((fact, name))
            self._journal.write(**{fact: {name}})


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
