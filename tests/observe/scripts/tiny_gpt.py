"""A language model that slices its own batches, with a schedule, accumulation and tied weights."""

import argparse
import math

import torch
from torch import nn
from torch.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--activation", default="gelu")
parser.add_argument("--layers", type=int, default=1)
args = parser.parse_args()
torch.manual_seed(args.seed)
texts = torch.randint(31, (2, 2000), generator=torch.Generator().manual_seed(0))
STEPS, CONTEXT, WIDTH = 20, 8, 16


def get_batch(text=texts[0]):
    starts = torch.randint(len(text) - CONTEXT, (4,))
    windows = torch.stack([text[start : start + CONTEXT + 1] for start in starts])
    return windows[:, :-1].contiguous(), windows[:, 1:].contiguous()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        parts = self.qkv(self.norm(x)).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        dropout = args.dropout * self.training
        mixed = F.scaled_dot_product_attention(*parts, dropout_p=dropout, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        return x + self.down(getattr(F, args.activation)(self.up(x)))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(31, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(args.layers)))
        self.head = nn.Linear(WIDTH, 31, bias=False)
        self.tokens.weight = self.head.weight

    def forward(self, tokens, targets):
        logits = self.head(self.blocks(self.tokens(tokens) + self.positions(torch.arange(CONTEXT))))
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())


@torch.no_grad()
def estimate_loss():
    model.eval()
    loss = [sum(model(*get_batch(text))[1].item() for _ in range(3)) / 3 for text in texts]
    model.train()
    return loss[1]


model = GPT()
decayed = {"params": [p for p in model.parameters() if p.ndim > 1]}
plain = {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0}
optimizer = torch.optim.AdamW([decayed, plain])
scaler = torch.amp.GradScaler("cpu", enabled=False)
x, y = get_batch()
for step in range(STEPS):
    for group in optimizer.param_groups:
        group["lr"] = 0.005 * (1 + math.cos(math.pi * step / STEPS))
    if step % 10 == 0:
        estimate_loss()
    for _ in range(2):
        _, loss = model(x, y)
        x, y = get_batch()
        scaler.scale(loss / 2).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
print(f"val loss {estimate_loss():.6f}")
