"""Studies and tables for the judging tests, in a line each."""

import numpy as np

from ablagate.importers.tables import as_table
from ablagate.importers.trials import as_results
from ablagate.judging.decide import decide
from ablagate.report.wording import worded
from ablagate.study import from_document


def study(gates, arms=("a", "b"), **keys):
    """`gates` is one gate, short or long, or a mapping of them."""
    if isinstance(gates, str) or "require" in (gates or ()):
        gates = {"g": gates}
    keys.setdefault("confidence", "none")
    arms = arms if isinstance(arms, dict) else list(arms)
    return from_document(
        {"study": "s", "arms": arms, **({"gates": gates} if gates else {}), **keys}
    )


def judged(gates, rows, arms=None, **keys):
    arms = arms or sorted({row["arm"] for row in rows})
    results = as_results(study(gates, arms, **keys), as_table(rows))
    return worded(decide(results.study, results.evidence, source="table"))


def gate(require, rows, **keys):
    verdict = judged(require, rows, **keys)
    assert verdict.outcome != "void", why(verdict)
    return verdict.gates[0]


def why(verdict):
    """Everything that a void verdict says."""
    assert verdict.outcome == "void"
    assert all(each.status == "skipped" and each.value is None for each in verdict.gates)
    assert not (verdict.arms or verdict.diagnostics or verdict.selections)
    return " | ".join([*verdict.problems, *(row.detail for row in verdict.parity if row.voids)])


def items(arm, values, start=0, **labels):
    """Rows of `x`, from values by item or by seed and item."""
    return [
        {"arm": arm, "seed": seed, "item": start + item, "x": value, **labels}
        for seed, row in enumerate(np.atleast_2d(values).tolist())
        for item, value in enumerate(row)
    ]


def scalars(arm, values, **labels):
    return [{"arm": arm, "seed": seed, "x": value, **labels} for seed, value in enumerate(values)]


def right(count, total):
    return [1] * count + [0] * (total - count)


def around(mean, size=40, seed=0):
    """Values with exactly this mean, and a standard error of 1."""
    noise = np.random.default_rng(seed).normal(size=size)
    return mean + (noise - noise.mean()) / noise.std(ddof=1) * np.sqrt(size)
