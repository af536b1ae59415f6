"""A study's files: its includes, and the project that it belongs to."""

import os
from pathlib import Path

from ablagate.errors import InputError
from ablagate.study.loading.yamlfile import Table, read_yaml

MAX_FILES = 32


def project_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds `ledger/`, `.git` or `pyproject.toml`."""
    for folder in (start, *start.parents):
        if (folder / "ledger").is_dir() or any(
            (folder / marker).exists() for marker in (".git", "pyproject.toml")
        ):
            return folder
    return None


def current_root() -> Path:
    return project_root(Path.cwd()) or Path.cwd()


def root_of_study(path: Path) -> Path:
    folder = path.parent
    return project_root(folder) or (folder.parent if folder.name == "gates" else folder)


def shown(path: Path) -> str:
    """A path as the user would type it here."""
    absolute = Path(os.path.abspath(path))
    return str(
        absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute
    )


def read_document(path: Path) -> Table:
    """The top-level keys of `path` and of all that it includes. A file counts once."""
    document = Table()
    files = [path]
    for file in files:
        table = read_yaml(file, shown(file))
        for key, value in table.items():
            at = table.places[key]
            if key in document:
                message = f"`{key}` is also set at {document.places[key]}."
                raise InputError(message, at=at, fix="Keep it in one of the two files.")
            if key != "include":
                document.put(key, value, at)
                continue
            for name in value if isinstance(value, list) else [value]:
                if not isinstance(name, str) or not os.path.isfile(file.parent / name):
                    fix = "Name a YAML file, relative to this one."
                    raise InputError(f"There is no file `{name}` to include.", at=at, fix=fix)
                if (included := (file.parent / name).resolve()) not in files:
                    files.append(included)
                if len(files) > MAX_FILES:
                    raise InputError(f"A study may span at most {MAX_FILES} files.", at=at)
    return document
