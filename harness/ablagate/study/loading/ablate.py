"""`ablate`, written out as the arms, claims and diagnostics that it stands for."""

import re

from ablagate.study.language.expression import quoted
from ablagate.study.loading import schema
from ablagate.study.loading.arms import goal_of, merged
from ablagate.study.loading.document import Document, choices


def written_out(doc: Document, spec: schema.StudySpec) -> schema.StudySpec:
    """What the study itself says of `full` or `no_NAME` is added to those arms."""
    if (ablate := spec.ablate) is None:
        return spec
    goal, metric = goal_of(doc, ("ablate",), ablate)
    if ablate.worthwhile is None and spec.confidence != "none":
        message = "`ablate` needs `worthwhile`, or an idle component would stay undecided."
        fix = "Add the smallest effect that matters, such as `worthwhile: 1pp`."
        raise doc.error(("ablate",), message, fix)
    arms = {"full": spec.arms.get("full") or schema.ArmSpec.model_validate({})}

    def term(*removed: str) -> str:
        name = "_".join("no_" + re.sub(r"\W", "_", each) for each in removed) or "full"
        if removed:
            own = spec.arms.get(name) or schema.ArmSpec.model_validate({})
            config = arms["full"].config
            for each in (*(ablate.remove[component] for component in removed), own.config):
                config = merged(config, each)
            arms[name] = own.model_copy(update={"config": config, "role": own.role or "control"})
        return f"{name}.{quoted(metric)}"

    claims = {}
    for name in ablate.remove:
        require = f"{term()} {'>' if goal == 'max' else '<'} {term(name)}"
        gate = {"require": require, "worthwhile": ablate.worthwhile}
        claims[name] = {"": schema.GateSpec.model_validate(gate)}
    if len(arms) <= len(claims) or claims.keys() & (spec.claims or {}).keys():
        message = "Two components or claims have the same name."
        raise doc.error(("ablate", "remove"), message, "Rename one of them.")
    diagnostics = {}
    for one, other in ablate.interactions:
        for name in {one, other} - ablate.remove.keys():
            fix = choices(name, ablate.remove, "components")
            raise doc.error(("ablate", "interactions"), f"`remove` has no `{name}`.", fix)
        value = f"{term()} - {term(one)} - ({term(other)} - {term(one, other)})"
        diagnostics[f"{one} x {other}"] = schema.DiagnosticSpec.model_validate({"value": value})
    return spec.model_copy(
        update={
            "arms": arms | {name: arm for name, arm in spec.arms.items() if name not in arms},
            "claims": claims | (spec.claims or {}),
            "diagnostics": diagnostics | spec.diagnostics,
        }
    )
