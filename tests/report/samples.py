"""Verdicts for the report's tests, written out so that each shows one situation."""

import io
from dataclasses import replace

from rich.console import Console

from ablagate.judging.findings import Difference, ParityResult
from ablagate.judging.provenance import Amendment, Attempt, Provenance, Relative, Reopening
from ablagate.judging.verdict import (
    ArmResult,
    GateResult,
    GroupResult,
    Selection,
    StageResult,
    Verdict,
)
from ablagate.study.checks import CHECKS

TIME = "2027-03-04T05:06:07.000Z"
PAIR = ("gated", "plain")
WAIVER = (
    "parity: {waive: {architecture: the extra block is the treatment, "
    "optimizer: Adam against SGD is the question}}"
)


def gate(name="margin", status="pass", value=0.081, low=0.062, high=0.1, **fields):
    usual = {
        "require": "gated.accuracy - plain.accuracy >= 5pp",
        "threshold": 0.05,
        "comparison": ">=",
        "percent": True,
        "covers": ("seeds", "items"),
    }
    return GateResult(name, status, value=value, low=low, high=high, **usual | fields)


def each_gate(values, name="every-family", **fields):
    groups = tuple(
        GroupResult(
            {"family": family}, "pass" if gain > 0 else "miss", gain, gain - 0.01, gain + 0.01
        )
        for family, gain in values.items()
    )
    worst = min(groups, key=lambda group: group.value)
    usual = {
        "status": worst.status,
        "require": "gated.accuracy > plain.accuracy",
        "threshold": 0.0,
        "comparison": ">",
    }
    return gate(
        name,
        value=worst.value,
        low=worst.low,
        high=worst.high,
        group=worst.group,
        groups=groups,
        **usual | fields,
    )


def arm(name, role, value, metric="accuracy", **fields):
    usual = {"percent": True, "seeds": 3}
    return ArmResult(name, role, metric, value, value - 0.01, value + 0.01, **usual | fields)


def history(**fields):
    usual = {"attempts": (Attempt(TIME, "advance"),), "trials": 9, "signer": "ada SHA256:abc"}
    return Provenance(TIME, TIME, **usual | fields)


def advance(**fields):
    verdict = Verdict(
        "starter",
        "starter",
        "advance",
        gates=(
            gate(),
            gate(
                "needs-gate",
                value=0.3,
                low=0.25,
                high=0.35,
                threshold=0.03,
                require="gated.accuracy - opened.accuracy >= 3pp",
            ),
        ),
        parity=tuple(ParityResult(check, PAIR, "match", "equal") for check in CHECKS),
        hypothesis="A learned gate helps.",
        arms=(
            arm("gated", "treatment", 0.912),
            arm("plain", "control", 0.831),
            arm("opened", "treatment", 0.612),
        ),
        seeds=(0, 1, 2),
        provenance=history(),
    )
    return replace(verdict, **fields)


def close(**fields):
    missed = gate(status="miss", value=0.00163, low=-0.0077, high=0.011)
    return replace(advance(outcome="close", gates=(missed,)), **fields)


def void(**fields):
    rows = (
        ParityResult("parameters", PAIR, "mismatch", "1,200 against 900", waiver=WAIVER),
        ParityResult(
            "optimizer", PAIR, "mismatch", "update 251: lr 0.001 against 0.003", waiver=WAIVER
        ),
        ParityResult("data", PAIR, "match", "equal"),
    )
    gates = (gate(status="skipped", value=None, low=None, high=None),)
    return replace(advance(outcome="void", gates=gates, parity=rows, arms=()), **fields)


def everything(text="x"):
    """A close that uses every part of the report, with `text` in every field that a user writes."""
    cohorts = tuple(GroupResult({text: text, "depth": depth}, None, 0.5) for depth in (5, 7))
    relative = Relative(text, "close", 2, text)
    return Verdict(
        text,
        f"m{text}",
        "close",
        blocked_at=text,
        gates=(
            each_gate({text: -0.02, "other": 0.03}, name=text, stage=text, notes=(text,)),
            gate(f"later{text}", "skipped", None, None, None, stage="later"),
        ),
        parity=(
            ParityResult("flops", (text, "b"), "waived", text, reason=text, coverage=text),
            ParityResult("data", (text, "b"), "match", text),
        ),
        differences=(Difference((text, "b"), {text: {text: text}}, (text,)),),
        hypothesis=text,
        stages=(StageResult(text, "miss"), StageResult("later", "skipped")),
        validity=(gate(text),),
        diagnostics=(gate(text, None, require="gated.accuracy", threshold=None, comparison=None),),
        arms=(
            arm(text, "treatment", 0.5, text, cohorts=cohorts, where={text: (text,)}),
            arm("b", "reference", 0.4, text),
        ),
        selections=(Selection(text, {text: text}, text, 0.5, 4),),
        seeds=(0,),
        method=text,
        provenance=history(
            signer=text,
            attempts=(Attempt(TIME, "abandoned"), Attempt(TIME, "close", (text,))),
            amendments=(Amendment(TIME, text, (text,), True),),
            reopenings=(Reopening(TIME, text),),
            lineage=(relative,),
            twins=(relative,),
            siblings=(relative,),
            scope={text: text},
            code={text: "0"},
            environment={text: text},
            reused=(text,),
            predating=1,
            retried=(text,),
            added_later=(text,),
        ),
    )


def printed(function, subject, encoding="utf-8", **options):
    """What `function(subject, console)` writes to a stream that refuses what it cannot encode."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    function(subject, Console(file=stream, **{"width": 80, "_environ": {}} | options))
    stream.flush()
    return stream.buffer.getvalue().decode(encoding)


def flowed(text):
    """Without the line breaks of wrapping."""
    return " ".join(text.split())
