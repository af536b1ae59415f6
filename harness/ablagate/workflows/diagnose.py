"""`diagnose`: sign more diagnostics of a decided study, on the checkpoints that decided it."""

from dataclasses import replace

from ablagate.closure.rules import bullets
from ablagate.errors import Refusal
from ablagate.evidence.records import Evidence
from ablagate.execute.runner import Runner
from ablagate.importers.trials import columns_read
from ablagate.judging.decide import pending
from ablagate.judging.parity.config import retraced
from ablagate.judging.verdict import Verdict
from ablagate.ledger.keys import private_key
from ablagate.ledger.records import Diagnosis
from ablagate.ledger.verdicts import decisions, recompute
from ablagate.study import PathLike
from ablagate.study.lint import check_runnable
from ablagate.study.meaning import changes, deciding, meaning
from ablagate.study.plan import Study, TrialKey
from ablagate.workflows.preflight import Notify, quiet
from ablagate.workflows.project import Project
from ablagate.workflows.recording import Runners, gather, judged, origins, sign


def diagnose(
    study: PathLike, *, jobs: int | None = None, on: str = "local", notify: Notify = quiet
) -> Verdict:
    """The recorded verdict with the study's new diagnostics. The outcome never changes."""
    project = Project.of(study)
    plan = project.study
    check_runnable(plan)
    history = project.history()
    entry = project.standing(history)
    if history.standing_for(plan):
        return recompute(entry).verdict
    with project.ledger.writing(plan.mechanism, private_key(project.root)) as writer:
        entry = project.standing(project.history())
        recorded = recompute(entry)
        if recorded.verdict.outcome == "void":
            raise Refusal("A void run shows no results.", fix="Mend it, and run it again.")
        _check_only_adds_diagnostics(recorded.study, plan)
        then = recorded.study
        plan = replace(plan, arms={**plan.arms, **then.arms}, rules=then.rules, looks=then.looks)
        with Runners(jobs=jobs, on=on, notify=notify) as runner:
            known, gone = dict(recorded.evidence), entry.record.provenance.unstored
            own = [key for key in plan.trials_for(plan.every_gate) if key in known]
            whole = own if columns_read(plan).intersection(gone) else []
            for key, trial in _restore(
                plan, runner(pending(plan, known).study), known, whole
            ).items():
                known[key] = replace(known[key], items=trial.items)
            evidence = gather(plan, runner, known)
        verdict, files, unstored = judged(plan, evidence)
        unstored = tuple(sorted({*unstored, *(() if whole else gone)}))
        if decisions(verdict)["gates"] != decisions(recorded.verdict)["gates"]:
            raise Refusal(
                "The new diagnostics name labels that change how the gates' items pair up:"
                f"{bullets(verdict.problems)}",
                fix="Use labels that every compared arm recorded alike.",
            )
        earlier = {gate.name for gate in recorded.study.diagnostics}
        added = [gate.name for gate in plan.diagnostics if gate.name not in earlier]
        record = entry.record
        return sign(
            writer,
            Diagnosis,
            plan,
            replace(verdict, regressed=record.regressed),
            files,
            replace(
                record.provenance,
                added_later=(*record.provenance.added_later, *added),
                unstored=unstored,
            ),
            code=record.code,
            inputs=record.inputs,
        )


def _check_only_adds_diagnostics(before: Study, after: Study) -> None:
    old, new = meaning(before), meaning(after)
    kept = all(new.get(path) == value for path, value in old.items())
    named = {path[:2] for path in old}
    untouched = all(path[:2] not in named for path in new.keys() - old.keys())
    if not (kept and untouched) or meaning(deciding(before)) != meaning(deciding(after)):
        raise Refusal(
            f"`diagnose` only adds to a decided study, and this changes it:"
            f"{bullets(changes(before, after))}",
            fix="Add only diagnostics, their metrics, and arms with `from` or `role: reference`.",
        )
    for name, arm in after.arms.items():
        if name not in before.arms and not arm.parent and arm.role != "reference":
            message = f"`{name}` would train a new model, and `diagnose` only reads."
            raise Refusal(message, at=arm.at, fix="Give it `from`, or `role: reference`.")


def _restore(study: Study, runner: Runner, recorded: Evidence, whole: list[TrialKey]) -> Evidence:
    """Hand `runner` the recorded trials that new ones read, and return `whole` with every column.

    A trial that has left the cache must rerun alike. If only rounding parts it from the recorded
    one, its weights will do, and `frozen` says of the diagnostics that they were other weights.
    """
    known = origins(recorded)
    wanted = [*whole, *pending(study, recorded).now]
    wanted = list(study.with_prerequisites(wanted))
    lost = [key for key in wanted if key in known and not runner.adopt(key, known[key].identity)]
    again = runner.run(lost) if lost else {}
    for key, origin in origins(again).items():
        near = key in lost and key not in whole and retraced(recorded[key], again[key])
        if key in lost and origin.results != known[key].results and not near:
            raise Refusal(
                f"The checkpoint of {key} is not in this machine's cache, and running it again "
                "gave other results.",
                fix="Diagnose it where it ran, or copy `.ablagate/` from there.",
            )
    return {key: trial for key, trial in runner.run(whole).items() if key in whole}
