"""When a study's code is the same as another's: its files say the same, whatever they are called.

Comments, layout and docstrings say nothing. Installed libraries and ablagate are environment.
"""

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ablagate.evidence.code import code_digest, is_docstring, parsed, tree_digest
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
        # Format 1's `digest` left out imports, so there the files' own digests must do.
        ours, theirs = {*self.fingerprint.files.values()}, {*other.files.values()}
        calls = (
            sorted(e.partition(":")[2] for e in f.entry_points) for f in (self.fingerprint, other)
        )
        same_files = bool(theirs) and theirs <= ours <= theirs.union(ran.values())
        return self.fingerprint.digest == other.digest or (
            same_files and next(calls) == next(calls)
        )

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
    parts = {name: list(_parts(name, text)) for name, text in files.items()}
    entries = [(arm, sources[arm.run, arm.command].entry) for arm in leading]
    names = [_entry_point(arm, file) for arm, file in entries]
    # Without a file of its own, a program is known by its name; with one, by its function's.
    functions = [(arm.run or "").rpartition(":")[2] for arm in leading] if files else names
    whole = "\0".join(sorted({*(each[0] for each in parts.values() if each), *functions}))
    fingerprint = Fingerprint(
        entry_points=sorted(set(names)),
        files={name: code_digest(name, files[name]) for name in sorted(files)},
        digest=_sha256(whole),
        sample=sorted({s for _, file in entries if file for s in parts[file][1:]})[:SAMPLE_SIZE],
    )
    return Code(root, fingerprint, frozenset(s for each in parts.values() for s in each[1:]))


def _entry_point(arm: Arm, file: str | None) -> str:
    words = [os.path.basename(word) for word in arm.command or () if word != "-m"]
    return arm.run or file or " ".join(w for w in words[:2] if not w.startswith(("-", "{")))


def _parts(name: str, content: bytes) -> Iterator[str]:
    """The digest of all that a file says, if anything; then a short one of each statement."""
    if (tree := parsed(name, content)) is None:
        lines = [line.strip() for line in content.decode(errors="replace").splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        yield _sha256("\n".join(lines))
        yield from (_sha256(line)[:8] for line in lines)
        return
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [each for each in body if not is_docstring(each)]
    if tree.body:
        yield tree_digest(tree)
    for node in ast.walk(tree):
        simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
        if simple and not isinstance(node, ast.Import | ast.ImportFrom):
            yield tree_digest(node)[:8]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
