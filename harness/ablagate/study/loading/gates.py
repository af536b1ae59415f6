"""Metrics, gates, validity checks and diagnostics as written, to their parsed forms."""

import graphlib
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import TypeVar

from ablagate.errors import InputError
from ablagate.study.expression import Name, Term, terms, walk
from ablagate.study.loading import schema
from ablagate.study.loading.arms import where_of
from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.parser import parse_claim, parse_metric
from ablagate.study.plan import Arm, Gate, Metric, Stage

MAX_DERIVED_SIZE = 200
"""Values in a derived metric, once the metrics that it names are written out."""

T = TypeVar("T")


def build_metrics(doc: Document, specs: Mapping[str, schema.MetricSpec]) -> dict[str, Metric]:
    metrics = {name: _metric(doc, name, spec) for name, spec in specs.items()}
    uses = {
        name: [node.name for node in walk(metric.expression) if isinstance(node, Name)]
        for name, metric in metrics.items()
        if metric.expression
    }
    try:
        ordered = list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"These metrics are defined by each other: {' -> '.join(cycle)}."
        fix = "To average a column of the same name, write {mean: COLUMN}."
        raise doc.error(("metrics", cycle[0]), message, fix) from None
    sizes: dict[str, int] = {}
    for name in ordered:
        expression = metrics[name].expression if name in metrics else None
        nodes = walk(expression) if expression else ()
        sizes[name] = sum(1 + (sizes[n.name] if isinstance(n, Name) else 0) for n in nodes)
        if sizes[name] > MAX_DERIVED_SIZE:
            message = f"Written out, `{name}` holds more than {MAX_DERIVED_SIZE} values."
            raise doc.error(("metrics", name), message, "Record it as a column instead.")
    return metrics


def build_stages(
    doc: Document, spec: schema.StudySpec, arms: Mapping[str, Arm]
) -> tuple[Stage, ...]:
    if spec.gates and not spec.stages:
        return (Stage(None, build_gates(doc, ("gates",), spec.gates, arms)),)
    if spec.gates or not spec.stages:
        fix = "For example: gates: {helps: treatment.accuracy - control.accuracy >= 2pp}"
        raise doc.error(("stages",), "A study needs either `gates` or `stages`.", fix)
    seen: dict[str, str] = {}
    for stage, gates in spec.stages.items():
        for name in gates:
            if seen.setdefault(name, stage) != stage:
                message = f"Stage `{seen[name]}` also has a gate `{name}`."
                raise doc.error(("stages", stage, name), message, "Rename one of them.")
    return tuple(
        Stage(name, build_gates(doc, ("stages", name), gates, arms))
        for name, gates in spec.stages.items()
    )


def build_gates(
    doc: Document,
    path: KeyPath,
    specs: Mapping[str, schema.GateSpec | schema.DiagnosticSpec],
    arms: Mapping[str, Arm],
) -> tuple[Gate, ...]:
    return tuple(_gate(doc, (*path, name), spec, arms) for name, spec in specs.items())


def _parsed(doc: Document, path: KeyPath, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except InputError as error:
        raise doc.error(path, error.message, error.fix) from None


def _metric(doc: Document, name: str, spec: schema.MetricSpec) -> Metric:
    path = ("metrics", name)
    if sum(each is not None for each in (spec.mean, spec.ratio, spec.value)) != 1:
        message = f"The metric `{name}` needs exactly one of `mean`, `ratio` and `value`."
        raise doc.error(path, message, "For example: {mean: correct}.")
    if spec.value and (extra := sorted(spec.model_fields_set - {"value", "unit"})):
        fix = "Set it on the metrics that the expression names."
        raise doc.error((*path, extra[0]), f"An expression takes no `{extra[0]}`.", fix)
    return Metric(
        name,
        mean=spec.mean,
        ratio=(spec.ratio[0], spec.ratio[1]) if spec.ratio else None,
        expression=_parsed(doc, path, parse_metric, spec.value) if spec.value else None,
        macro=tuple(spec.macro),
        where=where_of(spec.where),
        cluster=spec.cluster,
        seeds=spec.seeds,
        unit=spec.unit,
    )


def _gate(
    doc: Document,
    path: KeyPath,
    spec: schema.GateSpec | schema.DiagnosticSpec,
    arms: Mapping[str, Arm],
) -> Gate:
    name = str(path[-1])
    value = spec.value if isinstance(spec, schema.DiagnosticSpec) else None
    text = spec.require or value
    if text is None or (spec.require and value):
        raise doc.error(path, f"`{name}` needs either `value` or `require`.", "Give it one.")
    claim = _parsed(doc, (*path, "value" if value else "require"), parse_claim, text)
    if not claim.comparisons and isinstance(spec, schema.GateSpec):
        fix = "Add a threshold, such as `>= 2pp`, or move it to `diagnostics`."
        raise doc.error(path, f"`{name}` compares nothing.", fix)
    if not terms(claim):
        message = f"`{name}` reads no arm, so no result could change it."
        raise doc.error(path, message, "Compare an `arm.metric` with something.")
    if spec.at_least and not spec.each:
        fix = "Add `each` with the label to group by, or `seed`."
        raise doc.error((*path, "at_least"), "`at_least` counts the groups of `each`.", fix)
    if spec.confidence is not None and not Fraction(1, 2) < spec.confidence < 1:
        message = "`confidence` must lie between 50% and 100%."
        raise doc.error((*path, "confidence"), message, "95% is usual.")
    for term in terms(claim):
        _check_term(doc, path, term, arms)
    gate = Gate(
        name,
        claim,
        each=tuple(spec.each),
        at_least=spec.at_least,
        where=where_of(spec.where),
        confidence=spec.confidence,
        over=spec.over,
        at=doc.at(*path),
    )
    if len({arms[arm].seeds for arm in gate.arms if arms[arm].seeds[1:]}) > 1:
        fix = "Give them the same seeds. A yardstick may have a single one."
        raise doc.error(path, f"`{name}` compares arms that run at different seeds.", fix)
    return gate


def _check_term(doc: Document, path: KeyPath, term: Term, arms: Mapping[str, Arm]) -> None:
    if term.arm not in arms:
        raise doc.error(path, f"There is no arm `{term.arm}`.", choices(term.arm, arms, "arms"))
    arm = arms[term.arm]
    fixed = dict(arm.split(term.at)[0])
    for key, values in arm.sweep.items():
        if key in fixed and fixed[key] not in values:
            message = f"`{arm.name}` does not sweep {key}={fixed[key]!r}."
            raise doc.error(path, message, f"Its values are {list(values[:20])}.")
        if key not in fixed and not arm.select:
            fix = f"Name a point, as in {arm.name}({key}={values[0]}), or give the arm a `select`."
            raise doc.error(path, f"`{term}` does not say at which `{key}`.", fix)
