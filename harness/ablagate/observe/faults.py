"""A fault of ours must not end someone's training. It leaves checks unobserved."""

import os
import sys
import traceback

OLDEST_TORCH = (2, 6)


def describe() -> str:
    """Print the exception in flight to the trial's log, and say enough to find it without one."""
    traceback.print_exc()
    error = sys.exception()
    assert error is not None
    frames = traceback.extract_tb(error.__traceback__)
    frame = [one for one in frames if one.filename.startswith(os.path.dirname(__file__))][-1]
    name = f" on `{error.name}`" if isinstance(error, AttributeError) and error.name else ""
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return (
        f"observation failed with {type(error).__name__}{name} at {place}; "
        "`ablagate trial` prints the traceback"
    )


def too_old(version: str) -> str | None:
    """Why this release of torch cannot be observed, if it cannot."""
    release = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())
    if len(release) < 2 or release >= OLDEST_TORCH:
        return None
    return f"torch {version} is too old to be observed, which takes 2.6 or later"
