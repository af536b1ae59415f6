"""The `ledger/` folder of a project: reading every mechanism, and appending to one."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import quote, unquote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ablagate.errors import NewerRelease, Refusal
from ablagate.ledger.chain import HEAD, Chain, entry_kind, read_chain
from ablagate.ledger.entry import Entry, damaged, envelope_name, read_entry, read_files, sealed
from ablagate.ledger.records import Head, Record
from ablagate.ledger.signers import TrustedSigners, fingerprint, read_signers, signer_line
from ablagate.study.files import shown

R = TypeVar("R", bound=Record)

_GIT_FILES = {
    ".gitignore": "# Commit entries whole, whatever the project ignores.\n!*\n.*\n!.git*\n",
    ".gitattributes": "signers merge=union\n*.parquet binary\n",
}


class Ledger:
    """Everything read through it has been signed by one of its trusted signers."""

    def __init__(self, root: Path, signers: TrustedSigners | None = None) -> None:
        self.root = root
        self.folder = root / "ledger"
        self.signers_file = self.folder / "signers"
        self._signers = signers
        self._read: dict[str, tuple[object, Chain]] = {}

    def signers(self) -> TrustedSigners:
        if self._signers:
            return self._signers
        if not self.signers_file.is_file():
            fix = "Restore it from version control, or name a list of keys with --signers FILE."
            raise damaged(self.signers_file, "It is missing, so no entry can be trusted.", fix)
        return read_signers(self.signers_file)

    def folder_of(self, mechanism: str) -> Path:
        return self.folder / quote(mechanism)

    def chains(self) -> dict[str, Chain]:
        """Every mechanism. Damage to any raises VerificationError, since it may hide a close."""
        found = dict(self._mechanism_folders())
        signers = self.signers() if found else TrustedSigners("", {})
        chains = {}
        for name in sorted(found):
            try:
                chains[name] = self._chain(found[name], name, signers)
            except NewerRelease as error:
                chains[name] = Chain(name, newer=error)
        return chains

    def chain(self, mechanism: str) -> Chain:
        folder = self.folder_of(mechanism)
        if not folder.is_dir() or not (
            (folder / HEAD).exists() or any(entry_kind(folder, name) for name in os.listdir(folder))
        ):
            return Chain(mechanism)
        return self._chain(folder, mechanism, self.signers())

    def _chain(self, folder: Path, mechanism: str, signers: TrustedSigners) -> Chain:
        """A mechanism is read again only if another process has appended to it."""
        names = sorted(os.listdir(folder))
        if mechanism not in self._read or self._read[mechanism][0] != names:
            self._read[mechanism] = names, read_chain(folder, mechanism, signers)
        return self._read[mechanism][1]

    def _mechanism_folders(self) -> Iterator[tuple[str, Path]]:
        for place, folders, files in os.walk(self.folder):
            entries = {name for name in (*folders, *files) if entry_kind(place, name)}
            if entries or HEAD in (*folders, *files):
                yield unquote(place.removeprefix(f"{self.folder}/")), Path(place)
            folders[:] = [name for name in folders if name[0] != "." and name not in entries]
            for name in folders:
                if os.path.islink(os.path.join(place, name)):
                    raise damaged(Path(place, name), "It is a link, not a folder of the ledger.")

    def create(self) -> None:
        """Make the folder, with the settings that git needs to keep and merge it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for file, text in _GIT_FILES.items():
            if not (self.folder / file).exists():
                _replace(self.folder / file, text.encode())

    def trust(self, key: Ed25519PrivateKey, name: str | None = None) -> bool:
        """List `key` among the signers. False if it was already."""
        line = signer_line(key.public_key(), name).encode()
        with self._locked("signers", lambda: None):
            self.create()
            exists = self.signers_file.exists()
            if exists and self._trusts(key):
                return False
            listed = self.signers_file.read_bytes().splitlines() if exists else []
            _replace(self.signers_file, b"".join(each + b"\n" for each in listed) + line)
        return True

    def check_signer(self, key: Ed25519PrivateKey) -> None:
        """Refuse a key whose entries the ledger would not accept. A new ledger takes any."""
        if self.signers_file.exists() and not self._trusts(key):
            raise Refusal(
                f"Your key is not among this ledger's signers, in {shown(self.signers_file)}.",
                fix="Add it with `ablagate trust`, and commit that change for review. Or set "
                "ABLAGATE_KEY to a listed key.",
            )

    def _trusts(self, key: Ed25519PrivateKey) -> bool:
        return fingerprint(key.public_key()) in self.signers().by_fingerprint

    @contextmanager
    def writing(
        self, mechanism: str, key: Ed25519PrivateKey, waiting: Callable[[], None] = lambda: None
    ) -> Iterator["Writer"]:
        """Hold the only right to append to `mechanism`. Calls `waiting` if it is taken."""
        self.check_signer(key)
        self.trust(key)
        with self._locked(mechanism, waiting):
            yield Writer(self, mechanism, key)

    @contextmanager
    def _locked(self, name: str, waiting: Callable[[], None]) -> Iterator[None]:
        from filelock import FileLock, Timeout

        locks = self.folder / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        lock = FileLock(locks / hashlib.sha256(name.lower().encode()).hexdigest()[:16])
        try:
            lock.acquire(blocking=False)
        except Timeout:
            waiting()
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


class Writer:
    """Appends to one mechanism. An entry appears whole or not at all."""

    def __init__(self, ledger: Ledger, mechanism: str, key: Ed25519PrivateKey) -> None:
        self.ledger = ledger
        self.mechanism = mechanism
        self.key = key
        self.folder = ledger.folder_of(mechanism)

    def append(self, record: R, files: Mapping[str, bytes] | None = None) -> Entry[R]:
        chain = self.ledger.chain(self.mechanism)
        if not chain.entries:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._write_head(None)
        linked = record.model_copy(update={"previous": chain.tip})
        name = envelope_name(record.kind)
        draft = self.folder / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for file, content in {**(files or {}), name: sealed(linked, files or {}, self.key)}.items():
            _write(draft / file, content)
        read_files(read_entry(draft / name, self.ledger.signers()))  # never store the unreadable
        folder = draft.rename(self.folder / chain.next_name(record.kind))
        entry = read_entry(folder / name, self.ledger.signers())
        self._write_head(entry)
        return cast(Entry[R], entry)

    def _write_head(self, last: Entry[Record] | None) -> None:
        head = Head(
            mechanism=self.mechanism,
            last=last.folder.name if last else None,
            previous=last.digest if last else None,
        )
        _replace(self.folder / HEAD, sealed(head, {}, self.key))


def recorded_identities(root: Path) -> set[str]:
    """The cache entries of every trial that a verdict of this project rests on."""
    ledger = Ledger(root)
    ledger.chains()  # Damage could hide some.
    # As text, so that those of a newer release count too.
    indexes = (path.read_text(errors="replace") for path in ledger.folder.rglob("trials.jsonl"))
    return {name for text in indexes for name in re.findall(r'"identity":"([\w-]+)"', text)}


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _replace(path: Path, content: bytes) -> None:
    """Under a lock, write beside `path` and rename, so that a crash never leaves half a file."""
    draft = path.with_name(".draft-file")
    _write(draft, content)
    draft.replace(path)
