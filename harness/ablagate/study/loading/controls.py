"""The keys `match` and `tune`."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ablagate.study.contrast import flattened
from ablagate.study.controls import builds_on_tuned, multiples
from ablagate.study.loading import schema
from ablagate.study.loading.arms import goal_of
from ablagate.study.loading.document import Document, choices
from ablagate.study.loading.values import where_of
from ablagate.study.plan import Arm, Match, Select, Tune, unused_seeds

FIRST_TUNING_SEED = 800_000
MAX_POINTS = 1000
MAX_SIZES = 1_000_000


def with_matches(doc: Document, spec: schema.StudySpec, arms: Mapping[str, Arm]) -> dict[str, Arm]:
    written = {name: each.match for name, each in (spec.steps | spec.arms).items() if each.match}
    targets = [name for name, arm in arms.items() if arm.matched_by_default and name not in written]
    found = dict(arms)
    for name, own in written.items():
        path, target = ("arms", name, "match"), own.parameters or own.flops
        if target is None or (own.parameters and own.flops):
            fix = "For example: {parameters: deep, by: width, within: [32, 512]}."
            raise doc.error(path, "`match` needs either `parameters` or `flops`.", fix)
        if not arms[name].matched_by_default:
            message = f"`{name}` is not held to parity, so it cannot have `match`."
            raise doc.error(path, message, "Remove `match`, or its `from` or `role`.")
        if target not in targets:
            fix = choices(target, targets, "matched arms without a `match`")
            raise doc.error(path, f"`{name}` cannot be sized after `{target}`.", fix)
        if own.by in (
            *dict(flattened(spec.arms[name].config)),
            *arms[name].sweep,
            *(spec.tune.grid if spec.tune else ()),
        ):
            message = f"`match` finds `{own.by}`, which is also set, swept or tuned for `{name}`."
            raise doc.error((*path, "by"), message, "Remove one of them.")
        low, high = own.within
        match = Match(
            "flops" if own.flops else "parameters", target, own.by, (low, high), own.multiple
        )
        if (high - low) / own.multiple > MAX_SIZES or not multiples(match):
            message = f"`within` must hold from 1 to {MAX_SIZES:,} multiples of {own.multiple}."
            raise doc.error((*path, "within"), message, "Write [least, most], and a `multiple`.")
        found[name] = replace(arms[name], match=match)
    return found


def build_tune(doc: Document, spec: schema.StudySpec, arms: Mapping[str, Arm]) -> Tune | None:
    if (tune := spec.tune) is None:
        return None
    if math.prod(map(len, tune.grid.values())) > MAX_POINTS:
        raise doc.error(("tune", "grid"), f"A grid may have at most {MAX_POINTS:,} points.")
    for key, values in tune.grid.items():
        if len(values) < 3 and all(type(each) in (int, float) for each in values):
            message = f"With fewer than three values, the best `{key}` always lies at an edge."
            raise doc.error(("tune", "grid", key), message, "Add one on either side.")
    for name in (name for name, arm in arms.items() if arm.matched_by_default):
        own = spec.arms[name]
        if own.sweep or dict(flattened(own.config)).keys() & tune.grid.keys():
            message = (
                f"`tune` gives every matched arm the same grid, but `{name}` has its own values."
            )
            raise doc.error(("arms", name), message, "Remove its `sweep`, or the tuned keys.")
        if builds_on_tuned(arms, arms[name]):
            message = f"`{name}` needs an arm that is tuned, so it cannot be tuned beside it."
            raise doc.error(("arms", name), message, "Make what it needs one of the `steps`.")
    select = Select(*goal_of(doc, ("tune",), tune), where_of(tune.where))
    return Tune(where_of(tune.grid), select, unused_seeds(arms, FIRST_TUNING_SEED, tune.seeds))
