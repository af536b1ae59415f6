"""`status`: where each mechanism of a ledger stands."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from ablagate._version import __version__
from ablagate.errors import InputError
from ablagate.report.commands.listing import Effect, MechanismStatus
from ablagate.runtime.job import CACHE

_WORTH_KEEPING = 50


def status(root: Path, grep: str | None = None) -> list[MechanismStatus]:
    """One row for each mechanism and value of its scope. It checks signatures, not evidence.

    `grep` is a regular expression, sought in names, hypotheses, states and signers in any case.
    """
    try:
        wanted = re.compile(grep or "", re.IGNORECASE).search
    except re.error as error:
        raise InputError(f"--grep is not a regular expression: {error}.") from None
    return [
        row
        for row in _rows(root)
        if any(
            wanted(text or "")
            for text in (
                row.mechanism,
                row.study,
                row.hypothesis,
                row.state,
                row.signer,
                *(each.gate for each in row.effects),
            )
        )
    ]


def _rows(root: Path) -> list[MechanismStatus]:
    """A large ledger's rows are kept for as long as the times of all its files are the same."""
    memo, stamps = root / CACHE / "status.json", [__version__, os.getcwd()]
    for place, _, files in os.walk(root / "ledger"):
        named = (f"{place}/{name}" for name in files if name.endswith((".json", "signers")))
        stamps += (f"{path} {os.lstat(path).st_ctime_ns}" for path in named)
    key = hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()
    with suppress(OSError, ValueError, KeyError, TypeError):
        return [
            MechanismStatus(**row | {"effects": tuple(Effect(**each) for each in row["effects"])})
            for row in json.loads(memo.read_bytes())[key]
        ]
    from ablagate.closure.listing import rows_of
    from ablagate.ledger.store import Ledger

    rows = [row for chain in Ledger(root).chains().values() for row in rows_of(chain)]
    if len(rows) > _WORTH_KEEPING:
        with suppress(OSError):  # a project without a cache, or one that is read-only
            memo.write_text(json.dumps({key: rows}, default=vars))
    return rows
