"""From a term or an expression to its estimate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError, spelled
from ablagate.judging.data.estimates import Estimate, Quantity
from ablagate.judging.data.frames import Column, Frames, View
from ablagate.judging.data.layouts import Layout
from ablagate.judging.data.readings import Reading, Scope, blocks_in, require_labels, rows_in
from ablagate.study.language.expression import (
    Binary,
    Call,
    Expression,
    Negate,
    Number,
    Point,
    Term,
    arm_at,
)
from ablagate.study.plan import TrialKey, Where
from ablagate.study.reads import base_terms, column_names, metric_of, written_out
from ablagate.study.words import first_few

Group = tuple[tuple[str, int], ...]
"""Labels with one code each. Under `seed` stands the seed itself."""


@dataclass(frozen=True)
class Target:
    """What a term reads once `select` has chosen: a point of the sweep, and labels within it."""

    view: View
    labels: Point = ()

    def __str__(self) -> str:
        return arm_at(self.view.arm, tuple(sorted(self.view.point + self.labels)))


class Reader:
    """Reads each metric once. A label that a target fixes overrides `where` and the group."""

    def __init__(self, frames: Frames):
        self.frames = frames
        self.study = frames.study
        self._readings: dict[object, Reading] = {}
        self._checked: set[object] = set()

    def estimate(self, term: Term, target: Target, where: Where, group: Group = ()) -> Quantity:
        metric = metric_of(self.study, term)
        quantity: Quantity
        if metric.expression:

            def inner(name: Term) -> Quantity:
                # An expression that is in percent is written over values that still are.
                both = metric.unit and metric_of(self.study, name).unit
                found = self.estimate(name, target, where, group)
                return estimates.scaled(found, 100) if both else found

            expression = written_out(metric.expression, term)
            quantity = evaluate(expression, inner, percent=100 if metric.unit else 1)
        else:
            _, scope = self.scope(term, target, where, group)
            key = (target.view, metric.name, term.total, scope)
            if key not in self._readings:
                self._readings[key] = Reading(self.frames, target.view, metric, term.total, scope)
            quantity = estimates.of_reading(self._readings[key])
        return estimates.scaled(quantity, Fraction(1, 100)) if metric.unit else quantity

    def scope(
        self, term: Term, target: Target, where: Where, group: Group = ()
    ) -> tuple[Column, Scope]:
        """The column that a mean or ratio reads first, and which of its rows and seeds."""
        metric = metric_of(self.study, term)
        column = self.frames.column(target.view, column_names(metric)[0])
        if column.series and metric.mean and term.name in self.study.metrics:
            column.series.refuse_mean(metric.name)
        fixed = {name: (value,) for name, value in target.labels}
        outer = {name: values for name, values in where.items() if name not in fixed}
        scope = Scope(across=frozenset(fixed))
        for each in (fixed, outer, metric.where):
            self._check(column, each, complete=each is not fixed)
            seeds = (seed for seed in each.get("seed", ()) if isinstance(seed, int))
            scope = scope.narrowed(self.frames.filter(each), seeds if "seed" in each else None)
        for name, code in group:
            if name == "seed" and name not in fixed:
                scope = scope.narrowed((), [code])
            elif name not in fixed:
                scope = scope.narrowed(((name, frozenset([code])),))
        if column.kind != "recorded" and (labels := sorted(fixed.keys() - {"seed"})):
            raise EvidenceError(
                f"`{column.name}` of {target.view} is a single value, so it has no `{labels[0]}`."
            )
        return column, scope

    def scopes(self, term: Term, target: Target, where: Where) -> Iterator[tuple[Column, Scope]]:
        """`scope` for each mean or ratio that `term` comes down to."""
        return (self.scope(base, target, where) for base in base_terms(self.study, term))

    def groups(
        self, term: Term, target: Target, where: Where, names: tuple[str, ...]
    ) -> set[tuple[int, ...]]:
        """The combinations of the labels `names` that `term` reads at any seed."""
        found: set[tuple[int, ...]] = set()
        for column, scope in self.scopes(term, target, where):
            for _, block, seeds in blocks_in(column, scope) if column.kind == "recorded" else ():
                key = target.view.at(seeds[0])
                rows = rows_in(self.frames, key, block.layout, scope.allowed)
                require_labels(key, block.layout, rows, names)
                found.update(block.layout.split(names, rows)[1])
        return found

    def _check(self, column: Column, where: Where, *, complete: bool) -> None:
        """Every value that `where` lists is there; if `complete`, no item's label is left empty."""
        mark = (column.view, column.kind, tuple(where.items()), complete)
        if not where or mark in self._checked:
            return
        seeds = self.study.arms[column.view.arm].seeds
        if seeds[1:] and (unknown := [s for s in where.get("seed", ()) if s not in seeds]):
            raise EvidenceError(f"{column.view} has no results for seed {first_few(unknown)}.")
        for block in column.blocks if column.kind == "recorded" else ():
            self._check_layout(column.view.at(block.seeds[0]), block.layout, where, complete)
        self._checked.add(mark)

    def _check_layout(self, key: TrialKey, layout: Layout, where: Where, complete: bool) -> None:
        allowed = self.frames.filter(where)
        require_labels(key, layout, np.arange(0), (name for name, _ in allowed))
        for name, _ in allowed:
            others = layout.rows(tuple(pair for pair in allowed if pair[0] != name))
            if complete and None not in where[name]:
                require_labels(key, layout, others, [name])
            label = self.frames.labels[name]
            present = np.bincount(layout.codes[name][others], minlength=label.empty + 2) > 0
            for value in where[name] if len(others) else ():
                if not present[label.code(value)]:
                    has = (label.value(code) for code in np.flatnonzero(present).tolist())
                    raise EvidenceError(
                        f"{key}: 0 of its {layout.size} items have {spelled({name: value})}; "
                        f"expected 1 or more. Its values of `{name}` are {first_few(has)}."
                    )
        if not len(layout.rows(allowed)):
            wanted = spelled({name: first_few(values) for name, values in where.items()})
            raise EvidenceError(
                f"{key}: 0 of its {layout.size} items have {wanted}; expected 1 or more."
            )


def evaluate(node: Expression, read: Callable[[Term], Quantity], percent: int = 1) -> Quantity:
    """`percent` is the value that `100%` has where it is added or compared."""

    def value(child: Expression) -> Quantity:
        return evaluate(child, read, percent)

    def factor(child: Expression) -> Quantity:
        return Estimate(child.value) if isinstance(child, Number) else value(child)

    try:
        match node:
            case Number(number, is_percent):
                return Estimate(number * percent if is_percent else number)
            case Term():
                return read(node)
            case Negate(operand):
                return estimates.scaled(value(operand), -1)
            case Binary("+", left, right):
                return estimates.add(value(left), value(right))
            case Binary("-", left, right):
                return estimates.add(value(left), estimates.scaled(value(right), -1))
            case Binary("*", left, right):
                return estimates.multiply(factor(left), factor(right))
            case Binary("/", left, right):
                return estimates.divide(value(left), factor(right))
            case Call("min" | "max" as name, arguments):
                return estimates.extreme(1 if name == "max" else -1, [*map(value, arguments)])
            case Call(name, (argument,)):
                functions = {"abs": estimates.absolute, "log": estimates.log, "exp": estimates.exp}
                return functions[name](value(argument))
    except ZeroDivisionError:
        raise EvidenceError(f"`{node}` divides by zero.") from None
    except estimates.NotPositive:
        raise EvidenceError(f"`{node}` takes the log of a value that is not positive.") from None
    except ArithmeticError:
        raise EvidenceError(f"`{node}` is too large to be a finite number.") from None
    raise AssertionError(f"{node!r} names no arm")
