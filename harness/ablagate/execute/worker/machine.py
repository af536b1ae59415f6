"""The cores and GPUs that this process may use. Nothing here initialises CUDA."""

import contextlib
import functools
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

from ablagate.runtime.environment import device_variable

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def cores() -> int:
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def gpus() -> list[str]:
    """As the `device_variable` names them."""
    visible = os.environ.get(device_variable())
    if visible is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    numbers = [name for name in _models() if name.isdecimal()]
    return numbers or ["0"] * any(map(os.path.exists, _GPU_DRIVERS))


def models(devices: str | None) -> str:
    """Those of `devices`, or of all our GPUs for None. Empty for none, or unknown ones."""
    names = gpus() if devices is None else filter(None, devices.split(","))
    found = {model for name in names for key, model in _models().items() if key == name}
    return ", ".join(sorted(found))


@functools.cache
def _models() -> dict[str, str]:
    """Each GPU's number, and each UUID of a GPU or a slice of one, to its model."""
    found: dict[str, str] = {}
    if tool := shutil.which("nvidia-smi"):
        listing = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout
        model = ""
        for number, name, uuid in re.findall(r"(?:GPU (\d+): )?(\S.*?) +\(UUID: (\S+)\)", listing):
            model = name if number else model
            found |= dict.fromkeys(filter(None, (number, uuid)), model)
        return found
    nodes = sorted(_AMD_NODES.glob("*/properties"), key=lambda path: int(path.parent.name))
    with contextlib.suppress(OSError):
        for properties in (dict(map(str.split, node.read_text().splitlines())) for node in nodes):
            if int(properties.get("simd_count", 0)):
                found[str(len(found))] = f"AMD device {int(properties['device_id']):#06x}"
    return found
