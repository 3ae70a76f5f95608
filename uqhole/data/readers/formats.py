"""Readers for the published forms of the image sets. Each gives uint8 images [examples, channels, h, w]."""

import gzip
import io
import math
import pickle
import struct
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import scipy.io
import torch

from uqhole.data.examples import Examples
from uqhole.errors import UserError

CIFAR_BATCH = 10_000
CIFAR_SHAPE = (3, 32, 32)


@contextmanager
def reading(path: Path | str, advice: str = "Delete it, and it will be downloaded again.") -> Iterator[None]:
    """Name the file in whatever goes wrong; decoders raise errors of many types on damaged bytes."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except PermissionError as error:
        raise UserError(f"{path} cannot be read: permission denied. Make it readable.") from error
    except Exception as error:
        raise UserError(f"{path} is cut off, corrupt or in another format ({error}). {advice}") from error


def _examples(images: np.ndarray, labels: np.ndarray | None) -> Examples:
    inputs = torch.from_numpy(np.array(images, order="C"))
    return Examples(inputs, None if labels is None else labels.astype(np.int64))


def _check_labels(labels: np.ndarray, count: int) -> None:
    if len(labels) != count:
        raise ValueError(f"{len(labels)} labels for {count} images")
    if not np.isin(labels, range(10)).all():
        raise ValueError("labels outside 0 to 9")


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):  # by content, since browsers unpack a file but keep its name
        content = gzip.decompress(content)
    magic, *shape = struct.unpack_from(f">{dimensions + 1}I", content)
    if magic != 0x800 + dimensions:
        raise ValueError("no IDX header")
    values = np.frombuffer(content, np.uint8, offset=4 * (dimensions + 1))
    if values.size != math.prod(shape):
        raise ValueError(f"{values.size} bytes of data where its header promises {math.prod(shape)}")
    return values.reshape(shape)


def read_idx(images_path: Path, labels_path: Path) -> Examples:
    """Read images and labels in MNIST's format, gzipped or not."""
    with reading(images_path):
        images = _read_idx(images_path, dimensions=3)
    with reading(labels_path):
        labels = _read_idx(labels_path, dimensions=1)
        _check_labels(labels, len(images))
    return _examples(images[:, None], labels)


class _ArraysOnly(pickle.Unpickler):
    """Refuses everything but NumPy arrays, so that a file in CIFAR's Python version cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in {
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("_codecs", "encode"),
        }:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return super().find_class(module, name)


def _decode_cifar(name: str, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    if name.endswith(".bin"):
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + math.prod(CIFAR_SHAPE))
        images, labels = records[:, 1:], records[:, 0]
    else:
        file = io.BytesIO(content)
        batch = (
            scipy.io.loadmat(file) if name.endswith(".mat") else _ArraysOnly(file, encoding="latin1").load()
        )
        images, labels = batch["data"], np.ravel(batch["labels"])
    if len(images) != CIFAR_BATCH:
        raise ValueError(f"{len(images)} images, not {CIFAR_BATCH}")
    _check_labels(labels, len(images))
    return images.reshape(-1, *CIFAR_SHAPE), labels


def _joined(batches: Sequence[tuple[np.ndarray, np.ndarray]]) -> Examples:
    images, labels = zip(*batches, strict=True)
    return _examples(np.concatenate(images), np.concatenate(labels))


def read_cifar_files(*paths: Path) -> Examples:
    """Read CIFAR-10 batches in the binary, Python or Matlab version."""
    batches = []
    for path in paths:
        with reading(path):
            batches.append(_decode_cifar(path.name, path.read_bytes()))
    return _joined(batches)


def read_cifar_archive(path: Path, names: Sequence[str]) -> Examples:
    """Read CIFAR-10 from a published archive. Nothing is unpacked, so its folder may be read-only."""
    batches = {}
    with reading(path), tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if name.stem in names and (file := archive.extractfile(member)):
                batches[name.stem] = _decode_cifar(name.name, file.read())
        if missing := [name for name in names if name not in batches]:
            raise ValueError(f"no {missing[0]} inside")
    return _joined([batches[name] for name in names])


def read_svhn(path: Path) -> Examples:
    """Read SVHN's layout, in which ``X`` is [height, width, channels, examples] and label 10 is digit 0."""
    with reading(path, "Fetch it again. It should be a Matlab file with uint8 `X` [32, 32, 3, N] and `y`."):
        with path.open("rb") as file:
            if file.read(10) == b"MATLAB 7.3":
                raise UserError(f"{path} is in Matlab's v7.3 format, which is HDF5. Save it with -v7.")
            file.seek(0)
            content = scipy.io.loadmat(file, variable_names=["X", "y"])
        if "X" not in content:
            raise ValueError("no `X` inside")
        images = content["X"]
        if images.ndim != 4 or images.dtype != np.uint8 or images.shape[2] not in (1, 3) or not images.size:
            raise ValueError(f"`X` is {images.dtype} of shape {list(images.shape)}")
        labels = None
        if "y" in content:
            labels = np.where(content["y"] == 10, 0, content["y"]).ravel()
            _check_labels(labels, images.shape[-1])
    return _examples(images.transpose(3, 2, 0, 1), labels)
