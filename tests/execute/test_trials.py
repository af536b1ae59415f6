"""What a `run` function sees, and how arms depend on each other."""

import json
import os
import sys

import pytest

import ablagate
from ablagate.errors import InputError, TrialCrashed
from ablagate.execute.worker import machine, pool

TRAINING = """
    import torch
    def trial(t):
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=t.config["lr"])
        data = t.generator("data")
        for batch in t.batches(torch.randn(4, 2, generator=data) for _ in range(200)):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        torch.save({"config": t.config}, t.dir / "model.pt")
        t.log(x=model.bias, threads=torch.get_num_threads())
        t.log(lr=torch.load(t.dir / "model.pt")["config"]["lr"])
"""


def test_results_and_origin_come_back_and_output_does_not(project, capfd):
    project.trial("""
        print("chatter"); print("more", file=sys.stderr)
        t.record(item=[0, 1], correct=[True, False])
        t.log(x=1); t.log(x=t.seed)
    """)
    trial = project.one(seeds=[7])
    assert trial.items.to_pydict() == {"item": [0, 1], "correct": [True, False]}
    assert trial.logs == {"x": 7}
    assert list(trial.origin.code) == ["net.py"]
    assert trial.origin.environment["ablagate"] == ablagate.__version__
    assert str(project.root.parent) not in repr(trial)
    assert capfd.readouterr() == ("", "")
    assert (project.folders()[0] / "log.txt").read_text() == "chatter\nmore\n"
    assert (project.root / ".ablagate/.gitignore").read_text() == "*\n"


def test_tracked_curves_come_back_and_are_cached(project):
    project.trial("for step in (10, 20): t.track(step, x=1 / step)")
    for trial in (project.one(), project.one()):
        assert trial.curves["x"].to_pydict() == {"step": [10, 20], "value": [0.1, 0.05]}


def test_neither_the_arms_name_nor_the_key_reaches_a_trial(project):
    project.trial("""
        seen = [dict(os.environ), sys.argv, str(t.dir), vars(t)]
        seen += [(t.dir.parent / "job.json").read_text(), Path("/proc/self/environ").read_bytes()]
        print(seen)
    """)
    project.run(arms={"zebrafish": {}})
    seen = (project.folders()[0] / "log.txt").read_text()
    assert "zebrafish" not in seen
    assert "ABLAGATE_KEY" not in seen
    assert os.environ["ABLAGATE_KEY"] not in seen


def test_a_key_counts_as_read_however_it_was_read(project):
    ways = {
        "indexed": ("t.config['a']", {"a"}),
        "got": ("t.config.get('b'), t.config.get('absent')", {"b", "absent"}),
        "unpacked": ("(lambda **k: 0)(**t.config)", {"a", "b"}),
        "formatted": ("'{b}'.format_map(t.config)", {"b"}),
        "printed": ("print(t.config, list(t.config))", set()),
        "forked": ("os.wait() if os.fork() else os._exit(t.config['b'] * 0)", {"b"}),
    }
    project.write(
        "net.py", "import os\n" + "".join(f"def {n}(t): {w[0]}\n" for n, w in ways.items())
    )
    found = project.run(config={"a": 1, "b": 2}, arms={n: {"run": f"net:{n}"} for n in ways})
    assert {n: found[f"{n} seed 0"].config_read for n in ways} == {n: w[1] for n, w in ways.items()}


def test_trials_of_one_arm_share_in_memory_only_what_is_equal(project):
    project.trial("t.config.get(str(t.seed)); t.log(x=t.seed)")
    one, other = project.run(seeds=[0, 1]).values()
    assert one.origin.environment is other.origin.environment
    assert one.observation is other.observation
    assert (one.config_read, other.config_read) == ({"0"}, {"1"})
    assert one.origin.results != other.origin.results


def test_a_trial_does_not_see_what_another_did_to_globals(project):
    project.trial("""
        import json, random
        t.log(x=len(getattr(json, "spoiled", "") + os.environ.get("SPOILED", "")))
        t.log(draw=random.random())
        json.spoiled = os.environ["SPOILED"] = "yes"
        os.chdir("/")
    """)
    found = project.run(jobs=1, seeds=[0, 1], arms={"a": {}, "b": {"config": {"k": 1}}})
    assert [trial.logs["x"] for trial in found.values()] == [0] * 4
    draws = [trial.logs["draw"] for trial in found.values()]
    assert draws[:2] == draws[2:] and draws[0] != draws[1]


def test_results_depend_neither_on_jobs_nor_on_fork(project, monkeypatch):
    project.trial("""
        import random
        t.log(x=random.random(), order=hash("text") % 1000)
        t.log(threads=int(os.environ["OMP_NUM_THREADS"]))
    """)

    def logs(jobs):
        found = project.run(jobs=jobs, fresh=True, seeds=[0, 1, 2], resources={"cpus": 3})
        return [trial.logs for trial in found.values()]

    alone = logs(1)
    assert alone[0]["threads"] == 3
    assert logs(9) == alone
    monkeypatch.setattr(pool, "can_fork", lambda: False)
    assert logs(2) == alone
    assert not project.folders()


def test_steps_parents_and_sweeps_get_the_right_folders(project):
    project.write(
        "net.py",
        """
        def encoder(t):
            (t.dir / "n").write_text("100")
        def trial(t):
            total = int((t.needs["encoder"] / "n").read_text()) + t.seed + t.config["k"]
            total += int((t.parent / "n").read_text()) if t.parent else 0
            global left_open
            left_open = open(t.dir / "n", "w")
            left_open.write(str(total))
            t.log(x=total)
    """,
    )
    found = project.run(
        seeds=[1, 2],
        steps={"encoder": {"run": "net:encoder", "seeds": [0]}},
        arms={
            "a": {"needs": ["encoder"], "config": {"k": 10}},
            "b": {"from": "a", "sweep": {"k": [20, 30]}},
        },
        gates={"g": "b(k=30).x > 0"},
    )
    assert {name: trial.logs.get("x") for name, trial in found.items()} == {
        "encoder seed 0": None,
        "a seed 1": 111,
        "b(k=30) seed 1": 242,
        "a seed 2": 112,
        "b(k=30) seed 2": 244,
    }


def test_processes_that_a_trial_starts_can_record(project):
    project.write(
        "net.py",
        """
        import multiprocessing
        def work(t, item):
            t.record(item=item, value=item * 2)
        def trial(t):
            for item, method in enumerate(["fork", "spawn"]):
                worker = multiprocessing.get_context(method).Process(target=work, args=(t, item))
                t.record(item=item + 2, value=0)
                worker.start()
                worker.join()
    """,
    )
    assert project.one().items.to_pydict() == {"item": [0, 1, 2, 3], "value": [0, 2, 0, 0]}


def test_spawned_workers_draw_reproducibly_but_not_alike(project):
    project.write(
        "net.py",
        """
        import ablagate, multiprocessing, random
        def start(barrier):
            name = multiprocessing.current_process().name
            ablagate.current().record(item=name, x=random.random())
            barrier.wait()
        def trial(t):
            context = multiprocessing.get_context("spawn")
            barrier = context.Barrier(3)
            with context.Pool(2, start, (barrier,)):
                barrier.wait()
        """,
    )
    draws = project.one().items["x"].to_pylist()
    assert len(set(draws)) == 2
    assert project.one(fresh=True).items["x"].to_pylist() == draws


def test_a_torch_trial_is_observed_and_preflight_stops_it_early(project):
    pytest.importorskip("torch")
    project.write("net.py", TRAINING)
    arms = {"a": {"config": {"lr": 0.1}}, "b": {"config": {"lr": 0.2}}, "c": {"role": "reference"}}
    study = project.study(arms=arms, config={"lr": 0.3}, seeds=[3, 4])
    with project.runner(study) as runner:
        early = runner.preflight()
        assert [str(key) for key in early] == ["a seed 3", "b seed 3"]
        assert all(0 < t.observation.updates < 200 and not t.logs for t in early.values())
        assert not project.folders()
        trial, _ = runner.run(early).values()
        assert runner.preflight() == {}
    assert (trial.observation.updates, trial.observation.parameters) == (200, 3)
    assert (trial.logs["threads"], trial.logs["lr"]) == (1, 0.1)
    assert trial.origin.environment["torch"] == sys.modules["torch"].__version__


def test_preflight_reports_a_crash(project):
    project.trial("raise KeyError('lr')")
    with (
        project.runner(project.study(arms={"a": {}, "b": {}})) as runner,
        pytest.raises(TrialCrashed, match="KeyError: 'lr'"),
    ):
        runner.preflight()


def test_current_outside_a_trial_says_how_to_start_one():
    with pytest.raises(InputError, match="ablagate run"):
        ablagate.current()


class TestGpus:
    SCRIPT = """
        import json
        if False: import jax
        start = time.monotonic(); time.sleep(0.05)
        seen = [os.environ["CUDA_VISIBLE_DEVICES"], start, time.monotonic()]
        (t.dir / "seen").write_text(json.dumps(seen))
    """

    def seen(self, project, monkeypatch, **keys):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
        project.trial(self.SCRIPT)
        project.run(seeds=[0, 1, 2], **keys)
        return [json.loads((folder / "files/seen").read_text()) for folder in project.folders()]

    def assert_exclusive(self, seen):
        for devices, start, end in seen:
            assert sum(d == devices and s < end and start < e for d, s, e in seen) == 1

    def test_each_trial_has_its_own_device(self, project, monkeypatch):
        seen = self.seen(project, monkeypatch, jobs=3, resources={"gpus": 1})
        assert {devices for devices, _, _ in seen} == {"4", "6"}
        self.assert_exclusive(seen)

    def test_trials_that_do_not_say_see_them_all_in_turn(self, project, monkeypatch):
        seen = self.seen(project, monkeypatch)
        assert {devices for devices, _, _ in seen} == {"4,6"}
        self.assert_exclusive(seen)

    def test_zero_hides_them(self, project, monkeypatch):
        assert {each[0] for each in self.seen(project, monkeypatch, resources={"gpus": 0})} == {""}

    def test_asking_for_too_many_is_refused(self, project, monkeypatch):
        with pytest.raises(InputError, match="`gpus: 3`, and this machine has 2"):
            self.seen(project, monkeypatch, resources={"gpus": 3})

    def test_amds_variable_chooses_the_devices_where_it_is_set(self, project, monkeypatch):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "4,6")
        project.trial("t.log(x=int(os.environ['ROCR_VISIBLE_DEVICES'])); time.sleep(0.05)")
        found = project.run(jobs=2, seeds=[0, 1], resources={"gpus": 1})
        assert {trial.logs["x"] for trial in found.values()} == {4, 6}

    def test_a_seed_keeps_to_one_model_and_another_model_redoes_it(
        self, project, monkeypatch, request
    ):
        def install(*models):
            lines = (f"GPU {n}: {model} (UUID: GPU-{n}a)" for n, model in enumerate(models))
            tool = project.write(
                "../bin/nvidia-smi", "#!/bin/sh\necho '{}'".format("\n".join(lines))
            )
            tool.chmod(0o755)
            machine._models.cache_clear()

        request.addfinalizer(machine._models.cache_clear)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setenv("PATH", f"{project.beside('bin')}:{os.environ['PATH']}")
        project.trial("pass")
        keys = {"seeds": [0, 1], "arms": {"a": {}, "b": {}}, "resources": {"gpus": 1}, "jobs": 2}
        install("NVIDIA A100", "Tesla T4")
        found = {name: t.origin.environment["gpu"] for name, t in project.run(**keys).items()}
        assert found == {
            f"{arm} seed {seed}": model
            for arm in "ab"
            for seed, model in enumerate(["NVIDIA A100", "Tesla T4"])
        }
        install("NVIDIA A100")
        project.run(**keys)
        assert project.told("redone") == dict.fromkeys(
            ["a seed 1", "b seed 1"], "the GPU changed from Tesla T4 to NVIDIA A100"
        )
