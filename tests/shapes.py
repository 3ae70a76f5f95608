"""Small images of a disc on noise, with masks of three classes, in memory or in a folder."""

from pathlib import Path

import numpy as np
from PIL import Image

GREYS = np.array([0, 128, 255], np.uint8)
COLOURS = np.array([[30, 30, 60], [60, 160, 60], [220, 90, 70]])


def disc(seed, size=(16, 16)):
    """Return an image [height, width, 3] and its classes: the background, a ring and a core."""
    random = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*(np.linspace(0, 1, side) for side in size), indexing="ij"), -1)
    distance = np.linalg.norm(grid - random.uniform(0.4, 0.6, 2), axis=-1) / random.uniform(0.28, 0.4)
    mask = (distance < 1).astype(int) + (distance < 0.55)
    return (COLOURS[mask] + random.normal(0, 45, (*size, 3))).clip(0, 255).astype(np.uint8), mask


def grey(mask):
    return Image.fromarray(GREYS[mask])


def folder_of(path, count, first=0, sizes=((16, 16),), drawn=grey, name="{}.png"):
    """Write images/ and masks/, with each mask ``drawn`` as an image and saved under its ``name``."""
    for kind in ("images", "masks"):
        Path(path, kind).mkdir(parents=True)
    for index in range(count):
        image, mask = disc(first + index, sizes[index % len(sizes)])
        Image.fromarray(image).save(Path(path, "images", f"{index:03}.png"))
        drawn(mask).save(Path(path, "masks", name.format(f"{index:03}")))
    return str(path)
