"""The test set under a shift, as OOD data. The same under every seed."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, rotate

from uqhole.core.robust import robust_moments
from uqhole.core.seeds import generator
from uqhole.data.examples import Subset
from uqhole.errors import require


def with_inputs(examples: Subset, inputs: Tensor) -> Subset:
    if examples.source.inputs.dtype == torch.uint8 and inputs.is_floating_point():
        inputs = inputs.round().clamp(0, 255).to(torch.uint8)
    changes = {"labels": examples.labels, "groups": None, "files": examples.files, "origin": examples.index}
    texts = examples.texts(slice(None))
    return Subset.whole(replace(examples.source, inputs=inputs, shifted=True, texts=texts, **changes))  # type: ignore[arg-type]


def with_noise(examples: Subset, level: float) -> Subset:
    """Add Gaussian noise, ``level`` times each feature's or channel's standard deviation, to the numbers."""
    inputs = examples.inputs.to(torch.promote_types(examples.source.inputs.dtype, torch.float32))
    numeric = inputs[:, : inputs.shape[1] - examples.source.categorical]
    require(level > 0 and numeric.numel(), "data.ood_noise needs positive levels, and numeric inputs.")
    others = [axis for axis in range(inputs.dim()) if axis != (2 if inputs.dim() == 3 else 1)]
    spread = (numeric - numeric.nanmean(others, keepdim=True)).square().nanmean(others, keepdim=True).sqrt()
    spread = spread if inputs.dim() > 2 else robust_moments(numeric)[2].to(spread)
    numeric += level * spread * torch.randn(numeric.shape, generator=generator("noise"))
    return with_inputs(examples, inputs)


def rotated(examples: Subset, degrees: float) -> Subset:
    """Turn images anticlockwise, and fill the corners with zeros."""
    require(examples.source.inputs.dim() == 4, "data.ood_rotation needs images. Use data.ood_noise.")
    inputs = examples.inputs.to(torch.promote_types(examples.source.inputs.dtype, torch.float32))
    return with_inputs(examples, rotate(inputs, degrees, InterpolationMode.BILINEAR))


def with_shuffled_columns(examples: Subset) -> Subset:
    """Shuffle each column or pixel separately, so that every value is familiar and no combination is."""
    flat = examples.inputs.flatten(1)
    require(flat.shape[1] > 1, "data.ood_shuffle needs at least two columns.")
    orders = torch.rand(flat.shape, generator=generator("columns")).argsort(0)
    return with_inputs(examples, flat.gather(0, orders).view(-1, *examples.source.inputs.shape[1:]))
