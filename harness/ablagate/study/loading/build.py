"""A study's document to its plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ablagate.study import rules
from ablagate.study.loading import schema
from ablagate.study.loading.ablate import written_out
from ablagate.study.loading.arms import build_arms
from ablagate.study.loading.controls import build_tune, with_matches
from ablagate.study.loading.document import Document, choices
from ablagate.study.loading.gates import GateBuilder
from ablagate.study.loading.metrics import build_metrics
from ablagate.study.loading.parity import build_parity
from ablagate.study.loading.results import build_table
from ablagate.study.plan import Arm, Looks, Study, Succession
from ablagate.study.words import one_line


def build(doc: Document, path: Path | None = None, root: Path | None = None) -> Study:
    spec = written_out(doc, doc.validated(schema.StudySpec))
    if not spec.arms:
        raise doc.error(("arms",), "`arms` is missing.", "Add `arms:`.")
    seeds, looks = _seeds(doc, spec)
    arms = with_matches(doc, spec, build_arms(doc, spec, seeds, looks is not None))
    mechanism = spec.mechanism or spec.study
    if spec.succeeds and spec.succeeds.mechanism == mechanism:
        fix = "Give the successor a `mechanism` name of its own."
        raise doc.error(("succeeds",), "A mechanism cannot succeed itself.", fix)
    metrics = build_metrics(doc, spec.metrics)
    gates = GateBuilder(doc, spec, arms, metrics)
    return Study(
        name=spec.study,
        mechanism=mechanism,
        hypothesis=one_line(spec.hypothesis) if spec.hypothesis else None,
        seeds=seeds,
        looks=looks if any(arm.sequential for arm in arms.values()) else None,
        paired=spec.paired,
        tune=build_tune(doc, spec, arms),
        claims=spec.claims is not None,
        table=build_table(doc, spec.table),
        arms=arms,
        metrics=metrics,
        stages=gates.stages(),
        validity=gates.section(("validity",), spec.validity),
        diagnostics=gates.section(("diagnostics",), spec.diagnostics),
        parity=build_parity(doc, spec.parity, arms),
        scope=_scope(doc, spec, arms),
        succeeds=Succession(**vars(spec.succeeds)) if spec.succeeds else None,
        rules=rules.latest(),
        document=doc.data,
        path=path,
        root=root,
    )


def _seeds(doc: Document, spec: schema.StudySpec) -> tuple[tuple[int, ...], Looks | None]:
    if isinstance(spec.seeds, list):
        return tuple(sorted(spec.seeds)), None
    span = spec.seeds or schema.RangeSpec.model_validate({})
    if span.min > span.max:
        message = f"`min` is {span.min}, which is above `max`, {span.max}."
        raise doc.error(("seeds",), message, "Write both, as in {min: 3, max: 20}.")
    looks = Looks(span.min, span.max) if span.min < span.max else None
    return tuple(range(span.first, span.first + span.max)), looks


def _scope(doc: Document, spec: schema.StudySpec, arms: Mapping[str, Arm]) -> dict[str, Any]:
    for key in spec.scope:
        if key not in spec.config:
            message = f"`scope` names `{key}`, which the shared `config` does not set."
            raise doc.error(("scope",), message, choices(key, spec.config, "shared keys"))
        for arm in arms.values():
            if arm.matched_by_default and (key in arm.sweep or arm.config[key] != spec.config[key]):
                message = f"`{key}` is in `scope`, so `{arm.name}` cannot change it."
                raise doc.error(("arms", arm.name), message, "Set it in the shared config only.")
    return {key: spec.config[key] for key in sorted(spec.scope)}
