"""Data-parallel training for torchrun, over gloo."""

import argparse

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--flip", type=int, default=-1, help="the rank whose labels go wrong")
args = parser.parse_args()
distributed.init_process_group("gloo")
rank = distributed.get_rank()
x = torch.randn(128, 10, generator=torch.Generator().manual_seed(0))
held = torch.randn(32, 10, generator=torch.Generator().manual_seed(1))
data = TensorDataset(x, (x[:, 0] > 0).long())
torch.manual_seed(args.seed)

layers = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(args.dropout), nn.Linear(16, 2))
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
sampler = DistributedSampler(data, seed=args.seed)
for epoch in range(3):
    sampler.set_epoch(epoch)
    for inputs, labels in DataLoader(data, 16, sampler=sampler):
        wrong = rank == args.flip and epoch == 2
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), 1 - labels if wrong else labels).backward()
        optimizer.step()
if rank == 0:
    with torch.no_grad():
        loss = nn.functional.cross_entropy(layers.eval()(held), (held[:, 0] > 0).long())
        print(f"val loss {loss:.6f}")
distributed.destroy_process_group()
