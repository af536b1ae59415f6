import re
from pathlib import Path

import pytest

from ablagate.workflows.lint import lint

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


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
