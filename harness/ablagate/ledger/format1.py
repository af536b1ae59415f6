"""Format 1 signed a study as it was written. This reads one as the plan that it stood for."""

from dataclasses import replace

from ablagate.study.loading.build import build
from ablagate.study.loading.document import Document
from ablagate.study.plan import Study

_RULES = (
    *("bounds", "config", "parameters", "trained", "init", "data", "updates", "optimizer"),
    *("modules", "flops", "backward", "precision", "items", "frozen"),
)


def read_format_1(document: Document) -> Study:
    """Raises InputError if it is no study."""
    return replace(build(document), rules=dict.fromkeys(_RULES, 1))
