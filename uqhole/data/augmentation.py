"""Random crops and flips of whole batches."""

from collections.abc import Collection

import torch
from torch import Tensor, nn


class Augmentation:
    """Shifts each image by up to an eighth of its side, filling with the mean colour, and mirrors half."""

    def __init__(self, kinds: Collection[str], side: int) -> None:
        self.padding = max(side // 8, 1) if "crop" in kinds else 0
        self.flips = "flip" in kinds

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw each image's top edge, left edge and whether it is mirrored, as [count, 3]."""
        corners = torch.randint(2 * self.padding + 1, (count, 2), generator=generator)
        return torch.cat([corners, torch.randint(1 + self.flips, (count, 1), generator=generator)], dim=1)

    def __call__(self, images: Tensor, draws: Tensor, fill: float = 0) -> Tensor:
        """Apply draws [..., 3] to images [..., channels, height, width]."""
        channels, height, width = images.shape[-3:]
        padded = nn.functional.pad(
            images.reshape(-1, channels, height, width), [self.padding] * 4, value=fill
        )
        top, left, mirrored = draws.reshape(-1, 3, 1).unbind(1)
        rows = top + torch.arange(height, device=images.device)
        columns = left + torch.arange(width, device=images.device)
        columns = torch.where(mirrored.bool(), columns.flip(1), columns)
        places = (rows[:, :, None] * padded.shape[-1] + columns[:, None, :]).flatten(1)
        return padded.flatten(2).gather(2, places[:, None].expand(-1, channels, -1)).view(images.shape)

    def of_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        """Move masks [..., height, width] as their images are moved. What is shifted in has no label."""
        return self(masks.unsqueeze(-3), draws, torch.nan if masks.is_floating_point() else -1).squeeze(-3)
