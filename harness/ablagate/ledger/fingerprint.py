"""Finding a study's code without running it, so that closure can refuse before any trial starts.

It follows import statements, lazy ones too, through the project's own files. Installed libraries
and ablagate itself are environment.
"""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ablagate.evidence.code import code_digest, is_docstring, parsed, tree_digest
from ablagate.ledger.records import Fingerprint
from ablagate.study.plan import Arm, Study

SAMPLE_SIZE = 128
SAME_SCRIPT = 0.8
"""The share of an entry file's statements that new code must hold to count as its descendant."""
TELLING = 5
"""Fewer shared statements than this say nothing: thin entry files all look alike."""
SCRIPTS = (".py", ".sh", ".bash", ".r", ".jl", ".js", ".lua", ".pl")


@dataclass(frozen=True)
class Code:
    """Today's code of a study."""

    root: Path
    fingerprint: Fingerprint
    statements: frozenset[str]

    def same_as(self, other: Fingerprint, ran: Mapping[str, str]) -> bool:
        """Whether this is `other`, whose trials were seen to run the files `ran`."""
        unseen = {name: digest for name, digest in ran.items() if name not in other.files}
        edited = [name for name in changed_files(self.root, unseen) if (self.root / name).exists()]
        return self.fingerprint.digest == other.digest and not edited

    def descends_from(self, other: Fingerprint) -> bool:
        """Whether this has `other`'s entry point, by name or, once renamed, by content."""
        kept = len(self.statements.intersection(other.sample))
        shares_entry = not set(other.entry_points).isdisjoint(self.fingerprint.entry_points)
        return shares_entry or kept >= max(SAME_SCRIPT * len(other.sample), TELLING)


def changed_files(root: Path, recorded: Mapping[str, str]) -> list[str]:
    """The recorded files that now say something else, or are gone."""
    return [
        name
        for name, digest in recorded.items()
        if not (root / name).is_file() or code_digest(name, (root / name).read_bytes()) != digest
    ]


def read_code(study: Study, root: Path) -> Code:
    trials = study.trials_for((*study.gates, *study.validity))
    arms = [study.arms[name] for name in dict.fromkeys(key.arm for key in trials)]
    leading = [arm for arm in arms if arm.matched_by_default] or arms
    scan = _Scan(root)
    entry_files = {arm.name: scan.entry_files(arm) for arm in arms}
    for files in entry_files.values():
        scan.follow(files)
    own = {file for arm in leading for file in scan.home(arm, entry_files[arm.name])}
    everything = frozenset().union(*scan.statements.values())
    sample = frozenset().union(*(scan.statements[file] for file in own))
    names = [_entry_point(arm, entry_files[arm.name], root) for arm in leading]
    # Without a file of its own, a program is known by its name; with one, by its function's.
    functions = [(arm.run or "").rpartition(":")[2] for arm in leading] if scan.files else names
    whole = "\0".join(sorted({*scan.nameless, *functions}))
    fingerprint = Fingerprint(
        entry_points=sorted(set(names)),
        files=dict(sorted(scan.files.items())),
        digest=hashlib.sha256(whole.encode()).hexdigest(),
        sample=sorted(sample)[:SAMPLE_SIZE],
    )
    return Code(root, fingerprint, everything)


def _entry_point(arm: Arm, files: list[Path], root: Path) -> str:
    if files and arm.command:
        return files[-1].relative_to(root).as_posix()
    words = [os.path.basename(word) for word in arm.command or () if word != "-m"]
    return arm.run or " ".join(word for word in words[:2] if not word.startswith(("-", "{")))


class _Scan:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.bases = [root, root / "src"]
        self.files: dict[str, str] = {}
        self.nameless: set[str] = set()
        self.statements: dict[Path, set[str]] = {}
        self.functions: dict[str, Path] = {}

    def entry_files(self, arm: Arm) -> list[Path]:
        """The packages above the entry point, then its own file."""
        if arm.run:
            module = arm.run.partition(":")[0]
            return self.scripts([module]) or self.module(module, self.bases)
        words = list(arm.command or ())
        if "-m" in words[:-1]:
            module = words[words.index("-m") + 1]
            if found := self.module(f"{module}.__main__", self.bases):
                return found + self.scripts(words)
        return self.scripts(words)

    def home(self, arm: Arm, files: list[Path]) -> list[Path]:
        """The entry file or, if that only passes the function on, the file that defines it."""
        if not arm.run or not files or self.statements[files[-1]]:
            return files[-1:]
        return [self.functions.get(arm.run.rpartition(":")[2], files[-1])]

    def scripts(self, words: Iterable[str]) -> list[Path]:
        paths = (Path(os.path.normpath(self.root / word)) for word in words)
        return [
            path
            for path in paths
            if path.suffix.lower() in SCRIPTS
            and path.is_relative_to(self.root)
            and os.path.isfile(path)
        ]

    def module(self, name: str, bases: Iterable[Path]) -> list[Path]:
        """The project files that importing `name` runs, from the first base that has any."""
        for base in bases if name.partition(".")[0] != "ablagate" else ():
            places = [base.joinpath(*name.split(".")[:n]) for n in range(1, name.count(".") + 2)]
            files = [f"{place}{end}" for place in places for end in ("/__init__.py", ".py")]
            found = self.scripts(files)
            if found:  # a package shadows the module of its name
                return [f for f in found if f.with_suffix("") / "__init__.py" not in found]
        return []

    def follow(self, files: list[Path]) -> None:
        self.bases += [file.parent for file in files[-1:] if file.parent not in self.bases]
        waiting = list(files)
        while waiting:
            if (file := waiting.pop()) not in self.statements:
                waiting += self.read(file)

    def read(self, file: Path) -> list[Path]:
        """Take in one file, and return the files that it leads to."""
        name, content = file.relative_to(self.root).as_posix(), file.read_bytes()
        self.files[name] = code_digest(name, content)
        tree = parsed(name, content)
        if tree is None:
            lines = [line.strip() for line in content.decode(errors="replace").splitlines()]
            lines = [line for line in lines if line and not line.startswith("#")]
            self.statements[file] = {_short(line) for line in lines}
            self.nameless.add(_short("\n".join(lines), 64))
            return self.scripts(re.findall(r"[\w./-]+", " ".join(lines)))
        imports = {
            node: list(self.imported(node, file)) for node in ast.walk(tree) if _imports(node)
        }
        _drop_names(tree, [node for node, found in imports.items() if found])
        self.statements[file] = {
            tree_digest(node)[:8]
            for node in ast.walk(tree)
            if isinstance(node, ast.stmt) and not hasattr(node, "body") and not _imports(node)
        }
        self.functions |= {n.name: file for n in tree.body if isinstance(n, ast.FunctionDef)}
        if tree.body:
            self.nameless.add(tree_digest(tree))
        return [path for found in imports.values() for path in found]

    def imported(self, node: ast.AST, file: Path) -> Iterator[Path]:
        match node:
            case ast.Import(names):
                for alias in names:
                    yield from self.module(alias.name, self.bases)
            case ast.ImportFrom(module, names, level):
                bases = file.parents[level - 1 : level] if level else self.bases
                for alias in names:
                    yield from self.module(f"{module or ''}.{alias.name}".strip("."), bases)


def _imports(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _short(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _drop_names(tree: ast.Module, own_imports: list[ast.AST]) -> None:
    """Remove docstrings, the project's own imports, and the module names that those bind."""
    aliases = [alias for node in own_imports for alias in getattr(node, "names", [])]
    bound = {part for alias in aliases for part in (alias.asname or alias.name).split(".")}
    dropped = set(own_imports)
    for node in reversed(list(ast.walk(tree))):  # children first, so `a.b.f` folds to `f`
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                kept = (v for v in value if v not in dropped and not is_docstring(v))
                setattr(node, field, [_unqualified(each, bound) for each in kept])
            else:
                setattr(node, field, _unqualified(value, bound))


def _unqualified(node: object, bound: set[str]) -> object:
    match node:
        case ast.Attribute(ast.Name(owner), attribute, context) if owner in bound:
            return ast.Name(attribute, context)
    return node
