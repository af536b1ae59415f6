"""The `parity` key."""

import posixpath
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
)

from ablagate.study.checks import ASPECTS, CHECKS, WAIVER_ALIASES
from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.loading.values import (
    Names,
    Share,
    Spec,
    Text,
    listed,
)
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Arm
from ablagate.study.words import one_line

COUNTED_CHECKS = ("parameters", "trained", "updates", "modules", "flops", "backward")
_ASPECTS = [f"{check}.{aspect}" for check in ASPECTS for aspect in ASPECTS[check]]


class ParitySpec(Spec):
    arms: Names | None = None
    tolerance: dict[str, Share] = Field({}, description="Check to the difference allowed.")
    waive: dict[str, Text] = Field({}, description="Check to the reason why it may differ.")
    trace: Literal["all"] | None = Field(None, description="Trace every update, not a sample.")
    same_files: Names = Field([], description="Files that every arm's code must have alike.")


Parity = Annotated[
    list[ParitySpec], BeforeValidator(listed, json_schema_input_type=ParitySpec | list[ParitySpec])
]


def build_parity(
    document: Document, specs: list[ParitySpec], arms: Mapping[str, Arm]
) -> tuple[ParityGroup, ...]:
    blocks = specs or [ParitySpec.model_validate({})]
    return tuple(_group(document, ("parity", i), each, arms) for i, each in enumerate(blocks))


def _group(
    document: Document, path: KeyPath, spec: ParitySpec, arms: Mapping[str, Arm]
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
        ("waive", spec.waive, (*CHECKS, *_ASPECTS, *WAIVER_ALIASES, "duration")),
        ("tolerance", spec.tolerance, COUNTED_CHECKS),
    ):
        for check in written:
            if check not in known and not (
                key == "waive" and re.fullmatch(r"optimizer\.\w+", check)
            ):
                message = f"`{check}` is not a check that `{key}` takes."
                raise document.error((*path, key, check), message, choices(check, known, "checks"))
    reasons = {check: one_line(why) for check, why in spec.waive.items()}
    files = tuple(map(posixpath.normpath, spec.same_files))
    return ParityGroup(tuple(names), spec.tolerance, reasons, spec.trace == "all", files)
