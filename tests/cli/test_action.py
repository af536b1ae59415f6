import functools
import os
import subprocess
import sys
from pathlib import Path

import yaml

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())


def run_step(name, folder, **inputs):
    (step,) = (each for each in ACTION["runs"]["steps"] if each.get("name") == name)
    given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
    variables = {name: given[text.split(".")[1].strip(" }")] for name, text in step["env"].items()}
    variables |= {"RUNNER_TEMP": str(folder), "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    # macOS has bash 3.2, which lacks these.
    command = ["bash", "-eo", "pipefail", "-c", f"enable -n mapfile readarray\n{step['run']}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True).returncode


def test_the_actions_check_step_runs_as_written(closed, tmp_path):
    (tmp_path / "ablagate").symlink_to(sys.prefix)
    closed.study(file="$(touch owned) x")
    closed.commit()
    run = functools.partial(run_step, "Check the verdicts", tmp_path)
    assert run(expect="close", since="main", accept="gates/study.yaml", junit="junit.xml") == 0
    assert Path("junit.xml").read_text().count("<testcase") == 2
    assert not Path("owned").exists()
    assert run(since="") == 1
    assert run(expect="close", since="", studies="gates/study.yaml\ntypo/*.yaml\n") == 2


def test_the_actions_compare_step_writes_the_job_summary(closed, tmp_path, monkeypatch):
    closed.write("go.sh", "echo loss 2.0$1\n")
    closed.commit()
    closed.write("go.sh", "echo loss 1.00$1\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    arguments = [
        *("main", "--name=edit", "--min=loss", "--worthwhile=0.1", "--waive=all=It is a shell."),
        *(r"--stdout=loss (?P<loss>\S+)", "--", "sh", "go.sh", "{seed}", ""),
    ]
    assert run_step("Compare the change", tmp_path, compare="\n".join(arguments)) == 0
    assert "+echo loss 1.00$1" in summary.read_text()
