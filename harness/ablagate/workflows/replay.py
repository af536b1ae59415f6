"""`replay`: run a decided study afresh, record nothing, and compare."""

from dataclasses import replace

from ablagate.closure.rules import bullets
from ablagate.errors import Refusal
from ablagate.judging.parity.config import retraced
from ablagate.ledger.verdicts import recompute
from ablagate.report.commands.listing import Replay
from ablagate.study import PathLike
from ablagate.study.meaning import changes
from ablagate.workflows.preflight import Notify, quiet
from ablagate.workflows.project import Project
from ablagate.workflows.recording import Runners, gather, judged, merged, origins


def replay(
    study: PathLike, *, jobs: int | None = None, on: str = "local", notify: Notify = quiet
) -> Replay:
    """Results are `identical` bit for bit, the `same outcome`, or `different`."""
    project = Project.of(study)
    plan, history = project.study, project.history()
    entry = project.standing(history)
    recorded = recompute(entry)
    if not history.standing_for(plan):
        message = (
            f"The study has changed since its verdict:{bullets(changes(recorded.study, plan))}"
        )
        raise Refusal(
            message, fix="Undo the change, or check out the commit that holds the verdict."
        )
    plan = replace(recorded.study, path=plan.path, root=plan.root)
    with Runners(jobs=jobs, on=on, notify=notify, fresh=True) as runner:
        evidence = gather(plan, runner)
    verdict, *_ = judged(plan, evidence)
    then, now = origins(recorded.evidence), origins(evidence)
    differing = [key for key in now if key not in then or then[key].results != now[key].results]
    before, after = entry.record.provenance.environment, merged(o.environment for o in now.values())
    changed = project.stale(entry.record) + [
        f"{name} {before[name]} -> {after[name]}"
        for name in before
        if after.get(name, before[name]) != before[name]
    ]
    same = verdict.outcome == recorded.verdict.outcome
    return Replay(
        study=plan.name,
        result=("same outcome" if differing else "identical") if same else "different",
        recorded=recorded.verdict,
        replayed=verdict,
        differing=tuple(map(str, differing)),
        changed=tuple(changed),
        retraced=tuple(
            str(key)
            for key in differing
            if key in then and retraced(recorded.evidence[key], evidence[key])
        ),
    )
