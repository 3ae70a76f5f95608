"""The test set under a graded shift, as OOD data. The same under every seed."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, rotate

from uqhole.data.examples import Subset
from uqhole.errors import require
from uqhole.seeds import generator


def _with_inputs(examples: Subset, inputs: Tensor) -> Subset:
    if examples.source.inputs.dtype == torch.uint8:
        inputs = inputs.round().clamp(0, 255).to(torch.uint8)
    changes = {"labels": examples.labels, "groups": None, "files": examples.files, "origin": examples.index}
    return Subset.whole(replace(examples.source, inputs=inputs, shifted=True, **changes))  # type: ignore[arg-type]


def with_noise(examples: Subset, level: float) -> Subset:
    """Gaussian noise, ``level`` times each feature's or channel's standard deviation. Categories stay."""
    inputs = examples.inputs.to(torch.promote_types(examples.source.inputs.dtype, torch.float32))
    numeric = inputs[:, : inputs.shape[1] - examples.source.categorical]
    require(level > 0 and numeric.numel(), "data.ood_noise needs positive levels, and numeric inputs.")
    others = [axis for axis in range(inputs.dim()) if axis != (2 if inputs.dim() == 3 else 1)]
    spread = (numeric - numeric.nanmean(others, keepdim=True)).square().nanmean(others, keepdim=True).sqrt()
    numeric += level * spread * torch.randn(numeric.shape, generator=generator("noise"))
    return _with_inputs(examples, inputs)


def rotated(examples: Subset, degrees: float) -> Subset:
    """Turned anticlockwise, with the corners filled with zeros."""
    require(examples.source.inputs.dim() == 4, "data.ood_rotation needs images. Use data.ood_noise.")
    inputs = examples.inputs.to(torch.promote_types(examples.source.inputs.dtype, torch.float32))
    return _with_inputs(examples, rotate(inputs, degrees, InterpolationMode.BILINEAR))
