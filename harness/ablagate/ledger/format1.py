"""Format 1 signed a study as it was written. This reads one as the plan that it stood for."""

from copy import copy
from dataclasses import replace

from ablagate.study.loading.build import build
from ablagate.study.loading.document import Document
from ablagate.study.plan import Study

_DEFAULTS = {"seeds": [0], "confidence": "none"}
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
    return replace(study, rules=dict.fromkeys(_RULES, 1), document=document.data)
