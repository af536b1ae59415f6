"""Who is asking: the project's own code, or a library."""

import os
import sys
from pathlib import Path
from types import FrameType

from ablagate.runtime.job import Job
from ablagate.runtime.tracking.places import code_name


def caller(*go_betweens: str) -> FrameType:
    """The nearest frame that is not of this package, nor of those modules or packages."""
    passed = tuple(f"{name}." for name in (__package__, *go_betweens))
    frame = sys._getframe()
    while frame.f_back and f"{frame.f_globals.get('__name__')}.".startswith(passed):
        frame = frame.f_back
    return frame


def is_projects(job: Job, frame: FrameType) -> bool:
    if frame.f_code.co_name == "invoke_and_store_as_constant":  # torch.compile, on its behalf
        return True
    file = frame.f_code.co_filename
    if file.startswith("<"):
        return file == "<string>" and frame.f_globals.get("__name__") == "__main__"
    return code_name(Path(job.project), job.original(os.path.abspath(file))) is not None
