"""What weakens a verdict shows in every format, from real training."""

import re
from urllib.parse import unquote

import ablagate
from ablagate.report import FORMATS, render
from ablagate.report.commands.listing import status_page
from ablagate.workflows.status import status

NET = """
import torch

def trial(t):
    x = torch.randn(16, 2, generator=t.generator("data"))
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(t.config["updates"]):
        optimizer.zero_grad()
        loss = (model(x) - 1).abs().pow(t.config["power"]).mean()
        loss.backward()
        optimizer.step()
    t.log(loss=loss.item())
"""


def test_a_short_arm_and_a_step_that_trained_once(lab):
    lab.write("net.py", NET)
    study = lab.study(
        run="net:trial",
        config={"updates": 20, "power": 2},
        parity=None,
        seeds=[0, 1],
        steps={"backbone": {"seeds": [0]}},
        arms={
            "new": {"needs": ["backbone"]},
            "old": {"config": {"power": 1}},
            "short": {"config": {"updates": 2}},
        },
        gates={"g": "new.loss < old.loss"},
        diagnostics={"d": "new.loss - short.loss"},
    )
    verdict = ablagate.run(study)
    assert [arm.arm for arm in verdict.arms if "updates" in arm.unmatched] == ["short"]
    assert "backbone trained once" in render(verdict, "md").splitlines()[0]
    for text in (" ".join(render(verdict, each).split()) for each in {*FORMATS} - {"json"}):
        assert "short, which decides nothing, is unmatched in" in text
        assert "one training run of backbone" in text
    assert "short (unmatched) &" in render(verdict, "latex")


def test_the_ledgers_page_has_lineage_and_links(lab):
    lab.run("weak", mechanism="a#1")
    lab.edit("helper.py", "100", "101")
    lab.run("strong", file="next", mechanism="b", succeeds={"mechanism": "a#1", "because": "<b>"})
    page = status_page(status(lab.root))
    assert "succeeded by b" in page and "succeeds a#1: &lt;b&gt;" in page
    links = [unquote(link) for link in re.findall('href="(.*?)"', page)]
    assert [(lab.root / link).read_text().split(":")[0] for link in links] == [
        "# CLOSE",
        "# ADVANCE",
    ]
