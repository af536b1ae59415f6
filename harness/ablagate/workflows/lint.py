"""`lint`: validate a study without running it."""

from ablagate.execute.recipes import check_templates
from ablagate.study import PathLike
from ablagate.study.lint import check_runnable
from ablagate.study.plan import Study
from ablagate.workflows.project import Project


def lint(study: PathLike) -> Study:
    """The plan, or InputError. A study without any entry point is taken to be for `judge`."""
    plan = Project.of(study).study
    if any(arm.run or arm.command for arm in plan.arms.values()):
        check_runnable(plan)
        for arm in plan.arms.values():
            check_templates(arm)
    return plan
