"""Crashes, kills, floods and full disks, each for real."""

import json
import os
import random
import signal
import subprocess
import time

import pytest

from ablagate.errors import TrialCrashed
from ablagate.execute.worker import output
from tests.execute.project import until

STRAYS = """
    subprocess.Popen(["sleep", "600"])
    subprocess.run(["sh", "-c", "setsid sleep 600 &"])
"""
HANGS = STRAYS + "    signal_file('hanging').touch(); time.sleep(600)"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('bad width')", "ValueError: bad width"),
        ("sys.exit(0)", "exited instead of returning"),
        ("os._exit(0)", "exited before its function returned"),
        ("os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
        ("import ctypes; ctypes.string_at(0)", r"(?s)SIGSEGV.*net\.py"),
    ],
)
def test_a_crash_explains_itself_and_costs_only_that_trial(project, monkeypatch, fault, message):
    monkeypatch.setenv("HOME", str(project.root.parent))
    project.write(
        "net.py",
        f"""
        import os, sys
        def trial(t):
            t.log(x=1)
            if t.seed == 1 and not os.path.exists(os.environ["HOME"] + "/fixed"):
                print("last words")
                {fault}
    """,
    )
    keys = {"seeds": [0, 1, 2], "arms": {"a": {}, "b": {"from": "a"}}}
    with pytest.raises(TrialCrashed, match=message) as raised:
        project.run(**keys)
    assert "last words" in raised.value.message
    assert ".ablagate/work" not in raised.value.message
    assert raised.value.fix.endswith("ablagate trial STUDY a --seed 1")
    project.beside("fixed").touch()
    project.run(**keys)
    assert list(project.told("started")) == ["a seed 1", "b seed 1"]


def test_a_trial_past_its_timeout_is_killed_with_all_that_it_started(project):
    project.trial(HANGS)
    with pytest.raises(TrialCrashed, match=r"(?s)past its timeout of 1 s.*net\.py"):
        project.run(resources={"timeout": 1})
    assert not project.processes()


def test_strays_die_with_their_own_trial_and_no_other(project):
    project.trial("""
        os.chdir(signal_file("pids"))
        os.system(f"setsid sleep 600 & echo $! > {t.seed}.new; mv {t.seed}.new {t.seed}")
        if t.seed:
            while not os.path.exists("0") or os.path.exists(f"/proc/{int(Path('0').read_text())}"):
                time.sleep(0.01)
            t.log(x=b"sleep" in Path(f"/proc/{int(Path('1').read_text())}/stat").read_bytes())
        while not os.path.exists("1"):
            time.sleep(0.01)
    """)
    project.beside("pids").mkdir()
    assert project.run(jobs=2, seeds=[0, 1], resources={"timeout": 60})["a seed 1"].logs == {"x": 1}
    assert not project.processes()


def test_a_flood_of_output_is_bounded_and_its_end_is_kept(project):
    script = "echo x=3; yes $(seq 99) | head -c 10000000; echo x=1"
    trial = project.one(command=["sh", "-c", script], results={"stdout": "x=(?P<x>.)"})
    assert trial.curves["x"]["value"].to_pylist() == [3, 1]
    assert (project.folders()[0] / "log.txt").stat().st_size <= output.MAX_LOG_BYTES
    with pytest.raises(TrialCrashed, match="timeout") as raised:
        project.run(command="yes", resources={"timeout": 0.1})
    assert len(str(raised.value)) < 2000


def test_printed_results_that_lost_their_start_give_only_a_last_value(project):
    command = ["sh", "-c", f"echo x=3; yes $(seq 99) | head -c {output.MAX_STDOUT_BYTES}; echo x=1"]
    with pytest.raises(TrialCrashed, match="only the end was kept"):
        project.run(command=command, results={"stdout": "x=(?P<x>.)"})
    last = project.one(command=command, results={"stdout": "x=(?P<x>.)", "row": "last"})
    assert (last.logs, last.origin.reused) == ({"x": 1}, True)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_no_process_outlives_the_driver(project, number):
    project.trial(HANGS)
    with project.start() as driver:
        until(project.beside("hanging").exists)
        os.killpg(driver.pid, number)
    until(lambda: not project.processes())
    assert not project.folders()


def test_a_lost_supervisor_costs_a_recorded_retry(project):
    project.trial("""
        if not signal_file("killed").exists():
            signal_file("killed").touch()
            Path("left").touch()
            (t.dir / "partial").touch()
            os.kill(os.getppid(), 9); time.sleep(600)
        t.log(x=len(os.listdir(t.dir)) + os.path.exists("left"))
    """)
    trial = project.one()
    assert (trial.logs, trial.origin.retries) == ({"x": 0}, 1)
    assert list(project.told("retried")) == ["a seed 0"]


def test_kills_at_random_moments_lose_nothing_and_change_nothing(project):
    project.trial("""
        import random
        (t.dir / "n").write_text(str(value := random.random()))
        t.log(x=value + float((t.parent / "n").read_text() if t.parent else 0))
    """)
    keys = {"seeds": list(range(15)), "arms": {"a": {}, "b": {"from": "a"}}}
    expected = {name: trial.logs for name, trial in project.run(fresh=True, **keys).items()}
    moments = random.Random(0)
    for _ in range(3):
        with project.start(**keys) as driver:
            next((line for line in driver.stdout if line == "finished\n"), None)
            time.sleep(moments.uniform(0, 0.02))
            driver.kill()
        until(lambda: not project.processes())
    kept = len(project.folders())
    assert {name: trial.logs for name, trial in project.run(**keys).items()} == expected
    assert len(project.told("reused")) == kept >= 3


def test_two_runs_at_once_do_each_trial_once(project):
    project.trial("""
        with open(signal_file("ran"), "a") as file: file.write("x")
        while not signal_file("go").exists(): time.sleep(0.01)
        t.log(x=int.from_bytes(os.urandom(4)))
    """)
    with project.start(seeds=[0, 1, 2]) as first:
        until(project.beside("ran").exists)
        with project.start(seeds=[0, 1, 2]) as second:
            assert "waiting\n" in second.stdout
            project.beside("go").touch()
            logs = [json.loads(each.stdout.readlines()[-1]) for each in (first, second)]
    assert logs[0] == logs[1]
    assert project.beside("ran").read_text() == "xxx"


@pytest.fixture
def small_disk(project):
    """Gives the cache a disk of its own, and returns what resizes it."""
    folder = project.root / ".ablagate"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "tmpfs", folder, "-o"]
    if subprocess.run([*mount, "size=4k"], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield lambda pages: subprocess.run([*mount, f"remount,size={pages * 4}k"], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_disk_that_fills_at_any_point_is_a_crash_and_a_rerun_resumes(project, small_disk):
    project.trial("t.record(item=range(900), x=t.seed); (t.dir / 'model').write_bytes(bytes(5000))")
    for pages in (*range(1, 12), 30):
        small_disk(pages)
        with pytest.raises(TrialCrashed, match="No space left"):
            project.run(jobs=1, seeds=[*range(5)])
    small_disk(150)
    found = project.run(seeds=[*range(5)])
    assert [t.items["x"].to_pylist() for t in found.values()] == [[n] * 900 for n in range(5)]
    assert project.told("reused")


def test_without_torch_a_trial_says_how_to_install_it_or_does_without(project, monkeypatch):
    missing = "raise ModuleNotFoundError(\"No module named 'torch'\")"
    monkeypatch.setenv("PYTHONPATH", str(project.write("../bare/torch.py", missing).parent))
    project.trial("import torch")
    with pytest.raises(TrialCrashed, match=r"(?s)net\.py.*pip install '\.\[torch\]'"):
        project.run()
    project.trial("try:\n    import torch\nexcept ImportError:\n    t.log(x=1)")
    assert project.one().logs == {"x": 1}
