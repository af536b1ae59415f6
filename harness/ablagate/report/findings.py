"""The words for what parity found."""

from ablagate.judging.findings import ParityResult


def worded_row(row: ParityResult) -> ParityResult:
    return row
