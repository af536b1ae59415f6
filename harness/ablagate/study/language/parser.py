"""Text to the syntax tree of `expression`. Nothing here is ever evaluated as Python.

    claim   = sum (comparison sum)*
    sum     = product (("+" | "-") product)*
    product = factor (("*" | "/") factor)*
    factor  = ("-" | "+") factor | number | "(" sum ")" | function "(" sum ("," sum)* ")"
            | ("sum" | "count") "(" term ")" | term
    term    = arm ["(" key "=" value ("," key "=" value)* ")"] "." name

In a derived metric a bare name stands in the place of a term.
"""

import json
import math
import re
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NoReturn, cast, get_args

from ablagate.errors import InputError
from ablagate.study.language.expression import (
    Binary,
    Call,
    Claim,
    Comparison,
    Expression,
    Function,
    Name,
    Negate,
    Number,
    Operator,
    Point,
    Scalar,
    Term,
)
from ablagate.study.loading.yamlfile import lookalike, plain_scalar

MAX_FACTORS = 200
MAX_NESTING = 32

_SPACE = re.compile(r"\s*")
_IDENTIFIER = r"[^\W\d]\w*"
_NAME = rf"{_IDENTIFIER}|`[^`]+`"
_NUMBER = r"([0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})([eE][-+]?[0-9]{1,3})?(\s*(?:pp|%))?"
_VALUE = r""""(?:[^"\\]|\\.)*"|'[^']*'|[^\s,()"']+"""
_FUNCTIONS = "min, max, abs, log, exp, sum and count"


@lru_cache(maxsize=1024)  # a ledger holds each claim several times
def parse_claim(text: str) -> Claim:
    """A comparison, a band or a bare value, over `arm.metric` terms. Raises InputError."""
    parser = _Parser(text)
    sides, comparisons = [parser.sum()], []
    while comparison := parser.take(r"<=|>=|==|<|>"):
        comparisons.append(cast(Comparison, comparison[0]))
        sides.append(parser.sum())
    parser.end("an operator or a comparison (<, <=, >, >=, ==)")
    if comparisons[1:] and [each[0] for each in comparisons] not in (["<", "<"], [">", ">"]):
        raise InputError(
            f"`{text}` is not a band.",
            fix="Write `low <= value <= high`, or give each comparison a gate of its own.",
        )
    return Claim(tuple(sides), tuple(comparisons))


@lru_cache(maxsize=1024)
def parse_metric(text: str) -> Expression:
    """An expression over the names of other metrics and columns. Raises InputError."""
    parser = _Parser(text, bare_names=True)
    expression = parser.sum()
    parser.end("an operator (a metric names columns and other metrics, never arms)")
    return expression


@lru_cache(maxsize=1024)
def parse_amount(text: str) -> Number:
    """`0.002` or `1pp`. Raises InputError."""
    parser = _Parser(text)
    if re.fullmatch(_NUMBER, text.strip()) and isinstance(number := parser.factor(), Number):
        return number
    raise InputError(f"`{text:.60}` is not an amount.", fix="Write one such as 0.002 or 1pp.")


def parse_arm(text: str) -> tuple[str, Point]:
    """`static` or `static(depth=10)`. Raises InputError."""
    parser = _Parser(text)
    name, point = parser.need(_IDENTIFIER, "an arm's name")[0], parser.point()
    parser.end("nothing more")
    return name, point


class _Parser:
    def __init__(self, text: str, bare_names: bool = False) -> None:
        self.text = text
        self.bare_names = bare_names
        self.position = 0
        self.factors = 0
        self.nesting = 0

    def skip_space(self) -> None:
        self.position = cast(re.Match[str], _SPACE.match(self.text, self.position)).end()

    def take(self, pattern: str) -> re.Match[str] | None:
        self.skip_space()
        match = re.compile(pattern).match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def need(self, pattern: str, expected: str) -> re.Match[str]:
        return self.take(pattern) or self.fail(expected)

    def end(self, expected: str) -> None:
        self.need(r"\Z", expected)

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.position :].strip()
        found = f"`{rest[:30]}`" if rest else "its end"
        fix = "An example: treatment.accuracy - control.accuracy >= 2pp"
        if odd := lookalike(rest[:2]):
            fix = odd
        elif re.match(r"(and|or)\b|&|\|", rest):
            fix = "Give each comparison a gate of its own. For `or`, use max() or `at_least`."
        elif self.bare_names:
            fix = "Write {mean: COLUMN}, {ratio: [A, B]} or an expression such as (a + b) / 2."
        raise InputError(f"In `{self.text[:200]}`: expected {expected}, found {found}.", fix=fix)

    def sum(self) -> Expression:
        node = self.product()
        while operator := self.take(r"[-+]"):
            node = Binary(cast(Operator, operator[0]), node, self.product())
        return node

    def product(self) -> Expression:
        node = self.factor()
        while operator := self.take(r"[*/]"):
            node = Binary(cast(Operator, operator[0]), node, self.factor())
        return node

    def factor(self) -> Expression:
        self.factors += 1
        self.nesting += 1
        if self.factors > MAX_FACTORS or self.nesting > MAX_NESTING:
            raise InputError(
                f"An expression may hold at most {MAX_FACTORS} values, nested {MAX_NESTING} deep.",
                fix="Name its parts under `metrics`, or use `each`.",
            )
        node = self.unlimited_factor()
        self.nesting -= 1
        return node

    def unlimited_factor(self) -> Expression:
        if sign := self.take(r"[-+]"):
            return Negate(self.factor()) if sign[0] == "-" else self.factor()
        if number := self.take(_NUMBER):
            digits, percent = number[1] + (number[2] or ""), (number[3] or "").strip()
            if not math.isfinite(float(digits)):
                raise InputError(f"{digits} is too large.", fix="Write a number below 1e308.")
            return Number(
                Fraction(digits) / (100 if percent else 1), bool(percent), digits + percent
            )
        if self.take(r"\("):
            node = self.sum()
            self.need(r"\)", "`)`")
            return node
        if call := self.take(rf"({_IDENTIFIER})\s*\((?!\s*(?:{_NAME})\s*=(?!=))"):
            return self.call(call[1])
        return Name(self.name("a number or a name")) if self.bare_names else self.term()

    def call(self, function: str) -> Expression:
        if function in ("sum", "count") and not self.bare_names:
            term = replace(self.term(), total=cast(Literal["sum", "count"], function))
            self.need(r"\)", f"`)`, since {function}() takes one arm.column")
            return term
        if function not in get_args(Function):
            raise InputError(
                f"In `{self.text[:200]}`: `{function}` is not a function here.",
                fix=f"A gate may call {_FUNCTIONS}; a metric all but the last two.",
            )
        arguments = [self.sum()]
        while function in ("min", "max") and self.take(","):
            arguments.append(self.sum())
        if function in ("min", "max") and len(arguments) < 2:
            self.fail(f"a second value for {function}() (for the worst group, use `each`)")
        self.need(r"\)", "`)`")
        return Call(cast(Function, function), tuple(arguments))

    def term(self) -> Term:
        arm = self.need(_IDENTIFIER, "a number or arm.metric")[0]
        at = self.point()
        self.need(r"\.", f"`.` and a metric after the arm `{arm}`")
        return Term(arm, self.name("a metric's name (in backticks if it is not one word)"), at)

    def name(self, expected: str) -> str:
        return self.need(_NAME, expected)[0].strip("`")

    def point(self) -> Point:
        pairs: dict[str, Scalar] = {}
        if self.take(r"\("):
            while not pairs or self.take(","):
                key = self.name("key=value")
                if key in pairs:
                    self.fail(f"`{key}` only once")
                self.need("=", "`=`")
                pairs[key] = self.scalar()
            self.need(r"\)", "`)`")
        return tuple(sorted(pairs.items(), key=lambda pair: pair[0]))

    def scalar(self) -> Scalar:
        text = self.need(_VALUE, "a value")[0]
        if text[0] == '"':
            try:
                return cast(str, json.loads(text))
            except ValueError:
                self.fail("text with valid escapes before this")
        value = text[1:-1] if text[0] == "'" else plain_scalar(text)
        if isinstance(value, float) and not math.isfinite(value):
            self.fail("a finite value before this")
        return value
