"""The scalars in TensorBoard's event files, through its own reader."""

from collections.abc import Mapping
from pathlib import Path, PurePath

import numpy as np

from ablagate.errors import InputError, Location, missing_extra
from ablagate.evidence.arrays import from_numpy
from ablagate.evidence.curves import Curve, curve
from ablagate.importers.files import reading
from ablagate.importers.rows import numbers

_FRAMING = 16
"""Bytes around each record: its length and two checksums."""


def read(files: Mapping[str, Path], *, stepped: bool) -> dict[str, Curve]:
    """A run that was restarted has a file for each start, and their names sort by time.

    Where the files lie in several folders, as Keras's `train` and `validation`, those prefix tags.
    """
    try:
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise missing_extra("tensorboard", "tensorboard") from None
    latest = {PurePath(name).parent: name for name in files}
    points: dict[str, tuple[list[int], list[float]]] = {}
    for name, file in files.items():
        folder = PurePath(name).parent
        prefix, size = f"{folder.name}/" if len(latest) > 1 else "", 0
        with reading(Location(name), Exception):
            for record in RawEventFileLoader(str(file.absolute())).Load():
                size += len(record) + _FRAMING
                event = Event.FromString(record)
                for each in event.summary.value:
                    if each.HasField("simple_value"):
                        value = each.simple_value
                    elif each.HasField("tensor") and not each.tensor.tensor_shape.dim:
                        value = make_ndarray(each.tensor).item()
                    else:
                        continue
                    if isinstance(value, int | float):
                        steps, values = points.setdefault(prefix + each.tag, ([], []))
                        steps.append(event.step)
                        values.append(value)
        if size < file.stat().st_size and latest[folder] == name:
            message = f"This is cut short or damaged after {size:,} bytes."
            raise InputError(message, at=Location(name), fix="Finish the run, or copy it again.")
    if not points:
        raise InputError("These events hold no scalars.", at=Location(next(iter(files))))
    return {
        tag: curve(steps if stepped else None, _as_logged(values))
        for tag, (steps, values) in points.items()
    }


def _as_logged(values: list[float]) -> list[float] | np.ndarray:
    with np.errstate(over="ignore"):
        single = np.array(values, np.float32)
    written = numbers(from_numpy(single))
    return written if written is not None and np.array_equal(single, values, True) else values
