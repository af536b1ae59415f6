"""Pack what a worker without our disk needs, and what it sends back."""

import io
import os
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ablagate.errors import InputError
from ablagate.execute.cache.files import walk_input
from ablagate.execute.workspace.checkout import Checkout
from ablagate.runtime.tracking.places import ENVIRONMENT_MARKERS

MAX_FILE_BYTES = 10 << 20
"""A larger file of the project travels only if `inputs` names it."""
MAX_PROJECT_BYTES = 500 << 20

_LEFT_BEHIND = ("__pycache__", "node_modules", "site-packages")


def pack_project(project: Path, manifest: str) -> bytes:
    """The snapshot's small files, without its environments or hidden files."""
    checkout = Checkout(project, "run")
    try:
        checkout.lay_out(manifest)
        return _pack_small_files(checkout.root)
    finally:
        checkout.release()


def _pack_small_files(root: Path) -> bytes:
    names, total = [], 0
    for path in _project_files(root):
        if (size := path.stat().st_size) <= MAX_FILE_BYTES:
            names.append(str(path.relative_to(root)))
            total += size
        if total > MAX_PROJECT_BYTES:
            raise InputError(
                f"The project holds over {MAX_PROJECT_BYTES >> 20} MiB, too much to send.",
                fix="Move data and old outputs out of it. List what trials need in `inputs`.",
            )
    return _packed(root, names)


def pack_input(root: Path, name: str) -> bytes:
    if not (root / name).is_dir():
        return _packed(root, [name])
    return _packed(root, [f"{name}/{each}" for each, _ in walk_input(root / name)])


def pack_folder(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(folder, ".")
    return buffer.getvalue()


def unpack(bundle: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        archive.extractall(folder, filter="tar")


def _project_files(root: Path) -> Iterator[Path]:
    seen = set()
    for current, folders, files in os.walk(root, followlinks=True):
        here = Path(current)
        foreign = here != root and any(name in folders + files for name in ENVIRONMENT_MARKERS)
        if foreign or here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = [name for name in folders if name[0] != "." and name not in _LEFT_BEHIND]
        yield from filter(Path.is_file, (here / name for name in files if name[0] != "."))


def _packed(root: Path, names: Iterable[str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            with (root / name).open("rb") as file:
                # Wherever someone has left a signing key, it does not travel.
                if b"PRIVATE KEY-----" not in file.read(64):
                    archive.add(root / name, name)
    return buffer.getvalue()
