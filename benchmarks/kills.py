"""Kill `ablagate run` at random moments, and check that nothing is lost, changed or left behind.

    python benchmarks/kills.py [--kills 50] [--seed 0]

Each project is killed again and again until a run gets through. Then its gates must equal those of
an undisturbed run, its verdict must verify, and no finished trial may have run twice.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

TRIAL = """
import random, subprocess

def trial(t):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    skill = float((t.parent / "model").read_text()) if t.parent else random.random()
    with open("last.pt", "x") as file:  # an earlier trial's would be in the way
        file.write(str(skill))
    (t.dir / "model").write_text(open("last.pt").read())
    t.record(item=range(50), score=[skill + t.config["gain"] * random.random() for _ in range(50)])
"""
STUDY = {
    "study": "kills",
    "run": "net:trial",
    "seeds": list(range(20)),
    "arms": {
        "plain": {"config": {"gain": 0.1}, "role": "control"},
        "boosted": {"config": {"gain": 0.5}},
        "lesioned": {"from": "boosted", "config": {"gain": 0.01}},
    },
    "gates": {"helps": "boosted.score > plain.score", "hurts": "boosted.score > lesioned.score"},
    "parity": {"waive": {"all": "Nothing is trained.", "frozen": "There are no weights."}},
}
RUN = ("run", "study.yaml", "--json")


def new_project(folder: Path) -> Path:
    (folder / "ledger").mkdir(parents=True)
    (folder / "net.py").write_text(TRIAL)
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder


def ablagate(project: Path, *arguments: str, kill_after: float | None = None) -> Any:
    """What it printed, or None if it was killed."""
    command = [sys.executable, "-m", "ablagate", *arguments]
    try:
        ended = subprocess.run(command, cwd=project, capture_output=True, timeout=kill_after)
    except subprocess.TimeoutExpired:
        return None
    assert ended.returncode == 0, ended.stderr.decode() + ended.stdout.decode()
    return json.loads(ended.stdout)


def assert_no_process_in(project: Path) -> None:
    deadline = time.monotonic() + 10
    while left := [
        p for p in psutil.process_iter(["cwd"]) if f"{p.info['cwd']}/".startswith(f"{project}/")
    ]:
        assert time.monotonic() < deadline, f"left behind: {left}"
        time.sleep(0.02)


def soak(scratch: Path, kills: int, moments: random.Random) -> None:
    os.environ["ABLAGATE_KEY"] = str(scratch / "key")
    start = time.monotonic()
    expected = ablagate(new_project(scratch / "undisturbed"), *RUN)["gates"]
    duration = time.monotonic() - start
    killed = projects = 0
    while killed < kills:
        projects += 1
        project = new_project(scratch / str(projects))
        finished: set[Path] = set()
        verdict = None
        while verdict is None:
            moment = moments.uniform(0.1, 0.9) * duration if killed < kills else None
            verdict = ablagate(project, *RUN, kill_after=moment)
            killed += verdict is None
            assert_no_process_in(project)
            finished |= set(project.glob(".ablagate/trials/*/*/entry.json"))
        assert verdict["gates"] == expected
        assert len(finished) == 60, "a finished trial ran again"
        ablagate(project, "verify", verdict["path"], "--json")
    print("| Kills | Studies | Same gates | Verified | Trials repeated | Processes left |")
    print(f"|---|---|---|---|---|---|\n| {killed} | {projects} | {projects} | {projects} | 0 | 0 |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Kill `ablagate run` at random moments.")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(Path(folder).resolve(), options.kills, random.Random(options.seed))
