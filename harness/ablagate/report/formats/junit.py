"""The report as JUnit XML: a test case for the verdict, and one for each gate and check.

A miss or an undecided gate is a failure, and whatever voids the run is an error. So the file holds
neither exactly when the outcome is `advance`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ablagate.judging.verdict import Verdict
from ablagate.report.sections.caveats import caveats, remarks
from ablagate.report.sections.changes import sentences
from ablagate.report.sections.gates import account
from ablagate.report.sections.summary import brief, outcome_word, with_labels
from ablagate.report.words import listed, one_line, visible

Result = Literal["failure", "error", "skipped"]

_GATES: dict[str | None, Result] = {
    "miss": "failure",
    "inconclusive": "failure",
    "skipped": "skipped",
}
_VALIDITY: dict[str | None, Result] = {**_GATES, "miss": "error", "inconclusive": "error"}
_PARITY: dict[str, Result] = {
    "mismatch": "error",
    "unobserved": "error",
    "waived": "skipped",
    "absent": "skipped",
}
_OUTCOMES: dict[str, Result] = {"close": "failure", "inconclusive": "failure", "void": "error"}


class Case(NamedTuple):
    group: str
    name: str
    result: Result | None
    """None for a pass."""
    status: str
    message: str


def render(verdict: Verdict) -> str:
    return document(verdict.study, _cases(verdict))


def document(name: str, cases: Iterable[Case]) -> str:
    cases = list(cases)
    totals = {"name": visible(name), "tests": str(len(cases))}
    for total, result in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        totals[total] = str(sum(case.result == result for case in cases))
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", totals)
    for case in cases:
        element = SubElement(
            suite, "testcase", classname=visible(case.group), name=visible(case.name), time="0"
        )
        message = (
            "\n".join(map(visible, case.message.split("\n")))
            if case.group.endswith(".code")
            else visible(case.message)
        )
        if case.result:
            SubElement(element, case.result, type=case.status, message=message).text = message
        else:
            SubElement(element, "system-out").text = message
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root).decode("ascii")}\n'


def _cases(verdict: Verdict) -> Iterator[Case]:
    study, outcome = verdict.study, outcome_word(verdict)
    doubts = (*caveats(verdict), *remarks(verdict))
    message = " ".join((f"{with_labels(verdict)}.", brief(verdict), *doubts))
    yield Case(study, "verdict", _OUTCOMES.get(verdict.outcome), outcome, message)
    for sentence, diff in sentences(verdict):
        yield Case(f"{study}.code", sentence, None, "", diff)
    judged = [
        replace(gate, status="skipped") if verdict.outcome == "void" else gate
        for gate in verdict.gates
    ]
    for kind, gates, results in (
        ("gates", judged, _GATES),
        ("validity", verdict.validity, _VALIDITY),
    ):
        for gate in gates:
            result = results.get(gate.status)
            yield Case(f"{study}.{kind}", gate.name, result, gate.status or "", account(gate))
    for row in verdict.parity:
        reason = f"; waived because: {one_line(row.reason)}" if row.reason else ""
        name = f"{row.check} of {listed(row.arms)}"
        yield Case(
            f"{study}.parity", name, _PARITY.get(row.status), row.status, row.detail + reason
        )
