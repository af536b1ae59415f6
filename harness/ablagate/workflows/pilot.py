"""`pilot`: try a study on seeds of its own. It decides nothing, and leaves a signed note."""

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ablagate.errors import InputError
from ablagate.evidence import store
from ablagate.evidence.arrays import is_number
from ablagate.evidence.records import Evidence
from ablagate.judging.data.curves import condensed
from ablagate.judging.decide import decide
from ablagate.judging.verdict import Verdict
from ablagate.ledger.keys import private_key
from ablagate.ledger.records import Pilot
from ablagate.power.forecast import Noise, PowerReport
from ablagate.power.model import seed_noise
from ablagate.report.wording import worded
from ablagate.study import PathLike
from ablagate.study.language.expression import Term
from ablagate.study.lint import check_entry_points
from ablagate.study.pilot import as_pilot, with_values
from ablagate.study.plan import Study
from ablagate.workflows.matching import with_sizes
from ablagate.workflows.power import SETTINGS, latest_pilot, power
from ablagate.workflows.preflight import Notify, before_registering, quiet
from ablagate.workflows.project import Project
from ablagate.workflows.recording import Runners, gather

MAX_VALUES = 30
"""Shown of a study without gates."""


@dataclass(frozen=True)
class PilotReport:
    verdict: Verdict
    noise: tuple[Noise, ...] = ()
    forecast: PowerReport | None = None
    """For the study as it is written. None if it has no gates, or the pilot shows no spread."""

    def to_json(self) -> dict[str, Any]:
        forecast = self.forecast.to_json() if self.forecast else None
        return self.verdict.to_json() | {"noise": [*map(vars, self.noise)], "forecast": forecast}


def pilot(
    study: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    on: str = "local",
    notify: Notify = quiet,
) -> PilotReport:
    """`settings` replace values of the shared config, or of one arm's as `ARM.KEY`."""
    project, settings = Project.of(study, gated=False), dict(settings or {})
    plan, gated = as_pilot(project.study, seeds, settings), bool(project.study.stages)
    if not gated:
        arms = (arm for arm in plan.arms.values() if arm.role != "step")
        plan = with_values(plan, (Term(a.name, "seconds", at) for a in arms for at in a.points))
    check_entry_points(plan)
    key, code = private_key(project.root), replace(project, study=plan).code.fingerprint
    project.ledger.check_signer(key)
    with Runners(jobs=jobs, on=on, notify=notify) as runner:
        plan = with_sizes(plan, runner, notify)
        if (early := before_registering(plan, runner)).outcome == "void":
            return PilotReport(early)
        evidence = gather(plan, runner, source="pilot")
    note = Pilot(
        mechanism=plan.mechanism,
        study={},
        plan=plan,
        code=code,
        seeds=len(plan.seeds),
        settings=settings,
    )
    with project.ledger.writing(plan.mechanism, key) as writer:
        writer.append(note)
    if not gated and (found := list(_reported(plan, evidence))):
        plan = with_values(plan, found)
    verdict = replace(worded(decide(plan, evidence, source="pilot")), claims=())
    if verdict.outcome == "void":
        return PilotReport(verdict)
    folder = latest_pilot(project.study)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    files = store.dump(condensed(plan, evidence)) | {SETTINGS: json.dumps(settings).encode()}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    report = PilotReport(verdict, seed_noise(plan, evidence))
    try:
        return replace(report, forecast=power(study) if gated else None)
    except InputError:  # the pilot's own report is still worth having
        return report


def _reported(study: Study, evidence: Evidence) -> Iterator[Term]:
    """The study's metrics or else every number, for each arm and point that has it."""
    has: dict[str, dict[Term, None]] = {}
    for key, trial in evidence.items():
        columns = (
            [each.name for each in trial.items.schema if is_number(each.type)]
            if trial.items
            else []
        )
        for name in study.metrics or sorted({*columns, *trial.logs, *trial.curves} - {"item"}):
            if study.arms[key.arm].role != "step" and key.seed in study.arms[key.arm].seeds:
                has.setdefault(name, {})[Term(key.arm, name, key.point)] = None
    for terms in list(has.values())[:MAX_VALUES]:
        yield from terms
