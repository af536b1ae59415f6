"""Each format, read back by a parser that is not ours."""

import json
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from ablagate.errors import InputError
from ablagate.judging.findings import ParityResult
from ablagate.report import FORMATS, render
from ablagate.report.formats.markdown import paragraphs
from ablagate.report.formats.terminal import print_verdict
from ablagate.report.model import Grid, Item, Items, Prose
from ablagate.study.changes import Change
from tests.report.samples import (
    advance,
    arm,
    close,
    each_gate,
    everything,
    flowed,
    gate,
    history,
    printed,
    void,
)

MARKUP = r"[red]<script>a|b`c`*d*_e_[f](g)&amp;$h$\i{j}%#~^"
CONTROLS = "a\x1b[2J\x00\r\n\x9b\u202e\ud800\uffffb"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("format", "to_html"), [("html", str), ("md", MARKDOWN.render)])
def test_markup_in_names_stays_text(format, to_html):
    harmless, hostile = (Page(to_html(render(everything(text), format))) for text in ("x", MARKUP))
    marker = render(everything("Qz"), format)
    assert hostile.tags == harmless.tags
    # The exception is the line of YAML, where the name is quoted.
    assert hostile.text.count(MARKUP) >= marker.count("Qz") - 1


@settings(max_examples=150)
@given(st.text(r"a1 \`*_[]()<>|~&#;:!.+-=", min_size=1, max_size=8).filter(str.strip))
def test_any_punctuation_survives_markdown(text):
    blocks = [Prose(text), Items((Item(text),)), Grid(("a", "b"), ((text, text),))]
    page = Page(MARKDOWN.render("\n\n".join(paragraphs(blocks))))
    assert " ".join(page.tags) == "p ul li table thead tr th th tbody tr td td"
    assert page.text.split() == f"{text} {text} a b {text} {text}".split()


def test_pipes_and_backticks_in_a_claim_stay_in_their_cell():
    require = "gated.`a|b` > 0"
    html = MARKDOWN.render(render(advance(gates=(gate(require=require),)), "md"))
    assert "<code>gated.`a|b` &gt; 0</code>" in html


def test_markup_stays_text_in_the_terminal():
    assert f"CLOSE  {MARKUP}" in printed(print_verdict, everything(MARKUP), width=200)


@pytest.mark.parametrize("format", FORMATS)
def test_control_characters_are_spelled_out(format):
    text = render(everything(CONTROLS), format)
    assert text.replace("\n", "").replace("\xa0", "").isprintable()
    assert "x1b" in text or "u001b" in text


def test_latex_holds_only_our_own_commands():
    text = render(everything(MARKUP), "latex")
    commands = re.compile(r"\\(?!text)[a-z]+")
    assert commands.findall(text) == commands.findall(
        render(everything("x" * len(MARKUP)), "latex")
    )
    assert r"\$h\$\textbackslash{}i\{j\}\%\#\textasciitilde{}\textasciicircum{}" in text


def test_latex_table_carries_values_outcome_and_caveats():
    arms = (arm("no_gate", "control", -0.25, "gain", percent=False),)
    text = render(close(arms=arms, seeds=(0,)), "latex")
    assert r"no\_gate (control) & $-$0.2500 [$-$0.2600, $-$0.2400] \\" in text
    assert re.search(r"caption\{.*Outcome: close\..*seed variance is unmeasured", text, re.DOTALL)


def test_html_fetches_and_runs_nothing():
    html = render(everything("\u4e2d"), "html")
    page = Page(html)
    assert html.isascii()
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "url(" not in html


@pytest.mark.parametrize(
    ("verdict", "failures", "errors"),
    [
        (advance(), 0, 0),
        (close(), 2, 0),
        (advance(outcome="inconclusive", gates=(gate(status="inconclusive"),)), 2, 0),
        (void(), 0, 3),
        (void(parity=(), problems=("a trial is missing",)), 0, 1),
        (everything(MARKUP + CONTROLS), 2, 0),
    ],
)
def test_junit_counts_misses_as_failures_and_voids_as_errors(verdict, failures, errors):
    suite = ElementTree.fromstring(render(verdict, "junit")).find("testsuite")
    assert int(suite.get("tests")) == len(suite)
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) == failures
    assert int(suite.get("errors")) == len(suite.findall("*/error")) == errors


def test_json_is_the_verdict():
    verdict = everything()
    assert json.loads(render(verdict, "json")) == json.loads(json.dumps(verdict.to_json()))


def test_manual_names_every_json_key():
    def keys(value):
        if is_dataclass(value):
            for field in fields(value):
                yield field.name
                yield from keys(getattr(value, field.name))
        elif isinstance(value, tuple):
            for each in value:
                yield from keys(each)

    manual = (Path(__file__).parents[2] / "docs/json.md").read_text("utf-8")
    verdict = replace(everything(), changes={"a": Change("b", "main")})
    assert all(f"`{field.name}`" in manual.partition("\n## ")[0] for field in fields(verdict))
    assert set(keys(verdict)) <= set(re.findall(r"`(\w+)`", manual))


def test_unknown_format_lists_the_known():
    with pytest.raises(InputError, match="text, json, md, html, junit, latex"):
        render(advance(), "pdf")


def test_only_the_terminal_names_the_folder():
    recorded = advance(path="/home/ada/ledger/starter/0002-verdict")
    assert render(recorded, "md") == render(advance(), "md")
    assert render(recorded, "html") == render(advance(), "html")
    assert recorded.path in printed(print_verdict, recorded)


def test_clean_small_study_fits_a_screen():
    assert len(render(advance(), "text").splitlines()) <= 30


@pytest.mark.parametrize("width", [50, 80])
def test_only_lines_to_paste_overrun_the_terminal(width):
    verdict = everything("\u4e2d\u6587 name")
    verdict = replace(verdict, arms=tuple(arm("a", "control", 0.5, f"m{n}") for n in range(6)))
    lines = printed(print_verdict, verdict, width=width).splitlines()
    overlong = [line for line in lines if cell_len(line) > width]
    assert all(line.startswith(("succeeds:", "  ablagate ")) for line in overlong)
    assert all(line == line.rstrip() for line in lines)
    assert "".join(lines).count("50.00% [49.00, 51.00]") == 6


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_terminal_without_unicode_gets_escapes_and_an_ascii_plot(encoding):
    text = printed(print_verdict, everything("\u4e2d"), encoding)
    assert r"CLOSE  \u4e2d" in text
    assert "--o--" in text


def test_colour_only_where_it_is_wanted():
    red = re.compile(r"\x1b\[[\d;]*31m")
    terminal = {"force_terminal": True, "color_system": "standard"}
    assert red.search(printed(print_verdict, close(), **terminal))
    assert not red.search(printed(print_verdict, close(), **terminal, _environ={"NO_COLOR": "1"}))
    assert "\x1b" not in printed(print_verdict, close())


@pytest.mark.parametrize(("format", "most"), [("text", 20_000), ("md", 150_000)])
def test_huge_study_stays_bounded_and_keeps_its_misses(format, most):
    gains = {f"f{n}": 0.02 for n in range(500)} | {"last": -0.02}
    trials = tuple(f"gated seed {n}" for n in range(10_000))
    verdict = close(
        gates=(*(gate(f"g{n}") for n in range(250)), each_gate(gains)),
        arms=tuple(arm(f"a(width={n})", "treatment", 0.5) for n in range(1000)),
        parity=tuple(ParityResult("data", (f"a{n}", "b"), "match", "equal") for n in range(1000)),
        provenance=history(trials=10_000, reused=trials, retried=trials),
    )
    text = flowed(render(verdict, format))
    assert len(text) < most
    assert "holds in 500 of 501 groups" in text
    assert text.count("last") == 2
    assert re.search(r"\d+ more groups not shown", text)


def test_stored_report_needs_neither_rich_nor_numpy():
    code = (
        "import sys, ablagate.report.formats.markdown, ablagate.report.commands.checks,"
        "ablagate.report.commands.listing;"
        "print(*{'rich', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
