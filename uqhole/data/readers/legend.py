"""What the values in a folder's masks stand for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageColor, ImageOps
from torch import Tensor

from uqhole.data.readers.formats import reading
from uqhole.data.readers.images import FORMATS
from uqhole.errors import UserError, listed, notify, require

COLOUR = 1 << 32  # added to a colour's three bytes, so that no grey level equals it
NEAR = 32  # levels, within which a value may be a blurred copy of a class's
LARGE = 36  # blocks of 2 × 2 pixels, from which a patch is no speck
THIN, FEWEST_THIN = 0.9, 16  # the share of all strays, and the pixels, that make a thin line a class
MOST_CLASSES = 255


@dataclass(frozen=True)
class MaskOptions:
    """Holds the DataModule's options for a folder with masks."""

    image_size: int | None = None
    ignore_label: int | str | None = None
    class_names: tuple[str, ...] = ()

    @property
    def ignored(self) -> int | None:
        if not isinstance(label := self.ignore_label, str):
            return label
        try:
            return int(_codes(np.array(ImageColor.getrgb(label)[:3])))
        except ValueError:
            raise UserError(
                f"data.ignore_label is a number, or a colour such as '#ff0000', not {label!r}."
            ) from None


def open_mask(path: str | Path) -> tuple[Image.Image, bool]:
    """Open a mask upright, and say whether it is a JPEG, whose values are blurred."""
    with reading(path, "Replace it."), Image.open(path, formats=FORMATS) as mask:
        return ImageOps.exif_transpose(mask), mask.format == "JPEG"


def _codes(colours: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colours.astype(np.int64), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


def _colours(codes: Any) -> np.ndarray:
    codes = np.asarray(codes, np.int64)[..., None]
    return np.where(codes >= COLOUR, codes >> np.array([16, 8, 0]) & 255, codes)


def _apart(codes: Any, others: Any) -> np.ndarray:
    return abs(_colours(codes)[:, None] - _colours(others)).max(-1)


def _spelt(code: int) -> int | str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else code


def _values(mask: Image.Image, by_index: bool) -> np.ndarray:
    """Give each pixel one number: its palette's index, its grey level, or its colour. Clear is black."""
    if mask.mode[0] in "IF" or mask.mode == "L" or (by_index and mask.mode == "P"):
        return np.asarray(mask)
    if mask.mode == "1":
        return np.asarray(mask.convert("L"))
    black = Image.new("RGBA", mask.size, "black")
    return _codes(np.asarray(Image.alpha_composite(black, mask.convert("RGBA")))[..., :3])


def _census(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct values, each pixel's place among them, their counts, and their patches.

    Those are counted in blocks of 2 × 2 pixels, and are 0 for a value that is mostly scattered.
    """
    places, distinct = pd.factorize(values.ravel())
    places, counts = places.reshape(values.shape), np.bincount(places)
    corner = places[1:, 1:]
    inside = (corner == places[:-1, 1:]) & (corner == places[1:, :-1]) & (corner == places[:-1, :-1])
    blocks = np.bincount(corner[inside], minlength=len(distinct))
    return distinct.astype(np.int64), places, counts, blocks * ((blocks >= 4) & (4 * blocks >= counts))


def _palette_of(mask: Image.Image) -> dict[int, int]:
    colours = _codes(np.reshape([*(mask.getpalette() or ()), *[0] * 768][:768], (256, 3)))
    return {index: int(colours[index]) for index in np.flatnonzero(mask.histogram()).tolist()}


def _shared_palette(paths: Sequence[Path]) -> dict[int, int] | None:
    """Return each index's colour if all masks agree on it. Some programs order each palette afresh."""
    palette: dict[int, int] = {}
    for path in paths:
        if (mask := open_mask(path)[0]).mode != "P":
            return None
        if any(palette.setdefault(index, colour) != colour for index, colour in _palette_of(mask).items()):
            return None
    return palette


@dataclass(frozen=True)
class Legend:
    """Reads masks as the training masks were read. All fields are plain values.

    Attributes:
        size: The height and the width at which the network sees the images.
        values: Each class's grey level, colour or index. Masks that hold a quantity have none.
        classes: Their names.
        ignored: The value that marks a pixel with no label.
        palette: The classes' colours, if the values are indices into a palette.
        is_numbered: Whether the values are class numbers, which no blur can be told from.
    """

    size: list[int]
    values: list[int] = field(default_factory=list)
    classes: list[Any] = field(default_factory=list)
    ignored: int | None = None
    palette: list[int] | None = None
    is_numbered: bool = False

    def __hash__(self) -> int:
        return hash(repr(self))

    @classmethod
    def fit(cls, paths: Sequence[Path], size: list[int], options: MaskOptions, regresses: bool) -> "Legend":
        """Find the classes. Where their values lie far apart, a stray one belongs to the nearest.

        A value is stray if it is one of several that fill no patch, as along a smoothed edge; or if it is
        near a commoner class's, and only in specks or in a JPEG.
        """
        folder, ignored = paths[0].parent, options.ignored
        if regresses or open_mask(paths[0])[0].mode == "F":
            return cls(size, ignored=ignored)
        palette, counts, is_lossy = _shared_palette(paths), Counter[int](), False
        solid, large = set[int](), set[int]()
        for path in paths:
            mask, is_jpeg = open_mask(path)
            distinct, _, own, patches = _census(_values(mask, bool(palette)))
            counts.update(dict(zip(distinct.tolist(), own.tolist(), strict=True)))
            solid.update(distinct[patches > 0].tolist())
            large.update(distinct[patches >= LARGE].tolist())
            is_lossy |= is_jpeg
            require(
                len(solid) <= MOST_CLASSES,
                f"The masks in {folder} have over {MOST_CLASSES} values. If they hold a quantity, set "
                "data.task to regression. If they number objects, give each object its class's value.",
            )
        order = [value for value, _ in counts.most_common() if value != ignored]
        is_spread = len(order) > 1 and _apart(order[:1], order[1:2]).item() > NEAR
        is_numbered = not is_lossy and (bool(palette) or not is_spread) and len(order) <= MOST_CLASSES
        values, scattered = order[:1], sum(counts[value] for value in order if value not in solid)
        for value in order[1:]:
            is_thin = counts[value] >= max(THIN * scattered, FEWEST_THIN * len(paths))
            if len(values) < 2 or value in solid or is_thin or is_numbered:
                is_far = _apart([value], values).min() > NEAR
                values += [value] * bool(is_numbered or is_far or (value in large and not is_lossy))
        values.sort()
        names = list(map(_spelt, values))
        require(
            len(values) > 1,
            f"The masks in {folder} have only the class {listed(names)}, and at least two are needed."
            + " JPEG blurs small differences away, so save them as PNG." * is_lossy,
        )
        _notify_of(folder, counts, values, ignored)
        if specks := [value for value in values if value not in solid and counts[value] < FEWEST_THIN]:
            notify(
                f"{folder}: {listed(specks)} is a class of only a few pixels. If it is stray, correct the "
                "masks."
            )
        names = list(options.class_names) or ([*map(str, names)] if values[-1] >= COLOUR else names)
        require(
            len(set(names)) == len(names) == len(values),
            f"data.class_names must name each of the masks' {len(values)} classes once, in the order of "
            f"their values: {listed(map(_spelt, values))}. If one means unlabelled, give it as "
            "data.ignore_label.",
        )
        return cls(size, values, names, ignored, palette and [palette[v] for v in values], is_numbered)  # type: ignore[arg-type]

    def read(self, source: Any) -> Tensor:
        """Read a file, an image or an array as class indices, with −1 for no label; or as floats."""
        is_file = isinstance(source, str | Path)
        name, (mask, is_jpeg) = (source, open_mask(source)) if is_file else ("A mask", (source, False))
        values = self._values_of(mask, name)
        require(values.ndim == 2, f"{name} has the shape {list(values.shape)}, and must be [height, width].")
        if not self.values:
            return torch.from_numpy(np.where(values == self.ignored, np.nan, values).astype(np.float32))
        distinct, places, _, patches = _census(values)
        apart = _apart(distinct, self.values + ([] if self.ignored is None else [self.ignored]))
        gaps, are_indices = apart.min(1), not is_jpeg and distinct.max() < len(self.values)
        is_patch = ((patches > 0) & (gaps > NEAR)) | ((patches >= LARGE) & (not is_jpeg))
        require(
            not (new := distinct[(gaps > 0) & (is_patch | self.is_numbered | are_indices)].tolist()),
            f"{name} has the values {listed(map(_spelt, new))}, but the model's classes have "
            f"{listed(map(_spelt, self.values))}. Save it as the training masks were saved.",
        )
        return torch.from_numpy(np.array([*range(len(self.values)), -1], np.int16)[apart.argmin(1)][places])

    def _values_of(self, mask: Any, name: object) -> np.ndarray:
        if not isinstance(mask, Image.Image):
            values = np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask)
            values = _codes(values[..., :3]) if values.ndim == 3 and values.shape[2] in (3, 4) else values
            values = values[0] if values.ndim == 3 and len(values) == 1 else values
            return np.take(self.values, values) if values.dtype == bool and self.values else values
        if self.palette and mask.mode == "P":
            known = dict(zip(self.values, self.palette, strict=True))
            require(
                all(known.get(index, colour) == colour for index, colour in _palette_of(mask).items()),
                f"{name} has another palette than the training masks. Save it with theirs.",
            )
        return _values(mask, bool(self.palette))

    def drawn(self, prediction: np.ndarray) -> Image.Image:
        """Draw class indices as the training masks were drawn."""
        values = np.take(self.values, prediction)
        if self.values[-1] >= COLOUR:
            return Image.fromarray(_colours(values).astype(np.uint8))
        mask = Image.fromarray(values.astype(np.uint8 if self.values[-1] < 256 else np.uint16))
        if self.palette:
            colours = np.zeros((256, 3), np.uint8)
            colours[self.values] = _colours(self.palette)
            mask.putpalette(colours.tobytes())
        return mask


def _notify_of(folder: Path, counts: Counter[int], values: list[int], ignored: int | None) -> None:
    if strays := [value for value, _ in counts.most_common() if value not in (*values, ignored)]:
        notify(
            f"{folder}: the classes have the values {listed(map(_spelt, values))}. The "
            f"{sum(counts[value] for value in strays):,} pixels with the stray values "
            f"{listed(map(_spelt, strays))} count as the nearest of those."
        )
    if ignored is not None and ignored not in counts:
        notify(f"{folder}: no mask has the value {_spelt(ignored)} that data.ignore_label names.")
    elif ignored is None and values[-1] == 255 and len(values) > 2 and values[-2] < 127:
        notify(f"{folder}: 255 is read as a class. If it means unlabelled, set data.ignore_label to 255.")
