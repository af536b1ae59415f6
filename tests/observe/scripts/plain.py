"""A classifier trained with argparse and a DataLoader. It has never heard of ablagate."""

import argparse
import csv

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--optimizer", default="adam")
parser.add_argument("--blocks", type=int, default=1)
parser.add_argument("--patience", type=int, default=0)
parser.add_argument("--out", default="predictions.csv")
args = parser.parse_args()

source = torch.Generator().manual_seed(0)
x = torch.randn(600, 10, generator=source)
y = (x[:, 0] + torch.randn(600, generator=source) > 0).long()
torch.manual_seed(args.seed)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Dropout(args.dropout))

    def forward(self, hidden):
        return hidden + self.inner(hidden)


model = nn.Sequential(nn.Linear(10, 32), *(Block() for _ in range(args.blocks)), nn.Linear(32, 2))
optimizer = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[args.optimizer]
optimizer = optimizer(model.parameters(), lr=0.02)
train = DataLoader(TensorDataset(x[:200], y[:200]), batch_size=32, shuffle=True)
valid = DataLoader(TensorDataset(x[200:300], y[200:300]), batch_size=50)
criterion = nn.CrossEntropyLoss()

best, waited = float("inf"), 0
for _ in range(12):
    model.train()
    for inputs, labels in train:
        optimizer.zero_grad()
        criterion(model(inputs), labels).backward()
        optimizer.step()
    if args.patience:
        model.eval()
        with torch.no_grad():
            loss = sum(criterion(model(inputs), labels).item() for inputs, labels in valid)
        best, waited = min(best, loss), 0 if loss < best else waited + 1
        if waited == args.patience:
            break

model.eval()
with torch.no_grad(), open(args.out, "w", newline="") as file:
    correct = model(x[300:]).argmax(1) == y[300:]
    csv.writer(file).writerows([("item", "correct"), *enumerate(correct.int().tolist())])
