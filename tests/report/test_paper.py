"""What a report draws and tabulates, from real judgements and against plain arithmetic."""

import base64
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from scipy import stats

import ablagate
from ablagate.report import render, save_figures
from ablagate.report.build import build
from ablagate.report.model import PAGE
from ablagate.study.changes import Change

NASTY = r"_a$\frac{b$ <script> & 中"


@pytest.fixture
def judged(tmp_path):
    def judge(rows, **keys):
        study = tmp_path / "study.yaml"
        study.write_text(yaml.safe_dump({"study": "s", **keys}, sort_keys=False))
        return ablagate.judge(study, {name: [row[name] for row in rows] for name in rows[0]})

    return judge


def scalars(**arms):
    return [
        {"arm": arm, "seed": seed, "x": float(value)}
        for arm, values in arms.items()
        for seed, value in enumerate(values)
    ]


def noisy(mean, count=8):
    return np.random.default_rng(int(mean * 10)).normal(mean, 1, count)


@pytest.fixture
def curved(judged):
    rows = [
        {"arm": arm, "seed": seed, "step": step, "loss": 9 - step * rate + seed / 10}
        for arm, rate in ((NASTY, 0.02), ("b", 0.01))
        for seed in range(3)
        for step in range(0, 301, 10)
    ]
    gates = {NASTY: {"require": "a.loss < b.loss", "confidence": "none"}}
    return judged(rows, arms={"a": {"label": NASTY}, "b": {}}, table={"step": "step"}, gates=gates)


def test_gates_of_one_unit_share_an_axis_with_zero_on_it(judged):
    gates = {"small": "a.x - c.x >= 5", "large": "b.x - c.x >= 5", "ratio": "a.x / c.x > 1"}
    verdict = judged(scalars(a=noisy(19), b=noisy(37), c=noisy(10)), arms=[*"abc"], gates=gates)
    (section,) = (each for each in build(verdict, PAGE).sections if each.title == "Gates")
    small, large, ratio = section.blocks[0].plots
    assert small.scale == large.scale != ratio.scale
    assert [text for _, text in small.scale.ticks][:3] == ["0", "10", "20"]
    near, far = (
        p.axis.position(p.rows[0].estimate.value) - p.axis.position(0) for p in (small, large)
    )
    assert far / near == pytest.approx(verdict.gates[1].value / verdict.gates[0].value)
    assert re.search(r"0 +10 +20 .*difference in x", render(verdict, "text"))


def test_seeds_and_looks_are_those_of_a_paired_t_test(judged):
    a, b = noisy(1.6, 20), noisy(0.3, 20)
    gates = {"g": {"require": "a.x > b.x", "worthwhile": 1}}
    verdict = judged(scalars(a=a, b=b), arms=["a", "b"], gates=gates, seeds={"min": 3, "max": 20})
    (gate,), gaps = verdict.gates, (a - b)[: len(verdict.seeds)]
    assert gate.by_seed == pytest.approx(gaps)
    assert verdict.arms[1].by_seed == pytest.approx(b[: len(gaps)])
    assert [look.seeds for look in gate.looks] == [*range(3, len(gaps) + 1)]
    assert [look.value for look in gate.looks] == pytest.approx(
        [gaps[: look.seeds].mean() for look in gate.looks]
    )
    # By 3 seeds of 20, the looks have spent sqrt(3 / 20) of the risk.
    margin = stats.t.isf(0.05 * (3 / 20) ** 0.5, 2) * stats.sem(gaps[:3])
    assert (gate.looks[0].passes, gate.looks[0].misses) == pytest.approx((margin, 1 - margin), 2e-3)
    inside = [look.misses < look.value <= look.passes for look in gate.looks]
    assert inside == [True] * (len(inside) - 1) + [False]


def test_curves_have_the_mean_and_range_of_their_seeds(curved):
    first = curved.curves[0]
    assert first.steps == tuple(range(0, 301, 10))
    assert (first.low[-1], first.mean[-1], first.high[-1]) == pytest.approx((3, 3.1, 3.2))
    text = render(curved, "text")
    assert re.search(r"^9\.2 \|o", text, re.MULTILINE)
    assert re.search(r"^  3 \| +\.*o+$", text, re.MULTILINE)


def test_figures_hold_users_text_as_text_and_are_the_same_each_time(curved, tmp_path):
    files = save_figures(curved, tmp_path / "out")
    assert {path.name for path in files} == {
        f"{name}.{kind}"
        for name in ("gates", "seeds-loss", "curve-loss")
        for kind in ("svg", "pdf")
    }
    drawn = (tmp_path / "out/curve-loss.svg").read_bytes()
    assert NASTY in ElementTree.fromstring(drawn).itertext()
    assert (tmp_path / "out/curve-loss.pdf").read_bytes().startswith(b"%PDF")
    sources = re.findall(r'src="([^"]*)"', render(curved, "html"))
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    assert base64.b64decode(sources[-1].partition(",")[2]) == drawn


def test_the_items_that_flipped_most(judged):
    right = {"a": {"won": 3, "half": 2, "tied": 1}, "b": {"half": 1, "tied": 1, "lost": 3}}
    rows = [
        {"arm": arm, "seed": seed, "item": item, "ok": seed < right[arm].get(item, 0)}
        for arm in right
        for seed in range(3)
        for item in ("half", "lost", "tied", "won")
    ]
    verdict = judged(rows, arms=["a", "b"], gates={"g": "a.ok > b.ok"})
    (flips,) = verdict.flips
    assert flips.counts == (2, 1, 1)
    assert flips.items == (("item won", 1, 0), ("item half", 2 / 3, 1 / 3), ("item lost", 0, 1))
    assert "| item lost | 0.00% | 100.00% |" in render(verdict, "md")


@pytest.fixture
def ablated(judged):
    means = {"full": 50, "no_a": 40, "no_a_b": 49, "no_a_no_a_b": 30}
    rows = scalars(**{arm: mean + np.arange(3) * mean / 100 for arm, mean in means.items()})
    remove = {"a": {"a": 0}, "a b": {"b": 0}}
    ablate = {"max": "x", "worthwhile": 2, "remove": remove, "interactions": [["a", "a b"]]}
    return judged(rows, ablate=ablate, hypothesis=NASTY[:-1])


def test_latex_has_ticks_and_differences_from_the_full_model(ablated):
    text = render(ablated, "latex").replace(r"$\surd$", "Y").replace("$-$", "-")
    rows = [line[2:-3].split(" & ") for line in text.splitlines() if line.startswith("{}")]
    assert rows[0] == ["", "a", "a b", "x", r"$\Delta$ x"]
    assert [row[1:4] for row in rows[1:]] == [
        ["Y", "Y", "50.50"],
        ["", "Y", "40.40"],
        ["Y", "", "49.49"],
        ["", "", "30.30"],
    ]
    margin = stats.t.isf(0.05, 2) * stats.sem([10, 10.1, 10.2])
    assert rows[2][4] == f"-10.10 [{-10.1 - margin:.2f}, {-10.1 + margin:.2f}]"
    assert r"\label{tab:s}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(ablated, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{start}{render(ablated, 'latex')}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log


def test_a_difference_that_stopped_before_its_arms_says_so(judged):
    rows = scalars(a=noisy(30, 9), b=noisy(1, 9))
    rows = [row | {"y": (-1) ** row["seed"] * (row["arm"] == "a")} for row in rows]
    claims = {"soon": "a.x > b.x", "never": "a.y > b.y"}
    verdict = judged(rows, arms=["a", "b"], claims=claims, seeds={"min": 3, "max": 9})
    text = render(verdict, "latex")
    assert "Results are over 9 seeds" in text
    assert re.findall(r"(\w) of a is over (\d) seeds", text) == [("x", "3")]


def test_a_diff_is_saved_beside_the_figures(ablated, tmp_path):
    diff = "--- a/net.py\n+++ b/net.py\n@@ -1 +1 @@\n-relu\n+\\end{verbatim}\n"
    changes = {"full": Change("no_a", "idea", diff), "no_a": Change("no_a", "main")}
    verdict = replace(ablated, changes=changes)
    (saved,) = (path for path in save_figures(verdict, tmp_path) if path.suffix == ".diff")
    assert (saved.name, saved.read_text()) == ("code-full.diff", diff)
    assert "code-ARM.diff" in render(verdict, "latex")
    assert "verbatim" not in render(verdict, "latex")


def test_a_note_on_a_curve_is_given_once_for_all_arms(curved):
    assert "each of a.loss and b.loss is the last of 31 points, at step 300" in render(curved, "md")


def test_only_a_loss_is_said_to_hurt(judged):
    rows = scalars(full=[12, 12.1, 12.2], no_a=[10, 10.2, 10.1], no_b=[14, 14.2, 14.1])
    claims = {
        "small": {"require": "full.x - no_a.x >= 5", "worthwhile": 1},
        "harmful": {"require": "full.x > no_b.x", "worthwhile": 1},
    }
    text = render(judged(rows, arms=["full", "no_a", "no_b"], claims=claims), "md")
    assert "small closes: +2.0" in text
    assert "harmful is less than worthwhile, and seems to hurt: -2.0" in text


def test_a_target_that_was_never_reached_asks_for_longer_runs_and_not_for_seeds(judged):
    rows = [
        {"arm": arm, "seed": seed, "step": step, "loss": 2 - (arm == "b" and step > 6 + seed)}
        for arm in "ab"
        for seed in range(3)
        for step in range(1, 11)
    ]
    keys = {"table": {"step": "step"}, "metrics": {"steps": {"curve": "loss", "reach": "<= 1"}}}
    verdict = judged(rows, arms=["a", "b"], gates={"g": "a.steps - b.steps <= 9"}, **keys)
    opening = render(verdict, "md").partition("## ")[0]
    assert "half or more of the runs of a never reached the target" in opening
    assert "train longer" in opening and "power" not in opening
