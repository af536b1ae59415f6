"""`ablagate trial`: one trial in the foreground, for a debugger."""

import os
import sys
from collections.abc import Iterator

from ablagate.errors import InputError, TrialCrashed
from ablagate.evidence.records import TrialEvidence
from ablagate.execute.crashes import Unusable
from ablagate.execute.foreground import run_in_foreground
from ablagate.study.language.expression import arm_at
from ablagate.study.language.parser import parse_arm
from ablagate.study.loading.document import choices
from ablagate.study.plan import Study, TrialKey
from ablagate.workflows.project import Project


def trial(study: str | os.PathLike[str], arm: str, seed: int | None = None) -> int:
    """Run `arm`, such as `static(depth=10)`, at `seed` or its first. Returns the exit code, 0."""
    plan = Project.of(study).study
    try:
        found = run_in_foreground(plan, _key(plan, arm, seed))
    except Unusable as error:
        raise TrialCrashed(str(error)) from None
    for line in _summary(found):
        print(line, file=sys.stderr)
    return 0


def _summary(found: TrialEvidence) -> Iterator[str]:
    yield from (f"{name}: {value:.6g}" for name, value in found.logs.items())
    for name, curve in found.curves.items():
        yield f"{name}: {curve['value'][-1].as_py():.6g}, the last of {len(curve):,} points"
    columns = {} if found.items is None else found.items.drop_columns("item").to_pydict()
    for name, column in columns.items():
        if numbers := [each for each in column if isinstance(each, int | float)]:
            yield f"{name}: {sum(numbers) / len(numbers):.6g}, the mean of {len(numbers):,} items"


def _key(study: Study, text: str, seed: int | None) -> TrialKey:
    name, at = parse_arm(text)
    if name not in study.arms:
        fix = choices(name, study.arms, "arms and steps")
        raise InputError(f"There is no arm or step `{name}`.", fix=fix)
    arm = study.arms[name]
    if not arm.run and not arm.command:
        raise InputError(f"`{name}` has nothing to run.", at=arm.at, fix="Set `run` or `command`.")
    points = arm.points_for(at)
    if len(points) != 1 or arm.split(at)[1]:
        fix = f"Name one, such as {arm_at(name, arm.points[0])}."
        raise InputError(f"`{text}` is not one trial of this study.", fix=fix)
    return TrialKey(name, points[0], arm.seeds[0] if seed is None else seed)
