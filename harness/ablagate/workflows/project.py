"""What several commands need of a project: its root, its ledger, and a study's place in it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ablagate.closure.fingerprint import Code, changed_files, read_code
from ablagate.closure.history import History
from ablagate.errors import InputError, Refusal
from ablagate.judging.stats.looks import with_levels
from ablagate.ledger.chain import Chain
from ablagate.ledger.entry import Entry
from ablagate.ledger.format1 import read_format_1
from ablagate.ledger.records import Judgement, Registration
from ablagate.ledger.store import Ledger
from ablagate.runtime.command import SCRIPTS
from ablagate.study import PathLike, load, rules
from ablagate.study.files import shown
from ablagate.study.lint import is_mechanism_name
from ablagate.study.loading.document import Document
from ablagate.study.meaning import deciding, meaning
from ablagate.study.plan import Study

if TYPE_CHECKING:
    from ablagate.execute.workspace.revisions import Overlay
    from ablagate.workflows.revisions import Refs


@dataclass(frozen=True)
class Project:
    """A study, in the project that holds it."""

    study: Study
    root: Path
    shown: str
    """The study's path, for messages."""
    overlays: Mapping[str, "Overlay"]
    """Of the arms that are commits or patches, unless `refs` was `recorded`."""

    @classmethod
    def of(
        cls,
        path: PathLike,
        chain: Callable[[Path, str], Chain] | None = None,
        *,
        gated: bool = True,
        refs: "Refs" = "registered",
    ) -> "Project":
        """`chain` reads a mechanism from the ledger at a root."""
        read = chain or (lambda root, mechanism: Ledger(root).chain(mechanism))
        study = load(path, partial(_as_registered, read), gated=gated)
        assert study.root and study.path
        root, file = study.root, study.path
        overlays: Mapping[str, Overlay] = {}
        if any(arm.git or arm.patch for arm in study.arms.values()):
            from ablagate.workflows.revisions import with_revisions

            history = History.bearing_on(read(root, study.mechanism), study)
            study, overlays = with_revisions(study, history, refs)
        return cls(with_levels(study), root, shown(file), overlays)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.root)

    @cached_property
    def code(self) -> Code:
        """As it was when first asked for."""
        return read_code(self.study, self.root)

    def history(self) -> History:
        return History.bearing_on(self.ledger.chain(self.study.mechanism), self.study)

    def standing(self, history: History) -> Entry[Judgement]:
        """The mechanism's standing verdict, with its latest diagnoses."""
        if not history.standing:
            why = "was reopened" if history.reopenings else "has no verdict yet"
            raise Refusal(f"`{self.study.mechanism}` {why}.", fix=f"ablagate run {self.shown}")
        return history.standing[-1]

    def stale(self, record: Judgement, *, merged: bool = False) -> list[str]:
        """The code and inputs that have changed since `record`. Data may be absent, as in CI.

        With `merged`, the working tree must hold the treatment, if that was a commit or patch.
        """
        changed = [
            name
            for name in changed_files(self.root, record.provenance.code)
            if name.lower().endswith(SCRIPTS) or (self.root / name).exists()
        ]
        known = {*record.code.files, *record.provenance.code}
        if changes := record.resolved.changes:
            from ablagate.workflows.revisions import changed_code

            changed = changed_code(self.root, record, None if merged else self.overlays)
            known.update(*(change.files for change in changes.values()))
        # A new file on the import path may shadow one that ran.
        changed += sorted(self.code.fingerprint.files.keys() - known)
        if record.inputs:
            from ablagate.execute.cache.reads import changed_reads

            changed += changed_reads(self.root, record.inputs)
        return changed


def _as_registered(
    read: Callable[[Path, str], Chain], document: Document, root: Path
) -> Study | None:
    """A file that still says what format 1 registered keeps that release's defaults."""
    name = str(document.data.get("mechanism") or document.data.get("study"))
    chain = read(root, name) if is_mechanism_name(name) else Chain(name)
    if any(entry.record.format == 1 for entry in chain.entries):
        with suppress(InputError):
            then = read_format_1(document)
            for entry in History.bearing_on(chain, then).of(Registration)[-1:]:
                same = meaning(deciding(entry.record.resolved)) == meaning(deciding(then))
                if same and entry.record.format == 1:
                    return replace(then, rules=rules.latest())
    return None


def reason(because: str | None, option: str) -> str:
    if not because or not because.strip():
        raise InputError(f"{option} needs a reason.", fix='Add --because "WHY". It is signed.')
    return because.strip()
