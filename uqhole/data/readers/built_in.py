"""The built-in data sets: finding each in whichever published form it is there, or downloading it."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal

import torch

from uqhole.data.examples import Examples, Subset
from uqhole.data.readers import formats
from uqhole.data.readers.download import download, published
from uqhole.data.readers.memo import read_once
from uqhole.data.subsets import shuffled
from uqhole.errors import require

Split = Literal["train", "test"]


def _idx(title: str, split: Split, root: Path) -> Examples:
    folder, paths = root / title / "raw", []
    for name, md5 in published(title).resources:
        if name.startswith("train" if split == "train" else "t10k"):
            plain = name.removesuffix(".gz")
            forms = [folder / plain, folder / name, folder / plain.replace("-idx", ".idx")]
            if not any(form.is_file() for form in forms):
                download([mirror + name for mirror in published(title).mirrors], folder / name, md5)
            paths.append(next(form for form in forms if form.is_file()))
    return read_once(formats.read_idx, *sorted(paths, key=lambda path: "labels" in path.name))


def _cifar10(split: Split, root: Path) -> Examples:
    names = tuple(f"data_batch_{n}" for n in range(1, 6)) if split == "train" else ("test_batch",)
    missing = []
    for version, suffix in (("bin", ".bin"), ("py", ""), ("mat", ".mat")):
        folder = root / f"cifar-10-batches-{version}"
        paths = [folder / (name + suffix) for name in names]
        absent = [path for path in paths if not path.is_file()]
        if not absent:
            return read_once(formats.read_cifar_files, *paths)
        missing += absent if folder.is_dir() else []

    archives = [root / f"cifar-10-{version}.tar.gz" for version in ("python", "binary", "matlab")]
    if not any(archive.is_file() for archive in archives):
        require(
            not missing,
            f"CIFAR-10 lacks {', '.join(map(str, missing))}. Copy that back, or delete the folder, "
            "and the set will be downloaded again.",
        )
        download([published("CIFAR10").url], archives[0], published("CIFAR10").tgz_md5)
    return read_once(formats.read_cifar_archive, next(path for path in archives if path.is_file()), names)


def _svhn(split: Split, root: Path) -> Examples:
    url, name, md5 = published("SVHN").split_list[split]
    forms = [root / name, root / "SVHN" / name, root / "svhn" / name]
    if not any(form.is_file() for form in forms):
        download([url], forms[0], md5)
    return read_once(formats.read_svhn, next(form for form in forms if form.is_file()))


def _with_test_quarter(examples: Examples, split: Split, name: str) -> Examples:
    """Give one split of a set that comes with no test set. A fixed quarter of it is the test set."""
    order = shuffled(Subset.whole(examples), name == "digits", name)
    quarter = len(order) // 4
    part = order[quarter:] if split == "train" else order[:quarter]
    return Examples(part.inputs, part.labels)


@cache
def _digits(split: Split, root: Path) -> Examples:
    from sklearn.datasets import load_digits  # slow to import, and the large sets do not need it

    digits = load_digits()
    images = torch.from_numpy(digits.images * 255 / 16).round().to(torch.uint8)[:, None]
    return _with_test_quarter(Examples(images, digits.target), split, "digits")


@cache
def _diabetes(split: Split, root: Path) -> Examples:
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    return _with_test_quarter(Examples(torch.from_numpy(x), y), split, "diabetes")


BUILT_IN: dict[str, Callable[[Split, Path], Examples]] = {
    "digits": _digits,
    "diabetes": _diabetes,
    "mnist": partial(_idx, "MNIST"),
    "fashion_mnist": partial(_idx, "FashionMNIST"),
    "cifar10": _cifar10,
    "svhn": _svhn,
}
