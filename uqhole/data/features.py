"""Frozen features: a pretrained encoder is run over images once, and the result is kept on disk."""

import math
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from uqhole.backbones.pretrained import import_timm, resized
from uqhole.core.seeds import seeded
from uqhole.data.examples import Examples, Subset, are_pixels
from uqhole.data.lazy import LazyInputs
from uqhole.data.sources import Reader
from uqhole.errors import UserError, require
from uqhole.storage.cache import cached

BATCH = 64


@cache
def _encoder(name: str) -> Any:
    timm = import_timm()
    try:
        with seeded("encoder"):
            return timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
    except (RuntimeError, OSError, ValueError) as error:
        raise UserError(
            f"data.encoder {name!r} cannot be loaded: {str(error).splitlines()[0]}. "
            "Give the name of a pretrained timm model, such as timm/resnet18.a1_in1k."
        ) from error


def features_of(
    name: str, images: torch.Tensor | LazyInputs, side: int, interpolation: str, device: torch.device
) -> np.ndarray:
    require(
        are_pixels(images) and images.shape[1] in (1, 3),
        "data.encoder needs grey or colour images as uint8, "
        f"not {images.dtype} of shape {list(images.shape[1:])}.",
    )

    encoder = _encoder(name).to(device)
    wants = encoder.pretrained_cfg
    features = []
    mean, std = (torch.tensor(wants[name], device=device)[:, None, None] for name in ("mean", "std"))
    with torch.no_grad():
        batches, count = images.split(BATCH), math.ceil(len(images) / BATCH)
        for batch in track(batches, "Encoding", count, console=Console(stderr=True), transient=True):
            colour = resized(batch.float().to(device).div_(255), side, interpolation).expand(-1, 3, -1, -1)
            try:
                features.append(encoder((colour - mean) / std).cpu())
            except (AssertionError, RuntimeError) as error:
                raise UserError(
                    f"data.encoder {name!r} fails on images of side {side} ({str(error).splitlines()[0]}). "
                    f"Set data.image_size to {wants['input_size'][-1]}."
                ) from error
    return torch.cat(features).numpy()


@lru_cache(maxsize=16)
def encode(
    examples: Examples, name: str, side: int, interpolation: str, folder: Path | None, device: torch.device
) -> Examples:
    """Replace the examples' images by features. Any cache in ``folder`` is keyed by the images' content."""
    compute = partial(features_of, name, examples.inputs, side, interpolation, device)
    key = repr((name, side, interpolation, examples.digest))
    features = torch.from_numpy(cached(compute, key, folder) if folder else compute())
    return replace(examples, inputs=features, raw_digest=examples.raw_digest or examples.digest)


def with_features(
    examples: Subset, name: str, reader: Reader, folder: Path | None, device: torch.device
) -> Subset:
    if not len(examples):
        return examples
    if isinstance(examples.source.inputs, LazyInputs):  # only these rows are wanted
        examples = examples.alone(read=False)
    source = encode(examples.source, name, reader.image_size, reader.interpolation, folder, device)
    return Subset(source, examples.rows)
