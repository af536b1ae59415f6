import re
from pathlib import Path

import pytest

from ablagate import InputError
from ablagate.study import load
from ablagate.study.contrast import comparisons, main

ROOT = Path(__file__).parents[2]


def test_papers_protocol_is_refused_as_the_docs_say(tmp_path):
    page = (ROOT / "docs/studies/merited.md").read_text()
    blocks = dict(re.findall(r"```(yaml|text)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "published.yaml").write_text(blocks["yaml"])
    with pytest.raises(InputError, match="selected on items that `beats-gpt2` also") as refusal:
        load(tmp_path / "published.yaml")
    assert refusal.value.message.split() == blocks["text"].split()


def test_the_two_studies_share_their_steps_and_no_main_contrast():
    depth, stop = (load(ROOT / f"gates/merited-{name}.yaml") for name in ("depth", "stop"))
    shared = set(depth.trials_for(depth.gates)) & set(stop.trials_for(stop.gates))
    assert {trial.arm for trial in shared} == {"questions", "heads", "trajectories", "static"}
    one, other = (main(comparisons(study, study.gates)) for study in (depth, stop))
    assert one and other and one.isdisjoint(other)
