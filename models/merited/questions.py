"""Multiple-choice questions, from the Hugging Face hub or from the folder in MERITED_DATA.

Both sources give the same questions or an error: content is checked against the study's digest,
and nothing depends on row order or on how a source labels its choices. No question has two roles.
"""

import dataclasses
import glob
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import ablagate

FOLDER_VARIABLE = "MERITED_DATA"
LETTERS = "ABCDE"
# Test questions are drawn first, so the size of another role never changes them.
ROLES = ("test", "selection", "memory", "training")


@dataclasses.dataclass(frozen=True)
class Question:
    id: str
    stem: str
    choices: tuple[str, ...]
    answer: int

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Question":
        """Read a row of ARC or OpenBookQA, whether its labels are letters or numerals."""
        choices = row["choices"]
        if not 2 <= len(choices["text"]) <= len(LETTERS):
            raise ValueError(
                f"question {row['id']} has {len(choices['text'])} choices; "
                f"expected 2 to {len(LETTERS)}"
            )
        stem = row["question"] if "question" in row else row["question_stem"]
        return cls(
            row["id"], stem, tuple(choices["text"]), choices["label"].index(row["answerKey"])
        )


@dataclasses.dataclass(frozen=True)
class Prompt:
    """A question as the model sees it: the text before "Answer:", and each continuation."""

    id: str
    task: str
    role: str
    text: str
    candidates: tuple[str, ...]
    answer: int


def draw(t: ablagate.Trial) -> None:
    """The step that saves every task's prompts, for `load_prompts`."""
    tasks = t.config["tasks"]
    prompts = [prompt for task in sorted(tasks) for prompt in draw_prompts(task, tasks[task])]
    (t.dir / "prompts.json").write_text(json.dumps([dataclasses.asdict(p) for p in prompts]))


def draw_prompts(task: str, spec: Mapping[str, Any]) -> list[Prompt]:
    """Load one task, check its digest, and give each role its own questions."""
    roles = {role: spec[role] for role in ROLES if role in spec}
    splits = {name: _load(task, spec, name) for name in {r["split"] for r in roles.values()}}
    found = content_digest(splits)
    if found != spec["sha256"]:
        raise ValueError(
            f"{task} is not the data that the study names: expected sha256 {spec['sha256']}, "
            f"found {found}. Point {FOLDER_VARIABLE} at an unchanged copy, or unset it for the hub."
        )
    prompts: list[Prompt] = []
    taken: set[str] = set()
    for role, wanted in roles.items():
        unused = {
            _wording(question): question
            for question in sorted(splits[wanted["split"]], key=lambda q: _sha256(q.id))
            if _wording(question) not in taken
        }
        if len(unused) < wanted["count"]:
            raise ValueError(
                f"{task}: {role} asks for {wanted['count']} questions of the "
                f"{wanted['split']} split, and {len(unused)} are left"
            )
        drawn = list(unused)[: wanted["count"]]
        taken.update(drawn)
        prompts += [_render(unused[key], task, role, spec["lettered"]) for key in drawn]
    return prompts


def content_digest(splits: Mapping[str, Iterable[Question]]) -> str:
    """SHA-256 of each split's ids, wording and right answers, in any row order."""
    content = {name: sorted(map(dataclasses.astuple, rows)) for name, rows in splits.items()}
    return _sha256(json.dumps(content, sort_keys=True))


def load_prompts(folder: Path) -> list[Prompt]:
    rows = json.loads((folder / "prompts.json").read_text())
    return [Prompt(**row | {"candidates": tuple(row["candidates"])}) for row in rows]


def _load(task: str, spec: Mapping[str, Any], split: str) -> list[Question]:
    import datasets  # Slow to import, and only the step that draws the questions needs it.

    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        rows = datasets.load_dataset(spec["hub"], spec["subset"], split=split)
        return [Question.from_row(row) for row in rows]
    path = Path(folder, task, f"{split}.jsonl")
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. {FOLDER_VARIABLE} must name a folder of TASK/SPLIT.jsonl files; "
            "unset it to load from the hub."
        )
    with tempfile.TemporaryDirectory() as cache:
        rows = datasets.Dataset.from_json(
            glob.escape(str(path)), cache_dir=cache, keep_in_memory=True
        )
        return [Question.from_row(row) for row in rows]


def _render(question: Question, task: str, role: str, lettered: bool) -> Prompt:
    text, candidates = f"Question: {question.stem}", question.choices
    if lettered:
        candidates = tuple(LETTERS[: len(question.choices)])
        for letter, choice in zip(candidates, question.choices, strict=True):
            text += f"\n{letter}. {choice}"
        text += "\nReply with one letter."
    return Prompt(question.id, task, role, text, candidates, question.answer)


def _wording(question: Question) -> str:
    """What makes two rows one question: both datasets repeat a few under new ids."""
    return json.dumps([question.stem, sorted(question.choices)]).casefold()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
