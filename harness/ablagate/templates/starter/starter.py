"""One trial of the starter study: a deep, narrow network learns the three arms of a spiral."""

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import ablagate


class Net(nn.Module):
    """The same layers in every arm. Only the skip connections differ."""

    def __init__(self, depth: int, skip: bool) -> None:
        super().__init__()
        self.skip = skip
        self.first = nn.Linear(2, 32)
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(depth))
        self.last = nn.Linear(32, 3)

    def forward(self, points: Tensor) -> Tensor:
        hidden = self.first(points)
        for layer in self.layers:
            step = layer(hidden).relu()
            hidden = hidden + step if self.skip else step
        logits: Tensor = self.last(hidden)
        return logits


def spiral(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    labels = torch.randint(3, (count,), generator=generator)
    radius = 0.2 + 1.8 * torch.rand(count, generator=generator)
    angle = 4 * radius + labels * 2 * torch.pi / 3 + 0.35 * torch.randn(count, generator=generator)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def trial(t: ablagate.Trial) -> None:
    model = Net(t.config["depth"], t.config["skip"])
    if t.parent:  # an arm with `from` trains nothing
        model.load_state_dict(torch.load(t.parent / "model.pt"))
    else:
        data = TensorDataset(*spiral(64 * t.config["updates"], t.generator("train")))
        optimizer = torch.optim.Adam(model.parameters(), lr=t.config["lr"])
        for points, labels in DataLoader(data, batch_size=64, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points), labels).backward()
            optimizer.step()
        torch.save(model.state_dict(), t.dir / "model.pt")

    points, labels = spiral(1000, torch.Generator().manual_seed(0))  # one test set for all trials
    with torch.no_grad():
        correct = model.eval()(points).argmax(dim=1) == labels
    rings = ["outer" if radius > 1 else "inner" for radius in points.norm(dim=1)]
    t.record(item=range(1000), correct=correct, ring=rings)
