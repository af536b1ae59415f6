import dataclasses
import json

import numpy as np
import pytest

from models.merited import questions
from models.merited.trajectories import Trajectories
from tests.models.merited_made_up import Trial, row

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("datasets")

from tokenizers import Tokenizer, models, pre_tokenizers  # noqa: E402

from models.merited import steps  # noqa: E402
from models.merited.backbone import Backbone  # noqa: E402
from models.merited.energy import EnergyHead  # noqa: E402

WORDS = ["?", "Question", "Answer", ":", "what", "follows", "more", *map(str, range(40))]
TEXTS = [
    ("what follows 1 ?", " 2 more more"),
    ("what follows 1 ?", " 2 more"),
    ("what follows 1 ?", " 3"),
    ("what follows 2 ?", " 3 more"),
    ("7", " 8 9"),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(WORDS), n_embd=16, n_layer=2, n_head=2, initializer_range=0.3
    )
    config.bos_token_id = config.eos_token_id = 0
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def backbone(tiny):
    return Backbone(tiny)


def head(warm):
    torch.manual_seed(0)
    return EnergyHead(16, width=8, heads=2, warm=warm)


def think(head, backbone, texts, depth=4):
    (reading,) = backbone.read(texts)
    with torch.no_grad():
        trajectory = list(head.eval().think(reading, head.project(backbone.embeddings), depth))
    return torch.stack(
        [torch.stack([reading.scores(y), reading.answer_means(e)]) for y, e in trajectory]
    )


def test_tree_scores_equal_each_text_read_alone(tiny, backbone):
    model = transformers.GPT2LMHeadModel.from_pretrained(tiny)
    expected = []
    for prompt, answer in TEXTS:
        ids = torch.tensor([[WORDS.index(word) for word in (prompt + answer).split()]])
        labels = ids.masked_fill(torch.arange(ids.shape[1]) < len(prompt.split()), -100)
        expected.append(-model(ids, labels=labels).loss.item() * len(answer.split()))
    scores = [r.scores(r.logits) for r in backbone.read(TEXTS[:2], TEXTS[2:])]
    assert torch.cat(scores).tolist() == pytest.approx(expected, abs=1e-4)


def test_trajectory_does_not_depend_on_other_answers_in_the_pass(backbone):
    cold = head(warm=False)
    alone = torch.cat([think(cold, backbone, [text]) for text in TEXTS], dim=-1)
    torch.testing.assert_close(think(cold, backbone, TEXTS), alone, atol=1e-4, rtol=0)


def test_shallow_run_is_the_start_of_a_deep_one(backbone):
    cold = head(warm=False)
    deep = think(cold, backbone, TEXTS, depth=10)
    assert torch.equal(think(cold, backbone, TEXTS, depth=2), deep[:2])
    assert not torch.equal(deep[0], deep[1])


def test_untrained_warm_head_answers_as_the_backbone_at_depth_one(backbone):
    (reading,) = backbone.read(TEXTS)
    first_scores = think(head(warm=True), backbone, TEXTS)[0, 0]
    torch.testing.assert_close(first_scores, reading.scores(reading.logits))


def test_step_descends_the_energys_numerical_gradient(backbone):
    cold, (reading,) = head(warm=False).double().eval(), backbone.read(TEXTS[2:3])
    reading = dataclasses.replace(
        reading, states=reading.states.double(), logits=reading.logits.double()
    )
    with torch.no_grad():
        cold.step_size.fill_(0.7)
        vocabulary = cold.project(backbone.embeddings.double())
        (first, _), (second, _) = cold.think(reading, vocabulary, 2)
        p = first.softmax(-1)
        slope = [
            (cold(p + nudge, reading, vocabulary, 1) - cold(p - nudge, reading, vocabulary, 1))
            / 2e-6
            for nudge in 1e-6 * torch.eye(len(WORDS), dtype=torch.float64)
        ]
    torch.testing.assert_close(second, p - 0.7 * torch.stack(slope, dim=1))


@pytest.mark.parametrize("warm", [True, False])
def test_training_through_the_steps_lowers_the_loss(backbone, warm):
    model, (reading,) = head(warm), backbone.read(TEXTS)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    losses = []
    for _ in range(25):
        optimizer.zero_grad()
        loss = model.loss(reading, backbone.embeddings)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0]
    assert model.query.weight.grad.any()


def test_steps_turn_questions_into_padded_trajectories(tiny, backbone, tmp_path, monkeypatch):
    rows = [row(number, ["ABC", "1234", "ABCDE"][number % 3]) for number in range(20)]
    (tmp_path / "quiz").mkdir()
    (tmp_path / "quiz/all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setenv(questions.FOLDER_VARIABLE, str(tmp_path))
    task = {
        "sha256": questions.content_digest({"all": map(questions.Question.from_row, rows)}),
        "lettered": False,
        "training": {"split": "all", "count": 7},
        "test": {"split": "all", "count": 13},
    }
    config = {
        "tasks": {"quiz": task},
        "backbone": tiny,
        "revision": None,
        "head": {"width": 8, "heads": 2},
        "learning_rate": {"warm": 0.01, "cold": 0.01},
        "batch_size": 4,
    }
    for step in (questions.draw, steps.train, steps.think):
        step(Trial(tmp_path, config, {"questions": tmp_path, "heads": tmp_path}))
    data = Trajectories.load(tmp_path, "warm")
    assert data.role.tolist() == ["test"] * 13
    assert not np.allclose(data.scores[:, 0, :3], data.backbone_scores[:, :3], atol=1e-3)
    for index, name in enumerate(data.id):
        source = rows[int(name[1:])]
        prompt, choices = f"Question: {source['question']}\nAnswer:", source["choices"]["text"]
        (reading,) = backbone.read([(prompt, f" {choice}") for choice in choices])
        padded = reading.scores(reading.logits).tolist() + [-np.inf] * (5 - len(choices))
        assert data.backbone_scores[index] == pytest.approx(padded, abs=1e-4)
        assert np.isfinite(data.scores[index]).sum() == 10 * len(choices)
        assert np.count_nonzero(data.energy_distribution(10)[index]) == len(choices)
