"""The CEER model: slots refined for a few rounds against the evidence, then read by the query.

Every round computes both transitions in full, in either arm. The arm decides only which result is
kept, and so which one training differentiates. What no round changes is computed before the first.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, one_hot, silu

from .attention import Memory, QueryAttention, SlotAttention
from .layers import WIDTH, Encoder, Prediction, evidence_losses, mean_weights
from .tasks import SYMBOLS, Episodes

SLOTS = 8
MAX_STEP = 0.5
MIN_GRADIENT_RMS = 1e-6


class Inference(NamedTuple):
    prediction: Prediction
    projected_probes: Tensor
    query: Tensor
    initial_state: Tensor
    final_state: Tensor


def _normed_linear(x: Tensor, norm: nn.RMSNorm, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`linear(norm(x))`, with the norm's gain applied to the weights, which are fewer."""
    mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / WIDTH
    return linear(x * (mean_square + torch.finfo(x.dtype).eps).rsqrt(), weight * norm.weight, bias)


class Initialiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.seeds = nn.Parameter(0.02 * torch.randn(SLOTS, WIDTH))
        self.norm = nn.RMSNorm(WIDTH)
        self.projection = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, probes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The first state's two terms: a seed for each slot and a shift for each episode."""
        return self.seeds, self.projection(self.norm((weights * probes).sum(0)))


class ConsequenceHead(nn.Module):
    """Predicts a probe's outcome from the mean slot. Its mean evidence loss is the energy."""

    def __init__(self) -> None:
        super().__init__()
        self.state = nn.Linear(WIDTH, WIDTH, bias=False)
        self.probe = nn.Linear(WIDTH, WIDTH, bias=False)
        self.outcome = nn.Linear(WIDTH, SYMBOLS)

    def forward(self, state: Tensor, projected_probes: Tensor) -> tuple[Tensor, Tensor]:
        """Logits with the symbol axis first, and the hidden layer."""
        summed = self.state(state.mean(0)) + projected_probes
        hidden = 2 * torch.sigmoid(2 * summed) - 1  # tanh, whose own CPU kernel is slower
        return self.outcome(hidden).movedim(-1, 0), hidden

    def energy_gradient(
        self, state: Tensor, projected_probes: Tensor, targets: Tensor, weights: Tensor
    ) -> Tensor:
        """The energy's gradient in closed form, which training differentiates again.

        The head sees only the mean slot, so all slots share one gradient: (episode, width).
        """
        logits, hidden = self(state, projected_probes)
        errors = logits.softmax(0).movedim(0, -1).contiguous() - targets
        at_hidden = (errors * weights) @ self.outcome.weight
        gradient: Tensor = (at_hidden * (1 - hidden.square())).sum(0) @ self.state.weight / SLOTS
        return gradient


class EnergyStep(nn.Module):
    """Normalised descent under a positive diagonal preconditioner, which cannot point uphill."""

    def __init__(self) -> None:
        super().__init__()
        self.state_norm = nn.RMSNorm(WIDTH)
        self.gradient_norm = nn.RMSNorm(WIDTH)
        self.hidden = nn.Linear(2 * WIDTH, WIDTH)
        self.scale = nn.Linear(WIDTH, WIDTH)

    def forward(self, state: Tensor, gradient: Tensor) -> Tensor:
        # The layer on [state, gradient] is split so that the shared gradient goes through once.
        for_state, for_gradient = self.hidden.weight.chunk(2, dim=1)
        hidden = _normed_linear(state, self.state_norm, for_state, None)
        hidden = hidden + linear(self.gradient_norm(gradient), for_gradient, self.hidden.bias)
        rms = gradient.square().mean(-1, keepdim=True).clamp_min(MIN_GRADIENT_RMS**2).sqrt()
        return torch.addcmul(state, self.scale(silu(hidden)).sigmoid(), -MAX_STEP * gradient / rms)


class RecurrentStep(nn.Module):
    """The control: attention over the slots, then over the evidence, then a gated update."""

    def __init__(self) -> None:
        super().__init__()
        self.outcome = nn.Embedding(SYMBOLS, WIDTH)
        self.token = nn.Linear(2 * WIDTH, WIDTH)
        self.self_attention = SlotAttention()
        self.cross_attention = SlotAttention()
        self.norm = nn.RMSNorm(WIDTH)
        self.expand = nn.Linear(WIDTH, 2 * WIDTH)
        self.contract = nn.Linear(2 * WIDTH, WIDTH)
        self.gate = nn.Linear(WIDTH, WIDTH)

    def remember(self, probes: Tensor, targets: Tensor, mask: Tensor) -> Memory:
        # The layer on [probe, outcome] is split so that each of the 11 outcomes goes through once.
        for_probe, for_outcome = self.token.weight.chunk(2, dim=1)
        outcomes = linear(self.outcome.weight, for_outcome, self.token.bias)
        return self.cross_attention.remember(linear(probes, for_probe) + targets @ outcomes, mask)

    def forward(
        self, state: Tensor, evidence: Memory, terms: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        """`terms` are the initialiser's, while the state is still their sum."""
        if terms is None:
            mixed = self.self_attention(state, self.self_attention.remember(state))
        else:
            mixed = self.self_attention.within_sum(*terms)
        read = self.cross_attention(mixed, evidence)
        hidden = _normed_linear(mixed + read, self.norm, self.expand.weight, self.expand.bias)
        proposal = read + self.contract(gelu(hidden))
        return torch.addcmul(state, self.gate(proposal).sigmoid(), proposal)


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.attention = QueryAttention()
        self.answer = nn.Linear(WIDTH, SYMBOLS)

    def forward(self, state: Tensor, query: Tensor) -> Tensor:
        logits: Tensor = self.answer(self.attention(self.query(query), state))
        return logits


class Ceer(nn.Module):
    def __init__(self, transition: str, rounds: int) -> None:
        super().__init__()
        if transition not in ("energy", "recurrent"):
            raise ValueError(f"transition must be energy or recurrent, not {transition!r}")
        self.descends = transition == "energy"
        self.rounds = rounds
        self.encoder = Encoder()
        self.initialiser = Initialiser()
        self.head = ConsequenceHead()
        self.energy_step = EnergyStep()
        self.recurrent_step = RecurrentStep()
        self.reader = Reader()

    def forward(self, episodes: Episodes, zero_gradient: bool = False) -> Inference:
        probes, query = self.encoder(episodes)
        weights = mean_weights(episodes.evidence_mask, probes.dtype).T.contiguous()[..., None]
        targets = one_hot(episodes.outcomes.T.contiguous(), SYMBOLS).to(probes.dtype)
        projected_probes = self.head.probe(probes)
        evidence = self.recurrent_step.remember(probes, targets, episodes.evidence_mask)
        seeds, shift = terms = self.initialiser(probes, weights)

        state = initial_state = seeds[:, None] + shift
        differentiating = torch.is_grad_enabled()
        for index in range(self.rounds):
            # The discarded transition gets no gradient either way; this spares it the graph.
            with torch.set_grad_enabled(differentiating and self.descends):
                gradient = self.head.energy_gradient(state, projected_probes, targets, weights)
                descended = self.energy_step(state, gradient * 0 if zero_gradient else gradient)
            with torch.set_grad_enabled(differentiating and not self.descends):
                updated = self.recurrent_step(state, evidence, terms if index == 0 else None)
            state = descended if self.descends else updated

        prediction = Prediction(self.reader(state, query), self.head(state, projected_probes)[0])
        return Inference(prediction, projected_probes, query, initial_state, state)

    def energy(self, state: Tensor, projected_probes: Tensor, episodes: Episodes) -> Tensor:
        logits, _ = self.head(state, projected_probes)
        return evidence_losses(logits, episodes).sum(1) / episodes.evidence_mask.sum(1)

    def energy_drop(self, inference: Inference, episodes: Episodes) -> Tensor:
        """By episode, in nats, from the initial state to the final one."""
        before = self.energy(inference.initial_state, inference.projected_probes, episodes)
        return before - self.energy(inference.final_state, inference.projected_probes, episodes)

    def shared_head_answer(self, inference: Inference) -> Tensor:
        """Logits for the query from the consequence head, in place of the reader."""
        logits: Tensor = self.head(inference.final_state, self.head.probe(inference.query))[0]
        return logits.T
