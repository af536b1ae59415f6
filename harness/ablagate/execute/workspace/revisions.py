"""The code of arms with `git` or `patch`: how it differs from the working tree and among arms.

An arm sees the working tree, with each file that differs in its revision laid over it. So whatever
git does not track, but for new scripts, is there for every arm.
"""

import ast
import difflib
import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ablagate.errors import InputError
from ablagate.evidence.code import code_digest, parsed
from ablagate.execute.workspace.git import SUBMODULE, GitError, Repository, opened
from ablagate.execute.workspace.manifest import Blobs, Entry, Manifest, is_left_out
from ablagate.study.changes import Change
from ablagate.study.plan import Arm, Study

MAX_DIFF_BYTES = 1 << 20
"""A verdict keeps no more of one diff. The digests of its files cover the rest."""
MAX_REVISED_BYTES = 1 << 30

_NOTES = (".md", ".rst", ".diff", ".patch", ".gitignore")


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False
    is_link: bool = False


Overlay = Mapping[str, File | None]
"""Each file that is not as in the working tree; None where there is none."""


@dataclass(frozen=True)
class Revisions:
    study: Study
    """With each arm's `commit`, and its `changes`."""
    overlays: Mapping[str, Overlay]
    moved: Mapping[str, str]
    """Each ref that is no longer at the commit that its arm had, to that commit."""


def has_revisions(study: Study) -> bool:
    return any(arm.git or arm.patch for arm in study.arms.values())


def resolve(study: Study) -> Revisions:
    """An arm that has a `commit` keeps it. Raises InputError."""
    if not has_revisions(study):
        return Revisions(study, {}, {})
    assert study.root is not None
    with opened(study.root) as repository:
        return _Resolver(study, study.root, repository).resolve()


def content_in(overlay: Overlay, root: Path, name: str) -> bytes | None:
    """What an arm with that overlay finds under `name`."""
    if name in overlay:
        return file.content if (file := overlay[name]) else None
    return (root / name).read_bytes() if (root / name).is_file() else None


def laid_over(manifest: Manifest, overlay: Overlay, project: Path) -> Manifest:
    manifest, blobs = dict(manifest), Blobs(project)
    for name, file in sorted(overlay.items()):
        if name.startswith("../"):
            continue
        for folder in map(str, reversed(Path(name).parents[:-1])):
            entry = manifest.get(folder)
            if entry and entry.kind == "link" and (project / folder).is_dir():
                manifest |= {f"{folder}/{n}": Entry("link") for n in os.listdir(project / folder)}
            if file is not None or (entry and entry.kind == "link"):
                manifest[folder] = Entry("folder")
        if file is None:
            manifest.pop(name, None)
        elif file.is_link:
            manifest[name] = Entry("alias", os.fsdecode(file.content))
        else:
            manifest[name] = Entry("copy", blobs.put(file.content), file.executable)
    # A folder that only the working tree has would pass for a package, and one may now be a file.
    emptied = {str(p) for name in overlay if not overlay[name] for p in Path(name).parents[:-1]}
    for folder in sorted(emptied, reverse=True):
        if not any(name.startswith(f"{folder}/") for name in manifest):
            manifest = {n: e for n, e in manifest.items() if n != folder or e.kind != "folder"}
    return manifest


class _Resolver:
    def __init__(self, study: Study, root: Path, repository: Repository) -> None:
        self._study, self._root, self._repository = study, root, repository
        self._patches = {arm.patch for arm in study.arms.values() if arm.patch}
        self._moved: dict[str, str] = {}

    def resolve(self) -> Revisions:
        study = self._study
        arms = {name: self._pinned(arm) for name, arm in study.arms.items()}
        working = self._repository.working_tree([self._root / each for each in self._patches])
        trees = {name: self._tree(arm, working) for name, arm in arms.items()}
        overlays = {tree: self._overlay(working, tree) for tree in set(trees.values())}
        base = min(arms.values(), key=lambda arm: (arm.role != "control", arm.role == "step")).name
        altered = {tree: list(self._altered(trees[base], tree)) for tree in overlays}
        inside = sorted({n for each in altered.values() for n in each if not n.startswith("../")})
        files = {tree: self._files(tree, inside) for tree in overlays}
        changes = {}
        for name, tree in trees.items():
            ours, theirs = files[tree], files[trees[base]]
            names = [each for each in altered[tree] if each in inside]
            changes[name] = Change(
                base,
                _source(arms[name]),
                _clipped(self._repository.diff(trees[base], tree, names)),
                {n: code_digest(n, ours[n].content) if n in ours else "" for n in inside},
                _edits(names, theirs, ours),
            )
        resolved = replace(study, arms=arms, changes=changes)
        return Revisions(resolved, {n: overlays[tree] for n, tree in trees.items()}, self._moved)

    def _pinned(self, arm: Arm) -> Arm:
        if arm.patch and not (self._root / arm.patch).is_file():
            fix = "Name a file that `git diff` wrote, by its path from the project root."
            raise InputError(f"There is no patch `{arm.patch}`.", at=arm.at, fix=fix)
        if arm.git is None:
            return arm
        try:
            commit = self._repository.commit(arm.commit or arm.git)
        except InputError as error:
            raise InputError(error.message, at=arm.at, fix=error.fix) from None
        try:
            if arm.commit and self._repository.commit(arm.git) != commit:
                self._moved[arm.git] = commit
        except InputError:  # it was merged and deleted
            pass
        return replace(arm, commit=commit)

    def _tree(self, arm: Arm, working: str) -> str:
        if arm.patch is None:
            return arm.commit or working
        try:
            return self._repository.patched(arm.commit or working, self._root / arm.patch)
        except GitError as error:
            raise InputError(
                f"{arm.patch} does not apply to {_source(replace(arm, patch=None))}:\n{error}",
                at=arm.at,
                fix="Make it again with `git diff`. If it has been applied, or fits an older "
                "commit, name that commit in `git`.",
            ) from None

    def _altered(self, old: str, new: str) -> Iterator[str]:
        """Studies, their patches and the ledger are no part of the code."""
        for name, modes in self._repository.altered(old, new).items():
            if SUBMODULE in modes:
                raise InputError(
                    f"The submodule {name} is not at one commit in every arm and the working tree.",
                    fix="Arms share the submodules that are checked out. To compare two commits of "
                    "one, run the study from its own repository.",
                )
            study = name.startswith("gates/") and name.endswith((".yaml", ".yml"))
            own = self._root / name == self._study.path or name in self._patches
            if not (study or own or is_left_out(name)):
                yield name

    def _overlay(self, working: str, tree: str) -> Overlay:
        names = list(self._altered(working, tree))
        files = self._files(tree, [name for name in names if not name.startswith("../")])
        return {name: files.get(name) for name in names}

    def _files(self, tree: str, names: list[str]) -> dict[str, File]:
        """Those of `names` that `tree` has."""
        held = set(self._repository.git("ls-tree", "-r", "-z", "--name-only", tree).split("\0"))
        present = [name for name in names if name in held]
        folder = self._repository.check_out(tree, present)
        if sum((folder / name).lstat().st_size for name in present) > MAX_REVISED_BYTES:
            raise InputError(
                f"The arms differ in over {MAX_REVISED_BYTES >> 30} GiB of files.",
                fix="Keep data out of the change, and choose it by `config`.",
            )
        return {name: _file(folder / name) for name in present}


def _file(path: Path) -> File:
    if path.is_symlink():
        return File(os.fsencode(os.readlink(path)), is_link=True)
    return File(path.read_bytes(), bool(path.stat().st_mode & 0o100))


def _source(arm: Arm) -> str:
    under = "the working tree"
    if arm.git and arm.commit:
        short = arm.commit[:7]
        under = short if arm.commit.startswith(arm.git) else f"{arm.git} ({short})"
    return f"{arm.patch} over {under}" if arm.patch else under


def _clipped(diff: str) -> str:
    content = os.fsencode(diff)
    more = "\n[the rest is left out]\n" * (len(content) > MAX_DIFF_BYTES)
    return content[:MAX_DIFF_BYTES].decode(errors="replace") + more


def _edits(
    names: list[str], old: Mapping[str, File], new: Mapping[str, File]
) -> dict[str, tuple[str, ...]]:
    """Notes, and comments and layout in Python, count only where nothing else differs."""
    for plain in (False, True):
        found = {
            name: edits
            for name in names
            if plain or not name.endswith(_NOTES)
            if (edits := _hunks(*(_lines(name, side.get(name), plain) for side in (old, new))))
        }
        if found:
            break
    return found


def _lines(name: str, file: File | None, plain: bool) -> list[str]:
    content = file.content if file else b""
    if len(content) > MAX_DIFF_BYTES:
        return [hashlib.sha256(content).hexdigest()]
    tree = None if plain else parsed(name, content)
    return (ast.unparse(tree) if tree else content.decode(errors="backslashreplace")).splitlines()


def _hunks(old: list[str], new: list[str]) -> tuple[str, ...]:
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    edits = (ascii((old[a:b], new[c:d])) for kind, a, b, c, d in steps if kind != "equal")
    return tuple(sorted({f"#{hashlib.sha256(edit.encode()).hexdigest()[:8]}" for edit in edits}))
