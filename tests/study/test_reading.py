import contextlib
import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ablagate.errors import InputError
from ablagate.study import from_document, load
from ablagate.study.lint import check_runnable
from ablagate.study.loading.schema import json_schema
from ablagate.study.meaning import changes, meaning
from ablagate.study.plan import TrialKey
from tests.lab import study as lab_study

HEAD = "study: s\narms: [a, b]\n"
GATE = "gates: {g: a.x > b.x}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="study.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path)

    return read


def test_scalars_follow_yaml_1_2(read):
    config = (
        'config: {lr: 1e-3, arm: off, n: 010, revision: "695e0514", day: 2027-01-02, t: 1:30}\n'
    )
    assert read(HEAD + GATE + config).arms["a"].config == {
        "lr": 0.001,
        "arm": "off",
        "n": 10,
        "revision": "695e0514",
        "day": "2027-01-02",
        "t": "1:30",
    }


def test_a_merge_can_be_overridden(read):
    arms = "arms:\n  a: {config: &c {lr: 1, wd: 2}}\n  b: {config: {<<: *c, lr: 3}}\n"
    assert read("study: s\n" + arms + GATE).arms["b"].config == {"lr": 3, "wd": 2}


BOMB = "config:\n  k0: &k0 [1, 1]\n" + "".join(
    f"  k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        (HEAD + GATE + "study: t\n", 4, "also on line 1"),
        (HEAD + GATE + "seed: [1]\n", 4, "Did you mean `seeds`?"),
        (HEAD + GATE + "Config:\n", 4, "Did you mean `config`?"),
        (HEAD + GATE + "seeds: 5\n", 4, "such as [5]"),
        (HEAD + GATE + "seeds: [1, 1]\n", 4, "repeated"),
        (HEAD + GATE + "config: {revision: 695e0514}\n", 4, "quote it"),
        (HEAD + GATE + "command: [python, a.py, {seed}]\n", 4, '"{seed}"'),
        (HEAD + GATE + "command: [python, a.py, --out={dir}/x]\n", 4, '"{seed}"'),
        (HEAD + GATE + "results: {dir}/x.csv\n", 4, '"{seed}"'),
        (HEAD + GATE + "run: train.py\n", 4, "use `command`"),
        (HEAD + GATE + "config: !!python/object/apply:os.getcwd []\n", 4, "not supported"),
        (HEAD + GATE + "config:\n\tlr: 1\n", 5, "spaces"),
        (HEAD + GATE + "---\nstudy: t\n", 4, "second document"),
        (HEAD + GATE + "mechanism: ../elsewhere\n", 4, "folder"),
        (HEAD + GATE + "mechanism: gating/0001-pilot\n", 4, "folder"),
        (HEAD + GATE + "steps:\n  c: {config: {d: 1}, sweep: {d: [1, 2]}}\n", 5, "swept and set"),
        (HEAD + GATE + "steps: {c: {config: {m: {d: 1}}, sweep: {m.d: 2}}}", 4, "swept and set"),
        (HEAD + GATE + "include: missing.yaml\n", 4, "relative to this one"),
        (HEAD + GATE + "scope: [dataset]\n", 4, "does not set"),
        (HEAD + GATE + "parity:\n  waive:\n    flop: why\n", 6, "Did you mean `flops`?"),
        (HEAD + GATE + "parity:\n  waive:\n    flops:\n", 6, "must be text"),
        (HEAD + GATE + "parity:\n  tolerance: {flops: 5}\n", 5, "such as 1%"),
        (HEAD + GATE + "parity: {arms: [a]}\n", 3, "share no parity group"),
        (HEAD + GATE + "metrics: {x: y + 1, y: x}\n", 4, "defined by each other"),
        (HEAD + GATE + "config: {a: " + "[" * 500 + "\n", 4, "nested 32 deep"),
        (HEAD + GATE + BOMB, 11, "at most 500,000"),
        (HEAD + "gates:\n  g: {require: max(a.x, b.x) > 0}\n", 4, "quote the whole"),
        (HEAD + "gates:\n  g: {require: a.x > 0, eech: seed}\n", 4, "Did you mean `each`?"),
        (HEAD + "gates:\n  g: {require: a.x > 0, confidence: 95}\n", 4, "95%"),
        (HEAD + "gates:\n  g: {require: a.x > 0, at_least: 2}\n", 4, "Add `each`"),
        (HEAD + "gates:\n  g: c.x > 0\n", 4, "The arms are: a, b"),
        (HEAD + "gates:\n  g: a.x - b.x\n", 4, "compares nothing"),
        (HEAD + "gates:\n  g: a.x > 0 and b.x > 0\n", 4, "a gate of its own"),
        (HEAD + "gates:\n  g: 1 < a.x > 0\n", 4, "not a band"),
        (HEAD + "gates:\n  g: __import__('os').x > 0\n", 4, "not a function"),
        (HEAD + "gates:\n  g: a.x \u2013 b.x > 0\n", 4, "en dash"),
        (HEAD + "gates:\u00a0x\nseeds: [1]\n", 4, "no-break space"),
        ("```yaml\n" + HEAD + GATE + "```\n", 1, "Markdown fence"),
        (HEAD + "gates: {}\n", 3, "is empty"),
        (HEAD, 1, "either `gates`, `stages` or"),
        ("study: s\narms:\n  a:\n  no-b:\n" + GATE, 4, "not a valid arm name"),
        ("study: s\narms:\n  a: {from: b}\n  b: {needs: a}\n" + GATE, 3, "wait for each other"),
        ("study: s\narms:\n  a: {sweep: {d: [1, 2]}}\n  b:\n" + GATE, 5, "a(d=1)"),
        (b"study: caf\xe9\n", 1, "UTF-8"),
        ("", 1, "ablagate init"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_gives_its_line_and_fix(read, text, line, says):
    with pytest.raises(InputError) as raised:
        read(text)
    assert raised.value.at.file.endswith("study.yaml")
    assert raised.value.at.line == line
    assert says in str(raised.value)


def test_include_merges_and_refuses_a_key_in_both(read, tmp_path):
    (tmp_path / "arms.yaml").write_text("seeds: [3]\narms: [a, b]\n")
    text = "study: s\ninclude: ../arms.yaml\n" + GATE
    study = read(text, "gates/s.yaml")
    assert (study.seeds, study.root) == ((3,), tmp_path)
    with pytest.raises(InputError, match=r"arms.yaml:1: `seeds` is also set at .*s.yaml:4"):
        read(text + "seeds: [4]\n", "gates/s.yaml")


def test_an_intervention_inherits_and_a_single_seed_step_runs_once():
    study = from_document(
        {
            "study": "s",
            "run": "m:train",
            "seeds": [1, 2],
            "config": {"optim": {"lr": 1, "wd": 2}},
            "steps": {"encoder": {"seeds": [9]}},
            "arms": {
                "a": {"needs": "encoder", "run": "m:other", "config": {"optim": {"lr": 3}}},
                "cut": {"from": "a", "config": {"cut": True}},
                "unread": None,
            },
            "gates": {"g": "cut.x > 0"},
        }
    )
    assert study.arms["cut"].run == "m:other"
    assert study.arms["cut"].config == {"optim": {"lr": 3, "wd": 2}, "cut": True}
    order = [("encoder", 9), ("a", 1), ("cut", 1), ("a", 2), ("cut", 2)]
    assert study.trials_for(study.gates) == tuple(TrialKey(arm, (), seed) for arm, seed in order)


@pytest.mark.parametrize(
    ("select", "gate", "refused"),
    [
        ("{max: x}", "a.x > b.x", True),
        ("{max: x, where: {split: dev}}", "a.x > b.x", True),
        (
            "{max: y, where: {split: [dev, test]}}",
            "{require: a.x > b.x, where: {split: test}}",
            True,
        ),
        ("{min: x}", "b.x - a.x >= 1pp", True),
        ("{max: x}", "abs(b.x - a.x) <= 1pp", True),
        ("{max: x}", "b.x - a.x >= 1pp", False),
        ("{max: x, where: {split: dev}}", "{require: a.x > b.x, where: {split: test}}", False),
        ("{max: validation}", "a.test > b.test", False),
        ("{max: x}", "a(d=1).x > b.x", False),
    ],
)
def test_selection_on_gated_items(read, select, gate, refused):
    arms = f"arms:\n  a: {{sweep: {{d: [1, 2]}}, select: {select}}}\n  b:\n"
    text = f"study: s\n{arms}gates:\n  g: {gate}\n"
    if refused:
        with pytest.raises(InputError, match="is selected on items"):
            read(text)
    else:
        assert read(text).arms["a"].select


def test_confidence_needs_two_seeds_to_run():
    gate = {"require": "new.x > old.x", "confidence": "95%"}
    with pytest.raises(InputError, match="over: items"):
        check_runnable(from_document(lab_study(seeds=[1], gates={"g": gate})))
    check_runnable(from_document(lab_study(seeds=[1], gates={"g": gate | {"over": "items"}})))


def test_meaning_ignores_how_a_study_is_written(read):
    plain = read("study: s\nseeds: [1, 2]\narms: [a, b]\ngates: {g: a.x - b.x >= 5pp}\n")
    other = read(
        "\ufeff# A comment.\r\ngates:\r\n  g: {require: (a.x-b.x)>=5.0%}\r\nmechanism: s\r\n"
        "arms: {b: {role: treatment}, a: {resources: {timeout: 2h}}}\r\n"
        "seeds: [2, 1]\r\nstudy: s\r\n"
    )
    assert meaning(other) == meaning(plain)


@pytest.mark.parametrize(
    ("change", "line", "moves"),
    [
        ({"seeds": [1, 3]}, "seeds: [1, 2] -> [1, 3]", True),
        ({"gates": {"helps": "new.correct - old.correct >= 4pp"}}, ">= 5pp -> new", True),
        ({"metrics": {"correct": {"mean": "correct", "macro": "k"}}}, "metrics.correct", True),
        ({"config": {"width": 9}}, "config.width: 8 -> 9", False),
        ({"config": {"width": 8.0}}, "config.width: 8 -> 8.0", False),
        ({"diagnostics": {"d": "new.noise"}}, "diagnostics.d: unset -> new.noise", False),
    ],
)
def test_changes_are_named(change, line, moves):
    before, after = from_document(lab_study()), from_document(lab_study(**change))
    assert line in changes(before, after)[0]
    assert bool(changes(before, after, goalposts=True)) is moves


def test_the_order_of_stages_is_part_of_the_meaning():
    stages = {"one": {"g": "new.x > 0"}, "two": {"h": "old.x > 0"}}
    one, other = (
        from_document(lab_study(gates=None, stages=dict(each)))
        for each in (stages.items(), reversed(stages.items()))
    )
    assert changes(one, other, goalposts=True)


def test_the_json_schema_takes_short_forms_and_refuses_unknown_keys():
    jsonschema.validate(lab_study(command="python a.py", results="x.csv"), json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(lab_study(gatez={}), json_schema())


KEYS = sorted(
    {key for part in json_schema()["$defs"].values() for key in part.get("properties", ())}
    | {*json_schema()["properties"], "new", "old"}
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, "", "new", "old", "1%", "new.x > 0", "a:b", "'"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)


@settings(max_examples=300)
@given(
    path=st.sampled_from(["", "arms", "arms.new", "gates", "parity"]),
    key=st.sampled_from(KEYS),
    value=VALUES,
)
def test_any_document_is_a_study_or_a_clear_error(tmp_path_factory, path, key, value):
    document = place = lab_study()
    for step in filter(None, path.split(".")):
        place = place[step]
    place[key] = value
    file = tmp_path_factory.getbasetemp() / "any.yaml"
    file.write_text(yaml.dump(document))
    try:
        study = load(file)
    except InputError as error:
        assert error.at.line
    else:
        assert meaning(from_document(json.loads(json.dumps(study.document)))) == meaning(study)


@settings(max_examples=300)
@given(at=st.integers(0, 200), noise=st.text(" \n\t:-{}[],&*!?|>#'\"%a0\0", max_size=4))
def test_damaged_text_is_a_study_or_a_clear_error(tmp_path_factory, at, noise):
    text = yaml.dump(lab_study(), default_flow_style=None)
    file = tmp_path_factory.getbasetemp() / "damaged.yaml"
    file.write_text(text[:at] + noise + text[at:])
    with contextlib.suppress(InputError):
        assert load(file).gates
