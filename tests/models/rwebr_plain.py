"""The energy, loss and sampler of RW-EBR, transcribed from their definitions with no shortcut.

The tests hold the fast code to these in float64, and benchmarks/rwebr.py times it against them.
The energy borrows the fast model's layers, so that the two have equal weights, and nothing else.
"""

import math

import torch
from torch import nn
from torch.nn import functional as F


def schedule():
    s = torch.arange(11, dtype=torch.float64)
    f = torch.cos((s / 10 + 0.008) / 1.008 * math.pi / 2) ** 2
    beta = (1 - f[1:] / f[:-1]).clamp(max=0.999)
    kept = torch.cumprod(1 - beta, 0)
    return kept.sqrt(), (1 - kept).sqrt(), beta / (1 - kept).sqrt()


A, SIGMA, ETA = schedule()


def pool(values, repeated):
    highest = values.masked_fill(repeated[..., None], 0).max(-2).values
    lowest = values.masked_fill(repeated[..., None], 1).min(-2).values
    return torch.cat([highest, lowest], -1)


class PlainEnergy(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers
        self.calls = 0

    def forward(self, adjacency, y, t):
        self.calls += 1
        net, (graphs, n, _) = self.layers, y.shape
        angles = t[:, None] * net.frequencies
        time = net.time(torch.cat([angles.sin(), angles.cos()], -1))
        time = time[:, None, None].expand(graphs, n, n, -1)
        x = torch.cat([adjacency[..., None], y[..., None], time], -1)
        same = torch.eye(n, dtype=torch.bool)

        u = net.node(pool(x, same)).sigmoid()
        b = net.pair(torch.cat([x, x.transpose(1, 2)], -1)).sigmoid()
        ij, ik, jk = x[:, :, :, None], x[:, :, None], x[:, None]
        ji, ki, kj = ij.transpose(1, 2), ik.transpose(1, 3), jk.transpose(2, 3)
        c = net.triple(torch.cat(torch.broadcast_tensors(ij, ik, ji, jk, ki, kj), -1)).sigmoid()
        repeated = same[:, :, None] | same[:, None] | same[None]
        f = torch.cat([u[:, :, None].expand_as(b), b, pool(c, repeated)], -1)
        h = net.hidden(torch.cat([f, f.transpose(1, 2)], -1)).sigmoid()
        return net.readout(h).square().sum((1, 2, 3))


def energy_and_noise(energy, adjacency, y, t, create_graph=False):
    y = y.detach().requires_grad_()
    level = energy(adjacency, y, t)
    (noise,) = torch.autograd.grad(level.sum(), y, create_graph=create_graph)
    return level.detach(), noise


def noised(y, t, noise):
    return A.to(y)[t, None, None] * y + SIGMA.to(y)[t, None, None] * noise


def loss(energy, adjacency, y, t, noise, shared_noise, corrupted, negative_weight=1.0):
    _, predicted = energy_and_noise(energy, adjacency, noised(y, t, noise), t, create_graph=True)
    error = (predicted - noise) ** 2
    error = torch.where(y < 0, negative_weight * error, error)
    right = energy(adjacency, noised(y, t, shared_noise), t)
    wrong = energy(adjacency, noised(torch.where(corrupted, -1, y), t, shared_noise), t)
    return error.mean() + 0.05 * F.softplus(right - wrong).mean()


def descend(energy, adjacency, y, step, iterations):
    t, a = torch.tensor([step]), A[step].item()
    for _ in range(iterations):
        before, noise = energy_and_noise(energy, adjacency, y, t)
        proposal = (y - ETA[step].item() * noise).clamp(-a, a)
        with torch.no_grad():
            rose = energy(adjacency, proposal, t) > before
        y = torch.where(rose[:, None, None], y, proposal)
    return y


def sample(energy, adjacency, y, first=9):
    for step in range(first, -1, -1):
        a = A[step].item()
        _, noise = energy_and_noise(energy, adjacency, y, torch.tensor([step]))
        y = a * ((y - SIGMA[step].item() * noise) / a).clamp(-1, 1)
        y = descend(energy, adjacency, y, step, 5)
        if step > 0:
            y = y * A[step - 1].item() / a
    return y
