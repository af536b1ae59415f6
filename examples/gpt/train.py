"""Train a small character-level transformer, and print its loss in nats per character.

alice.txt is Lewis Carroll's *Alice's Adventures in Wonderland* (1865), in the public domain.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

CONTEXT, BATCH_SIZE, HEADS = 32, 16, 2


class Block(nn.Module):
    def __init__(self, width: int, norm: type[nn.Module]) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = norm(width), norm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, HEADS, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x))


class GPT(nn.Module):
    def __init__(self, characters: int, args: argparse.Namespace) -> None:
        super().__init__()
        norm = nn.LayerNorm if args.norm else nn.Identity
        self.tokens = nn.Embedding(characters, args.width)
        self.blocks = nn.Sequential(*(Block(args.width, norm) for _ in range(args.layers)))
        self.norm, self.head = norm(args.width), nn.Linear(args.width, characters)
        # Made last, so that the other weights start the same without it.
        self.positions = nn.Embedding(CONTEXT, args.width) if args.positions else None

    def forward(self, text: Tensor) -> Tensor:
        x = self.tokens(text)
        if self.positions is not None:
            x = x + self.positions(torch.arange(text.shape[1]))
        return self.head(self.norm(self.blocks(x)))


def loss_of(model: GPT, windows: Tensor) -> Tensor:
    logits = model(windows[:, :-1])
    return functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def evaluate(model: GPT, text: Tensor) -> float:
    model.eval()
    loss = loss_of(model, text.unfold(0, CONTEXT + 1, CONTEXT))
    model.train()
    return loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--width", type=int, default=48)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--warmup", type=int, default=40, help="steps")
    parser.add_argument("--eval_every", type=int, default=25, help="steps")
    parser.add_argument("--norm", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--positions", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()

    book = " ".join(Path(__file__).with_name("alice.txt").read_text().split())
    codes = {character: code for code, character in enumerate(sorted(set(book)))}
    text = torch.tensor([codes[character] for character in book])
    train, val, test = text.tensor_split([len(text) * 90 // 100, len(text) * 95 // 100])
    windows = train.unfold(0, CONTEXT + 1, 1)

    torch.manual_seed(args.seed)
    model = GPT(len(codes), args)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
    batches = torch.Generator().manual_seed(args.seed)
    for step in range(1, args.steps + 1):
        rising, falling = step / max(1, args.warmup), 1 - (step - 1) / args.steps
        optimizer.param_groups[0]["lr"] = args.lr * min(1, rising) * falling
        optimizer.zero_grad()
        starts = torch.randint(len(windows), (BATCH_SIZE,), generator=batches)
        loss_of(model, windows[starts]).backward()
        optimizer.step()
        if step == args.steps:
            print(f"step {step} val {evaluate(model, val):.4f} test {evaluate(model, test):.4f}")
        elif step % args.eval_every == 0:
            print(f"step {step} val {evaluate(model, val):.4f}")


if __name__ == "__main__":
    main()
