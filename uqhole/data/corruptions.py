"""Images under six corruptions at five severities, from torchvision's transforms."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from uqhole.core.seeds import seeded
from uqhole.errors import require

Corruption = Literal["noise", "blur", "contrast", "brightness", "jpeg", "pixelation"]
STRENGTHS: dict[str, tuple[float, ...]] = {
    "noise": (0.04, 0.08, 0.12, 0.18, 0.26),  # the standard deviation, where white is 1
    "blur": (0.5, 0.75, 1.0, 1.5, 2.0),  # the same, in pixels of an image up to 32 across
    "contrast": (0.75, 0.5, 0.4, 0.3, 0.15),
    "brightness": (0.8, 0.6, 0.45, 0.3, 0.15),  # darker, since white digits can get no brighter
    "jpeg": (50, 25, 15, 10, 5),  # the quality
    "pixelation": (0.8, 0.6, 0.5, 0.4, 0.25),  # the share of each side that is left
}


def set_name(kind: str, severity: int | str) -> str:
    """Name a corrupted set. Those of ``data.ood_noise`` have taken the name ``noise``."""
    return f"{'gaussian_noise' if kind == 'noise' else kind}_{severity}"


def corrupted(images: Tensor, kind: str, severity: int) -> Tensor:
    """Corrupt uint8 images [examples, channels, height, width], in the same way under every seed."""
    from torchvision.transforms.v2 import InterpolationMode, functional  # slow to import

    require(
        images.dtype == torch.uint8 and images.dim() == 4 and images.shape[1] in (1, 3),
        "data.ood_corruptions needs grey or colour images of 8 bits. For other inputs, use data.ood_noise.",
    )
    strength, size = STRENGTHS[kind][severity - 1], list(images.shape[2:])
    if kind == "jpeg":
        return functional.jpeg(images.contiguous(), int(strength))
    sigma, small = strength * max(*size, 32) / 32, [max(round(strength * side), 1) for side in size]
    changes: dict[str, Callable[[Tensor], Tensor]] = {
        "noise": lambda x: functional.gaussian_noise(x, sigma=strength),
        "blur": lambda x: functional.gaussian_blur(
            x, [2 * min(int(3 * sigma) + 1, min(size) - 1) + 1] * 2, [sigma] * 2
        ),
        "contrast": lambda x: functional.adjust_contrast(x, strength),
        "brightness": lambda x: functional.adjust_brightness(x, strength),
        "pixelation": lambda x: functional.resize(
            functional.resize(x, small), size, InterpolationMode.NEAREST_EXACT
        ),
    }
    with seeded("corruption"):
        return torch.cat(
            [(255 * changes[kind](part / 255)).round().clamp(0, 255).byte() for part in images.split(256)]
        )
