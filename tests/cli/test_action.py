import os
import subprocess
import sys
from pathlib import Path

import yaml

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())


def test_the_actions_check_step_runs_as_written(closed, tmp_path):
    (tmp_path / "ablagate").symlink_to(sys.prefix)
    closed.study(file="$(touch owned) x")
    closed.commit()
    step = ACTION["runs"]["steps"][-1]

    def run(**inputs):
        given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
        variables = {
            name: given[text.split(".")[1].strip(" }")] for name, text in step["env"].items()
        }
        environment = os.environ | variables | {"RUNNER_TEMP": str(tmp_path)}
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(command, env=environment, capture_output=True).returncode

    assert run(expect="close", since="main", junit="junit.xml") == 0
    assert Path("junit.xml").read_text().count("<testcase") == 2
    assert not Path("owned").exists()
    assert run(since="") == 1
    assert run(expect="close", since="", studies="gates/study.yaml\ntypo/*.yaml\n") == 2
