"""Ray on a real two-worker cluster on loopback, and Slurm on a stand-in.

To test a real Slurm instead, set ABLAGATE_TEST_SLURM=1 and give pytest a shared `--basetemp`.
"""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from ablagate.errors import InputError, TrialCrashed
from ablagate.execute.backends import bundles
from ablagate.execute.workspace.manifest import Blobs, scan
from tests.execute.project import until

STUDY = {"seeds": [0, 1], "inputs": ["data.txt"], "arms": {"a": {}, "b": {"from": "a"}}}
TRIAL = """
    import random
    assert b"ABLAGATE_KEY" not in Path("/proc/self/environ").read_bytes()
    print("on the driver's disk:", os.getcwd().startswith(os.path.dirname({gate!r})))
    value = random.random() + int(Path("data.txt").read_text())
    value += len(Path("notes/found.bin").read_bytes()) + len(os.listdir("notes"))
    Path("best.pt").open("x").close()
    (t.dir / "n").write_text(str(value))
    t.record(item=[0, 1], x=value + float((t.parent / "n").read_text() if t.parent else 0))
    gate = Path({gate!r})
    if t.seed == 1 and not t.parent and gate.exists() and not gate.with_name("held").exists():
        gate.with_name("held").write_text(dict(os.environ).get("NODE", ""))
        while gate.exists(): time.sleep(0.01)
"""


@pytest.fixture
def gate(project):
    """While this file exists, the first try at `a seed 1` waits, and writes `held` beside it."""
    gate = project.root.with_name("gate")
    project.write("data.txt", "5")
    project.write("notes/found.bin", "undeclared")
    project.trial(TRIAL.format(gate=str(gate)))
    yield gate
    gate.unlink(missing_ok=True)


def outcomes(found):
    return {
        name: (trial.origin.results, trial.origin.code, trial.origin.inputs)
        for name, trial in found.items()
    }


def run_and_strike(project, gate, strike, on):
    """Run the study, calling `strike` when a trial is under way."""

    def when_held():
        held = gate.with_name("held")
        until(held.exists, 120)
        strike(held)

    gate.touch()
    striker = threading.Thread(target=when_held)
    striker.start()
    try:
        return project.run(on=on, **STUDY)
    finally:
        striker.join()


@pytest.fixture
def ray_workers(monkeypatch):
    """Two worker nodes, by the name that their tasks see in NODE."""
    pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    from ablagate.execute.backends.ray import private_ray

    with tempfile.TemporaryDirectory() as home:  # short, because Ray puts sockets in it
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_TMPDIR", home)
        with private_ray():
            quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
            head = {"num_cpus": 0, "include_dashboard": False, "_system_config": quick}
            cluster = Cluster(initialize_head=True, head_node_args=head)
            nodes = {}
            for name in ("one", "two"):
                monkeypatch.setenv("NODE", name)
                nodes[name] = cluster.add_node()
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        with private_ray():
            yield lambda name: cluster.remove_node(nodes[name], allow_graceful=False)
        cluster.shutdown()


def test_ray_gives_the_local_results_though_a_worker_is_killed(project, gate, ray_workers, capsys):
    expected = outcomes(project.run(fresh=True, **STUDY))
    found = run_and_strike(project, gate, lambda held: ray_workers(until(held.read_text)), "ray")
    assert outcomes(found) == expected
    assert found["a seed 1"].origin.retries == 1
    assert not capsys.readouterr().out
    assert {trial.origin.executor for trial in found.values()} == {"ray"}
    assert all("disk: False" in (folder / "log.txt").read_text() for folder in project.folders())
    assert all(trial.origin.reused for trial in project.run(**STUDY).values())


def test_what_travels_to_ray_holds_no_key_ledger_or_environment(project, tmp_path):
    left = ("ledger/signers", ".git/config", ".env", "env/pyvenv.cfg", "env/bin/python")
    for name in ("net.py", "conf/ledger/a.yaml", *left):
        project.write(name, "text")
    project.write("key", "-----BEGIN OPENSSH PRIVATE" + " KEY-----\n")
    (project.root / ".ablagate").mkdir()
    manifest = Blobs(project.root).save(scan(project.root, []))
    bundles.unpack(bundles.pack_project(project.root, manifest), tmp_path / "worker")
    sent = {path.name for path in (tmp_path / "worker").rglob("*") if path.is_file()}
    assert sent == {"net.py", "a.yaml"}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Returns what lists the ids in the queue."""
    pytest.importorskip("submitit")
    from ablagate.execute.backends import slurm

    monkeypatch.setattr(slurm, "QUEUE_SECONDS", (0.3, 0.3))
    if not os.environ.get("ABLAGATE_TEST_SLURM"):
        folder = tmp_path / "slurm"
        folder.mkdir()
        fake = Path(__file__).with_name("fake_slurm.py")
        for name in ("sbatch", "squeue", "scancel", "srun"):
            (folder / name).write_text(f'#!/bin/sh\nexec {sys.executable} -S {fake} {name} "$@"\n')
            (folder / name).chmod(0o755)
        monkeypatch.setenv("FAKE_SLURM", str(folder))
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    asking = ["squeue", "--array", "-h", "-o", "%i", "--me", "--name", "ablagate"]
    return lambda: subprocess.check_output(asking, text=True).split()


def test_slurm_gives_the_local_results_though_a_job_is_lost(project, gate, slurm):
    expected = outcomes(project.run(fresh=True, **STUDY))

    def cancel(_):
        until(lambda: len(project.folders()) == 2 and len(slurm()) == 1)
        (job,) = slurm()
        assert "_" in job, "not an array"
        subprocess.run(["scancel", job], check=True)

    found = run_and_strike(project, gate, cancel, "slurm")
    assert outcomes(found) == expected
    assert {name for name, trial in found.items() if trial.origin.retries} == {"a seed 1"}


def test_a_rerun_picks_up_a_slurm_job_that_is_still_going(project, gate, slurm, monkeypatch):
    gate.touch()
    keys = STUDY | {"seeds": [1], "arms": {"a": {}}}
    with project.start({"on": "slurm"}, **keys) as driver:
        until(gate.with_name("held").exists)
        (ticket,) = until(lambda: list(project.root.glob(".ablagate/trials/*/*/ticket")))
        driver.kill()
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    threading.Timer(1.5, gate.unlink).start()
    assert project.one(on="slurm", **keys).origin.retries == 0
    assert project.folders() == [ticket.parent]
    assert "earlier run" in project.told("waiting")["a seed 1"]


def test_a_slurm_job_of_an_earlier_run_is_redone_if_what_it_read_has_changed(project, gate, slurm):
    gate.touch()
    keys = STUDY | {"seeds": [1], "arms": {"a": {}}}
    with project.start({"on": "slurm"}, **keys) as driver:
        until(gate.with_name("held").exists)
        until(lambda: list(project.root.glob(".ablagate/trials/*/*/ticket")))
        driver.kill()
    os.utime(project.write("notes/found.bin", "x" * 100), (0, 0))
    gate.unlink()
    assert project.one(on="slurm", **keys).items["x"][0].as_py() > 100


def test_a_crash_on_slurm_shows_its_log_and_a_refusal_its_reason(project, slurm):
    project.trial("raise ValueError('bad width')")
    with pytest.raises(TrialCrashed, match="bad width"):
        project.run(on="slurm", resources={"timeout": 60})
    with pytest.raises(InputError, match=r"(?s)Slurm refused.*sbatch: error"):
        project.run(on="slurm", resources={"gpus": 1000})
