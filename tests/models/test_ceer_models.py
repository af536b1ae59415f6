"""The CEER and PCDL models against their plain transcriptions, in float64 at equal weights."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from models.ceer import tasks, training
from models.ceer.energy import Ceer
from models.ceer.law import Pcdl
from tests.models import ceer_plain as plain

ARMS = ["energy", "recurrent", "law", "dense"]
TRAINED_PARAMETERS = {"energy": 49_686, "recurrent": 100_182, "law": 11_411, "dense": 51_038}


def episodes_of(depth, count=7):
    return tasks.draw_episodes(np.random.default_rng(depth), count, depth)


def build(arm):
    if arm in ("energy", "recurrent"):
        return Ceer(arm, rounds=4), plain.Ceer(arm)
    return Pcdl(arm), plain.Pcdl(arm)


def twins(arm):
    """Weights are jittered, so that no zero bias or unit gain hides a missing term."""
    torch.manual_seed(0)
    fast, slow = (model.double() for model in build(arm))
    with torch.no_grad():
        for parameter in fast.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    slow.load_state_dict(fast.state_dict())
    return fast, slow


def predict(model, episodes, *intervention):
    output = model(episodes, *intervention)
    return output.prediction if isinstance(model, Ceer) else output


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def test_parameter_counts_are_the_published_ones():
    ceer = Ceer("energy", rounds=4)
    assert {name: count(part.parameters()) for name, part in ceer.named_children()} == {
        "encoder": 2_112,
        "initialiser": 4_672,
        "head": 8_907,
        "energy_step": 12_544,
        "recurrent_step": 63_040,
        "reader": 21_451,
    }
    assert count(ceer.parameters()) == 112_726
    assert count(Pcdl("law").parameters()) == 51_038


@pytest.mark.parametrize("arm", ["energy", "law"])
def test_weights_start_on_the_scale_of_the_stock_layers(arm):
    torch.manual_seed(0)
    fast, slow = build(arm)
    for name, theirs in slow.state_dict().items():
        ours = fast.state_dict()[name]
        tolerance = 0.15 if ours.numel() >= 500 else 0.75
        assert ours.norm().item() == pytest.approx(theirs.norm().item(), rel=tolerance), name


@pytest.mark.parametrize("depth", [2, 7])
@pytest.mark.parametrize("arm", ARMS)
def test_outputs_and_gradients_equal_the_plain_transcription(arm, depth):
    fast, slow = twins(arm)
    episodes = episodes_of(depth)
    padded = plain.padded(episodes)
    prediction = predict(fast, episodes)
    answer, evidence = slow(padded)
    assert_close(prediction.answer_logits, answer)
    assert_close(
        prediction.evidence_logits.permute(2, 1, 0)[episodes.evidence_mask],
        evidence[padded.evidence_mask],
    )
    ours, theirs = training.loss(prediction, episodes), plain.loss(answer, evidence, padded)
    assert_close(ours, theirs)
    ours.backward()
    theirs.backward()
    assert_close(gradients(fast), gradients(slow), rtol=1e-7, atol=1e-10)
    assert count(gradients(fast).values()) == TRAINED_PARAMETERS[arm]


@pytest.mark.parametrize("arm", ARMS)
def test_three_updates_leave_the_same_weights_as_the_plain_transcription(arm):
    fast, slow = twins(arm)
    update, plain_update = training.updater(fast, lambda e: predict(fast, e)), plain.updater(slow)
    for depth in tasks.TRAINING_DEPTHS:
        update(episodes_of(depth))
        plain_update(plain.padded(episodes_of(depth)))
    assert_close(fast.state_dict(), slow.state_dict(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("arm", ["energy", "law"])
def test_zero_gradient_and_swapped_laws_equal_the_plain_transcription(arm):
    fast, slow = twins(arm)
    episodes = episodes_of(5)
    with torch.no_grad():
        intervened, untouched = predict(fast, episodes, True), predict(fast, episodes)
    assert_close(intervened.answer_logits, slow(plain.padded(episodes), True)[0])
    assert not torch.allclose(intervened.answer_logits, untouched.answer_logits)


def test_a_zero_gradient_never_moves_the_state():
    inference = twins("energy")[0](episodes_of(5), zero_gradient=True)
    assert torch.equal(inference.final_state, inference.initial_state)


def test_a_vanishing_gradient_meets_the_same_floor():
    fast, slow = twins("energy")
    for model in (fast, slow):
        model.head.state.weight.data *= 1e-5
    episodes = episodes_of(3)
    assert_close(predict(fast, episodes).answer_logits, slow(plain.padded(episodes))[0])


@pytest.mark.parametrize("arm", ["energy", "recurrent"])
def test_energy_drop_and_shared_head_equal_the_plain_transcription(arm):
    fast, slow = twins(arm)
    episodes = episodes_of(5)
    padded = plain.padded(episodes)
    probes, query = slow.encoder(padded)
    first, last = slow.initialiser(probes, padded.evidence_mask), slow.infer(probes, padded)
    drop = slow.energy(first, probes, padded) - slow.energy(last, probes, padded)
    inference = fast(episodes)
    assert_close(fast.energy_drop(inference, episodes), drop)
    assert_close(fast.shared_head_answer(inference), slow.head(last, query[:, None])[:, 0])


def test_both_transitions_run_in_every_round_of_both_arms():
    work = {}
    for arm in ("energy", "recurrent"):
        model, calls = Ceer(arm, rounds=4), []
        for step in (model.energy_step, model.recurrent_step):
            step.register_forward_hook(lambda module, *_, calls=calls: calls.append(module))
        with FlopCounterMode(display=False) as counter:
            model(episodes_of(3))
        assert calls == [model.energy_step, model.recurrent_step] * 4
        work[arm] = counter.get_total_flops()
    assert work["energy"] == work["recurrent"]


def test_shuffling_hands_on_the_outcomes_and_keeps_the_labels():
    episodes = tasks.draw_episodes(np.random.default_rng(0), 3, 5, ("induction",))
    shuffled = episodes.with_shuffled_outcomes()
    assert torch.equal(shuffled.outcomes, episodes.outcomes[[2, 0, 1]])
    assert torch.equal(shuffled.label, episodes.label)


def test_a_misspelt_arm_is_refused():
    with pytest.raises(ValueError, match="energy or recurrent, not 'enrgy'"):
        Ceer("enrgy", rounds=4)
    with pytest.raises(ValueError, match="law or dense, not 'Law'"):
        Pcdl("Law")
