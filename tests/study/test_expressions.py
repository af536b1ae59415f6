from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ablagate.errors import InputError
from ablagate.study.language.expression import Binary, Call, Negate, Number, Term, directions
from ablagate.study.language.parser import parse_arm, parse_claim


def value(node):
    match node:
        case Number():
            return node.value
        case Negate():
            return -value(node.operand)
        case Call():
            return {"min": min, "max": max}[node.function](map(value, node.arguments))
        case Binary("+", left, right):
            return value(left) + value(right)
        case Binary("-", left, right):
            return value(left) - value(right)
        case Binary("*", left, right):
            return value(left) * value(right)


ARITHMETIC = st.recursive(
    st.integers(0, 9).map(str),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", " - ", "*"]), inner).map("".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        st.tuples(inner, inner).map("max({0[0]}, {0[1]})".format),
    ),
    max_leaves=8,
)


@given(ARITHMETIC)
def test_precedence_is_pythons_and_printing_keeps_it(text):
    claim = parse_claim(text)
    assert value(claim.sides[0]) == eval(text)
    assert parse_claim(str(claim)) == claim


TOKENS = ["a", ".", "x", "(", ")", ",", "=", "<", ">=", "-", "/", "5", "pp", "%", "1e999", "max"]
TOKENS += ["sum", "`", '"', "\\", " ", "a.x", "a(d=1).x", "é"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join))
def test_any_text_parses_and_prints_back_or_is_a_clear_error(text):
    try:
        claim = parse_claim(text)
    except InputError as error:
        assert error.fix
    else:
        assert parse_claim(str(claim)) == claim


def test_points_labels_and_quoted_columns():
    term, limit = parse_claim("count(max(k=off, `d-1`=1e-3).`top 1`) == 5pp").sides
    assert term == Term("max", "top 1", (("d-1", 0.001), ("k", "off")), "count")
    assert limit == Number(Fraction(1, 20), percent=True)
    assert parse_arm("static(depth=10)") == ("static", (("depth", 10),))


@pytest.mark.parametrize("text", ["(" * 100_000, "-" * 100_000, "a.x+" * 100_000 + "1"], ids=len)
def test_huge_expressions_are_refused(text):
    with pytest.raises(InputError, match="at most 200 values"):
        parse_claim(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.x - max(b.x, c.x) >= 1", [1, -1, -1]),
        ("a.x / b.x <= -2 * c.x", [-1, 1, -1]),
        ("1 < a.x - b.x < 2", [0, 0]),
        ("abs(a.x - b.x) < c.x", [0, 0, 1]),
    ],
)
def test_which_way_each_term_pushes(text, expected):
    assert list(directions(parse_claim(text)).values()) == expected
