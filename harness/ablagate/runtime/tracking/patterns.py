"""Name many files by a glob, so that a data set costs one line and not one for each image."""

import glob
import os
from collections import defaultdict

MAX_NAMED = 64
"""Past this many files of one suffix in a folder, or folders that hold them, all of them count."""


def split_glob(pattern: str) -> tuple[str, str]:
    """The folder that it starts with, and the rest."""
    steps = pattern.split("/")
    fixed = next((n for n, step in enumerate(steps) if glob.has_magic(step)), len(steps) - 1)
    return "/".join(steps[:fixed]) or "/" * pattern.startswith("/"), "/".join(steps[fixed:])


class Patterns:
    def __init__(self) -> None:
        self._children: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._globs: dict[tuple[str, str], str] = {}

    def covering(self, path: str) -> str | None:
        """The widest glob that stands for it."""
        if not self._globs:
            return None
        suffix, folder = os.path.splitext(path)[1], path.rpartition("/")[0]
        found = self._globs.get((folder, suffix))
        while folder := folder.rpartition("/")[0]:
            if "**" in (pattern := self._globs.get((folder, suffix), "")):
                found = pattern
        return found

    def add(self, path: str) -> str | None:
        """Take in an absolute path. Returns the glob that now stands for it, if there is one."""
        suffix, child, deep = os.path.splitext(path)[1], path, ""
        while folder := child.rpartition("/")[0]:
            children = self._children[folder, deep + suffix]
            children.add(child)
            if len(children) > MAX_NAMED:
                pattern = f"{glob.escape(folder)}/{deep}*{glob.escape(suffix)}"
                self._globs[folder, suffix] = pattern
                return pattern
            child, deep = folder, "**/"
        return None
