"""Git trees for commits, patches and the working tree, made in a scratch index and object store.

The user's working tree, index and objects are only read.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ablagate.errors import InputError
from ablagate.runtime.command import SCRIPTS
from ablagate.runtime.tracking.places import ENVIRONMENT_MARKERS, code_name

SUBMODULE = "160000"

_SETTINGS = ("core.splitIndex=false", "core.fsmonitor=false", "core.quotePath=false")


class GitError(Exception):
    """Its message is git's own."""


class Repository:
    """Paths are from the project root, which may lie below the top of the repository."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch
        self._variables = os.environ | {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
        self.exists = True
        try:
            found = self.git("rev-parse", "--git-path", "index", "--git-path", "objects")
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
            self.exists = False  # patches over the working tree need none
            self.git("init", "--quiet", "--bare", str(scratch / "git"))
            self._variables |= {"GIT_DIR": str(scratch / "git"), "GIT_WORK_TREE": str(root)}
            found = f"{scratch}/git/index\n{scratch}/git/objects"
        self._index, objects = (root / line for line in found.splitlines())
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_text(f"{objects.resolve()}\n")
        self._variables["GIT_OBJECT_DIRECTORY"] = str(scratch / "objects")
        self._variables["GIT_INDEX_FILE"] = str(scratch / "index")
        self._prefix = self.git("rev-parse", "--show-prefix").rstrip("\n")

    def git(self, *arguments: str, given: str = "") -> str:
        command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), *arguments]
        variables = self._variables | {"LC_ALL": "C"}
        try:
            done = subprocess.run(
                command,
                cwd=self._root,
                env=variables,
                input=os.fsencode(given),
                capture_output=True,
            )
        except OSError as error:
            raise InputError(f"`git` and `patch` arms need git: {error.strerror}.") from None
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace").strip())
        return os.fsdecode(done.stdout)

    def commit(self, ref: str) -> str:
        """Raises InputError for a ref that is not here."""
        if not self.exists:
            fix = "Run `git init` and commit the code, or give the change as a `patch`."
            raise InputError(f"`{ref}` cannot be found: the project is not in git.", fix=fix)
        try:
            return self.git(
                "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
            ).strip()
        except GitError:
            pass
        if self.git("rev-parse", "--is-shallow-repository").strip() == "true":
            fix = "Run `git fetch --unshallow`. For actions/checkout, set `fetch-depth: 0`."
            raise InputError(f"`{ref}` is not in this shallow clone.", fix=fix)
        known = self.git(
            "for-each-ref", "--sort=-committerdate", "--format=%(refname:short)"
        ).split()
        known.sort(key=lambda name: not name.endswith(f"/{ref}"))
        fix = f"Name a branch, tag or commit, such as {', '.join(known[:5]) or 'HEAD'}."
        raise InputError(f"git knows no commit `{ref}`.", fix=fix)

    def working_tree(self, patches: list[Path]) -> str:
        """Tracked files as they are now, new scripts, and whatever `patches` would alter."""
        if self._index.exists():
            shutil.copy2(self._index, self._scratch / "index")  # git judges staleness by its time
            self.git("add", "--update")
        if (self._root / os.path.relpath(".gitmodules", self._prefix or ".")).exists():
            self._check_submodules()
        wanted = {name for patch in patches for name in self._altered_by(patch)}
        if self.exists:
            wanted.update(self._new_scripts())
        present = [name for name in sorted(wanted) if (self._root / name).is_file()]
        self.git("update-index", "--add", "-z", "--stdin", given="\0".join(present))
        return self.git("write-tree").strip()

    def patched(self, tree: str, patch: Path) -> str:
        """Raises GitError if it does not apply."""
        self.git("read-tree", tree)
        try:
            self.git("apply", "--cached", "--whitespace=nowarn", str(patch))
        except GitError as error:
            try:
                self.git("apply", "--cached", "--whitespace=nowarn", "-p0", str(patch))
            except GitError:
                raise error from None
        return self.git("write-tree").strip()

    def altered(self, old: str, new: str) -> dict[str, tuple[str, str]]:
        """Each file that differs, to its two modes. One above the project starts with `../`."""
        parts = self.git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")
        return {
            os.path.relpath(name, self._prefix or "."): (details[1:7], details[8:14])
            for details, name in zip(parts[::2], parts[1::2], strict=False)
        }

    def diff(self, old: str, new: str, names: list[str]) -> str:
        chunks = (names[start : start + 200] for start in range(0, len(names), 200))
        command = ("diff-tree", "-r", "-p", "--no-renames", "--relative", old, new, "--")
        return "".join(self.git(*command, *chunk) for chunk in chunks)

    def check_out(self, tree: str, names: list[str]) -> Path:
        """A folder with those files as a checkout would have them: line ends, LFS and all."""
        folder = self._scratch / os.urandom(4).hex()
        if names:
            self.git("read-tree", tree)
            self.git(
                "checkout-index", f"--prefix={folder}/", "-z", "--stdin", given="\0".join(names)
            )
        return folder / self._prefix

    def _new_scripts(self) -> Iterator[str]:
        names = self.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        environments = tuple(
            name.partition(marker)[0]
            for name in names
            for marker in ENVIRONMENT_MARKERS
            if f"/{marker}" in name
        )
        for name in names:
            script = name.lower().endswith(SCRIPTS) and not name.startswith(environments)
            if script and code_name(self._root, f"{self._root}/{name}"):
                yield name

    def _altered_by(self, patch: Path) -> Iterator[str]:
        for line in patch.read_text(errors="replace").splitlines():
            if line.startswith("--- "):
                name = line[4:].partition("\t")[0]
                names = (name, name.partition("/")[2].removeprefix(self._prefix))
                yield from (each for each in names if not each.startswith(("/", "..")))

    def _check_submodules(self) -> None:
        for line in self.git("status", "--porcelain=v2", "--untracked-files=no").splitlines():
            fields = line.split(" ", 8)
            if fields[0] == "1" and fields[2].startswith("S") and fields[2][2] == "M":
                raise InputError(
                    f"The submodule {fields[8]} has uncommitted edits, which every arm would get.",
                    fix="Undo them, or run the study from the submodule's own repository.",
                )


@contextmanager
def opened(root: Path) -> Iterator[Repository]:
    """With a scratch folder for as long as it is open. A GitError becomes an InputError."""
    with TemporaryDirectory(prefix="ablagate-") as scratch:
        try:
            yield Repository(root, Path(scratch))
        except GitError as error:
            raise InputError(f"git cannot read this project: {error}") from None
