"""Arms that are commits and patches, and `compare`, in a real repository."""

import json
import shutil
from pathlib import Path

import pytest

import ablagate
from ablagate.errors import InputError, Refusal
from ablagate.execute.workspace import manifest
from ablagate.report import render

TRAIN = """\
import random, sys
from model import LOSS
from score import SCALE
noise = random.Random(f"{sys.argv[1]} {LOSS}").gauss(0, 0.001)
print("loss", LOSS * SCALE + noise + len(open("data/set.txt").read()))
"""
PROGRAM = ("--", "python", "train.py", "{seed}")
OPTIONS = ("--min", "loss", "--worthwhile", "0.05", "--stdout", r"loss (?P<loss>\S+)")
WAIVER = ("--waive", "all=It uses no torch.")


@pytest.fixture
def repo(lab):
    """On `main`, beside a branch `better` that lowers the loss by 1."""
    lab.write("train.py", TRAIN), lab.write("model.py", "LOSS = 3\n")
    lab.write("score.py", "SCALE = 1\n"), lab.write("data/set.txt", "")
    lab.git("init", "-b", "main"), lab.write(".gitignore", "data\n"), lab.commit()
    lab.git("checkout", "-b", "better")
    lab.write("model.py", "from parts.norm import LOSS\n"), lab.write("parts/norm.py", "LOSS = 2\n")
    lab.commit(), lab.git("checkout", "main")
    return lab


def study(repo, new=None, file="study", **keys):
    document = {
        "study": file,
        "command": "python train.py {seed}",
        "results": {"stdout": r"loss (?P<loss>\S+)"},
        "seeds": [0],
        "confidence": "none",
        "arms": {"new": new or {"git": "better"}, "old": {"git": "main", "role": "control"}},
        "parity": {"waive": {"all": "It uses no torch."}},
        "gates": {"helps": "old.loss - new.loss > 0.5"},
    }
    return repo.write(f"gates/{file}.yaml", json.dumps(document | keys))


def state(repo):
    files = [repo.root / ".git/index", *repo.root.glob("*.py"), *repo.root.glob(".git/objects/*/*")]
    return {path: path.read_bytes() for path in files}


def test_a_branch_advances_and_check_accepts_it_once_merged(repo, tmp_path):
    repo.write("model.py", "LOSS = 100  # in neither arm\n")
    before = state(repo)
    verdict = ablagate.run(path := study(repo))
    assert (verdict.outcome, round(verdict.gates[0].value)) == ("advance", 1)
    assert state(repo) == before
    for kind in ("md", "html", "junit"):
        assert "+LOSS = 2" in render(verdict, kind)
    assert ablagate.run(path).path == verdict.path

    repo.git("checkout", "model.py")
    assert "model.py" in repo.check().message
    repo.git("merge", "better"), repo.git("branch", "-D", "better"), repo.commit()
    assert repo.check().passed
    without_git = shutil.copytree(repo.root, tmp_path / "ci", ignore=lambda *_: [".git", "data"])
    assert ablagate.check(without_git / "gates/study.yaml")[0].passed
    repo.write("parts/norm.py", "LOSS = 1\n")
    assert "parts/norm.py" in repo.check().message


def test_a_ref_keeps_its_registered_commit(repo, cli):
    cli("register", path := study(repo))
    repo.git("branch", "-f", "better", "main")
    ended = cli("run", path)
    assert ended.code == 0 and "`better` has moved" in ended.err


def test_closure_knows_a_change_by_its_diff(repo):
    repo.write("model.py", "LOSS = 3.1\n")
    repo.write("idea.diff", repo.git("diff").stdout), repo.git("checkout", "model.py")
    assert ablagate.run(study(repo, {"patch": "idea.diff"}, "first")).outcome == "close"
    repo.write("model.py", "# Again\nLOSS = 3.10\n"), repo.write("README.md", "Notes")
    repo.git("add", "README.md")
    with pytest.raises(Refusal, match=r"closed mechanism `first`.*model\.py"):
        ablagate.run(study(repo, {"config": {}}, "second"))
    verdict = ablagate.run(study(repo, file="third"))
    assert verdict.outcome == "advance" and verdict.provenance.reused == ("old seed 0",)


@pytest.mark.parametrize("install", ["path", "finder"])
def test_an_arm_runs_its_own_code_under_an_editable_install(repo, monkeypatch, tmp_path, install):
    monkeypatch.setattr(manifest, "MAX_FOLDER_FILES", 0)
    repo.write("model.py", "from package import LOSS\n")
    repo.write("src/package/__init__.py", "from package.inner import LOSS\n")
    repo.write("src/package/inner.py", "LOSS = 3\n"), repo.commit()
    repo.git("checkout", "-b", "other")
    repo.write("src/package/__init__.py", "from package.added import LOSS\n")
    repo.write("src/package/added.py", "LOSS = 1\n"), repo.commit()
    (site := tmp_path / "site-packages").mkdir()
    (site / "sitecustomize.py").write_text(f"""
import importlib.util, sys
class _EditableFinder:
    def find_spec(name, path=None, target=None):
        file = {str(repo.root / "src/package/__init__.py")!r}
        return importlib.util.spec_from_file_location(name, file) if name == "package" else None
sys.meta_path.append(_EditableFinder)
""")
    monkeypatch.setenv("PYTHONPATH", str(repo.root / "src" if install == "path" else site))
    assert round(ablagate.run(study(repo, {"git": "other"})).gates[0].value) == 2


def test_running_the_working_trees_script_is_void(repo):
    repo.write("train.py", TRAIN + "pass\n")
    verdict = ablagate.run(study(repo, command=["python", str(repo.root / "train.py"), "0"]))
    assert verdict.outcome == "void" and "the working tree's train.py" in verdict.problems[0]


def test_what_cannot_be_compared_is_refused_with_its_reason(repo, tmp_path):
    def refusal(new, **keys):
        with pytest.raises(InputError) as raised:
            ablagate.run(study(repo, new, **keys))
        return str(raised.value)

    assert "no commit `beter`" in refusal({"git": "beter"})
    assert "no difference between" in refusal({"git": "HEAD"})
    assert "no patch" in refusal({"patch": "idea.diff"})
    repo.write("idea.diff", "--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n-LOSS = 9\n+LOSS = 1\n")
    assert "does not apply to the working tree" in refusal({"patch": "idea.diff"})
    assert "`scor.py`, which no arm has" in refusal(None, parity={"same_files": "scor.py"})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    repo.git("commit", "-m", "Add a submodule"), (repo.root / "vendor").mkdir()
    assert "submodule vendor" in refusal(None)
    repo.git("clone", "--depth=1", f"file://{repo.root}", str(tmp_path / "shallow"))
    repo.root = tmp_path / "shallow"
    assert "shallow clone" in refusal({"git": "HEAD~1"})


def test_a_patch_needs_no_repository(repo):
    shutil.rmtree(repo.root / ".git")
    repo.write("idea.diff", "--- model.py\n+++ model.py\n@@ -1 +1 @@\n-LOSS = 3\n+LOSS = 1\n")
    arms = {"new": {"patch": "idea.diff"}, "old": {"role": "control"}}
    assert round(ablagate.run(study(repo, arms=arms)).gates[0].value) == 2


def test_compare_keeps_a_useful_edit_and_discards_an_idle_one(repo, cli, monkeypatch):
    def compare(name, *more):
        ended = cli("compare", "main", *more, "--name", name, *OPTIONS, *WAIVER, *PROGRAM)
        return ended.code, json.loads(ended.out) if "--json" in more else ended.out + ended.err

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    repo.write("model.py", "LOSS = 3.0001\n")
    code, idle = compare("idle", "--json")
    assert (code, idle["seeds"]) == (3, [0, 1, 2])
    assert "+LOSS = 3.0001" in Path("summary.md").read_text()

    repo.write("model.py", "LOSS = 3\n"), repo.write("score.py", "SCALE = 0.5\n")
    code, text = compare("cheat", "--same-files", "score.py")
    assert code == 5 and "differ in score.py" in text
    repo.git("checkout", "score.py")

    code, text = compare("useful", "better")
    assert code == 0 and "3 reused" in text
    assert text.count("\nablagate: advance (unmatched) for ") == 1
    assert compare("idle", "better")[0] == 2

    repo.git("merge", "better"), repo.write("parts/norm.py", "LOSS = 1\n")
    code, following = compare("following", "--json")
    assert (code, following["seeds"], following["provenance"]["reused"]) == (0, [10, 11, 12], [])
