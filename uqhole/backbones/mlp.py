"""The multilayer perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.backbones.products import Linear
from uqhole.errors import require


class MLP(SplitNetwork):
    """Applies fully connected ReLU layers to the flattened input, with dropout after each hidden one.

    Args:
        shape: The shape of one input.
        outputs: The number of outputs.
        hidden: The width of each hidden layer.
        init: ``pytorch`` draws weights and biases from U(±1/√fan_in). ``he`` draws weights from
            N(0, 2/fan_in) and starts biases at zero.
        init_scale: Multiplies every initial weight and bias.
    """

    def __init__(
        self,
        *,
        shape: tuple[int, ...],
        outputs: int,
        hidden: Sequence[int] = (128, 64),
        init: Literal["pytorch", "he"] = "pytorch",
        init_scale: float = 1.0,
    ) -> None:
        super().__init__()
        require(all(width > 0 for width in hidden), f"model.backbone.hidden must be positive, not {hidden}.")
        require(init_scale > 0, f"model.backbone.init_scale must be positive, not {init_scale}.")
        self._options = {"hidden": hidden, "init": init, "init_scale": init_scale}
        layers = [Linear(*sizes) for sizes in pairwise([math.prod(shape), *hidden, outputs])]
        with torch.no_grad():
            for layer in layers:
                if init == "he":
                    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                    layer.bias.zero_()
                layer.weight.mul_(init_scale)
                layer.bias.mul_(init_scale)
        self.layers = nn.ModuleList(layers)
        self.dropout = DropoutSite()

    def trunk(self, x: Tensor) -> Tensor:
        x = self.layers[0](x.flatten(1))
        return x.relu_() if len(self.layers) > 1 else x

    def head(self, features: Tensor) -> Tensor:
        for depth in range(1, len(self.layers)):
            features = self.layers[depth](self.dropout(features))
            if depth < len(self.layers) - 1:
                features = features.relu_()
        return features
