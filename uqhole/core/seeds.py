"""Random streams named by their purpose, so that none depends on what ran before it."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

CPU = torch.device("cpu")

# Sampling switches modules' modes, and PyTorch has one random generator and one cache of drawn weights.
sampling = threading.RLock()


def derive_seed(*name: int | str) -> int:
    """Derive the seed of the stream called ``name``, such as ``(seed, "epoch", 3)``."""
    return int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:7])


def generator(*name: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*name))


def reseed(*name: int | str, device: torch.device = CPU) -> None:
    """Seed the global generators of the CPU and of one device; ``torch.manual_seed`` visits them all."""
    seed = derive_seed(*name)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def seeded(*name: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Draw from the stream ``name`` inside the block, and leave the global generators as they were."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        reseed(*name, device=device)
        yield
