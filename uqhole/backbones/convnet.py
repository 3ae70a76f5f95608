"""A small convolutional network with no normalisation, which every method can take."""

from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.errors import require


class ConvNet(SplitNetwork):
    """Applies two 5×5 convolutions of stride 2 and a hidden layer, with dropout round that layer.

    Args:
        shape: The shape of one image: channels, height, width.
        outputs: The number of outputs.
        width: The channels of the first convolution. The second has twice as many, and the layer 4 times.
    """

    def __init__(self, *, shape: tuple[int, ...], outputs: int, width: int = 16) -> None:
        super().__init__()
        require(len(shape) == 3, f"ConvNet needs images, not inputs of shape {list(shape)}. Use MLP.")
        require(width > 0, f"model.backbone.width must be positive, not {width}.")
        self._options = {"width": width}
        self.convolutions = nn.Sequential(
            nn.Conv2d(shape[0], width, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Flatten(),
        )
        positions = -(-shape[1] // 4) * -(-shape[2] // 4)
        self.hidden, self.last = nn.Linear(2 * width * positions, 4 * width), nn.Linear(4 * width, outputs)
        self.dropout = DropoutSite()

    def trunk(self, x: Tensor) -> Tensor:
        return self.convolutions(x)

    def head(self, features: Tensor) -> Tensor:
        return self.last(self.dropout(self.hidden(self.dropout(features)).relu()))
