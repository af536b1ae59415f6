"""Format 1 signed a study as it was written. This reads one as the plan that it stood for."""

from copy import copy
from dataclasses import replace

from ablagate.study.loading.build import build
from ablagate.study.loading.document import Document
from ablagate.study.plan import Study
from ablagate.study.results import POSITION, Results

_DEFAULTS = {"seeds": [0], "confidence": "none", "flags": {"booleans": "bare"}}
_RULES = (
    *("bounds", "config", "parameters", "trained", "init", "data", "updates", "optimizer"),
    *("modules", "flops", "backward", "precision", "items", "frozen"),
)


def read_format_1(document: Document) -> Study:
    """Raises InputError if it is no study."""
    then = copy(document.data)  # of its own type, which knows its lines
    assert isinstance(then, dict)
    then.update({key: value for key, value in _DEFAULTS.items() if then.get(key) is None})
    study = build(replace(document, data=then))
    arms = {name: replace(arm, results=_results(arm.results)) for name, arm in study.arms.items()}
    return replace(study, arms=arms, rules=dict.fromkeys(_RULES, 1), document=document.data)


def _results(results: Results | None) -> Results | None:
    """Rows without an `item` were numbered, and of printed values the last stood."""
    if results is None or results.row or results.item or results.step or results.format:
        return results
    return replace(results, row="last") if results.stdout else replace(results, item=POSITION)
