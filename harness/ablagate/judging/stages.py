"""Which checks and trials belong to which stage. It follows from the study alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ablagate.study.plan import Gate, Stage, Study


@dataclass(frozen=True)
class Step:
    """A stage, with the validity checks that fall due when it is reached."""

    stage: Stage
    validity: tuple[Gate, ...]

    @property
    def checks(self) -> tuple[Gate, ...]:
        return (*self.stage.gates, *self.validity)


def steps(study: Study) -> list[Step]:
    """A validity check goes with each stage that gates an arm it reads, or else with the first.

    Each may stop at other seeds. Before the rule `validity`, only the first of them had it.
    """
    gated = [arms_of(stage.gates) for stage in study.stages]
    most = None if "validity" in study.rules else 1
    due = {
        check.name: [at for at, arms in enumerate(gated) if arms & {*check.arms}][:most] or [0]
        for check in study.validity
    }
    return [
        Step(stage, tuple(check for check in study.validity if index in due[check.name]))
        for index, stage in enumerate(study.stages)
    ]


def sealed(study: Study, reached: Sequence[Step]) -> set[str]:
    """The arms that only skipped stages read, and those that depend on them."""
    opened = {key.arm for key in study.trials_for(g for step in reached for g in step.checks)}
    closed = arms_of(study.gates) - opened
    while True:
        more = {n for n, arm in study.arms.items() if closed & {arm.parent, *arm.needs}} - closed
        if not more:
            return closed
        closed |= more


def arms_of(gates: Iterable[Gate]) -> set[str]:
    return {name for gate in gates for name in gate.arms}
