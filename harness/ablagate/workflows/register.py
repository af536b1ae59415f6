"""`register`, `reopen` and `trust`: the signed acts that run no trial."""

from pathlib import Path

from ablagate.closure.history import History
from ablagate.closure.rules import Standing
from ablagate.errors import InputError, Refusal
from ablagate.ledger.keys import private_key
from ablagate.ledger.records import Registration, Reopened
from ablagate.ledger.signers import fingerprint
from ablagate.ledger.store import Ledger
from ablagate.study import PathLike
from ablagate.study.files import shown
from ablagate.study.lint import check_runnable
from ablagate.study.loading.document import choices
from ablagate.workflows.project import Project, reason


def register(study: PathLike, *, amend: bool = False, because: str | None = None) -> str | None:
    """Sign the study's meaning. Returns the new entry's folder, or None if it is unchanged."""
    if because is not None and not amend:
        raise InputError("--because gives the reason for an amendment.", fix="Add --amend.")
    because = reason(because, "--amend") if amend else None
    project = Project.of(study, refs="today")
    plan = project.study
    check_runnable(plan)
    if project.history().has_registered(plan):
        return None
    with project.ledger.writing(plan.mechanism, private_key(project.root)) as writer:
        standing = Standing(plan, project.code, project.ledger.chains())
        standing.check_open()
        if not amend:
            standing.check_unamended(project.shown)
        record = registration(standing, because=because if standing.history.attempts else None)
        return shown(writer.append(record).folder)


def registration(
    standing: Standing, *, because: str | None = None, starts: bool = False
) -> Registration:
    return Registration(
        mechanism=standing.study.mechanism,
        scope=dict(standing.study.scope),
        study=dict(standing.study.document),
        plan=standing.study,
        code=standing.code.fingerprint,
        because=because,
        starts=starts,
    )


def reopen(root: Path, mechanism: str, because: str | None) -> str:
    """Set a mechanism's verdicts aside, for good and on the record. Returns the entry's folder."""
    because = reason(because, "reopen")
    ledger = Ledger(root)
    if mechanism not in (known := ledger.chains()):
        fix = choices(mechanism, known, "mechanisms")
        raise InputError(f"The ledger has no mechanism `{mechanism}`.", fix=fix)
    with ledger.writing(mechanism, private_key(root)) as writer:
        history = History(mechanism, ledger.chain(mechanism).entries)
        if not history.closings and not history.first_advance:
            fix = "It is open: run it, or change it with `ablagate register STUDY --amend`."
            raise Refusal(f"`{mechanism}` has no close or advance to set aside.", fix=fix)
        return shown(writer.append(Reopened(mechanism=mechanism, because=because)).folder)


def trust(root: Path, name: str | None = None) -> tuple[str, bool]:
    """List this user's key among the signers. Returns its fingerprint, and whether it is new."""
    key = private_key(root)
    return fingerprint(key.public_key()), Ledger(root).trust(key, name)
