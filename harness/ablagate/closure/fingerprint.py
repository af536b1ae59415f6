"""When a study's code is the same as another's: its files say the same, whatever they are called.

Comments, layout and docstrings say nothing, and the name of a module stands for what is in it.
Installed libraries and ablagate are environment.
"""

import ast
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ablagate.evidence.code import code_digest, is_docstring, tree_digest
from ablagate.execute.sources import Sources
from ablagate.ledger.records import Fingerprint
from ablagate.study.plan import Arm, Study

SAMPLE_SIZE = 128


@dataclass(frozen=True)
class Code:
    """Today's code of a study."""

    root: Path
    fingerprint: Fingerprint
    statements: frozenset[str]

    def same_as(self, other: Fingerprint, ran: Mapping[str, str]) -> bool:
        """Whether this is `other`, whose trials were seen to run the files `ran`."""
        unseen = {name: digest for name, digest in ran.items() if name not in other.files}
        if any((self.root / name).exists() for name in changed_files(self.root, unseen)):
            return False
        ours = self.fingerprint
        return ours.digest == other.digest and other.links in (None, ours.links)

    def has_new_data(self, inputs: Mapping[str, str]) -> bool:
        """Whether a file among the `inputs` of an earlier verdict now holds something else."""
        from ablagate.execute.cache.reads import ENV, LIST, changed_reads

        files = {name: each for name, each in inputs.items() if not name.startswith((ENV, LIST))}
        return bool(changed_reads(self.root, files))

    def shares_entry_point(self, other: Fingerprint) -> bool:
        return not set(other.entry_points).isdisjoint(self.fingerprint.entry_points)

    def resembles(self, other: Fingerprint) -> bool:
        """A guess that this is `other`'s entry file, renamed and edited. It is only ever shown."""
        return len(self.statements.intersection(other.sample)) >= max(len(other.sample) / 2, 5)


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
    distinct = {(arm.run, arm.command): arm for arm in arms}
    sources = {entry: Sources(root, arm) for entry, arm in distinct.items()}
    files = {name: text for each in sources.values() for name, text in each.files.items()}
    trees = {name: tree for each in sources.values() for name, tree in each.trees.items()}
    imported = {alias: file for each in sources.values() for alias, file in each.imported.items()}
    links = {name: _unlink(tree, imported) for name, tree in trees.items()}
    parts = {name: list(_parts(trees.get(name), text)) for name, text in files.items()}
    says = {name: each[0] if each else "" for name, each in parts.items()}
    linked = [[says[n], [(what, says[file]) for what, file in links[n]]] for n in links if links[n]]
    entries = [(arm, sources[arm.run, arm.command].entry) for arm in leading]
    names = [_entry_point(arm, file) for arm, file in entries]
    # Without a file of its own, a program is known by its name; with one, by its function's.
    functions = [(arm.run or "").rpartition(":")[2] for arm in leading] if files else names
    fingerprint = Fingerprint(
        entry_points=sorted(set(names)),
        files={name: code_digest(name, files[name]) for name in sorted(files)},
        digest=_sha256("\0".join(sorted({*filter(None, says.values()), *functions}))),
        links=_sha256(str(sorted(map(str, linked)))),
        sample=sorted({s for _, file in entries if file for s in parts[file][1:]})[:SAMPLE_SIZE],
    )
    return Code(root, fingerprint, frozenset(s for each in parts.values() for s in each[1:]))


def _entry_point(arm: Arm, file: str | None) -> str:
    words = [os.path.basename(word) for word in arm.command or () if word != "-m"]
    return arm.run or file or " ".join(w for w in words[:2] if not w.startswith(("-", "{")))


def _parts(tree: ast.Module | None, content: bytes) -> Iterator[str]:
    """The digest of all that a file says, if anything; then a short one of each statement."""
    if tree is None:
        lines = [line.strip() for line in content.decode(errors="replace").splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        yield _sha256("\n".join(lines))
        yield from (_sha256(line)[:8] for line in lines)
        return
    if tree.body:
        yield tree_digest(tree)
    for node in ast.walk(tree):
        simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
        if simple and not isinstance(node, ast.Import | ast.ImportFrom):
            yield tree_digest(node)[:8]


def _unlink(tree: ast.Module, imported: Mapping[ast.alias, str]) -> list[tuple[str, str]]:
    """Remove docstrings, the project's own imports, and the module names that those bind.

    Returns what that loses: each name that came from another file, with that file.
    """
    bound: dict[str, list[tuple[str, str]]] = {}
    for alias in (node for node in ast.walk(tree) if isinstance(node, ast.alias)):
        if file := imported.get(alias):
            renamed = alias.asname and alias.name.rpartition(".")[2] not in re.split(r"[/.]", file)
            for part in (alias.asname or alias.name).split("."):
                bound.setdefault(part, []).append((alias.name if renamed else "", file))
    owners: dict[ast.AST, str] = {}

    def unqualified(node: object) -> object:
        match node:
            case ast.Attribute(ast.Name(owner), attribute, context) if owner in bound:
                owners[name := ast.Name(attribute, context)] = owner
                return name
        return node

    def says_something(node: object) -> bool:
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        return not (is_docstring(node) or (is_import and imported.keys() & vars(node)["names"]))

    for node in reversed(list(ast.walk(tree))):  # children first, so `a.b.f` folds to `f`
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [unqualified(each) for each in value if says_something(each)])
            else:
                setattr(node, field, unqualified(value))
    used = [owners.get(node, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name)]
    passed_on = sorted(bound.keys() - {*used, *owners.values()})
    return [link for name in (*used, *passed_on) for link in bound.get(name, ())]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
