"""The narrowest line of YAML that admits all that failed in a group."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction

from ablagate.judging.parity.findings import Finding
from ablagate.study.checks import WAIVER_ALIASES
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Study

_DIFFERS = "intended difference"
_UNSEEN = "accepted unmeasured"
_TINY = Fraction(25, 1000)


def reason(check: str, finding: Finding, groups: Iterable[ParityGroup]) -> str | None:
    """Why the first of `groups` that admits `finding` does so."""
    causes = (*["duration"] * finding.by_length, *finding.causes)
    for group in groups:
        reasons = (*map(group.waive.get, causes), group.waiver(check, finding.aspect))
        if found := next(filter(None, reasons), None):
            return found
    return None


def waiver_name(check: str, finding: Finding) -> str:
    own = f"{check}.{finding.aspect}" if finding.aspect else check
    return "duration" if finding.by_length else finding.advised or own


def waiver_line(study: Study, group: ParityGroup, failures: Iterable[tuple[str, Finding]]) -> str:
    """It repeats the group's earlier entries, since it replaces their line.

    For a study that has no `parity` yet, it is the whole of that key.
    """
    needed: dict[str, list[Finding]] = {}
    for check, finding in sorted(failures, key=lambda failure: failure[1].by_length):
        needed.setdefault(waiver_name(check, finding), []).append(finding)
    gaps = {name: [one.gap for one in found] for name, found in needed.items()}
    shares = {
        name: Fraction(max(1, math.ceil(100 * max(filter(None, each), default=0))), 100)
        for name, each in gaps.items()
        if all(gap is not None and gap <= _TINY for gap in each)
    }
    whole = "parity" not in study.document
    if not whole and len(shares) < len(needed):
        shares = {}  # One line cannot replace two.
    entries = {
        name: _DIFFERS if any(one.status == "mismatch" for one in found) else _UNSEEN
        for name, found in needed.items()
        if name not in shares and ("." not in name or name.partition(".")[0] not in needed)
    }
    lines = []
    if shares:
        percents = {
            name: f"{float(one * 100):g}%" for name, one in {**group.tolerance, **shares}.items()
        }
        lines.append(_mapping("tolerance", percents))
    if entries:
        reasons = {**group.waive, **_with_aliases(study, entries)}
        lines.append(_mapping("waive", {name: _scalar(why) for name, why in reasons.items()}))
    return f"parity: {{{', '.join(lines)}}}" if whole else lines[0]


def _with_aliases(study: Study, entries: dict[str, str]) -> dict[str, str]:
    for alias in ("all", "architecture"):
        members = [
            [
                name
                for name in entries
                if name.partition(".")[0] == check and name != "modules.modes"
            ]
            for check in WAIVER_ALIASES[alias]
            if check in study.rules
        ]
        if all(members) and (alias != "all" or not any("." in name for name in entries)):
            reasons = [entries.pop(name) for names in members for name in names]
            entries = {alias: _DIFFERS if _DIFFERS in reasons else _UNSEEN, **entries}
    if "all" in entries:
        entries.pop("duration", None)
    return entries


def _mapping(key: str, entries: Mapping[str, str]) -> str:
    return f"{key}: {{{', '.join(f'{name}: {text}' for name, text in entries.items())}}}"


def _scalar(text: str) -> str:
    """Several plain words need no quotes. A JSON string is a YAML string too."""
    plain = re.fullmatch(r"[A-Za-z]+( [A-Za-z0-9]+)+", text)
    return text if plain else json.dumps(text, ensure_ascii=False)
