"""LangevinEnsemble, against as many steps of the posteriors library's SGHMC on the same network."""

import time
from functools import partial

import posteriors
import torch
from torch import nn

import uqhole
from uqhole.core.description import DataDescription

CHAINS = 10
BATCH = 250
HIDDEN = [128, 64]


def ours(x: torch.Tensor, y: torch.Tensor) -> tuple[float, int]:
    """The seconds, and the steps of each chain."""
    method = uqhole.LangevinEnsemble(partial(uqhole.MLP, hidden=HIDDEN), CHAINS)
    started = time.perf_counter()
    method.build(DataDescription(x.shape[1:], 10, len(x)))
    method.fit(x, y)
    return time.perf_counter() - started, int(method.diagnostics()["chain_steps"])


def theirs(x: torch.Tensor, y: torch.Tensor, steps: int, stacked: bool) -> float:
    """The chains in turn, or stacked under ``vmap`` as one state, whose log posterior is their sum."""
    sizes = [x.shape[1], *HIDDEN]
    layers = [part for a, b in zip(sizes, HIDDEN, strict=False) for part in (nn.Linear(a, b), nn.ReLU())]
    network = nn.Sequential(*layers, nn.Linear(HIDDEN[-1], 10))

    def log_posterior(weights, batch):
        logits = torch.func.functional_call(network, weights, batch[0])
        nll = nn.functional.cross_entropy(logits, batch[1])
        return -nll - sum(w.square().sum() for w in weights.values()) / (2 * len(x)), torch.zeros(())

    def of_all(weights, batch):
        return torch.vmap(log_posterior, (0, None))(weights, batch)[0].sum(), torch.zeros(())

    target = of_all if stacked else log_posterior
    sampler = posteriors.sgmcmc.sghmc.build(target, lr=1e-2, alpha=1.0, temperature=1 / len(x))
    starts = [{n: w.detach().clone() for n, w in network.named_parameters()} for _ in range(CHAINS)]
    if stacked:
        starts = [{name: torch.stack([start[name] for start in starts]) for name in starts[0]}]
    states = list(map(sampler.init, starts))
    started = time.perf_counter()
    for _ in range(steps):
        rows = torch.randperm(len(x))[:BATCH]
        states = [sampler.update(state, (x[rows], y[rows]), inplace=True)[0] for state in states]
    return time.perf_counter() - started


def seconds(size: int) -> tuple[int, float, float, float]:
    """The steps, our time, and theirs in turn and stacked."""
    x, y = torch.randn(size, 784), torch.arange(size) % 10
    mine, steps = ours(x, y)
    return steps, mine, theirs(x, y, steps, stacked=False), theirs(x, y, steps, stacked=True)
