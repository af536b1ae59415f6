"""The versions of the installed libraries that a process imported.

Versions are read from the names of `.dist-info` folders, which takes a millisecond where
`importlib.metadata` takes a second.
"""

import functools
import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ablagate._version import __version__

_METADATA = re.compile(r"([^-]+)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")

_MARK = f"{__name__}.mark"
"""A key of `sys.modules`, after those that Python's start-up loaded or that `_imported` covers.

Reading back only as far as this spares a fork from copying a page for each of torch's modules.
"""
sys.modules[_MARK] = sys.modules[__name__]
_imported: dict[str, dict[str, str]] = defaultdict(dict)


class _Installed(NamedTuple):
    version: str
    metadata: str


def interpreter() -> dict[str, str]:
    return {
        "python": ".".join(map(str, sys.version_info[:3])),
        "platform": f"{sys.platform}-{os.uname().machine}",
        "ablagate": __version__,
    }


def new_modules() -> Iterator[tuple[str, str]]:
    """The name and file of each module that `imported` has not yet seen."""
    for name in list(itertools.takewhile(_MARK.__ne__, reversed(sys.modules))):
        try:
            # Plain attribute access would make a lazy module load itself.
            file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
        except (AttributeError, KeyError):
            continue
        if isinstance(file, str):
            yield name, file


def imported() -> dict[str, dict[str, str]]:
    """Each folder of installed packages, to the libraries imported from it and their versions.

    A library keeps the version that it had when first seen here, which a fork inherits.
    """
    tops = set()
    for name, file in new_modules():
        top = name.partition(".")[0]
        if top not in sys.stdlib_module_names and top != "ablagate":
            site, found, rest = file.rpartition(f"-packages{os.sep}")
            if found:
                tops.add((f"{site}-packages", _module_of(rest)))
    sys.modules[_MARK] = sys.modules.pop(_MARK, sys.modules[__name__])
    for site, top in tops:
        for library in _providers(site).get(top, ()):
            _imported[site].setdefault(library, version_in([site], library) or "removed")
    return dict(_imported)


def index() -> None:
    """Do the slow part of `imported` once, before forking."""
    for site in own_sites():
        _providers(site)


def own_sites() -> list[str]:
    return [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]


def version_in(sites: list[str], library: str) -> str | None:
    """The version installed now in the first of `sites` that has the library."""
    for site in sites:
        if found := _installed(site).get(library):
            return found.version
    return None


def _installed(site: str) -> dict[str, _Installed]:
    try:
        return _listing(site, os.stat(site).st_mtime_ns)
    except FileNotFoundError:
        return {}


@functools.cache
def _listing(site: str, _changed: int) -> dict[str, _Installed]:
    matches = filter(None, map(_METADATA.fullmatch, sorted(os.listdir(site))))
    return {re.sub(r"[_.]+", "-", m[1]).lower(): _Installed(m[2], m[0]) for m in matches}


@functools.cache
def _providers(site: str) -> dict[str, list[str]]:
    """Each top-level module, to the libraries that install it."""
    providers = defaultdict(list)
    for library, (_, metadata) in _installed(site).items():
        listings = (Path(site, metadata, name) for name in ("top_level.txt", "RECORD"))
        for listing in itertools.islice(filter(Path.is_file, listings), 1):
            for top in set(map(_module_of, listing.read_text("utf-8").splitlines())):
                providers[top].append(library)
    return providers


def _module_of(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]
