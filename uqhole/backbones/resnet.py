"""ResNet18 for small images."""

from functools import partial

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.errors import require


class _Projection(nn.Conv2d):
    """Computes a strided 1×1 convolution as a slice and a plain one.

    With AVX2, PyTorch 2.14's own corrupts memory in the backward pass of under 8 channels-last channels.
    """

    def forward(self, input: Tensor) -> Tensor:
        # Sliced with the channels last, so that the gradient comes back in that layout too.
        pixels = input.movedim(1, 3)[:, :: self.stride[0], :: self.stride[1]]
        return nn.functional.conv2d(pixels.movedim(3, 1), self.weight)


class _Norm(nn.BatchNorm2d):
    """Works as BatchNorm, but trains fewer than 16 channels in the channels-first layout on CPU threads.

    With so few channels last, PyTorch's backward pass is many times slower on two threads than on one.
    """

    def forward(self, input: Tensor) -> Tensor:
        narrow = self.num_features < 16 and self.training and input.is_cpu
        # Asking for the number of threads would break a compiled graph.
        if narrow and not torch.compiler.is_compiling() and torch.get_num_threads() > 1:
            return super().forward(input.contiguous()).contiguous(memory_format=torch.channels_last)
        return super().forward(input)


def _normalised(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, _Norm(convolution.out_channels))


def _stage(inputs: int, outputs: int, stride: int) -> nn.Module:
    shortcut = _normalised(_Projection(inputs, outputs, 1, stride, bias=False)) if stride > 1 else None
    block = partial(BasicBlock, norm_layer=_Norm)
    return nn.Sequential(block(inputs, outputs, stride, shortcut), block(outputs, outputs))


class ResNet18(SplitNetwork):
    """Implements ResNet18 (He et al., 2016) for 32×32 images, with a 3×3 stem and no max-pooling.

    Its dropout sites are before the last stage and before the classifier.

    Args:
        shape: The shape of one image: channels, height, width.
        outputs: The number of outputs.
        width: The channels of the first stage, doubled in each of the other three.
    """

    def __init__(self, *, shape: tuple[int, ...], outputs: int, width: int = 64) -> None:
        super().__init__()
        require(len(shape) == 3, f"ResNet18 needs images, not inputs of shape {list(shape)}. Use MLP.")
        require(width > 0, f"model.backbone.width must be positive, not {width}.")
        self._options = {"width": width}
        self.early = nn.Sequential(
            _normalised(nn.Conv2d(shape[0], width, 3, padding=1, bias=False)),
            nn.ReLU(inplace=True),
            _stage(width, width, stride=1),
            _stage(width, 2 * width, stride=2),
            _stage(2 * width, 4 * width, stride=2),
        )
        self.late = _stage(4 * width, 8 * width, stride=2)
        self.classifier = nn.Linear(8 * width, outputs)
        self.dropout = DropoutSite()

    def trunk(self, x: Tensor) -> Tensor:
        return self.early(x.contiguous(memory_format=torch.channels_last))

    def head(self, features: Tensor) -> Tensor:
        pooled = self.late(self.dropout(features)).mean((2, 3))
        return self.classifier(self.dropout(pooled))
