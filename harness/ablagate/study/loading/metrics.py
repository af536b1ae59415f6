"""The `metrics` key."""

import graphlib
from collections.abc import Mapping

from ablagate.study.language.expression import Name, walk
from ablagate.study.language.parser import parse_metric
from ablagate.study.loading import schema
from ablagate.study.loading.curves import build_curve
from ablagate.study.loading.document import Document
from ablagate.study.loading.values import where_of
from ablagate.study.plan import Metric

MAX_DERIVED_SIZE = 200
"""Values in a derived metric, once the metrics that it names are written out."""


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


def _metric(doc: Document, name: str, spec: schema.MetricSpec) -> Metric:
    path = ("metrics", name)
    curve = build_curve(doc, path, spec)
    if sum(each is not None for each in (spec.mean, spec.ratio, spec.value, curve)) != 1:
        message = f"The metric `{name}` needs exactly one of `mean`, `ratio`, `value` and `curve`."
        raise doc.error(path, message, "For example: {mean: correct}.")
    if spec.value and (extra := sorted(spec.model_fields_set - {"value", "unit"})):
        fix = "Set it on the metrics that the expression names."
        raise doc.error((*path, extra[0]), f"An expression takes no `{extra[0]}`.", fix)
    return Metric(
        name,
        mean=spec.mean,
        ratio=(spec.ratio[0], spec.ratio[1]) if spec.ratio else None,
        expression=doc.parsed(path, parse_metric, spec.value) if spec.value else None,
        macro=tuple(spec.macro),
        where=where_of(spec.where),
        cluster=spec.cluster,
        seeds=spec.seeds,
        unit=spec.unit,
        curve=curve,
    )
