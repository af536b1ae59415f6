import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from ablagate.study import load
from ablagate.study.meaning import meaning

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked outside the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def installed(site, *arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-m", "ablagate", *arguments]
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_the_wheel_installs_one_name_and_carries_the_studies(site, tmp_path):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["ablagate"]
    installed(site, "init", "--example", "ceer", cwd=tmp_path)
    assert meaning(load(tmp_path / "gates/ceer.yaml")) == meaning(load(ROOT / "gates/ceer.yaml"))
    for path in ROOT.glob("models/ceer/*.py"):
        assert (tmp_path / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    installed(site, "init", "gpt", "--example", "gpt", cwd=tmp_path)
    installed(site, "lint", "gpt/gates/rotary.yaml", cwd=tmp_path)
    assert all((tmp_path / "gpt" / name).is_file() for name in ("alice.txt", "train.py"))


def test_the_readmes_starter_advances_from_the_wheel_with_no_waiver(site, tmp_path):
    installed(site, "init", cwd=tmp_path)
    shown = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "shown.yaml").write_text(shown)
    assert meaning(load(tmp_path / "shown.yaml")) == meaning(load(tmp_path / "gates/starter.yaml"))
    verdict = json.loads(installed(site, "run", "gates/starter.yaml", "--json", cwd=tmp_path))
    assert verdict["outcome"] == "advance"
    assert {row["status"] for row in verdict["parity"]} == {"match"}
    assert "<style>" in installed(site, "show", "gates/starter.yaml", "-f", "html", cwd=tmp_path)
