"""`preflight`: a few updates of each arm, for parity alone. It records nothing."""

import contextlib
from collections.abc import Callable
from importlib import metadata

from ablagate.errors import InputError
from ablagate.execute.runner import Event
from ablagate.execute.sources import Sources
from ablagate.judging.gates import unjudged
from ablagate.judging.parity import compare_early
from ablagate.judging.parity.differences import differences
from ablagate.judging.tuning import budgets
from ablagate.judging.verdict import Verdict
from ablagate.observe.faults import too_old
from ablagate.observe.preflight import UPDATES
from ablagate.report.wording import worded
from ablagate.study import PathLike
from ablagate.study.controls import first_phase
from ablagate.study.lint import check_runnable
from ablagate.study.plan import Study
from ablagate.workflows.matching import with_sizes
from ablagate.workflows.project import Project
from ablagate.workflows.recording import Runners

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
    with Runners(jobs=jobs, on=on, notify=notify) as runner:
        return before_registering(with_sizes(plan, runner, notify), runner, updates)


def _check_torch(study: Study) -> None:
    """Of this environment, in which `run` trials start. A command's shows in its preflight."""
    arms = [arm for arm in study.arms.values() if arm.run]
    with contextlib.suppress(metadata.PackageNotFoundError):
        why = too_old(metadata.version("torch"))
        if why and study.root and any(Sources(study.root, arm).torch for arm in arms):
            raise InputError(f"{why}.", fix="Install a newer torch.")


def before_registering(study: Study, runner: Runners, updates: int = UPDATES) -> Verdict:
    """The preflight of a study whose sizes have been found."""
    phase = first_phase(study)
    _check_torch(phase)
    evidence = runner(phase).preflight(updates)
    rows = (*compare_early(phase, evidence), *budgets(study))
    verdict = Verdict(
        study.name,
        study.mechanism,
        "void" if any(row.voids for row in rows) else "advance",
        gates=tuple(map(unjudged, study.gates)),
        parity=rows,
        differences=differences(phase, evidence),
        hypothesis=study.hypothesis,
        source="preflight",
        seeds=study.seeds,
        changes=dict(study.changes),
    )
    return worded(verdict)
