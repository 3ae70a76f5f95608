"""Folders with ``images/`` beside ``masks/``."""

import hashlib
import os
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.grids import resized
from uqhole.core.seeds import CPU
from uqhole.data.examples import Examples
from uqhole.data.lazy import Streaming
from uqhole.data.readers import images
from uqhole.data.readers.legend import Legend, MaskOptions
from uqhole.data.readers.memo import read_once
from uqhole.errors import UserError, listed, notify, require

LONGEST_SIDE = 256


def _subfolder(folder: Path, name: str) -> Path | None:
    return next((p for p in sorted(folder.iterdir()) if p.name.casefold() == name and p.is_dir()), None)


def has_masks(folder: Path) -> bool:
    return folder.is_dir() and bool(_subfolder(folder, "images") and _subfolder(folder, "masks"))


def _keys(paths: Sequence[Path], folder: Path, whole: bool) -> list[str]:
    """Name files without their ending; and unless ``whole``, without what all begin and end with."""
    names = [path.relative_to(folder).with_suffix("").as_posix().casefold().strip() for path in paths]
    if whole:
        return names
    # Not through a number, or 11 and 12 would pass for 21 and 22.
    prefix = len(os.path.commonprefix(names).rstrip(string.digits))  # noqa: RUF071
    backwards = [name[prefix:][::-1] for name in names]
    suffix = len(os.path.commonprefix(backwards).rstrip(string.digits))  # noqa: RUF071
    return [name[suffix:][::-1] for name in backwards]


def _paired(pictures: Sequence[Path], folders: tuple[Path, Path]) -> list[Path]:
    """Find each image's mask: the file with its name, but for a prefix or a suffix that all have."""
    masks, tried = images.list_images(folders[1]), []
    for whole in (True, False):
        ours, theirs = _keys(pictures, folders[0], whole), _keys(masks, folders[1], whole)
        tried.append((len(set(ours) & set(theirs)), ours, theirs))
    _, ours, theirs = max(tried, key=lambda found: found[0])
    for keys, paths in ((ours, pictures), (theirs, masks)):
        first: dict[str, Path] = {}
        for key, path in zip(keys, paths, strict=True):
            require(first.setdefault(key, path) == path, f"{first[key]} and {path} have one name. Keep one.")
    by_key = dict(zip(theirs, masks, strict=True))
    missing = [path.name for key, path in zip(ours, pictures, strict=True) if key not in by_key]
    require(
        not missing,
        f"{folders[1]} has no mask for {listed(missing)}. Name each mask like its image, with any one "
        f"suffix; or to use no masks, give {folders[0]}.",
    )
    if spare := sorted(by_key.keys() - set(ours)):
        notify(f"{folders[1]}: left out for want of an image: {listed(by_key[key].name for key in spare)}.")
    return [by_key[key] for key in ours]


def _working_size(sizes: np.ndarray, longest: int | None, folder: Path) -> list[int]:
    """Give the median size, scaled to the ``longest`` side, or by default down to ``LONGEST_SIDE``."""
    usual = np.median(sizes, 0)
    size = (usual * (longest or min(usual.max(), LONGEST_SIDE)) / usual.max()).round().clip(1).astype(int)
    if not longest and usual.max() > LONGEST_SIDE:
        notify(
            f"{folder}: the network sees the images shrunk to {size[1]} × {size[0]} pixels. For finer "
            "structures, raise data.image_size."
        )
    return size.tolist()


def read_masked(
    folder: Path, legend: Legend | None, options: MaskOptions, regresses: bool, how: tuple[str, Streaming]
) -> tuple[Examples, Legend]:
    """Read a folder's images, with the paths of any masks as their labels. The first settles the legend."""
    own, masks = _subfolder(folder, "images") or folder, None
    pictures = images.list_images(own)
    if has_masks(folder):
        masks = _paired(pictures, (own, _subfolder(folder, "masks")))  # type: ignore[arg-type]
    return read_once(_read, own, legend, options, regresses, how, len(pictures), *pictures, *masks or ())


def _read(
    folder: Path,
    legend: Legend | None,
    options: MaskOptions,
    regresses: bool,
    how: Any,
    count: int,
    *paths: Path,
) -> tuple[Examples, Legend]:
    pictures, masks = paths[:count], paths[count:]
    sizes, digest = np.array(list(map(images.size_of, pictures))), hashlib.sha256()
    for picture, size, mask in zip(pictures, sizes.tolist(), masks, strict=False):
        require(
            (found := images.size_of(mask)) == size,
            f"{mask} is {found[1]} × {found[0]} pixels, and {picture} is {size[1]} × {size[0]}. "
            "Save the mask at its image's size.",
        )
        digest.update(mask.read_bytes())
    legend = legend or Legend.fit(masks, _working_size(sizes, options.image_size, folder), options, regresses)
    examples = images.read_pictures(folder, tuple(legend.size), how[0], how[1], pictures)
    if masks:
        labels = np.array([str(mask.absolute()) for mask in masks])
        examples = replace(examples, labels=labels, masks=digest.hexdigest())
    return replace(examples, sizes=sizes), legend


def groups_of(files: Any, pattern: str) -> np.ndarray:
    """Name each file's group by the part of its name that a regular expression matches."""
    try:
        found = [re.search(pattern, name) for name in files.tolist()]
    except re.error as error:
        raise UserError(
            f"For images, data.group is a regular expression, and {pattern!r} is not: {error}."
        ) from None
    missing = [name for name, match in zip(files.tolist(), found, strict=True) if not match]
    require(
        not missing, f"data.group is {pattern!r}, which matches no part of {listed(missing)}. Correct it."
    )
    return np.array([match[match.lastindex or 0] for match in found if match])


@dataclass(frozen=True, eq=False)
class MaskFiles:
    """Stands in for a tensor of targets, and reads each when it is wanted.

    A quantity is standardised by the ``scale``. Rows come as a list at their own sizes, or else stacked at
    the legend's.
    """

    paths: np.ndarray
    legend: Legend
    scale: Any = None
    own_size: bool = False
    device = CPU

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Tensor) -> Any:
        masks = (self.legend.read(path) for path in self.paths[rows.flatten().cpu().numpy()].tolist())
        if self.scale:
            masks = ((mask - self.scale[0]) / self.scale[1] for mask in masks)
        if self.own_size:
            return list(masks)
        return torch.stack([resized(m, self.legend.size, smooth=False) for m in masks]).unflatten(
            0, rows.shape
        )
