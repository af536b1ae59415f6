"""`check`: for CI, the ledger verifies and holds the expected verdict for each study."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ablagate.closure.history import History
from ablagate.closure.rules import Standing, bullets
from ablagate.errors import InputError, Refusal, VerificationError
from ablagate.judging.verdict import EXIT_CODES
from ablagate.ledger.chain import Chain, own_chain
from ablagate.ledger.entry import Entry, damaged, read_files
from ablagate.ledger.git import PastLedger
from ablagate.ledger.records import Judgement
from ablagate.ledger.signers import read_signers
from ablagate.ledger.store import Ledger
from ablagate.ledger.verdicts import recompute
from ablagate.report.commands.checks import CheckResult
from ablagate.study import PathLike
from ablagate.study.files import shown
from ablagate.study.meaning import changes, deciding, meaning
from ablagate.workflows.project import Project


def check(
    *studies: PathLike,
    expect: str = "advance",
    allow_amended: bool | Collection[PathLike] = False,
    since: str | None = None,
    signers: PathLike | None = None,
) -> list[CheckResult]:
    """One result for each study. Only bad input raises.

    `expect` is an outcome, or `recorded` for any but void. `allow_amended` may list the studies
    that it is for. With `since`, a git ref, the ledger must only have grown from there, and that
    ref's signers are the trusted ones unless `signers` names a file.
    """
    checker = Checker(allow_amended=allow_amended, since=since, signers=signers)
    return [checker.check(study, expect) for study in studies]


class Checker:
    """Checks many studies, reading each ledger once."""

    def __init__(
        self,
        *,
        allow_amended: bool | Collection[PathLike],
        since: str | None = None,
        signers: PathLike | None = None,
    ) -> None:
        self.allow_all = allow_amended is True
        self.allowed = (
            () if isinstance(allow_amended, bool) else [*map(os.path.realpath, allow_amended)]
        )
        self.since = since
        self.signers = read_signers(Path(signers)) if signers else None
        self.ledgers: dict[Path, Mapping[str, Chain]] = {}

    def check(self, study: PathLike, expect: str) -> CheckResult:
        if expect not in (known := (*EXIT_CODES, "recorded")):
            raise InputError(f"`{expect}` is not an outcome.", fix=f"Use {', '.join(known)}.")
        name, verdict = shown(Path(os.path.realpath(study))), None
        try:
            project = Project.of(study, self._chain, refs="recorded")
            chain = self._chain(project.root, project.study.mechanism)
            history = History.bearing_on(chain, project.study)
            entry = _verdict_of(project, history)
            verdict = recompute(entry).verdict
            found = "close (regressed)" if verdict.regressed else verdict.outcome
            if verdict.outcome != expect and (expect != "recorded" or verdict.outcome == "void"):
                raise Refusal(f"Expected {expect}, but the verdict is {found}.")
            today = expect in ("advance", "recorded")
            stale = project.stale(entry.record, merged=True) if today else []
            if stale and expect == "advance":
                message = f"It advanced, but on other code or inputs than today's:{bullets(stale)}"
                fix = f"Run it again: ablagate run {project.shown}"
                if any({*stale} <= change.files.keys() for change in verdict.changes.values()):
                    fix = f"Merge or apply the change that advanced.\nEdited since? {fix}"
                raise Refusal(message, fix=fix)
            if "advance" in entry.record.outcomes.values():
                standing = Standing(project.study, project.code, self.ledgers[project.root])
                standing.check_merged(entry.record.provenance)
                if not (self.allow_all or str(project.study.path) in self.allowed):
                    _check_terms(project, history, entry.record)
        except (Refusal, VerificationError) as error:
            return CheckResult(name, expect, False, str(error), verdict)
        since = f" Changed since:{bullets(stale)}" if stale else ""
        return CheckResult(name, expect, True, f"The verdict is {found}.{since}", verdict)

    def _chain(self, root: Path, mechanism: str) -> Chain:
        if root not in self.ledgers:
            past = None if self.since is None else PastLedger(root, self.since)
            if past:
                past.check_only_grown()
            chains = Ledger(root, self.signers or (past.signers() if past else None)).chains()
            for chain in chains.values():
                for entry in chain.entries:
                    read_files(entry)
            self.ledgers[root] = chains
        return own_chain(self.ledgers[root], mechanism)


def _check_terms(project: Project, history: History, record: Judgement) -> None:
    doubts = [
        f"amended: {'; '.join(amendment.changes)} ({amendment.because})"
        for amendment in history.before_verdict.amendments
        if amendment.moves_goalposts
    ] + [
        f"tried before as `{twin.mechanism}` ({twin.state})"
        for twin in record.provenance.twins
        if twin.state != "advance"
    ]
    if doubts:
        raise Refusal(
            f"It advanced, but not on the terms first registered:{bullets(doubts)}",
            fix=f"If a reviewer accepts that, add --accept {project.shown}, or --allow-amended for "
            "every study.",
        )


def _verdict_of(project: Project, history: History) -> Entry[Judgement]:
    """The standing verdict, if it is of this very study and of the one that was registered."""
    entry = project.standing(history)
    decided = entry.record.resolved
    if not history.standing_for(project.study):
        changed = bullets(changes(decided, project.study))
        raise Refusal(
            f"The verdict is of another version of this study:{changed}",
            fix="Undo the change, or run it. New diagnostics need `ablagate diagnose`.",
        )
    verdict, before = history.verdicts[-1], history.before_verdict
    registered = before.registration.resolved if before.attempts else None
    if registered is None or meaning(deciding(registered)) != meaning(deciding(decided)):
        raise damaged(entry.path, "Its study is not the one registered before it.", None)
    earlier = Chain(history.mechanism, before.entries)
    closed = Standing(decided, project.code, {history.mechanism: earlier}).own_closing
    if closed or entry.record.outcome != verdict.record.outcome:
        raise damaged(entry.path, "It overturns a verdict that was never reopened.", None)
    return entry
