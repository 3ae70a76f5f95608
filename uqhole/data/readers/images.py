"""Folders of images, with a subfolder a class."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from uqhole.core.seeds import derive_seed
from uqhole.data.examples import Examples
from uqhole.data.labels import unify
from uqhole.data.lazy import LazyInputs, Streaming
from uqhole.data.readers import limits
from uqhole.data.readers.arrays import require_finite
from uqhole.data.readers.formats import reading
from uqhole.errors import listed, notify, require

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
Side = int | tuple[int, ...]
"""That of a square, or a height and a width."""


def list_images(folder: Path) -> list[Path]:
    """List a folder's images in a fixed order. Other files are reported, unless they are hidden."""
    images: list[Path] = []
    strays: list[Path] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        require(
            len(Path(parent).relative_to(folder).parts) <= limits.FOLDER_DEPTH,
            f"{folder} is nested more than {limits.FOLDER_DEPTH} deep. "
            "Look for a link that points to itself.",
        )
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in files:
            if not name.startswith(".") and name.lower() not in ("thumbs.db", "desktop.ini"):
                (images if name.lower().endswith(SUFFIXES) else strays).append(Path(parent, name))
    require(images, f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    if strays:
        notify(
            f"{folder}: left out as not images: "
            f"{listed(path.relative_to(folder) for path in sorted(strays))}."
        )
    return sorted(images, key=lambda path: [part.casefold().strip() for part in path.parts])


def size_of(source: Path | Image.Image) -> list[int]:
    """Return an image's height and width once it is upright. Only a file's header is read."""
    if isinstance(source, Path):
        with reading(source, "Replace or remove it."), Image.open(source, formats=FORMATS) as image:
            return size_of(image)
    # Not PNG's own method, which decodes the image to look for a tag behind it.
    is_turned = source.format != "TIFF" and Image.Image.getexif(source).get(ExifTags.Base.Orientation, 1) > 4
    return list(source.size if is_turned else source.size[::-1])


def to_pixels(image: Image.Image, side: Side | None = None, interpolation: str = "bilinear") -> np.ndarray:
    """Convert an image to [3, height, width]: upright, in colour, and on white where it is transparent.

    uint8, or float64 if it has more levels than that. Whole numbers then still run to 255.
    """
    if any(";16" in str(tile.args) for tile in getattr(image, "tile", ())) and image.mode[0] not in "IF":
        notify("Colour images of 16 bits are read at 8. To keep every level, save them as arrays in an NPZ.")
    image = ImageOps.exif_transpose(image)
    if deep := image.mode[0] in "IF":
        image = Image.fromarray(np.asarray(image, np.float32) / (257 if image.mode[0] == "I" else 1))
        require_finite(np.asarray(image), "An image")
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if deep else image.convert("RGB")
    size = (side, side) if isinstance(side, int) else (side[1], side[0]) if side else None
    values = np.asarray(image.resize(size, Image.Resampling[interpolation.upper()]) if size else image)
    return np.stack([values] * 3, dtype=np.float64) if deep else values.transpose(2, 0, 1)


def _read(source: Path | Image.Image, side: Side, interpolation: str) -> np.ndarray:
    if isinstance(source, Image.Image):
        return to_pixels(source, side, interpolation)
    with reading(source, "Replace or remove it."), Image.open(source, formats=FORMATS) as image:
        return to_pixels(image, side, interpolation)


def _read_rows(
    read: Callable[..., np.ndarray], paths: Sequence[Path], dtype: np.dtype, rows: list[int], seeds: list[int]
) -> np.ndarray:
    images = [read(paths[row]) for row in rows]
    for row, image in zip(rows, images, strict=True):
        require(
            image.itemsize <= dtype.itemsize,
            f"{paths[row]} has more than 8 bits, and {paths[0]} has not. Save them alike, "
            "or set data.stream to false.",
        )
    return np.stack(images, dtype=dtype)


def _all_pixels(read: Callable[..., np.ndarray], paths: Sequence[Path], what: str) -> Tensor:
    pixels = np.empty(0, bool)
    for row, values in enumerate(map(read, paths)):
        if not row or values.itemsize > pixels.itemsize:
            limits.check_bytes(len(paths) * values.nbytes, what, "Set data.stream to true.")
            shape = (len(paths), *values.shape)
            pixels = pixels.astype(values.dtype) if row else np.empty(shape, values.dtype)
        pixels[row] = values
    return torch.from_numpy(pixels)


def _content_key(path: Path) -> int:
    """Hash a file's bytes, which are far quicker to read than to decode."""
    with reading(path, "Replace or remove it."), path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:7])


def read_each(images: Sequence[Path | Image.Image], side: Side, interpolation: str) -> Examples:
    """Read files or opened images as they would be read from a folder."""
    pixels = [_read(image, side, interpolation) for image in images]
    files = np.array(list(map(str, images))) if all(isinstance(image, Path) for image in images) else None
    sizes = None if isinstance(side, int) else np.array(list(map(size_of, images)))
    return Examples(torch.from_numpy(np.stack(pixels)), None, files=files, sizes=sizes)


def read_folder(folder: Path, side: int, interpolation: str, streaming: Streaming, *paths: Path) -> Examples:
    """Read every image, resized to a square. If any lies outside a subfolder, there are no labels."""
    names = [path.relative_to(folder) for path in paths]
    classes = [name.parts[0] for name in names if len(name.parts) > 1]
    require(
        not classes or not {name.casefold() for name in classes} <= SPLIT_NAMES,
        f"The subfolders of {folder} are splits, not classes. Name one of them, "
        f"such as {folder / names[0].parts[0]}.",
    )
    limits.check_bytes(12 * side**2 * 128, f"A batch of {folder}, at data.image_size {side},", "Lower it.")
    labels = unify(np.array(classes)) if len(classes) == len(paths) else None
    return replace(read_pictures(folder, side, interpolation, streaming, paths), labels=labels)


def read_pictures(
    folder: Path, side: Side, interpolation: str, streaming: Streaming, paths: Sequence[Path]
) -> Examples:
    """Read these images of a folder now, or a batch at a time if they are many."""
    names = [path.relative_to(folder) for path in paths]
    read = partial(_read, side=side, interpolation=interpolation)
    first = read(paths[0])
    pixels: Tensor | LazyInputs
    if streaming.applies(len(paths) * first.nbytes):
        known = [f"{folder.resolve().name}/{name.as_posix()}" for name in names]
        contents = torch.tensor([_content_key(path) for path in paths])
        pixels = LazyInputs(
            partial(_read_rows, read, paths, first.dtype),
            torch.arange(len(paths)),
            torch.from_numpy(first[None].copy()),
            hashlib.sha256(interpolation.encode() + contents.numpy().tobytes()).hexdigest(),
            torch.tensor([derive_seed(name) for name in known]),
            workers=streaming.processes(),
            contents=contents,
        )
    else:
        pixels = _all_pixels(read, paths, f"{folder}, at data.image_size {side},")
    return Examples(pixels, None, files=np.array([name.as_posix() for name in names]))
