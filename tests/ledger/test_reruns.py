"""`replay` and `diagnose`, where kernels round differently each time."""

import shutil

import pytest

import ablagate
from ablagate import Refusal
from ablagate.workflows.diagnose import diagnose
from ablagate.workflows.replay import replay

NET = """
import os, torch

def trial(t):
    model, x = torch.nn.Linear(6, 3), torch.randn(4, 6, generator=t.generator("data"))
    if t.parent:
        model.load_state_dict(torch.load(t.parent / "net.pt"))
    else:
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(8):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            model.weight.grad *= 1 + 1e-6 * os.path.exists(os.environ["JITTER"])
            optimizer.step()
        torch.save(model.state_dict(), t.dir / "net.pt")
    with torch.no_grad():
        t.log(loss=model(x + 1).double().square().mean())
"""


def test_rounding_is_told_from_a_change(lab, tmp_path, monkeypatch):
    def study(**arms):
        more = {"diagnostics": {"d": "again.loss"}} if arms else {}
        keys = {"parity": None, "seeds": [0], "gates": {"g": "new.loss < 9"}} | more
        return lab.study(run="net:trial", arms={"new": {}, **arms}, **keys)

    monkeypatch.setenv("JITTER", str(tmp_path / "jitter"))
    lab.write("net.py", NET)
    verdict = ablagate.run(study())
    (tmp_path / "jitter").touch()
    again = replay(study())
    assert (again.result, again.retraced) == ("same outcome", ("new seed 0",))

    shutil.rmtree(".ablagate")
    lab.edit("net.py", "0.1)", "0.2)")
    with pytest.raises(Refusal, match="gave other results"):
        diagnose(study(again={"from": "new"}))
    lab.edit("net.py", "0.2)", "0.1)")
    (later,) = diagnose(study(again={"from": "new"})).diagnostics
    assert later.value == pytest.approx(verdict.gates[0].value, rel=1e-4)
    assert "parity fails on frozen" in later.notes[0]
