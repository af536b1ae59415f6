import pytest

from ablagate.study import from_document
from ablagate.study.contrast import comparisons


def contrast(one, other):
    document = {"study": "s", "run": "m:f", "arms": {"a": one, "b": other}}
    study = from_document(document | {"gates": {"g": "a.x > b.x"}})
    (found,) = comparisons(study, study.gates)
    return found.contrast


def configs(one, other):
    return contrast({"config": one}, {"config": other})


def commands(one, other):
    return contrast({"command": one}, {"command": other})


@pytest.mark.parametrize("value", [0.4, "0.4", 1, True])
def test_numbers_are_one_contrast(value):
    assert configs({"dropout": value, "n": 9}, {"dropout": 0, "n": 9}) == (("dropout", ()),)


def test_texts_are_separate_contrasts():
    gated, sparse = (configs({"net": {"kind": k}}, {"net": {"kind": "base"}}) for k in "gs")
    assert gated == (("net.kind", ("base", "g")),)
    assert gated != sparse


def test_commands_differ_by_their_words_not_their_numbers_or_files():
    dropout = commands("python a.py --dropout 0.5", "python a.py --dropout 0")
    assert dropout == commands("python b.py --n 5 --dropout=0.4", "python b.py --n 5 --dropout=0")
    assert dropout != commands("python a.py --decay 0.5", "python a.py --decay 0")
    assert commands("python a.py adam", "python a.py sgd") != commands(
        "python a.py x", "python a.py y"
    )


@pytest.mark.parametrize("option", ["--base-opt ", "--base_opt=", "+base_opt="])
def test_an_option_written_into_a_command_is_the_config_key(option):
    written = commands(f"python a.py {option}adam", f"python a.py {option}sgd")
    assert written == configs({"base_opt": "adam"}, {"base_opt": "sgd"})


def test_arms_set_against_a_constant_differ_by_their_keys():
    def alone(config):
        study = from_document(
            {"study": "s", "arms": {"a": {"config": config}}, "gates": {"g": "a.x > 0"}}
        )
        return comparisons(study, study.gates)[0].contrast

    assert alone({"dropout": 0.5}) == alone({"dropout": 0.4}) != alone({"mixup": 0.2})
