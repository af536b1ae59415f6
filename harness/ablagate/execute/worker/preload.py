"""Load once, in the supervisor, what each of its forks would load, and make forking it cheap."""

import atexit
import contextlib
import ctypes
import gc
import pkgutil
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path

from ablagate.runtime import child, libraries

_HUGE_PAGE = 2 << 20
_MADV_COLLAPSE = 25


def preload(modules: Sequence[str]) -> None:
    from ablagate import observe

    gc.disable()
    child.preload(modules)
    if "torch" in sys.modules:
        child.preload(observe.PRELOAD)
        observe.warm_up()
    pkgutil.resolve_name("os:path")  # which compiles a pattern on first use
    libraries.index()
    libraries.imported()
    # What was loaded here is not each trial's to tear down, which for torch takes 40 ms.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    # It imports `tabulate`, for a table that nobody sees, and that doubles the cost of a fork.
    if report := getattr(sys.modules.get("torch._dynamo.utils"), "dump_compile_times", None):
        atexit.unregister(report)
    gc.freeze()  # or the first collection in each fork would copy every page
    gc.enable()
    if "torch" in sys.modules:
        _use_huge_pages()


def _use_huge_pages() -> None:
    """A fork copies one entry for each page, so this makes it about four times as fast.

    It changes no content, and a kernel that cannot do it declines.
    """
    madvise = ctypes.CDLL(None).madvise
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, mode, _, _, _, *name = line.split()
            if mode == b"rw-p" and name in ([], [b"[heap]"]):
                start, end = (int(address, 16) for address in span.split(b"-"))
                if end - start >= 2 * _HUGE_PAGE:
                    madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)
