"""Small problems whose posterior is known."""

import numpy as np
import torch

from uqhole.core.description import DataDescription


def wave(count, seed=0):
    """Training inputs and targets, and new inputs that reach beyond them."""
    random = torch.Generator().manual_seed(seed)
    x, new = torch.randn(count, 2, generator=random), 2 * torch.randn(12, 2, generator=random)
    return x, (2 * x[:, 0]).sin() + x[:, 1] / 2 + 0.3 * torch.randn(count, generator=random), new


def network_kernel(x, z, **_):
    """The regression prior's, for two inputs, as Lee et al. (2018) write it."""
    k = np.array([[x @ x, x @ z], [x @ z, z @ z]]) / len(x)
    for bias in (1, 0.1):
        k = 2 * k + bias
        norms = np.sqrt(np.outer(k.diagonal(), k.diagonal()))
        angle = np.arccos((k / norms).clip(-1, 1))
        k = norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
    return k[0, 1]


def described(x, y):
    if y.is_floating_point():
        return DataDescription(tuple(x.shape[1:]), 1, len(x), (0.0, 1.0))
    return DataDescription(tuple(x.shape[1:]), int(y.max()) + 1, len(x))


def fitted(method, x, y):
    method.build(described(x, y))
    torch.manual_seed(0)
    method.fit(x, y)
    return method
