"""One mechanism's entries, each naming the digest of the one before.

A signed head names the last entry. It is written after the entry, so a crash can leave it behind,
but never ahead: an entry that the head names and the folder lacks was removed.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ablagate.errors import NewerRelease
from ablagate.ledger.entry import FORK, Entry, damaged, envelope_name, read_entry
from ablagate.ledger.records import Head, Record
from ablagate.ledger.signers import TrustedSigners
from ablagate.study.lint import RESERVED_KINDS

HEAD = envelope_name(Head.kind)
_ENTRY_FOLDER = re.compile(r"(\d{4,})-([a-z]+)", re.ASCII)


@dataclass(frozen=True)
class Chain:
    mechanism: str
    entries: tuple[Entry[Record], ...] = ()
    newer: NewerRelease | None = None
    """Set if this release cannot read the mechanism, which then has no entries here."""

    def next_name(self, kind: str) -> str:
        return f"{len(self.entries) + 1:04}-{kind}"

    @property
    def tip(self) -> str | None:
        return self.entries[-1].digest if self.entries else None


def own_chain(chains: Mapping[str, Chain], mechanism: str) -> Chain:
    """The chain that a command is about. Unlike the others, it must be readable."""
    chain = chains.get(mechanism, Chain(mechanism))
    if chain.newer:
        raise chain.newer
    return chain


def entry_kind(place: Path | str, name: str) -> str | None:
    """None for the folder of a mechanism, such as `2024-pilot`: later kinds need their envelope."""
    if not (match := _ENTRY_FOLDER.fullmatch(name)) or (kind := match[2]) == Head.kind:
        return None
    is_entry = kind in RESERVED_KINDS or Path(place, name, envelope_name(kind)).exists()
    return kind if is_entry else None


def read_chain(folder: Path, mechanism: str, signers: TrustedSigners) -> Chain:
    """The verified statements in `folder`. Raises VerificationError, naming the file."""
    head = read_entry(folder / HEAD, signers)  # before the listing, which a writer may extend
    _check_mechanism(head, mechanism)
    chain = Chain(mechanism)
    for number, name, kind in _numbered(folder):
        if number <= len(chain.entries):
            raise damaged(folder / name, f"It forks from {chain.entries[-1].folder.name}.", FORK)
        if name != chain.next_name(kind):
            missing = folder / chain.next_name("*")
            raise damaged(missing, f"This entry is missing: {name} comes next.")
        entry = read_entry(folder / name / envelope_name(kind), signers)
        _check_mechanism(entry, mechanism)
        if entry.record.previous != chain.tip:
            message = "It does not follow the entry before it: one was moved, replaced or merged."
            raise damaged(entry.path, message, f"Restore it from version control. Or else: {FORK}")
        chain = Chain(mechanism, (*chain.entries, entry))
    if isinstance(head.record, Head) and head.record.last:
        digests = {entry.folder.name: entry.digest for entry in chain.entries}
        if digests.get(head.record.last) != head.record.previous:
            message = f"This entry was removed or replaced: {HEAD} names it."
            raise damaged(folder / head.record.last, message)
    return chain


def _numbered(folder: Path) -> list[tuple[int, str, str]]:
    """The entry folders, in order. Other folders belong to mechanisms named under this one."""
    found = []
    with os.scandir(folder) as children:
        for child in children:
            is_folder = child.is_dir(follow_symlinks=False)
            if is_folder and (kind := entry_kind(folder, child.name)):
                found.append((int(child.name.partition("-")[0]), child.name, kind))
            elif not is_folder and child.name != HEAD and not child.name.startswith("."):
                raise damaged(Path(child.path), "It is no part of the ledger.", "Remove it.")
    return sorted(found)


def _check_mechanism(entry: Entry[Record], mechanism: str) -> None:
    if entry.record.mechanism != mechanism:
        raise damaged(entry.path, f"It belongs to `{entry.record.mechanism}`, not `{mechanism}`.")
