"""`verify` and `show`: a recorded verdict, recomputed from its evidence."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from ablagate.errors import InputError
from ablagate.judging.verdict import Verdict
from ablagate.ledger.entry import Entry, damaged, envelope_name, read_entry
from ablagate.ledger.records import Decision, Diagnosis, Judgement
from ablagate.ledger.signers import TrustedSigners, read_signers
from ablagate.ledger.verdicts import recompute
from ablagate.study import PathLike
from ablagate.study.files import current_root, shown
from ablagate.workflows.project import Project


def verify(folder: PathLike, *, signers: PathLike | None = None) -> Verdict:
    """The verdict in `folder`, if a trusted key signed it and it follows from its evidence.

    Trust comes from the file `signers`, else from the ledger that holds the folder, else from the
    current project's. Raises VerificationError, naming the file at fault.
    """
    place = Path(os.path.abspath(folder))
    if not place.is_dir():
        fix = "Name a verdict's folder, such as ledger/MECHANISM/0002-verdict."
        raise InputError(f"{shown(place)} is not a folder.", fix=fix)
    envelopes = [place / envelope_name(kind.kind) for kind in (Decision, Diagnosis)]
    envelope = next(filter(os.path.lexists, envelopes), envelopes[0])
    trusted = read_signers(Path(signers)) if signers else _nearest_signers(place)
    return recompute(cast(Entry[Judgement], read_entry(envelope, trusted))).verdict


@dataclass(frozen=True)
class Shown:
    verdict: Verdict
    of_this_study: bool
    """False if the study's file has changed since."""


def show(study: PathLike) -> Shown:
    """The standing verdict of the study's mechanism."""
    project = Project.of(study, refs="recorded")
    history = project.history()
    verdict = recompute(project.standing(history)).verdict
    return Shown(verdict, history.standing_for(project.study) is not None)


def _nearest_signers(folder: Path) -> TrustedSigners:
    ledgers = [parent for parent in folder.parents if parent.name == "ledger"]
    for ledger in (*ledgers, current_root() / "ledger"):
        if (ledger / "signers").is_file() and not ledger.is_relative_to(folder):
            return read_signers(ledger / "signers")
    fix = "Name the keys that you trust with --signers FILE. A verdict never vouches for itself."
    raise damaged(folder, "No ledger/signers says whose verdicts to trust.", fix)
