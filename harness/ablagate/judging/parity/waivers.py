"""The one line of YAML that waives all that failed in a group, and nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from ablagate.study.checks import WAIVER_ALIASES
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Study

_DIFFERS = "intended difference"
_UNSEEN = "accepted unmeasured"


def waiver_line(study: Study, group: ParityGroup, needed: Mapping[str, bool]) -> str:
    """`needed` maps each check, or `duration`, to whether it was measured.

    The line repeats the group's waivers, since it replaces their line. For a study that has no
    `parity` yet, it is the whole of that key.
    """
    entries = {name: _DIFFERS if needed[name] else _UNSEEN for name in needed}
    if "duration" in entries:
        entries["duration"] = entries.pop("duration")
    for alias in ("all", "architecture"):
        checks = [check for check in WAIVER_ALIASES[alias] if check in study.rules]
        if all(check in entries for check in checks):
            reasons = [entries.pop(check) for check in checks]
            entries = {alias: _DIFFERS if _DIFFERS in reasons else _UNSEEN, **entries}
    if "all" in entries:
        entries.pop("duration", None)
    pairs = (f"{name}: {_scalar(reason)}" for name, reason in {**group.waive, **entries}.items())
    line = f"waive: {{{', '.join(pairs)}}}"
    return line if "parity" in study.document else f"parity: {{{line}}}"


def _scalar(text: str) -> str:
    """Several plain words need no quotes. A JSON string is a YAML string too."""
    plain = re.fullmatch(r"[A-Za-z]+( [A-Za-z0-9]+)+", text)
    return text if plain else json.dumps(text, ensure_ascii=False)
