"""The gpt example: what `init` writes is what its shipped verdicts are about."""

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
