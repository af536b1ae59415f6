"""The first lines of a report: the outcome, why, and what may be done next."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator

from ablagate.judging.verdict import ClaimResult, Verdict
from ablagate.report.claims import ablated_arm, unit_of
from ablagate.report.curves import mostly_unreached
from ablagate.report.model import Block, Item, Items, Paste, Prose, at_most
from ablagate.report.sections.gates import account
from ablagate.report.wording import CHECKPOINTS_ONLY
from ablagate.report.words import counted, grouped, labelled, listed
from ablagate.study.checks import CHECKS

_REASONS = 5
_VERBS = {
    "advance": "advanced",
    "close": "closed",
    "miss": "missed",
    "inconclusive": "could not be decided",
    "pass": "passed",
    "skipped": "never ran",
}
_PLAIN_YAML = re.compile(r"(?!(?:true|false|null)\Z)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)


def outcome_word(verdict: Verdict) -> str:
    """Neither a preflight nor a regression may read as the outcome whose exit code it shares."""
    if verdict.source == "preflight" and verdict.outcome != "void":
        return "parity holds" if verdict.parity else "nothing compared"
    if verdict.source == "pilot" and verdict.outcome != "void":
        return "pilot"
    return "regressed" if verdict.regressed else verdict.outcome


def labels(verdict: Verdict) -> list[str]:
    """What nobody who reads only the headline should miss."""
    history = verdict.provenance
    attempts = len(history.attempts) if history else 0
    pilots = len(history.pilots) if history else 0
    applies = {
        "preflight": verdict.source == "preflight",
        "pilot": verdict.source == "pilot" and verdict.outcome == "void",
        "judged from a table": verdict.source == "table",
        "decided by estimate": any(
            g.by_chance and g.decided_by == "estimate" for g in verdict.gates
        ),
        CHECKPOINTS_ONLY: any(CHECKPOINTS_ONLY in gate.notes for gate in verdict.gates),
        f"{listed(verdict.trained_once, 3)} trained once": verdict.trained_once,
        "unmatched": verdict.unmatched and verdict.source == "run",
        "amended": history and history.amendments,
        "reopened": history and history.reopenings,
        f"after {counted(pilots, 'pilot')}": pilots,
        "tried before": history and history.twins,
        f"attempt {attempts}": attempts > 1,
    }
    return [label for label, shown in applies.items() if shown]


def with_labels(verdict: Verdict) -> str:
    return ", ".join((outcome_word(verdict), *labels(verdict)))


def headline(verdict: Verdict) -> str:
    """Why, in a sentence or two that need nothing after them."""
    if verdict.outcome == "void":
        causes = "; ".join(_causes_of_void(verdict))
        return f"This says nothing about the mechanism{causes and ': '}{causes}."
    if verdict.source == "preflight":
        if not verdict.parity:
            return "No two arms had a trial to compare yet. The run will measure parity."
        return "No mismatch in the first few updates. The run will measure the rest."
    if verdict.source == "pilot":
        return f"On {counted(len(verdict.seeds), 'seed')} of its own. Nothing is decided or closed."
    return " ".join(
        filter(None, (_gate_count(verdict), _stage_count(verdict), _seed_count(verdict)))
    )


def reasons(verdict: Verdict) -> list[str]:
    """A sentence for each thing that decided the outcome, or that an advance barely rests on."""
    if verdict.outcome == "void":
        failed = [check for check in verdict.validity if check.status in ("miss", "inconclusive")]
        return [*verdict.problems, *map(account, failed)]
    if verdict.source == "pilot":
        return []
    if verdict.claims:
        return [_claim(verdict, claim) for claim in verdict.claims]
    if verdict.outcome == "advance":
        return [account(gate) for gate in verdict.gates if gate.within_noise]
    deciding = "miss" if verdict.outcome == "close" else "inconclusive"
    return [account(gate) for gate in verdict.gates if gate.status == deciding]


def why(verdict: Verdict) -> Iterator[Prose | Items]:
    yield Prose(headline(verdict))
    if items := [*map(Item, reasons(verdict))]:
        yield Items(at_most(max(_REASONS, len(verdict.claims)), items, "reason"))
    if verdict.source == "table":
        yield Prose("These results were neither pre-registered nor parity-checked.")
    yield from map(Prose, verdict.notes)
    if verdict.regressed:
        yield Prose("The mechanism had advanced on earlier code. This miss locks nothing.")


def brief(verdict: Verdict) -> str:
    """`why` as one paragraph."""
    parts = (block.items if isinstance(block, Items) else (block,) for block in why(verdict))
    return " ".join(each.text for part in parts for each in part)


def next_steps(verdict: Verdict, study: str, folder: str) -> Iterator[Block]:
    """`study` and `folder` stand for the study's file and the verdict's folder in commands."""

    def command(name: str, options: str = "") -> Paste:
        return Paste(f"ablagate {name} {shlex.quote(study)} {options}".rstrip())

    history = verdict.provenance
    amend = command("register", "--amend --because TEXT")
    pilot = "TABLE" if verdict.source == "table" else shlex.quote(folder)
    power = command("power", f"--pilot {pilot}")
    undecided = [gate for gate in verdict.gates if gate.status == "inconclusive"]
    if verdict.outcome == "void":
        yield from _after_void(verdict, amend)
    elif verdict.source == "preflight":
        yield from (
            Prose("Nothing was recorded. To register the study and run it:"),
            command("run"),
        )
    elif verdict.source == "pilot":
        todo = "Write its gates, then run" if verdict.gates[0].status is None else "To run"
        yield from (Prose(f"The ledger notes that it ran. {todo} the study:"), command("run"))
    elif verdict.outcome == "inconclusive" and any(mostly_unreached(g.facts) for g in undecided):
        yield Prose("Nothing is closed. More seeds may not do: train longer, or ease the target.")
        yield from [amend] * (verdict.source == "run")
    elif verdict.source == "table" and verdict.outcome == "inconclusive":
        yield from (Prose("Nothing was recorded. To see how many seeds and items it takes:"), power)
    elif verdict.source == "table":
        yield Prose("Nothing was recorded or closed. For a signed verdict, run the arms:")
        yield command("run")
    elif verdict.regressed:
        yield from (Prose("Fix the code, then run it again:"), command("run"))
    elif verdict.outcome == "close":
        name = verdict.mechanism
        in_yaml = name if _PLAIN_YAML.fullmatch(name) else json.dumps(name, ensure_ascii=False)
        scope = f" for {labelled(history.scope)}" if history and history.scope else ""
        closed = [claim.name for claim in verdict.claims if claim.outcome == "close"]
        what = f"Only {listed(closed)}" if closed else "The mechanism"
        yield Prose(
            f"{what} {'are' if closed[1:] else 'is'} closed{scope}. New code, or another model or "
            "data set, may go on with:"
        )
        yield Paste("mechanism: NEW-NAME", at_margin=True)
        yield Paste(f"succeeds: {{mechanism: {in_yaml}, because: TEXT}}", at_margin=True)
        yield Prose("If a bug decided this verdict:")
        yield Paste(f"ablagate reopen {shlex.quote(name)} --because TEXT")
    elif verdict.outcome == "inconclusive":
        yield from (Prose("Nothing is closed. See what size would decide it:"), power)
        yield Prose("More seeds now are an amendment, which `check` must be told to accept:")
        yield amend
        if any(g.low is not None and not (g.worthwhile or g.band) for g in undecided):
            yield Prose("Without `worthwhile`, an effect at a gate's threshold is never decided.")
    elif history and (
        any(amendment.moves_goalposts for amendment in history.amendments)
        or any(twin.state != "advance" for twin in history.twins)
    ):
        yield Prose("These are not the terms first registered, so CI accepts it only with:")
        yield command("check", f"--accept {shlex.quote(study)}")
    else:
        merged = ", once the change is merged or applied" * bool(verdict.changes)
        yield Prose(f"Commit ledger/, and assert the verdict in CI{merged}:")
        yield command("check")


def _after_void(verdict: Verdict, amend: Paste) -> Iterator[Block]:
    again = "judge" if verdict.source == "table" else "run"
    yield Prose(f"Fix the cause and {again} it again.")
    waivable = (row for row in verdict.parity if row.voids and row.waiver)
    for rows in grouped(waivable, lambda row: row.waiver):
        line = rows[0].waiver or ""
        whole = line.startswith("parity:")
        group = listed(arm for row in rows for arm in row.arms)
        how = (
            "add this to the study"
            if whole
            else f"make this the {line.partition(':')[0]} line for {group}"
        )
        yield Prose(f"Or, if that is intended, {how}, with your reasons:")
        yield Paste(line, at_margin=whole)
    if verdict.source == "run":
        yield from (Prose("Trials have started, so a change to the study needs:"), amend)


def _causes_of_void(verdict: Verdict) -> Iterator[str]:
    if checks := [row.check for row in verdict.parity if row.status == "mismatch"]:
        yield f"parity failed on {listed(checks, len(CHECKS))}"
    if checks := [row.check for row in verdict.parity if row.status == "unobserved"]:
        yield f"{listed(checks, len(CHECKS))} could not be observed"
    if failed := sum(check.status in ("miss", "inconclusive") for check in verdict.validity):
        yield f"{counted(failed, 'validity check')} did not hold"
    if verdict.problems:
        yield "the evidence cannot be judged"


def _claim(verdict: Verdict, claim: ClaimResult) -> str:
    gates = [gate for gate in verdict.gates if gate.claim == claim.name]
    words = {"advance": "advances", "close": "closes", "inconclusive": "is undecided"}
    gate, *others = gates
    if others or not gate.worthwhile or gate.value is None:
        return f"{claim.name} {words[claim.outcome]}."
    if ablated_arm(gate):
        best = gate.high if gate.comparison == ">" else gate.low and -gate.low
        hurts = ", and seems to hurt" * (best is not None and best < 0)
        words |= {"advance": "matters", "close": f"is less than worthwhile{hurts}"}
    value = unit_of(gate).bounded(gate.value, gate.low, gate.high)
    return f"{claim.name} {words[claim.outcome]}: {value}, at {counted(claim.seeds, 'seed')}."


def _gate_count(verdict: Verdict) -> str:
    """Or of claims, where there are any."""
    noun = "claim" if verdict.claims else "gate"
    found = Counter[str | None](claim.outcome for claim in verdict.claims)
    found = found or Counter(gate.status for gate in verdict.gates)
    counts = {verb: found[status] for status, verb in _VERBS.items() if found[status]}
    if len(counts) == 1:
        few = {1: f"The only {noun}", 2: f"Both {noun}s"}
        return f"{few.get(found.total(), f'All {found.total():,} {noun}s')} {next(iter(counts))}."
    tallies = (f"{count:,} {verb}" for verb, count in counts.items())
    return f"Of {counted(found.total(), noun)}, {listed(tallies)}."


def _stage_count(verdict: Verdict) -> str:
    passed = [stage.name for stage in verdict.stages if stage.status == "pass"]
    stages = f"{'stage' if len(passed) == 1 else 'stages'} {listed(passed)}"
    if verdict.blocked_at is None:
        return f"It passed {stages}." if passed else ""
    after = f", after passing {stages}" if passed else ""
    return f"It is blocked at stage {verdict.blocked_at}{after}."


def _seed_count(verdict: Verdict) -> str:
    if verdict.seed_range is None:
        return ""
    return f"It took {len(verdict.seeds):,} of at most {counted(verdict.seed_range[1], 'seed')}."
