"""CEER and PCDL transcribed plainly from their definitions: the reference for the fast models.

Episodes drawn one at a time and padded to nine rows, stock PyTorch layers, the inner gradient from
autograd, and nothing shared between rounds. One state dict loads into a plain model and a fast one.
"""

import torch
from torch import nn
from torch.nn import functional as F

from models.ceer.tasks import Episodes


def noncommuting(rng, depth):
    kinds = [rng.randrange(3) for _ in range(depth)]
    shown = [(kind, rng.randrange(1 if kind == 1 else 0, 11)) for kind in kinds]
    program = rng.sample(shown, depth)
    pairs = [((x, depth, 0), run_program(program, x)) for x in rng.sample(range(11), depth + 3)]
    return shown, pairs


def run_program(program, x):
    for kind, p in program:
        x = (x + p, x * p, p - x)[kind] % 11
    return x


def binding(rng, depth):
    n = depth + 2
    shown, names = rng.sample(range(n), n), rng.sample(range(n), n)
    hidden = {names[i]: names[shown[i]] for i in range(n)}
    probes = rng.sample([(i, hops, n) for i in range(n) for hops in (1, 2, 3)], min(9, n + 1) + 1)
    return [(3, image) for image in shown], [(p, follow(hidden, p[0], p[1])) for p in probes]


def follow(permutation, item, hops):
    for _ in range(hops):
        item = permutation[item]
    return item


def induction(rng, depth):
    coefficients = [rng.randrange(11) for _ in range(depth + 1)]
    pairs = [
        ((x, depth, 0), sum(c * x**power for power, c in enumerate(coefficients)) % 11)
        for x in rng.sample(range(11), depth + 2)
    ]
    return [(4, power) for power in range(depth + 1)], pairs


def draw_episodes(rng, count, depth):
    """Episodes drawn one at a time from a `random.Random`, the families in turn."""

    def nine(rows, filler):
        return rows + [filler] * (9 - len(rows))

    episodes = []
    for index in range(count):
        family = index % 3
        descriptors, pairs = (noncommuting, binding, induction)[family](rng, depth)
        query, label = pairs.pop()
        episodes.append(
            (
                family,
                nine(descriptors, (0, 0)),
                nine([True] * len(descriptors), False),
                nine([probe for probe, _ in pairs], (0, 0, 0)),
                nine([outcome for _, outcome in pairs], 0),
                nine([True] * len(pairs), False),
                query,
                label,
            )
        )
    return Episodes(*(torch.tensor(column) for column in zip(*episodes, strict=True)))


def padded(episodes):
    """The same episodes with nine rows of descriptors and of evidence."""

    def pad(rows):
        filler = rows.new_zeros(len(rows), 9 - rows.shape[1], *rows.shape[2:])
        return torch.cat([rows, filler], 1)

    names = ["descriptors", "descriptor_mask", "probes", "outcomes", "evidence_mask"]
    return episodes._replace(**{name: pad(getattr(episodes, name)) for name in names})


def masked_mean(vectors, mask):
    return (vectors * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def attention():
    return nn.MultiheadAttention(64, 4, batch_first=True)


def attend(layer, queries, tokens, mask=None):
    padding = None if mask is None else ~mask
    return layer(queries, tokens, tokens, key_padding_mask=padding, need_weights=False)[0]


def row_losses(logits, episodes):
    losses = F.cross_entropy(logits.flatten(0, 1), episodes.outcomes.flatten(), reduction="none")
    return losses.view_as(episodes.outcomes)


def loss(answer_logits, evidence_logits, episodes):
    evidence = row_losses(evidence_logits, episodes)[episodes.evidence_mask].mean()
    return F.cross_entropy(answer_logits, episodes.label) + 0.5 * evidence


def updater(model):
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, weight_decay=0.01)

    def update(episodes):
        optimizer.zero_grad()
        loss(*model(episodes), episodes).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return update


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.family = nn.Embedding(3, 64)
        self.value = nn.Embedding(11, 64)
        self.field = nn.Embedding(3, 64)
        self.descriptor_type = nn.Embedding(5, 64)
        self.descriptor_position = nn.Embedding(9, 64)
        self.probe_norm = nn.RMSNorm(64)
        self.query_norm = nn.RMSNorm(64)

    def forward(self, episodes):
        descriptors = (
            self.descriptor_type(episodes.descriptors[..., 0])
            + self.value(episodes.descriptors[..., 1])
            + self.descriptor_position(torch.arange(9))
        )
        context = self.family(episodes.family) + masked_mean(descriptors, episodes.descriptor_mask)
        fields = self.field(torch.arange(3))
        probes = context[:, None] + (self.value(episodes.probes) + fields).sum(-2)
        query = context + (self.value(episodes.query) + fields).sum(-2)
        return self.probe_norm(probes), self.query_norm(query)


class Initialiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.seeds = nn.Parameter(0.02 * torch.randn(8, 64))
        self.norm = nn.RMSNorm(64)
        self.projection = nn.Linear(64, 64, bias=False)

    def forward(self, probes, mask):
        return self.seeds + self.projection(self.norm(masked_mean(probes, mask)))[:, None]


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.state = nn.Linear(64, 64, bias=False)
        self.probe = nn.Linear(64, 64, bias=False)
        self.outcome = nn.Linear(64, 11)

    def forward(self, state, probes):
        return self.outcome(torch.tanh(self.state(state.mean(1))[:, None] + self.probe(probes)))


class EnergyStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.state_norm = nn.RMSNorm(64)
        self.gradient_norm = nn.RMSNorm(64)
        self.hidden = nn.Linear(128, 64)
        self.scale = nn.Linear(64, 64)

    def forward(self, state, gradient):
        joined = torch.cat([self.state_norm(state), self.gradient_norm(gradient)], -1)
        preconditioner = 0.5 * torch.sigmoid(self.scale(F.silu(self.hidden(joined))))
        rms = gradient.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-6)
        return state - preconditioner * (gradient / rms)


class RecurrentStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.outcome = nn.Embedding(11, 64)
        self.token = nn.Linear(128, 64)
        self.self_attention = attention()
        self.cross_attention = attention()
        self.norm = nn.RMSNorm(64)
        self.expand = nn.Linear(64, 128)
        self.contract = nn.Linear(128, 64)
        self.gate = nn.Linear(64, 64)

    def forward(self, state, probes, episodes):
        tokens = self.token(torch.cat([probes, self.outcome(episodes.outcomes)], -1))
        a = attend(self.self_attention, state, state)
        c = attend(self.cross_attention, a, tokens, episodes.evidence_mask)
        p = c + self.contract(F.gelu(self.expand(self.norm(a + c))))
        return state + torch.sigmoid(self.gate(p)) * p


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(64, 64, bias=False)
        self.attention = attention()
        self.answer = nn.Linear(64, 11)

    def forward(self, state, query):
        return self.answer(attend(self.attention, self.query(query)[:, None], state)[:, 0])


class Ceer(nn.Module):
    def __init__(self, transition):
        super().__init__()
        self.transition = transition
        self.encoder = Encoder()
        self.initialiser = Initialiser()
        self.head = Head()
        self.energy_step = EnergyStep()
        self.recurrent_step = RecurrentStep()
        self.reader = Reader()

    def energy(self, state, probes, episodes):
        losses = row_losses(self.head(state, probes), episodes)
        return masked_mean(losses[..., None], episodes.evidence_mask)[:, 0]

    def infer(self, probes, episodes, zero_gradient=False):
        state = self.initialiser(probes, episodes.evidence_mask)
        for _ in range(4):
            energy = self.energy(state, probes, episodes)
            (gradient,) = torch.autograd.grad(energy.sum(), state, create_graph=True)
            if zero_gradient:
                gradient = torch.zeros_like(gradient)
            candidates = {
                "energy": self.energy_step(state, gradient),
                "recurrent": self.recurrent_step(state, probes, episodes),
            }
            state = candidates[self.transition]
        return state

    def forward(self, episodes, zero_gradient=False):
        """Answer logits and evidence logits."""
        probes, query = self.encoder(episodes)
        state = self.infer(probes, episodes, zero_gradient)
        return self.reader(state, query), self.head(state, probes)


class Law(nn.Module):
    def __init__(self):
        super().__init__()
        self.basis = nn.Sequential(
            nn.RMSNorm(64), nn.Linear(64, 128), nn.SiLU(), nn.Linear(128, 7), nn.Tanh()
        )
        self.log_scale = nn.Parameter(torch.tensor(2.0))
        self.class_bias = nn.Parameter(torch.zeros(11))

    def features(self, vectors):
        return F.pad(self.basis(vectors), (1, 0), value=1.0)

    def fit(self, probes, outcomes):
        """One episode's ridge coefficients."""
        x = self.features(probes)
        y = F.one_hot(outcomes, 11).to(x.dtype)
        return torch.linalg.inv(x.T @ x + 0.1 * torch.eye(8, dtype=x.dtype)) @ x.T @ y

    def forward(self, vectors, coefficients):
        scale = self.log_scale.exp().clamp(max=100)
        return self.features(vectors) @ coefficients * scale + self.class_bias


class DenseReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.outcome = nn.Embedding(11, 64)
        self.token = nn.Sequential(nn.Linear(128, 64), nn.SiLU(), nn.Linear(64, 64))
        self.query_norm = nn.RMSNorm(64)
        self.attention = attention()
        self.answer = nn.Sequential(
            nn.RMSNorm(64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 11)
        )

    def forward(self, probes, query, episodes):
        tokens = self.token(torch.cat([probes, self.outcome(episodes.outcomes)], -1))
        query = self.query_norm(query)[:, None]
        return self.answer(attend(self.attention, query, tokens, episodes.evidence_mask)[:, 0])


class Pcdl(nn.Module):
    def __init__(self, reader):
        super().__init__()
        self.reader = reader
        self.encoder = Encoder()
        self.law = Law()
        self.dense = DenseReader()

    def forward(self, episodes, swap_laws=False):
        """Answer logits and evidence logits."""
        probes, query = self.encoder(episodes)
        rows = zip(probes, episodes.outcomes, episodes.evidence_mask, strict=True)
        laws = [self.law.fit(vectors[mask], outcomes[mask]) for vectors, outcomes, mask in rows]
        answering = laws[-1:] + laws[:-1] if swap_laws else laws
        answers = {
            "law": self.law(query[:, None], torch.stack(answering))[:, 0],
            "dense": self.dense(probes, query, episodes),
        }
        return answers[self.reader], self.law(probes, torch.stack(laws))
