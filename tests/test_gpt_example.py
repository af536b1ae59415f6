"""The gpt example: what `init` writes is what its shipped verdicts are about."""

import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/gpt"


def test_init_writes_valid_studies_and_leaves_the_verdicts_behind(tmp_path, cli):
    assert cli("init", tmp_path, "--example", "gpt").code == 0
    studies = sorted(tmp_path.glob("gates/*.yaml"))
    assert [study.stem for study in studies] == ["components", "depth", "rotary"]
    ended = cli("lint", *studies)
    assert (ended.code, ended.err) == (0, "")
    assert not list(tmp_path.rglob("*.dsse.json"))
    for name in ("train.py", "alice.txt", "ideas/rotary.diff"):
        assert (tmp_path / name).read_bytes() == (EXAMPLE / name).read_bytes()


def test_the_shipped_verdicts_verify_and_are_of_the_studies_that_init_writes(tmp_path, cli):
    cli("init", tmp_path, "--example", "gpt")
    shutil.copytree(EXAMPLE / "ledger", tmp_path / "ledger", dirs_exist_ok=True)
    closed = [tmp_path / "gates/components.yaml", tmp_path / "gates/depth.yaml"]
    assert cli("check", *closed, "--expect", "close").code == 0

    # The advance is of the patched script.
    assert cli("check", tmp_path / "gates/rotary.yaml").code == 1
    subprocess.run(["git", "apply", "ideas/rotary.diff"], cwd=tmp_path, check=True)
    assert cli("check", tmp_path / "gates/rotary.yaml").code == 0
