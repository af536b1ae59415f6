"""How the code of arms differs, where some run a git commit or a patch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Change:
    """One arm's code, set against that of the `base` arm."""

    base: str
    source: str
    """As people say it: `rmsnorm (1a2b3c4)`, `the working tree`."""
    diff: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    """Each file in which any two arms differ, to its `code_digest` here, or "" if it lacks it."""
    edits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each file that `diff` alters, to a short digest of each edit, whatever its line numbers."""


def differing(
    changes: Mapping[str, Change], arms: Sequence[str], patterns: Sequence[str]
) -> Iterator[str]:
    """The files that `patterns` name, and that are not the same in all of `arms`."""
    tables = [changes[arm].files for arm in arms if arm in changes]
    for name in tables[0] if tables else ():
        if len({table[name] for table in tables}) > 1 and any(names(p, name) for p in patterns):
            yield name


def names(pattern: str, file: str) -> bool:
    """`pattern` is a file, a folder or a glob."""
    return file == pattern or fnmatchcase(file, pattern) or fnmatchcase(file, f"{pattern}/*")
