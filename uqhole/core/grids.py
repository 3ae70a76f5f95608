"""Values on a grid of one to three axes, such as a sentence's tokens, an image's pixels or a volume."""

from collections.abc import Sequence

from torch import Tensor, nn

_SMOOTH = {1: "linear", 2: "bilinear", 3: "trilinear"}


def resized(values: Tensor, size: Sequence[int], smooth: bool = True) -> Tensor:
    """Bring values [..., *grid] to a grid of this size, by interpolating or else from the nearest place."""
    size, leading = tuple(size), values.shape[: values.dim() - len(size)]
    if values.shape[len(leading) :] == size:
        return values
    flat = values.reshape(1, -1, *values.shape[len(leading) :])
    flat = flat if flat.is_floating_point() else flat.float()
    found = nn.functional.interpolate(flat, size, mode=_SMOOTH[len(size)] if smooth else "nearest-exact")
    return found.reshape(*leading, *size).to(values.dtype)
