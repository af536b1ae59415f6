"""One signed entry: an envelope, and the files beside it that its statement binds.

A folder is unverified input. Only regular files inside it are read, each within a size limit.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

from ablagate.errors import InputError, Location, NewerRelease, VerificationError
from ablagate.ledger import envelope
from ablagate.ledger.records import FORMAT, KINDS, Judgement, Record
from ablagate.ledger.signers import Signer, TrustedSigners
from ablagate.study import rules
from ablagate.study.files import shown

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
MAX_FOLDER_BYTES = 2 * 2**30
RESTORE = "Restore it from version control."
FORK = (
    "Two branches continued this mechanism. Keep one branch's folder whole, the one that closed it "
    "if either did (git checkout BRANCH -- FOLDER, and delete the other's entries), then run the "
    "other branch's study again on top; its trials are still in that machine's cache."
)

_FILE_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)

R = TypeVar("R", bound=Record, covariant=True)


@dataclass(frozen=True)
class Entry(Generic[R]):
    """A statement that a trusted key signed. `read_files` checks the rest of its folder."""

    path: Path
    """The envelope."""
    record: R
    digest: str
    files: Mapping[str, str]
    signer: Signer

    @property
    def folder(self) -> Path:
        return self.path.parent


def envelope_name(kind: str) -> str:
    return f"{kind}.dsse.json"


def damaged(path: Path, message: str, fix: str | None = RESTORE) -> VerificationError:
    return VerificationError(message, at=Location(shown(path)), fix=fix)


def sealed(record: Record, files: Mapping[str, bytes], key: Ed25519PrivateKey) -> bytes:
    """The envelope for `record`. Without files, the statement's subject is the mechanism."""
    subjects = files or {record.mechanism: record.mechanism.encode()}
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [
            {"name": name, "digest": {"sha256": _digest(name, content)}}
            for name, content in sorted(subjects.items())
        ],
        "predicateType": f"urn:ablagate:{record.kind}",
        "predicate": record.model_dump(mode="json"),
    }
    return envelope.seal(json.dumps(statement, allow_nan=False).encode(), key)


def read_entry(path: Path, signers: TrustedSigners) -> Entry[Record]:
    """The statement in the envelope `path`, whose name gives its kind."""
    content = _read(path, envelope.MAX_BYTES)
    if content.startswith(b"<<<<<<<"):
        raise damaged(path, "It holds a merge conflict: the mechanism's ledger forks.", FORK)
    try:
        verified = envelope.unseal(content, signers)
        record, files = _parsed(verified.payload, path.name.partition(".")[0])
    except NewerRelease as error:
        raise NewerRelease(error.what, at=Location(shown(path))) from None
    except VerificationError as error:
        raise damaged(path, error.message, error.fix or RESTORE) from None
    return Entry(path, record, hashlib.sha256(verified.payload).hexdigest(), files, verified.signer)


def read_files(entry: Entry[Record]) -> dict[str, bytes]:
    """The files that `entry` binds, once they are found unchanged and alone in its folder."""
    for name in sorted(os.listdir(entry.folder)):
        if name not in entry.files and name != entry.path.name and name != ".DS_Store":
            raise damaged(entry.folder / name, "The entry's signature omits it.", "Remove it.")
    contents: dict[str, bytes] = {}
    budget = MAX_FOLDER_BYTES
    for name, digest in entry.files.items():
        content = contents[name] = _read(entry.folder / name, budget)
        budget -= len(content)
        if content.startswith(b"version https://git-lfs.github.com/spec/"):
            raise damaged(entry.folder / name, "It is a Git LFS pointer.", "Run `git lfs pull`.")
        if _digest(name, content) != digest:
            raise damaged(entry.folder / name, "It was changed after it was signed.")
    return contents


def _digest(name: str, content: bytes) -> str:
    """Text counts with LF line ends, so that a CRLF checkout verifies."""
    crlf = name.endswith((".jsonl", ".md")) and b"\r" in content
    return hashlib.sha256(content.replace(b"\r\n", b"\n") if crlf else content).hexdigest()


def _read(path: Path, limit: int) -> bytes:
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise damaged(path, "It is a link or a special file, not a regular one.")
        if status.st_size > limit:
            raise damaged(path, f"It is over the limit of {limit >> 20} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, f"It cannot be read: {error.strerror}.") from None


def _parsed(payload: bytes, kind: str) -> tuple[Record, dict[str, str]]:
    try:
        statement: Any = json.loads(payload)
        version = statement["predicate"]["format"]
        if type(version) is int and version > FORMAT:
            raise NewerRelease(f"format {version}")
        types = (statement["_type"], statement["predicateType"])
        if types != (STATEMENT_TYPE, f"urn:ablagate:{kind}"):
            raise VerificationError(f"It is not a statement of the kind `{kind}`.")
        if kind not in KINDS:
            raise NewerRelease(f"the kind of entry `{kind}`")
        # The rules come first, since one that is unknown may be why the rest is.
        for name, number in (statement["predicate"].get("plan") or {}).get("rules", {}).items():
            if not 1 <= number <= rules.latest().get(name, 0):
                raise NewerRelease(f"the rule `{name}/{number}`")
        record = KINDS[kind].model_validate(statement["predicate"])
        subjects = statement["subject"] if isinstance(record, Judgement) else []
        files = {subject["name"]: subject["digest"]["sha256"] for subject in subjects}
        strays = [name for name in files if not _FILE_NAME.fullmatch(name)]
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument", "literal_error"):
            raise NewerRelease(f"what it has at `{where}`") from None
        raise VerificationError(f"Its statement is malformed at {where}: {first['msg']}.") from None
    except InputError as error:
        raise NewerRelease(f"an expression of its plan ({error.message})") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise VerificationError("It does not hold an ablagate statement.") from None
    if strays:
        raise VerificationError(f"It names {strays[0]!r:.80}, which is not a file of its folder.")
    return record, files
