"""`run`: from a study to a signed verdict."""

from dataclasses import replace

from ablagate.closure.rules import Standing
from ablagate.evidence.clock import now
from ablagate.evidence.records import Evidence
from ablagate.execute.runner import Event
from ablagate.judging.provenance import Provenance
from ablagate.judging.verdict import Verdict
from ablagate.ledger.keys import private_key
from ablagate.ledger.records import Decision, Start
from ablagate.ledger.store import Writer
from ablagate.ledger.verdicts import recompute
from ablagate.study import PathLike
from ablagate.study.lint import check_runnable
from ablagate.study.plan import Study
from ablagate.workflows.matching import with_sizes
from ablagate.workflows.preflight import Notify, before_registering, quiet
from ablagate.workflows.project import Project
from ablagate.workflows.recording import Runners, gather, judged, merged, origins, sign
from ablagate.workflows.register import registration


def run(
    study: PathLike, *, jobs: int | None = None, on: str = "local", notify: Notify = quiet
) -> Verdict:
    """Register `study` if need be, run its trials, and sign the verdict.

    A decided study that has not changed gives its recorded verdict. One whose preflight finds a
    mismatch gives `void`, and registers nothing.

    Raises InputError for a bad study, Refusal if the ledger forbids the run, VerificationError if
    the ledger is damaged, and TrialCrashed if a trial does not finish.
    """
    project = Project.of(study)
    plan = project.study
    check_runnable(plan)
    code = project.code
    if isinstance(recorded := _admitted(project), Verdict):
        return recorded
    key = private_key(project.root)
    project.ledger.check_signer(key)

    def waiting() -> None:
        notify(Event("waiting", None, f"another run of {plan.mechanism} holds the ledger"))

    with Runners(jobs=jobs, on=on, notify=notify) as runner:
        plan = with_sizes(plan, runner, notify)
        if (early := before_registering(plan, runner)).outcome == "void":
            return early
        with project.ledger.writing(plan.mechanism, key, waiting) as writer:
            # Another process may have decided it in the meantime.
            if isinstance(standing := _admitted(project), Verdict):
                return standing
            if standing.history.has_registered(plan):
                scope = dict(plan.scope)
                plan = replace(plan, looks=standing.history.registration.resolved.looks)
                writer.append(Start(mechanism=plan.mechanism, scope=scope, code=code.fingerprint))
            else:
                writer.append(registration(standing, starts=True))
            evidence = gather(plan, runner)
            return _decided(writer, Standing(plan, code, project.ledger.chains()), evidence)


def first_run(study: PathLike) -> Study | None:
    """The plan, if it may run and none of its trials has ever started. Raises as `run` does."""
    project = Project.of(study)
    check_runnable(project.study)
    if project.history().attempts:
        return None
    _admitted(project)
    return project.study


def _admitted(project: Project) -> Verdict | Standing:
    """The recorded verdict if nothing has changed; else the study's standing, if it may run."""
    history, code = project.history(), project.code
    entry = history.standing_for(project.study)
    if entry and entry.record.outcome != "void":
        stale = set(project.stale(entry.record))
        if (
            entry.record.outcome == "close"
            and not project.study.changes
            and code.same_as(entry.record.code, entry.record.provenance.code)
        ):
            stale -= code.fingerprint.files.keys()  # only docstrings differ
        if not stale:
            return recompute(entry).verdict
    standing = Standing(project.study, code, project.ledger.chains())
    standing.check_open()
    standing.check_unamended(project.shown)
    standing.check_unpiloted()
    return standing


def _decided(writer: Writer, standing: Standing, evidence: Evidence) -> Verdict:
    study, history, trials = standing.study, standing.history, origins(evidence)
    verdict, files, unstored = judged(study, evidence)
    regressed = verdict.outcome == "close" and standing.is_regression
    *earlier, last = history.attempts
    provenance = Provenance(
        registered=history.registration.time,
        decided=now(),
        attempts=(*earlier, replace(last, ended=verdict.outcome)),
        amendments=history.amendments,
        reopenings=history.reopenings,
        lineage=standing.lineage,
        twins=standing.twins({key for trial in evidence.values() for key in trial.config_read}),
        neighbours=standing.neighbours,
        siblings=standing.siblings,
        pilots=standing.pilots,
        unstored=unstored,
        scope=dict(study.scope),
        code=merged(origin.code for origin in trials.values()),
        environment=merged(origin.environment for origin in trials.values()),
        trials=len(evidence),
        reused=tuple(str(key) for key, origin in trials.items() if origin.reused),
        predating=sum(o.reused and o.finished < history.registration.time for o in trials.values()),
        retried=tuple(str(key) for key, origin in trials.items() if origin.retries),
    )
    return sign(
        writer,
        Decision,
        study,
        replace(verdict, regressed=regressed),
        files,
        provenance,
        code=standing.code.fingerprint,
        inputs=merged(origin.inputs for origin in trials.values()),
    )
