"""`match`: a few preflights find the size at which an arm has another's parameters or FLOPs."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from ablagate.errors import InputError, TrialCrashed
from ablagate.execute.runner import Event, Runner
from ablagate.study.controls import match_tolerance, sizes, with_config
from ablagate.study.language.expression import Claim, Term
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import Arm, Gate, Match, Stage, Study, TrialKey

MAX_PROBES = 12
MAX_FAILURES = 12
"""Besides those: values at which the script fails, such as a width that its heads do not divide."""


def with_sizes(
    study: Study, runner: Callable[[Study], Runner], notify: Callable[[Event], None]
) -> Study:
    """`study`, with each `match` found. Raises InputError if no value fits."""
    arms = dict(study.arms)
    for arm in study.arms.values():
        if arm.match:
            notify(
                Event(
                    "waiting",
                    None,
                    f"for the {arm.match.by} at which {arm.name} matches {arm.match.target}",
                )
            )
            arms[arm.name] = replace(arm, match=_found(study, arm, arm.match, runner))
    return replace(study, arms=arms)


def _found(study: Study, arm: Arm, match: Match, runner: Callable[[Study], Runner]) -> Match:
    wanted = _probe(study, match.target, {}, match, runner)
    values, crashes = sizes(match), []

    def amount_at(value: float) -> int | None:
        try:
            return _probe(study, arm.name, {match.by: value}, match, runner)
        except TrialCrashed as crash:
            crashes.append(crash)
            return None

    amounts = search(values, amount_at, wanted)
    if not amounts:
        raise crashes[0]
    # A tie goes to the control: more for this arm if it is one, and else less.
    side = -1 if arm.role == "control" else 1
    best = min(amounts, key=lambda value: (abs(amounts[value] - wanted), side * amounts[value]))
    gap = Fraction(abs(amounts[best] - wanted), min(amounts[best], wanted))
    if gap > (tolerance := match_tolerance(study, arm.name, match)):
        failed = f" The script failed at {len(crashes)} of the values tried." * bool(crashes)
        raise InputError(
            f"No `{match.by}` gives `{arm.name}` the {wanted:,} {match.quantity} of "
            f"`{match.target}` to {float(tolerance * 100):g}%. The nearest is {best}, with "
            f"{amounts[best]:,}: {float(gap):.1%} apart.{failed}",
            at=arm.at,
            fix="Widen `within`, lower `multiple`, or allow it with "
            f"parity: {{tolerance: {{{match.quantity}: {math.ceil(gap * 100)}%}}}}.",
        )
    return replace(match, found=(best, amounts[best], len(amounts) + len(crashes)))


def search(
    values: list[float], amount_at: Callable[[float], int | None], wanted: int
) -> dict[float, int]:
    """The amounts at the values that were probed, which close in on `wanted` from both sides.

    The amount is taken to move one way with the value, and between two probes as a power of it.
    """
    amounts: dict[float, int] = {}
    left, failures = list(values), 0
    while left and len(amounts) < MAX_PROBES - 1 and failures <= MAX_FAILURES:
        aim = math.sqrt(left[0] * left[-1])
        if len(latest := list(amounts)[-2:]) == 2:
            (x, y), (u, v) = ((math.log(each), math.log(amounts[each])) for each in latest)
            if y != v:
                line = math.exp(min(x + (math.log(wanted) - y) * (u - x) / (v - y), 700))
                passed = any(left[-1] < each < line or line < each < left[0] for each in amounts)
                aim = aim if passed else line
        elif latest:
            aim = max(latest[0] / 2, left[0]) if latest[0] > left[0] else latest[0] * 2
        value = min(left, key=lambda each: abs(each - aim))
        left.remove(value)
        if (amount := amount_at(value)) is None:
            failures += 1
            continue
        amounts[value] = amount
        if amount == wanted:
            break
        if len(set(amounts.values())) > 1:
            rising = 1 if amounts[max(amounts)] > amounts[min(amounts)] else -1
            for probed, found in amounts.items():
                left = [each for each in left if (each - probed) * (wanted - found) * rising > 0]
    return amounts


def _probe(
    study: Study,
    name: str,
    config: dict[str, float],
    match: Match,
    runner: Callable[[Study], Runner],
) -> int:
    grid = study.tune.grid if study.tune else {}
    probe = with_config(study, {name: {key: values[0] for key, values in grid.items()} | config})
    arm = replace(probe.arms[name], seeds=probe.arms[name].seeds[:1])
    probe, key = (
        replace(probe, arms={**probe.arms, name: arm}),
        TrialKey(name, arm.points[0], arm.seeds[0]),
    )
    gate = Gate(name, Claim((Term(name, "parameters", key.point),), ()))
    probe = replace(
        probe, stages=(Stage(None, (gate,)),), parity=(ParityGroup((name,)),), tune=None
    )
    started = runner(probe)
    started.run(probe.prerequisites(key).values())
    seen = started.preflight() or started.run([key])  # the first leaves out what the cache holds
    observation = seen[key].observation
    process = observation.processes[0] if observation and observation.processes else None
    amount = 0
    if process and match.quantity not in process.unseen:
        _, traced, work, _ = process.work.spans[-1] if process.work.spans else (0, 1, 0, 0)
        amount = process.weights.total if match.quantity == "parameters" else work // traced
    if not amount:
        message = f"The {match.quantity} of `{name}` could not be measured in a preflight."
        raise InputError(
            message, at=study.arms[name].at, fix="Set its size by hand, without `match`."
        )
    return amount
