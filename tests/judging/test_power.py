"""`power` against studies that are really drawn and judged."""

import io
import json

import numpy as np
import pytest
import yaml
from rich.console import Console
from scipy import stats

from ablagate.errors import InputError
from ablagate.evidence import store
from ablagate.importers.tables import as_table
from ablagate.importers.trials import as_results
from ablagate.report.commands.power import render_power
from ablagate.workflows.power import power
from benchmarks import sequential
from benchmarks.error_rates import Design, arms, error_rates
from tests.judging.bench import around, items, scalars, study

SURE = {"confidence": "95%"}


@pytest.fixture
def forecast(tmp_path):
    def forecast(gates, rows, seeds=3, **options):
        path = tmp_path / "study.yaml"
        document = {"study": "s", "arms": ["a", "b"], "seeds": list(range(seeds))}
        path.write_text(yaml.safe_dump({**document, "gates": gates}, sort_keys=False))
        return power(path, rows, **options)

    return forecast


def test_logged_values_have_the_power_of_a_t_test(forecast):
    gains = around(0, 8) / np.sqrt(8)
    rows = scalars("a", gains) + scalars("b", [0.0] * 8)
    report = forecast({"g": {"require": "a.x - b.x > 0", **SURE}}, rows, 5, effect=1.0)

    def exact(seeds):
        return stats.nct.sf(stats.t.ppf(0.95, seeds - 1), seeds - 1, np.sqrt(seeds))

    none, asked = report.scenarios[0], report.scenarios[-1]
    assert (none.advance, none.close) == pytest.approx((0.05, 0.05), abs=0.012)
    assert asked.advance == pytest.approx(exact(5), abs=0.025)
    assert [size.seeds for size in asked.needed] == [
        next(n for n in range(2, 30) if exact(n) > 0.8)
    ]


def test_an_estimate_at_its_threshold_is_a_coin_toss(forecast):
    rows = items("a", around(7)) + items("b", np.zeros(40))
    report = forecast({"g": {"require": "a.x - b.x >= 4", "confidence": "none"}}, rows, 1)
    chances = {each.effect: each.advance for each in report.scenarios[:3]}
    assert chances == pytest.approx({0: 0, 4: 0.5, 6: stats.norm.cdf(2)}, abs=0.02)
    assert report.detectable == pytest.approx(4 + stats.norm.ppf(0.8), abs=0.1)
    assert "one seed" in report.notes[0]


def test_forecast_matches_whole_simulated_studies(forecast):
    effect, halves = 0.36, np.arange(60) % 2
    gates = ["a.x - b.x > 0", {"require": "a.x > b.x", "each": "group"}]

    def draw(rng):
        return {name: x + effect * (name == "a") for name, x in arms(4, 60, 0)(rng).items()}

    truth = error_rates(Design("", draw, gates, halves), runs=200, seed=0)["pass"]
    pilot = arms(8, 600, 0)(np.random.default_rng(1))
    rows = [{**row, "group": row["item"] % 2} for arm in "ab" for row in items(arm, pilot[arm])]
    written = {"g": {"require": gates[0], **SURE}, "h": gates[1] | SURE}
    report = forecast(written, rows, 4, items=60, effect=effect)
    assert report.scenarios[-1].advance == pytest.approx(truth, abs=0.08)


def test_report_names_the_gate_in_the_way(forecast):
    rows = [
        r for arm in "ab" for r in items(arm, [around(0, seed=s + ord(arm)) + s for s in range(3)])
    ]
    gates = {
        "gain": {"require": "a.x - b.x >= 1", "over": "items"},
        "seeds": {"require": "b.x > 50", "each": "seed"},
    }
    report = forecast(gates, rows)
    console = Console(file=io.StringIO(), width=80)
    console.print(render_power(report))
    assert "least likely to pass is seeds" in console.file.getvalue()
    assert json.loads(json.dumps(report.to_json()))["detectable"] is None


def test_a_verdicts_evidence_serves_as_a_pilot(forecast, tmp_path):
    rows = scalars("a", [3, 5, 4]) + scalars("b", [1, 0, 2])
    evidence = as_results(study("a.x > b.x"), as_table(rows)).evidence
    for name, content in store.dump(evidence).items():
        (tmp_path / name).write_bytes(content)
    assert forecast({"g": "a.x > b.x"}, tmp_path) == forecast({"g": "a.x > b.x"}, rows)


def test_a_pilot_without_spread_is_refused(forecast):
    with pytest.raises(InputError, match="cannot show how results vary"):
        forecast({"g": "a.x > b.x"}, scalars("a", [1]) + scalars("b", [0]))


def test_a_range_is_forecast_as_it_is_judged(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text(json.dumps(sequential.study(1).document))
    report = power(path, scalars("a", around(0, 9) / 3) + scalars("b", [0.0] * 9))
    found = {each.name: (each.advance, each.close, each.seeds) for each in report.scenarios}
    # From 300,000 simulated studies of a paired t test at these levels.
    assert found["no effect"] == pytest.approx((0.042, 0.94, 8.9), rel=0.03, abs=0.01)
    assert found["worthwhile"] == pytest.approx((0.945, 0.038, 8.9), rel=0.03, abs=0.01)
