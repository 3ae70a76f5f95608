"""What is fitted on the training subset, and then applied to every set."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.functional import resize, rgb_to_grayscale

from uqhole.errors import require


@dataclass(frozen=True)
class Preprocessing:
    """The image shape, each channel's mean and standard deviation, and the classes in the outputs' order.

    All are plain values, so a checkpoint holds them without a pickle.
    """

    shape: list[int]
    mean: list[float]
    std: list[float]
    classes: list[int]

    @classmethod
    def fit(cls, images: Tensor, classes: list[int]) -> "Preprocessing":
        # Counting the 256 levels is exact, and needs no floating-point copy of the images.
        counts = torch.stack([torch.bincount(plane.flatten(), minlength=256) for plane in images.unbind(1)])
        shares = counts.double() / counts.sum(1, keepdim=True)
        levels = torch.arange(256).double()
        mean = shares @ levels
        std = (shares * (levels - mean[:, None]).square()).sum(1).sqrt()
        return cls(list(images.shape[1:]), mean.tolist(), std.where(std > 0, 1).tolist(), classes)

    def inputs(self, images: Tensor) -> Tensor:
        """uint8 images of any size, grey or colour → standardised float images of the training shape."""
        channels, *size = self.shape
        images = images.float()
        if images.shape[1] != channels:
            images = rgb_to_grayscale(images) if channels == 1 else images.repeat(1, channels, 1, 1)
        if list(images.shape[2:]) != size:
            images = resize(images, size)
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return images.sub_(mean).div_(std)

    def targets(self, labels: np.ndarray, source: str) -> Tensor:
        """Labels → the index of each one's output."""
        unseen = np.setdiff1d(labels, self.classes).tolist()
        require(
            not unseen,
            f"{source} has the labels {unseen}, but the model knows only {self.classes}. "
            "Hold them out with data.ood_classes.",
        )
        return torch.from_numpy(np.searchsorted(self.classes, labels))
