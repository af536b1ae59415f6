"""The PCDL model: one law, fitted to the evidence by ridge regression, also answers the query.

The law and its control, a dense reader, both run on every episode. The arm picks whose answer
counts; the evidence logits are always the law's.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from .attention import QueryAttention
from .layers import WIDTH, Encoder, Prediction
from .tasks import SYMBOLS, Episodes

FEATURES = 8
RIDGE = 0.1
MAX_LOGIT_SCALE = 100.0


class Law(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.basis = nn.Sequential(
            nn.RMSNorm(WIDTH),
            nn.Linear(WIDTH, 2 * WIDTH),
            nn.SiLU(),
            nn.Linear(2 * WIDTH, FEATURES - 1),
            nn.Tanh(),
        )
        self.log_scale = nn.Parameter(torch.tensor(2.0))
        self.class_bias = nn.Parameter(torch.zeros(SYMBOLS))

    def forward(self, probes: Tensor, query: Tensor, episodes: Episodes, swap: bool) -> Prediction:
        """With `swap`, each query is answered by the law of the episode before it."""
        learned = self.basis(torch.cat([probes, query[None]])).transpose(0, 1)
        features = pad(learned, (1, 0), value=1.0)
        evidence = features[:, :-1] * episodes.evidence_mask[..., None]
        gram = evidence.mT @ evidence + RIDGE * torch.eye(FEATURES, dtype=evidence.dtype)
        targets = one_hot(episodes.outcomes, SYMBOLS).to(evidence.dtype)
        coefficients = torch.linalg.solve(gram, evidence.mT @ targets)
        coefficients = coefficients * self.log_scale.exp().clamp_max(MAX_LOGIT_SCALE)
        answer = features[:, -1:] @ (coefficients.roll(1, 0) if swap else coefficients)
        fitted = evidence @ coefficients + self.class_bias
        return Prediction(answer[:, 0] + self.class_bias, fitted.permute(2, 1, 0))


class DenseReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.outcome = nn.Embedding(SYMBOLS, WIDTH)
        self.token = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.query_norm = nn.RMSNorm(WIDTH)
        self.attention = QueryAttention()
        self.answer = nn.Sequential(
            nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, SYMBOLS)
        )

    def forward(self, probes: Tensor, query: Tensor, episodes: Episodes) -> Tensor:
        tokens = self.token(torch.cat([probes, self.outcome(episodes.outcomes.T)], -1))
        read = self.attention(self.query_norm(query), tokens, episodes.evidence_mask)
        logits: Tensor = self.answer(read)
        return logits


class Pcdl(nn.Module):
    def __init__(self, reader: str) -> None:
        super().__init__()
        if reader not in ("law", "dense"):
            raise ValueError(f"reader must be law or dense, not {reader!r}")
        self.reader = reader
        self.encoder = Encoder()
        self.law = Law()
        self.dense = DenseReader()

    def forward(self, episodes: Episodes, swap_laws: bool = False) -> Prediction:
        probes, query = self.encoder(episodes)
        by_law: Prediction = self.law(probes, query, episodes, swap_laws)
        dense_logits = self.dense(probes, query, episodes)
        return by_law if self.reader == "law" else by_law._replace(answer_logits=dense_logits)
