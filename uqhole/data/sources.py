"""From a built-in name or a path to its examples."""

import os
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import torch
from torchvision import datasets

from uqhole.data import formats
from uqhole.data.download import download
from uqhole.data.examples import Examples, Subset
from uqhole.data.subsets import stratified
from uqhole.errors import UserError, require, suggestion

Split = Literal["train", "test"]


def default_root() -> Path:
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("UQHOLE_DATA") or Path(cache_home) / "uqhole")


@lru_cache(maxsize=8)
def _remembered(reader: Callable[..., Examples], arguments: tuple[Any, ...], stamps: Any) -> Examples:
    return reader(*arguments)


def _read(reader: Callable[..., Examples], *arguments: Any) -> Examples:
    """Read once a process, unless a file has changed since."""
    stats = [argument.stat() for argument in arguments if isinstance(argument, Path)]
    return _remembered(reader, arguments, tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in stats))


def _idx(published: type[datasets.MNIST], split: Split, root: Path) -> Examples:
    folder = root / published.__name__ / "raw"
    paths = []
    for name, md5 in published.resources:
        if name.startswith("train" if split == "train" else "t10k"):
            plain = name.removesuffix(".gz")
            forms = [folder / plain, folder / name, folder / plain.replace("-idx", ".idx")]
            if not any(form.is_file() for form in forms):
                download([mirror + name for mirror in published.mirrors], folder / name, md5)
            paths.append(next(form for form in forms if form.is_file()))
    return _read(formats.read_idx, *sorted(paths, key=lambda path: "labels" in path.name))


def _cifar10(split: Split, root: Path) -> Examples:
    names = tuple(f"data_batch_{n}" for n in range(1, 6)) if split == "train" else ("test_batch",)
    missing = []
    for version, suffix in (("bin", ".bin"), ("py", ""), ("mat", ".mat")):
        folder = root / f"cifar-10-batches-{version}"
        paths = [folder / (name + suffix) for name in names]
        absent = [path for path in paths if not path.is_file()]
        if not absent:
            return _read(formats.read_cifar_files, *paths)
        missing += absent if folder.is_dir() else []

    archives = [root / f"cifar-10-{version}.tar.gz" for version in ("python", "binary", "matlab")]
    if not any(archive.is_file() for archive in archives):
        require(
            not missing,
            f"CIFAR-10 lacks {', '.join(map(str, missing))}. Copy that back, or delete the folder, "
            "and the set will be downloaded again.",
        )
        download([datasets.CIFAR10.url], archives[0], datasets.CIFAR10.tgz_md5)
    return _read(formats.read_cifar_archive, next(path for path in archives if path.is_file()), names)


def _svhn(split: Split, root: Path) -> Examples:
    url, name, md5 = datasets.SVHN.split_list[split]
    forms = [root / name, root / "SVHN" / name, root / "svhn" / name]
    if not any(form.is_file() for form in forms):
        download([url], forms[0], md5)
    return _read(formats.read_svhn, next(form for form in forms if form.is_file()))


@cache
def _digits(split: Split, root: Path) -> Examples:
    from sklearn.datasets import load_digits  # slow to import, and no other set needs it

    digits = load_digits()
    images = torch.from_numpy(digits.images * 255 / 16).round().to(torch.uint8)[:, None]
    shuffled = stratified(Subset.whole(Examples(images, digits.target)), "digits")
    quarter = len(shuffled) // 4
    part = shuffled[quarter:] if split == "train" else shuffled[:quarter]
    return Examples(part.inputs, part.labels)


BUILT_IN: dict[str, Callable[[Split, Path], Examples]] = {
    "digits": _digits,
    "mnist": partial(_idx, datasets.MNIST),
    "fashion_mnist": partial(_idx, datasets.FashionMNIST),
    "cifar10": _cifar10,
    "svhn": _svhn,
}


def short_name(source: str) -> str:
    """What results call a source: its built-in name, or its file's stem."""
    return source if source in BUILT_IN else Path(source).stem


def locate(source: str, root: Path) -> Path:
    """A file by its path from here or, failing that, from the data root."""
    for path in (Path(source).expanduser(), root / source):
        if path.exists():
            return path
    raise UserError(
        f"{source!r} is neither a built-in data set ({', '.join(BUILT_IN)}) nor a file, here or under {root}."
        + suggestion(source, BUILT_IN)
    )


def load(source: str, split: Split, root: Path) -> Examples:
    """One split of a built-in set, or all of a file."""
    if source in BUILT_IN:
        return BUILT_IN[source](split, root)
    path = locate(source, root)
    require(
        path.suffix.lower() == ".mat",
        f"{path} is not in a format that uqhole reads. Give a built-in name or an SVHN-layout .mat file.",
    )
    return _read(formats.read_svhn, path)
