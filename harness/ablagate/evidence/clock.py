"""The one spelling of a time. Trials' and the ledger's times are compared as text."""

from datetime import UTC, datetime


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
