"""Keep a results file outside `{dir}` from being mistaken for another trial's.

Trials that share the path take turns. For each, whatever lies there is set aside; what it writes is
moved into its own folder; and the earlier file is put back.
"""

import shutil
import time

from ablagate.runtime.command import shared_results_path
from ablagate.runtime.job import Job


class SharedResults:
    def __init__(self, job: Job) -> None:
        """Clear the path."""
        self._captured = job.folder.captured
        self._path = path = shared_results_path(job)
        if path is not None:
            self._aside = path.with_name(f".{path.name}.ablagate-aside")
            if path.is_file():
                # After a power cut both exist, and the second may be a trial's or the user's.
                kept = path.with_name(f"{path.name}.{time.time_ns()}")
                path.rename(kept if self._aside.exists() else self._aside)

    def close(self) -> None:
        if self._path is None:
            return
        if self._path.is_file():
            self._captured.mkdir()
            shutil.move(self._path, self._captured)
        if self._aside.exists():
            self._aside.rename(self._path)
