import dataclasses
import math
import random
import sys

import numpy as np
import pytest

from models.merited import arms
from models.merited.ibl import BatchedChooser, Decision, PyIBLChooser, Setting, blend
from models.merited.policies import POLICIES, Memory, best_setting
from tests.models.merited_made_up import Trial, trajectories

CONFIG = {
    "start": "warm",
    "memory_size": 10,
    "shuffle": False,
    "energy_weight": [0.1, 0.9],
    "mismatch_penalty": [1, 50],
    "noise": [0, 0.25],
    "temperature": 0.1,
}
SETTINGS = [
    Setting(0.9, 10, 0, 0.35),
    Setting(0.1, 50, 0, 0.1),
    Setting(0.3, 5, 0.25, 0.35),
    Setting(0.9, 20, 0.5, 0.1),
]
each_policy = pytest.mark.parametrize("policy", POLICIES)


@pytest.fixture
def pyibl():
    random.seed(0)
    return pytest.importorskip("pyibl")


@pytest.fixture
def data():
    return trajectories({"memory": 30, "selection": 20, "test": 20})


@pytest.fixture
def run(tmp_path, data):
    def run(arm, data=data, seed=0, **config):
        data.save(tmp_path, "warm")
        trial = Trial(tmp_path, CONFIG | config, {"trajectories": tmp_path}, seed)
        random.seed(seed)
        arm(trial)
        return trial

    return run


def random_memory():
    outcomes = np.random.default_rng(1).choice([-1.0, 1.0], size=(20, 10))
    return Memory(trajectories({"memory": 20}, seed=2), outcomes)


def blended_by(agent, options):
    """PyIBL's value of each option, and the noise that it drew for each instance."""
    agent.details = []
    agent.choose(options)
    (details,) = agent.details
    agent.reset(preserve_prepopulated=True)
    noise = [[i.get("activation_noise", 0) for i in option["activations"]] for option in details]
    return [option["blended"] for option in details], np.transpose(noise)


def plain_state(data, row, depth):
    weights = [math.exp(-energy) for energy in data.energies[row, depth - 1]]
    return tuple(w / sum(weights) for w in weights), tuple(data.embedding[row])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    ("policy", "index", "after", "depths"),
    [("depth", 0, 1, [1, 2, 4, 8, 10]), ("stop", 0, 1, [1, 2]), ("stop", 8, 9, [9, 10])],
)
def test_batched_blend_equals_pyibl_fed_with_raw_states(
    pyibl, policy, index, after, depths, setting
):
    memory, questions = random_memory(), trajectories({"test": 2})
    plain = pyibl.Agent(
        ["action", "energy", "embedding"],
        noise=setting.noise,
        temperature=setting.temperature,
        mismatch_penalty=setting.mismatch_penalty,
    )
    weight = setting.energy_weight
    plain.similarity(["energy"], lambda a, b: 1 - math.dist(a, b) / math.sqrt(2), weight=weight)
    plain.similarity(["embedding"], lambda a, b: (1 + np.dot(a, b)) / 2, weight=1 - weight)
    for row in range(20):
        for depth in depths:
            state = plain_state(memory.states, row, after)
            plain.populate([(depth, *state)], memory.outcomes[row, depth - 1])
    decision = POLICIES[policy].decisions(memory, questions)[index]
    shipped = PyIBLChooser(decision)
    agent = shipped.agent(setting)
    for row in range(len(questions)):
        for expected, noise in (
            blended_by(plain, [(d, *plain_state(questions, row, after)) for d in depths]),
            blended_by(agent, shipped.options(row)),
        ):
            logistic = noise[..., None] / (setting.noise or 1)
            values = blend(decision, setting, np.array([row]), logistic)[:, 0]
            assert values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("policy", "instances"), [("depth", 100), ("stop", 360)])
def test_twenty_questions_give_the_papers_instances(pyibl, policy, instances):
    decisions = POLICIES[policy].decisions(random_memory(), trajectories({"test": 1}))
    agents = [PyIBLChooser(decision).agent(SETTINGS[0]) for decision in decisions]
    assert sum(len(agent.instances(None)) for agent in agents) == instances


@each_policy
def test_both_engines_choose_the_same_depths_without_noise(pyibl, policy):
    memory, questions, policy = random_memory(), trajectories({"test": 12}), POLICIES[policy]
    choosers = [PyIBLChooser(decision) for decision in policy.decisions(memory, questions)]
    _, batched = best_setting(policy, memory, questions, SETTINGS[:1], np.random.default_rng(0))
    assert policy.depths(choosers, SETTINGS[0], 12).tolist() == batched.tolist()
    assert len(set(batched)) > 1


@pytest.mark.parametrize(
    ("outcomes", "noise"), [([[1, 1], [-1, -1]], 0), ([[1, 1], [1, -1], [-1, -1]], 0.5)]
)
def test_both_engines_take_an_action_equally_often_under_ties_and_noise(pyibl, outcomes, noise):
    alike = np.full((len(outcomes), 600), 0.5)
    decision, rows = Decision(np.array(outcomes, float), alike, alike), np.arange(600)
    setting = Setting(0.5, 1, noise, 0.35)
    batched = BatchedChooser(decision, np.random.default_rng(0))(setting, rows).mean()
    assert 0.1 < batched == pytest.approx(PyIBLChooser(decision)(setting, rows).mean(), abs=0.08)


def test_missing_pyibl_names_the_extra(monkeypatch, run):
    monkeypatch.setitem(sys.modules, "pyibl", None)
    with pytest.raises(ModuleNotFoundError, match=r"research use only.*\[ibl\]"):
        run(arms.merited, policy="depth")


def test_depth_choice_pays_for_the_state_beside_a_deeper_run():
    assert POLICIES["depth"].steps(np.array([1, 2, 10])).tolist() == [1, 3, 11]


def test_stopping_ends_at_the_first_stop_and_at_ten_at_the_latest():
    wanted = np.array([1, 4, 9, 99])
    choosers = [lambda _, rows, d=d: (wanted[rows] != d).astype(int) for d in range(1, 10)]
    depths = POLICIES["stop"].depths(choosers, SETTINGS[0], 4)
    assert depths.tolist() == POLICIES["stop"].steps(depths).tolist() == [1, 4, 9, 10]


@each_policy
def test_policy_finds_a_planted_signal_that_no_control_finds(pyibl, run, policy):
    ibl = run(arms.merited, policy=policy).columns
    dealt = run(arms.random_depth).columns
    shuffled = run(arms.merited, policy=policy, shuffle=True).columns
    assert all(ibl["correct"])
    assert sorted(dealt["reached"]) == sorted(ibl["reached"])
    assert dealt["steps"] == dealt["reached"]
    assert max(np.mean(dealt["correct"]), np.mean(shuffled["correct"])) < 0.8
    assert np.mean(run(arms.static, depth=10).columns["correct"]) == 0.5


@each_policy
def test_test_answers_change_neither_setting_nor_depths(pyibl, run, data, policy):
    answer = np.where(data.role == "test", (data.answer + 1) % 3, data.answer)
    changed = dataclasses.replace(data, answer=answer)
    honest, blind = (run(arms.merited, each, policy=policy) for each in (data, changed))
    assert (honest.logged, honest.columns["reached"]) == (blind.logged, blind.columns["reached"])
    peeks = [run(arms.tuned_on_test, each, policy=policy).columns for each in (data, changed)]
    assert peeks[0]["reached"] != peeks[1]["reached"]


def test_oracle_reaches_only_the_depths_of_its_policy(run, data):
    scores = np.zeros_like(data.scores)
    scores[:, 2, 1] = 1
    third_only = dataclasses.replace(data, scores=scores, answer=np.ones_like(data.answer))
    assert not any(run(arms.oracle, third_only, policy="depth").columns["correct"])
    assert set(run(arms.oracle, third_only, policy="stop").columns["reached"]) == {3}


def test_router_rescores_below_the_threshold_and_keeps_the_surer_pass(run):
    data = dataclasses.replace(
        trajectories({"test": 3}),
        answer=np.ones(3, int),
        backbone_scores=np.array([[0, -0.5, -np.inf], [0, -0.5, -9], [0, -2, -9]]),
        level_two_scores=np.array([[-1, 0, -np.inf], [-0.1, 0, -9], [-5, 0, -9]]),
    )
    routed = run(arms.margin_router, data, thresholds=[1.0, 3.0]).columns
    assert routed["correct"] == [True, False, False, True, False, True]
    assert not any(run(arms.backbone, data).columns["correct"])
