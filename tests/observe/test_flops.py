"""Counted work against closed forms."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ablagate.observe.pytorch.work.log import next_sampled
from tests.observe.loops import Loop, Sliced, arms, failures, observe, rows, variant, watch


def ones(*shape):
    return torch.ones(shape, requires_grad=True)


def after(work):
    return work.evaluation, work.evaluation_backward


def inference(module, *args, **kwargs):
    with torch.no_grad():
        return module.eval()(*args, **kwargs)


def encoder():
    return nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)


def self_attention():
    x = torch.ones(2, 5, 8)
    return inference(nn.MultiheadAttention(8, 2, batch_first=True), x, x, x)[0]


def padded_encoder():
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    stack = nn.TransformerEncoder(encoder(), 1)
    return inference(stack, torch.ones(2, 5, 8), src_key_padding_mask=padding)


def layer(length):
    """Multiply-adds of one sequence in `encoder`: projections, attention, feed-forward."""
    return 4 * length * 8 * 8 + 2 * length * length * 8 + 2 * length * 8 * 16


ATTENTION = 12_582_912 // 2
CASES = {
    "matrix": (lambda: ones(3, 4) @ ones(4, 5), 60, 120),
    "matrix by vector": (lambda: ones(3, 4) @ ones(4), 12, 12),
    "dot": (lambda: ones(7) @ ones(7), 7, 0),
    "batched": (lambda: torch.baddbmm(ones(5), ones(2, 3, 4), ones(2, 4, 5)), 120, 240),
    "einsum": (lambda: torch.einsum("bij,bkj->bik", ones(2, 3, 4), ones(2, 5, 4)), 120, 240),
    "in place": (lambda: torch.ones(3, 5).addmm_(torch.ones(3, 4), torch.ones(4, 5)), 60, None),
    "sparse": (lambda: torch.sparse.mm(torch.eye(6).to_sparse(), torch.ones(6, 5)), 30, None),
    "linear, constant input": (lambda: nn.Linear(4, 5)(torch.ones(2, 3, 4)), 120, 120),
    "bilinear": (lambda: inference(nn.Bilinear(3, 4, 5), ones(2, 3), ones(2, 4)), 160, None),
    "convolution": (lambda: nn.Conv2d(3, 4, 3)(ones(2, 3, 7, 7)), 5400, 10800),
    "grouped, strided": (lambda: nn.Conv1d(4, 6, 3, 2, groups=2)(ones(1, 4, 9)), 144, 288),
    "transposed": (lambda: nn.ConvTranspose2d(3, 4, 2, 2)(torch.ones(1, 3, 5, 5)), 1200, 1200),
    "attention": (
        lambda: F.scaled_dot_product_attention(*[ones(1, 12, 64, 64)] * 3),
        ATTENTION,
        2 * ATTENTION,
    ),
    "attention with dropout": (
        lambda: F.scaled_dot_product_attention(*[ones(1, 12, 64, 64)] * 3, dropout_p=0.5),
        ATTENTION,
        2 * ATTENTION,
    ),
    "LSTM": (lambda: nn.LSTM(3, 4)(ones(5, 2, 3))[0], 10 * 4 * 4 * 7, 2 * 10 * 4 * 4 * 7),
    "deep, two-way LSTM": (
        lambda: inference(nn.LSTM(3, 4, 2, bidirectional=True), ones(5, 2, 3))[0],
        2 * 10 * 4 * 4 * (7 + 12),
        None,
    ),
    "GRU": (lambda: inference(nn.GRU(3, 4), ones(5, 2, 3))[0], 10 * 3 * 4 * 7, None),
    "encoder": (lambda: encoder()(ones(2, 5, 8)), 2 * layer(5), 4 * layer(5)),
    "fused encoder": (lambda: inference(encoder(), ones(2, 5, 8)), 2 * layer(5), None),
    "fused, padded encoder": (padded_encoder, layer(5) + layer(3), None),
    "fused attention": (self_attention, 2 * (4 * 5 * 64 + 2 * 25 * 8), None),
    "pointwise": (lambda: ones(9, 9).softmax(0).cumprod(0), 0, 0),
}


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("name", CASES)
def test_kernel_is_counted_as_its_closed_form(name):
    function, forward, backward = CASES[name]

    def run(_):
        result = function()
        if backward is not None:
            result.sum().backward()

    (process,) = watch(run).processes
    assert "flops" not in process.unseen
    counted = process.work.spans[0][2:] if process.updates else after(process.work)
    assert counted == (2 * forward, 2 * (backward or 0))


def test_inner_gradient_counts_outside_backward():
    def run(_):
        state = ones(2, 4)
        (slope,) = torch.autograd.grad(nn.Linear(4, 3)(state).sum(), state, create_graph=True)
        slope.sum().backward()

    assert after(watch(run).processes[0].work) == (2 * 48, 2 * 24)


def test_total_is_given_only_when_everything_was_traced():
    each, first_layer, evaluation = 2 * 8 * 136, 2 * 8 * 48, 2 * 64 * 136
    assert observe(Loop).flops is None
    assert observe(Loop, trace_all=True).flops == 40 * (3 * each - first_layer) + evaluation


def test_work_in_one_unsampled_update_needs_trace_all():
    skipped = next_sampled(32) + 1
    assert next_sampled(skipped - 1) != skipped

    def once(self):
        if self.update == skipped:
            torch.ones(4, 4) @ torch.ones(4, 4)

    sampled = rows(*arms(Sliced, variant(Sliced, before=once)))
    assert sampled["flops"].status == "match"
    assert sampled["flops"].coverage == "traced 25 of 40 updates and 1 evaluation call"
    everything = rows(*arms(Sliced, variant(Sliced, before=once), trace_all=True))
    assert failures(everything) == {"flops": f"update {skipped}: 2.18 against 2.30 kFLOP"}


def test_sample_spreads_over_a_million_updates_and_no_period_escapes():
    sample = [1]
    while sample[-1] < 1_000_000:
        sample.append(next_sampled(sample[-1]))
    assert len(sample) < 4100
    gaps = zip(sample, sample[1:], strict=False)  # noqa: RUF007
    assert all(later - earlier <= min(512, earlier / 4 + 1) for earlier, later in gaps)
    assert {number % 10 for number in sample if 100 < number < 2000} == set(range(10))


@pytest.fixture(scope="module")
def extensions():
    library = torch.library.Library("parity_tests", "DEF")
    for name, kernel in {
        "hidden": lambda a, b: torch.from_numpy(a.numpy() @ b.numpy()),
        "open": lambda a, b: a @ b,
    }.items():
        library.define(f"{name}(Tensor a, Tensor b) -> Tensor")
        library.impl(name, kernel, "CPU")
    yield torch.ops.parity_tests
    del library


@pytest.mark.parametrize(("name", "status"), [("hidden", "unobserved"), ("open", "match")])
def test_extension_is_counted_through_its_products_or_is_unobserved(extensions, name, status):
    def edit(self, x, y):
        return getattr(extensions, name)(x, torch.eye(6)), y

    row = rows(*arms(variant(Sliced, edit=edit)))["flops"]
    assert row.status == status
    assert ("parity_tests::hidden" if name == "hidden" else "2.75 kFLOP") in row.detail


def test_kernel_of_torch_without_a_formula_is_unobserved():
    def run(_):
        weight, scales = torch.ones(4, 32, dtype=torch.int8), torch.ones(4)
        torch._weight_int8pack_mm(torch.ones(2, 32), weight, scales)

    assert rows(watch(run), watch(run))["flops"].status == "unobserved"
