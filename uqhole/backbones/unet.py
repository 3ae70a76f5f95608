"""A U-Net (Ronneberger, Fischer and Brox, 2015), which gives an output for each pixel."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.errors import require


def _block(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [
            nn.Conv2d(width, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers)


class UNet(SplitNetwork):
    """Turns images [batch, channels, height, width] of any size into [batch, outputs, height, width].

    Dropout comes before each level of the way up.

    Args:
        shape: The shape of one image: channels, height, width.
        outputs: The number of outputs for each pixel.
        width: The channels at the full resolution. They double at each level below.
        depth: How often the resolution is halved.
    """

    def __init__(self, *, shape: tuple[int, ...], outputs: int, width: int = 16, depth: int = 3) -> None:
        super().__init__()
        require(len(shape) == 3, f"UNet needs images, not inputs of shape {list(shape)}.")
        require(width > 0, f"model.backbone.width must be positive, not {width}.")
        require(1 <= depth <= 8, f"model.backbone.depth must be from 1 to 8, not {depth}.")
        self._options = {"width": width, "depth": depth}
        widths = [width * 2**level for level in range(depth + 1)]
        self.down = nn.ModuleList(_block(*pair) for pair in pairwise([shape[0], *widths]))
        self.narrow = nn.ModuleList(nn.Conv2d(2 * own, own, 1) for own in widths[-2::-1])
        self.up = nn.ModuleList(_block(2 * own, own) for own in widths[-2::-1])
        self.last = nn.Conv2d(width, outputs, 1)
        self.dropout = DropoutSite()

    def trunk(self, x: Tensor) -> Any:
        levels = [self.down[0](x.contiguous(memory_format=torch.channels_last))]
        for block in self.down[1:]:
            levels.append(block(nn.functional.max_pool2d(levels[-1], 2, ceil_mode=True)))
        return levels

    def head(self, features: Any) -> Tensor:
        *skips, x = features
        for narrow, block, skip in zip(self.narrow, self.up, skips[::-1], strict=True):
            x = narrow(self.dropout(x)).contiguous(memory_format=torch.channels_last)
            x = block(torch.cat([nn.functional.interpolate(x, skip.shape[2:]), skip], 1))
        return self.last(x)
