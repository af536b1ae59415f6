"""The cores and GPUs that this process may use. Nothing here initialises CUDA."""

import contextlib
import math
import os
import shutil
import subprocess
from pathlib import Path

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")


def cores() -> int:
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    if tool := shutil.which("nvidia-smi"):
        listing = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout
        return [str(index) for index in range(f"\n{listing}".count("\nGPU "))]
    return ["0"] if any(map(os.path.exists, _GPU_DRIVERS)) else []
