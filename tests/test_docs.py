"""The manual's links lead somewhere, and its examples do what it says.

A code block that opens with `# PATH` is a file. In a `console` block, each `$` line is run and must
exit 0, or as its `# exits N` says. The lines below it must appear in its output, in order, apart
from line breaks and plots. Numbers must be the very same, unless the test says which may vary.
"""

import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from ablagate.workflows.lint import lint

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE = re.compile(r"# (\S+\.\w+)\n")
PLOT = re.compile("[│·─●┼]")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$\n].*\n|\n)*)", re.MULTILINE)
NOTHING, DECIMALS, NUMBERS = "(?!)", r"\d+\.\d+", r"[-+<>]?\d+(\.\d+)?"
"""What may differ from a page. The decimals of a deep network depend on the CPU's kernels."""
SAME_DRAWS = platform.machine() == "x86_64"
"""Whether torch draws the dropout masks that the pages were written with."""
SCORES_WITHOUT_TORCH = """import random
share = 0.9 if "ReLU".startswith("T") else 0.6
with open("predictions.csv", "w") as file:
    print("item,correct", file=file)
    for item in range(1000):
        print(item, int(random.random() < share), sep=",", file=file)
"""


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text())


def save(text):
    if named := FILE.match(text):
        Path(named[1]).parent.mkdir(exist_ok=True)
        Path(named[1]).write_text(text)


def gist(text, varying):
    return " ".join(re.sub(varying if SAME_DRAWS else NUMBERS, "0", PLOT.sub("", text)).split())


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Follows a page in an empty folder, and returns how many commands it ran.

    `options` adds to the named ablagate commands, where a stand-in replaces the page's script.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path.parent / "docs.gitconfig"))
    (tmp_path.parent / "docs.gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.org\n")

    def execute(line, options):
        program, *arguments = shlex.split(line.replace("\\\n", ""), comments=True)
        if program == "ablagate":
            ended = cli(arguments[0], *options.get(arguments[0], ()), *arguments[1:])
            return ended.code, ended.err + ended.out
        done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=False)
        return done.returncode, done.stderr + done.stdout

    def follow(page, varying=NOTHING, **options):
        ran = 0
        for language, text in blocks(page):
            save(text)
            for line, shown in COMMAND.findall(text) if language == "console" else ():
                code, output = execute(line, options)
                exits = re.search(r"# exits (\d)", line)
                assert code == (int(exits[1]) if exits else 0), f"{line}\n{output}"
                rest = gist(output, varying)
                for expected in (gist(each, varying) for each in shown.splitlines() if each):
                    assert expected in rest, f"{line}\n{output}"
                    rest = rest.partition(expected)[2]
                ran += 1
        return ran

    return follow


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), anchor


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_whole_studies_in_the_docs_are_valid(tmp_path):
    pattern = re.compile(r"```yaml\n(# gates/.*?)```", re.DOTALL)
    studies = [text for page in PAGES for text in pattern.findall(page.read_text())]
    assert len(studies) >= 2
    for text in studies:
        (tmp_path / "study.yaml").write_text(text)
        assert lint(tmp_path / "study.yaml").gates


def test_the_tutorial_leads_from_a_pilot_to_ci(follow):
    assert follow("your-script.md")


def test_a_branch_is_compared_with_main(follow):
    Path("train.py").write_text(SCORES_WITHOUT_TORCH)
    assert follow("compare.md", NUMBERS, compare=["--waive=all=It has no torch."])


@pytest.mark.parametrize(
    ("page", "varying"), [("ablation-tables.md", DECIMALS), ("reinforcement-learning.md", NOTHING)]
)
def test_a_page_works_from_an_empty_folder(follow, page, varying):
    assert follow(page, varying)


def test_fair_controls_work_on_the_script_of_ablation_tables(follow):
    save(blocks("ablation-tables.md")[0][1])
    assert follow("fair-controls.md", DECIMALS)


def test_the_llm_evaluation_judges_what_lm_eval_wrote(follow):
    for arm in ("asked", "plain"):
        Path("out", arm).mkdir(parents=True)
        (samples,) = ROOT.glob(f"tests/importers/samples/lm-eval/samples_capitals_{arm}_*")
        shutil.copy(samples, Path("out", arm))
    assert follow("llm-evaluation.md")
