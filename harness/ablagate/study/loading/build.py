"""A study's document to its plan."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ablagate.study.checks import CHECKS, WAIVER_ALIASES
from ablagate.study.loading import schema
from ablagate.study.loading.arms import build_arms
from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.loading.gates import build_gates, build_metrics, build_stages
from ablagate.study.plan import Arm, ParityGroup, Study, Succession

COUNTED_CHECKS = ("parameters", "trained", "updates", "modules", "flops", "backward")


def build(document: Document, path: Path | None = None, root: Path | None = None) -> Study:
    spec = document.validated()
    arms = build_arms(document, spec)
    mechanism = spec.mechanism or spec.study
    if not is_mechanism_name(mechanism):
        raise document.error(
            ("mechanism" if spec.mechanism else "study",),
            f"`{mechanism:.80}` cannot name a mechanism's folder in the ledger.",
            "Set `mechanism` to a short name such as attention/gated-values.",
        )
    if spec.succeeds and spec.succeeds.mechanism == mechanism:
        fix = "Give the successor a `mechanism` name of its own."
        raise document.error(("succeeds",), "A mechanism cannot succeed itself.", fix)
    blocks = spec.parity or [schema.ParitySpec.model_validate({})]
    return Study(
        name=spec.study,
        mechanism=mechanism,
        hypothesis=" ".join(spec.hypothesis.split()) if spec.hypothesis else None,
        seeds=tuple(sorted(spec.seeds or [0])),
        arms=arms,
        metrics=build_metrics(document, spec.metrics),
        stages=build_stages(document, spec, arms),
        validity=build_gates(document, ("validity",), spec.validity, arms),
        diagnostics=build_gates(document, ("diagnostics",), spec.diagnostics, arms),
        parity=tuple(_group(document, ("parity", i), each, arms) for i, each in enumerate(blocks)),
        scope=_scope(document, spec, arms),
        succeeds=Succession(**vars(spec.succeeds)) if spec.succeeds else None,
        document=document.data,
        path=path,
        root=root,
    )


def is_mechanism_name(name: str) -> bool:
    """Whether each part between slashes can be a folder, apart from the ledger's own files."""
    reserved = re.compile(r"\.|\d{4,}-(registration|attempt|verdict|reopening|diagnosis)$")
    parts = name.lower().split("/")
    return (
        name.isprintable()
        and len(parts) <= 8
        and len(quote(name)) <= 200
        and parts[0] != "signers"
        and not any(part in ("", "head.dsse.json") or reserved.match(part) for part in parts)
    )


def _group(
    document: Document, path: KeyPath, spec: schema.ParitySpec, arms: Mapping[str, Arm]
) -> ParityGroup:
    names = spec.arms
    if names is None:
        names = [name for name, arm in arms.items() if arm.matched_by_default]
    for name in names:
        if name not in arms:
            fix = choices(name, arms, "arms")
            raise document.error((*path, "arms"), f"There is no arm `{name}`.", fix)
        if arms[name].role in ("reference", "step"):
            message = f"`{name}` is a {arms[name].role}, which parity leaves out."
            raise document.error((*path, "arms"), message, "Remove it from this group.")
        if arms[name].seeds != arms[names[0]].seeds:
            message = f"`{names[0]}` and `{name}` must match seed by seed, but their seeds differ."
            raise document.error(("arms", name), message, "Give them the same seeds.")
    for key, written, known in (
        ("waive", spec.waive, (*CHECKS, *WAIVER_ALIASES, "duration")),
        ("tolerance", spec.tolerance, COUNTED_CHECKS),
    ):
        for check in written:
            if check not in known:
                message = f"`{check}` is not a check that `{key}` takes."
                raise document.error((*path, key, check), message, choices(check, known, "checks"))
    return ParityGroup(tuple(names), spec.tolerance, spec.waive, trace_all=spec.trace == "all")


def _scope(document: Document, spec: schema.StudySpec, arms: Mapping[str, Arm]) -> dict[str, Any]:
    for key in spec.scope:
        if key not in spec.config:
            message = f"`scope` names `{key}`, which the shared `config` does not set."
            raise document.error(("scope",), message, choices(key, spec.config, "shared keys"))
        for arm in arms.values():
            if arm.matched_by_default and (key in arm.sweep or arm.config[key] != spec.config[key]):
                message = f"`{key}` is in `scope`, so `{arm.name}` cannot change it."
                raise document.error(
                    ("arms", arm.name), message, "Set it in the shared config only."
                )
    return {key: spec.config[key] for key in sorted(spec.scope)}
