"""The treatment, as a report opens with it."""

import pytest
import torch
from torch.nn import functional as F

from ablagate.evidence.records import TrialEvidence
from ablagate.judging.parity.differences import differences
from ablagate.report.model import PAGE
from ablagate.report.sections.differences import differences_section, worded_difference
from ablagate.study.plan import TrialKey
from tests.observe.loops import Loop, Net, observe, study, variant

Short = variant(updates=17)
READS_FACTORS = hasattr(torch._C._autograd.SavedTensor, "data")
TIMES = "\N{MULTIPLICATION SIGN}"


def treatment(one, other, **arms):
    plan = study(arms={"a": {"role": "control"}, "b": {}} | arms)
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(observation=observation)
        for arm, observation in (("a", one), ("b", other))
    }
    return [worded_difference(one) for one in differences(plan, evidence)]


def measured(one, other):
    (found,) = treatment(one, other)
    return found.measured


def test_every_setting_that_differs_is_shown_with_the_control_second():
    arms = {
        "a": {"role": "control", "config": {"act": "relu", "net": {"width": 8}}},
        "b": {"config": {"act": "gelu", "net": {"width": 8, "lr": 20}}},
    }
    found = treatment(observe(Short), observe(Short, F.gelu), **arms)
    assert found[0].declared == {"act": {"b": "gelu", "a": "relu"}, "net.lr": {"b": 20}}
    (item,) = differences_section(found, PAGE).blocks[0].items
    assert (item.label, item.text) == (
        "b against a",
        "act gelu against relu; net.lr 20 against unset",
    )
    assert item.notes[0] == f"operators: gelu {TIMES}2 against relu {TIMES}2"


def test_an_intervention_is_shown_on_its_parents_weights():
    arms = {"a": {"config": {"skip": True}}, "b": {"from": "a", "config": {"skip": False}}}
    (item,) = differences_section(treatment(None, None, **arms), PAGE).blocks[0].items
    assert (item.label, item.text) == ("b, on the weights of a", "skip false against true")


def test_an_operators_settings_are_shown():
    def attending(causal):
        def edit(self, hidden):
            heads = hidden[None, None]
            return F.scaled_dot_product_attention(heads, heads, heads, is_causal=causal)[0, 0]

        return observe(variant(Short, model=lambda self: Net(lambda h: edit(self, h))))

    assert "attention is_causal false against true" in measured(attending(True), attending(False))


@pytest.mark.skipif(not READS_FACTORS, reason="an older torch")
def test_a_loss_that_is_not_divided_shows_in_the_first_gradient():
    summed = variant(Short, loss=lambda self, x, y: 4 * Loop.loss(self, x, y))
    assert measured(observe(Short), observe(summed)) == (
        f"operators: mul by=4 {TIMES}1 against none",
        "first gradient 4.0 times that of a",
    )


def test_dropout_and_a_term_that_begins_late_are_shown():
    def late(self, x, y):
        loss = Loop.loss(self, x, y)
        return loss + torch.sin(loss) if self.update > 9 else loss

    dropping = variant(Short, model=lambda self: Net(self.activation, dropout=0.25))
    assert f"dropout p=0.25 {TIMES}1" in measured(observe(Short), observe(dropping))[0]
    assert measured(observe(Short), observe(variant(Short, loss=late))) == (
        f"by update 16: operators: sin {TIMES}1 against none",
        f"by update 16: operators: add {TIMES}2 against {TIMES}1",
    )


def test_buffers_that_differ_are_named():
    def masked(rows):
        def model(self):
            net = Net(self.activation)
            net.register_buffer("mask", torch.ones(4, 4).tril(rows), persistent=False)
            net.register_buffer("scale", torch.ones(4))
            return net

        return observe(variant(Short, model=model))

    assert measured(masked(0), masked(1)) == ("buffers that differ: mask",)
