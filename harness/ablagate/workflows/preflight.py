"""`preflight`: a few updates of each arm, for parity alone. It records nothing."""

from collections.abc import Callable

from ablagate.errors import InputError
from ablagate.execute.runner import Event, Runner
from ablagate.judging.parity import compare_early
from ablagate.judging.verdict import GateResult, Verdict
from ablagate.observe.preflight import UPDATES
from ablagate.report.wording import worded
from ablagate.study import PathLike
from ablagate.study.lint import check_runnable
from ablagate.study.plan import Study
from ablagate.workflows.project import Project

Notify = Callable[[Event], None]


def quiet(event: Event) -> None:
    """Show no progress."""


def preflight(
    study: PathLike,
    *,
    updates: int = UPDATES,
    jobs: int | None = None,
    on: str = "local",
    notify: Notify = quiet,
) -> Verdict:
    """`void` with the parity rows if the arms already differ. No gate is judged."""
    if updates < 1:
        raise InputError(f"A preflight cannot stop after {updates} updates.", fix="Give 1 or more.")
    plan = Project.of(study).study
    check_runnable(plan)
    with Runner(plan, jobs=jobs, on=on, notify=notify) as runner:
        return early_parity(plan, runner, updates)


def early_parity(study: Study, runner: Runner, updates: int = UPDATES) -> Verdict:
    rows = compare_early(study, runner.preflight(updates))
    verdict = Verdict(
        study.name,
        study.mechanism,
        "void" if any(row.voids for row in rows) else "advance",
        gates=tuple(GateResult(gate.name, "skipped", str(gate.claim)) for gate in study.gates),
        parity=rows,
        hypothesis=study.hypothesis,
        source="preflight",
        seeds=study.seeds,
        changes=dict(study.changes),
    )
    return worded(verdict)
