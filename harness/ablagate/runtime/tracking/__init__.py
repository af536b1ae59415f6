"""Note what one process of a trial depends on: its code, files and environment variables."""

import contextlib
import weakref
from typing import IO, Any

from ablagate.runtime.job import Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.tracking import links, native, variables
from ablagate.runtime.tracking.code import CodeTracker
from ablagate.runtime.tracking.files import FileTracker


class Tracker:
    def __init__(self, job: Job, journal: Journal) -> None:
        self._job, self._journal = job, journal
        self._files = FileTracker(job, journal)
        self._code = CodeTracker(job, journal, self._files)
        self._writing: weakref.WeakSet[IO[Any]] = weakref.WeakSet()
        self.modules = self._code.modules
        self.note = self._code.note
        self.note_extensions = self._code.note_extensions

    def install(self) -> None:
        self._code.install()
        native.install(self._files, self._writing)
        links.stay_in_workspace(self._job)
        variables.install(self._job, self._journal)
        self._files.install()

    def flush(self) -> None:
        """Flush the files left open, as a full interpreter shutdown would."""
        for stream in list(self._writing):
            with contextlib.suppress(ValueError):
                stream.flush()
