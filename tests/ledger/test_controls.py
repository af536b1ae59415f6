"""`match` and `tune`, on real training and against closed forms."""

import pytest

import ablagate
from ablagate import InputError
from ablagate.workflows.diagnose import diagnose
from ablagate.workflows.export import export
from ablagate.workflows.matching import search
from ablagate.workflows.replay import replay
from tests.lab import started

NET = """
import torch
from torch import nn

def trial(t):
    c = t.config
    assert c["width"] % c.get("heads", 1) == 0
    x = torch.randn(384, 4, generator=torch.Generator().manual_seed(0))
    y = (x[:, :1] * x[:, 1:2]).tanh()
    sizes = [4, *[c["width"]] * c["depth"]]
    layers = [part for pair in zip(sizes, sizes[1:]) for part in (nn.Linear(*pair), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Linear(c["width"], 1))
    optimizer = torch.optim.SGD(model.parameters(), c["lr"], weight_decay=c.get("decay", 0))
    for _ in range(30):
        optimizer.zero_grad()
        (c.get("scale", 1) * nn.functional.mse_loss(model(x[:128]), y[:128])).backward()
        optimizer.step()
    with torch.no_grad():
        t.log(val=(model(x[128:256]) - y[128:256]).pow(2).mean())
        t.log(loss=(model(x[256:]) - y[256:]).pow(2).mean())
"""
BOWL = """
import math, random

def trial(t):
    c = t.config
    off = math.log10(c["lr"] / c["best"]) ** 2 + c.get("harm", 0)
    t.log(loss=math.nan if c["lr"] > 5 else off + random.Random(f"{t.seed} {c}").gauss(0, 0.001))
"""
GRID = {"grid": {"lr": [1e-3, 1e-2, 1e-1, 1, 10]}, "min": "loss"}


@pytest.fixture
def bowl(lab):
    lab.write("bowl.py", BOWL)

    def write(best=0.1, more=(), **keys):
        arms = {"new": {"config": {"best": best}}, "old": {"config": {"best": 0.01, "harm": 1}}}
        usual = {"tune": GRID, "seeds": list(range(10)), "gates": {"g": "new.loss < old.loss"}}
        return lab.study(run="bowl:trial", arms=arms | dict(more), **usual | keys)

    return write


@pytest.fixture
def net(lab):
    lab.write("net.py", NET)
    usual = {"parity": None, "seeds": [0, 1], "gates": {"g": "new.loss < old.loss"}}
    return lambda new, old, **keys: lab.study(
        run="net:trial", arms={"new": new, "old": old | {"role": "control"}}, **usual | keys
    )


def test_five_rates_and_ten_seeds_cost_thirty_runs(bowl):
    verdict, keys = started(bowl())
    assert (verdict.outcome, len(keys)) == ("advance", 30)
    assert [each.chosen for each in verdict.selections] == [{"lr": 0.1}, {"lr": 0.01}]
    assert verdict.gates[0].value == pytest.approx(-1, abs=0.01)
    assert {key.seed for key in keys if key.point}.isdisjoint(verdict.seeds)
    text = ablagate.report.render(verdict, "text")
    assert "diverged" in text and "(best)" in text
    assert ablagate.verify(verdict.path).selections == verdict.selections


def test_the_export_of_a_tuned_study_leaves_the_grid_out(bowl, lab):
    verdict = ablagate.run(bowl(seeds=[0, 1]))
    assert export(lab.path, "e.csv") == 4
    assert ablagate.judge(lab.path, "e.csv").gates == verdict.gates


def test_later_arms_and_a_replay_use_the_tuned_values(bowl, lab):
    waive = {"waive": {"all": "No model.", "frozen": "No model."}}
    ablagate.run(bowl(seeds=[0, 1], parity=waive))
    hurt = {"hurt": {"from": "new", "config": {"harm": 5}}}
    later = diagnose(bowl(more=hurt, seeds=[0, 1], parity=waive, diagnostics={"d": "hurt.loss"}))
    assert later.diagnostics[0].value == pytest.approx(5, abs=0.01)
    assert replay(lab.path).result == "identical"


def test_a_dotted_key_is_tuned_inside_its_mapping(bowl, lab):
    lab.edit("bowl.py", "c = t.config", 'c = {**t.config, **t.config["sgd"]}')
    tune = GRID | {"grid": {"sgd.lr": GRID["grid"]["lr"]}}
    verdict = ablagate.run(bowl(config={"sgd": {"lr": 7}}, tune=tune, seeds=[0, 1]))
    assert verdict.selections[0].chosen == {"sgd.lr": 0.1}
    assert verdict.gates[0].value == pytest.approx(-1, abs=0.01)


def test_a_best_value_at_the_edge_voids_before_the_main_runs(bowl):
    verdict, keys = started(bowl(1e-5))
    assert (verdict.outcome, len(keys), verdict.problems) == ("void", 10, ())
    (row,) = (row for row in ablagate.verify(verdict.path).parity if row.voids)
    assert row.detail.endswith("widen it to lr: [0.0001, 0.001, 0.01, 0.1, 1, 10]")
    waive = {"waive": {"all": "No model.", "tuning.edge": "It cannot be lower."}}
    assert ablagate.run(bowl(1e-5, study="limit", parity=waive)).outcome == "close"


def test_other_best_points_need_no_waiver_and_a_stray_setting_still_voids(net):
    keys = {
        "config": {"depth": 1, "width": 8},
        "tune": {"grid": {"lr": [0.002, 0.02, 0.2, 20]}, "min": "val"},
    }
    verdict = ablagate.run(net({"config": {"scale": 10}}, {}, **keys))
    assert [each.chosen for each in verdict.selections] == [{"lr": 0.02}, {"lr": 0.2}]
    assert {row.status for row in verdict.parity} <= {"match", "absent"}
    stray = ablagate.run(net({"config": {"decay": 0.1}}, {}, study="stray", **keys))
    assert "weight_decay" in next(row.detail for row in stray.parity if row.voids)


def test_more_candidates_void_only_on_the_treatments_side(bowl):
    def swept(rates, **keys):
        return {"sweep": {"lr": rates}, "select": {"min": "loss", "where": {"seed": [0]}}} | keys

    def run(ours, theirs, name):
        arms = {
            "new": swept(ours, config={"best": 0.1}),
            "old": swept(theirs, config={"best": 1}, role="control"),
        }
        gates = {"g": {"require": "new.loss < old.loss", "where": {"seed": [1]}}}
        return started(bowl(more=arms, tune=None, seeds=[0, 1], gates=gates, study=name))

    verdict, keys = run([0.01, 0.1, 1], [0.01, 0.1], "unfair")
    assert (verdict.outcome, keys) == ("void", [])
    assert [row.check for row in verdict.parity if row.voids] == ["tuning"]
    assert run([0.01, 0.1], [0.001, 0.01, 0.1], "fair")[0].outcome == "advance"


@pytest.mark.parametrize(
    ("quantity", "width"),
    [("parameters", 90), ("flops", 100)],  # 6w + 1 = 100 + 420 + 21, and 5w = 80 + 400 + 20
)
def test_a_control_is_sized_and_held_to_it(net, quantity, width):
    match = {quantity: "new", "by": "width", "within": [8, 300]}
    deep = {"config": {"depth": 2, "width": 20}}
    keys = {"config": {"lr": 0.1, "heads": 2}, "parity": {"tolerance": {quantity: "2%"}}}
    verdict = ablagate.run(net(deep, {"config": {"depth": 1}, "match": match}, **keys))
    (selection,) = ablagate.verify(verdict.path).selections
    assert (selection.chosen, selection.candidates <= 12) == ({"width": width}, True)
    assert [row.status for row in verdict.parity if row.check == quantity] == ["match"]


def test_the_nearest_size_is_named_if_none_fits(net):
    match = {"parameters": "new", "by": "width", "within": [8, 300], "multiple": 150}
    study = net(
        {"config": {"depth": 2, "width": 20}},
        {"config": {"depth": 1}, "match": match},
        config={"lr": 0.1},
    )
    with pytest.raises(InputError, match="nearest is 150, with 901"):
        ablagate.run(study)


@pytest.mark.parametrize(
    "amount",
    [
        lambda w: 12 * w * w + 50_000 * w,
        lambda w: 10**9 + 7 * w,
        lambda w: 10**9 // w,
        lambda w: w**3 + 99,
    ],
)
@pytest.mark.parametrize("answer", [8, 40, 776, 4096])
def test_a_few_probes_find_the_value(amount, answer):
    probed = search(list(range(8, 4097, 8)), amount, amount(answer))
    assert min(probed, key=lambda value: abs(probed[value] - amount(answer))) == answer


def test_values_that_fail_are_skipped():
    probed = search(list(range(1, 999)), lambda w: None if w % 3 else w * w, 301**2)
    assert min(probed, key=lambda value: abs(value - 301)) == 300
