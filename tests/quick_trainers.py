"""Importing this spares thousands of tiny fits two searches that always find the same."""

from functools import cache

import torch
from lightning.fabric.utilities import registry

registry.entry_points = cache(registry.entry_points)  # for callbacks, by each Trainer
torch.cuda._raw_device_count_nvml = cache(torch.cuda._raw_device_count_nvml)  # for a driver, by each step
