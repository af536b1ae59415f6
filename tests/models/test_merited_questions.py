import json

import pytest

from models.merited.questions import FOLDER_VARIABLE, Question, content_digest, draw_prompts
from tests.models.merited_made_up import row

datasets = pytest.importorskip("datasets")

ROWS = [row(number) for number in range(12)]
SPEC = {
    "hub": "someone/made-up",
    "subset": "main",
    "sha256": content_digest({"all": map(Question.from_row, ROWS)}),
    "lettered": False,
    "test": {"split": "all", "count": 5},
    "memory": {"split": "all", "count": 4},
    "selection": {"split": "all", "count": 3},
}


@pytest.fixture
def draw(tmp_path, monkeypatch):
    folder = tmp_path / "data [1]"
    (folder / "quiz").mkdir(parents=True)
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))

    def draw(rows, **changes):
        (folder / "quiz/all.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return draw_prompts("quiz", SPEC | changes)

    return draw


@pytest.mark.parametrize("labels", ["ABC", "ABCDE", "1234"])
@pytest.mark.parametrize("field", ["question", "question_stem"])
def test_any_labels_and_choice_count_find_the_answer(labels, field):
    question = Question.from_row(row(7, labels, field))
    assert (len(question.choices), question.choices[question.answer]) == (len(labels), "8 more")


def test_six_choices_are_refused():
    with pytest.raises(ValueError, match="q0 has 6 choices"):
        Question.from_row(row(0, "ABCDEF"))


def test_hub_with_other_labels_and_order_gives_the_folders_prompts(draw, monkeypatch):
    from_folder = draw(ROWS)
    hub = {("someone/made-up", "main", "all"): [row(n, "1234") for n in reversed(range(12))]}
    monkeypatch.delenv(FOLDER_VARIABLE)
    monkeypatch.setattr(datasets, "load_dataset", lambda *name, split: hub[*name, split])
    assert draw_prompts("quiz", SPEC) == from_folder


def test_one_changed_answer_is_refused(draw):
    with pytest.raises(ValueError, match=f"expected sha256 {SPEC['sha256']}, found"):
        draw([ROWS[0] | {"answerKey": "A"}, *ROWS[1:]])


def test_missing_file_names_the_variable(draw):
    with pytest.raises(FileNotFoundError, match=rf"other\.jsonl is missing\. {FOLDER_VARIABLE}"):
        draw(ROWS, test={"split": "other", "count": 1}, memory={"split": "other", "count": 1})


def test_question_repeated_under_a_new_id_has_one_role(draw):
    rows = ROWS + [each | {"id": each["id"] + " again"} for each in ROWS]
    sha256 = content_digest({"all": map(Question.from_row, rows)})
    assert len({prompt.text for prompt in draw(rows, sha256=sha256)}) == 12
    with pytest.raises(ValueError, match=r"memory asks for 5 questions .* 4 are left"):
        draw(rows, sha256=sha256, memory={"split": "all", "count": 5})


def test_lettered_prompt_lists_the_choices_and_scores_letters(draw):
    prompt = next(p for p in draw(ROWS, lettered=True) if p.id == "q3")
    assert "what follows 3 ?\nA. 3\nB. 4 more\nC. 5 more more\nD. 6\n" in prompt.text
    assert prompt.candidates == ("A", "B", "C", "D")
