"""NumPy's files. Large arrays stay on disk where they can. Nothing is ever unpickled."""

import math
import struct
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from uqhole.core.text import fold
from uqhole.data.readers import limits
from uqhole.data.readers.formats import reading
from uqhole.errors import require

StaysOnDisk = Callable[[int], bool]
"""Whether an array of this many bytes is left on disk."""


@dataclass(frozen=True)
class MappedArray:
    """An array in a file, mapped anew for each read so that the pages that it touched are given back."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        with reading(self.path, "Restore it."):
            return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)[index])


def _read_array(file: Any, what: str, stays_on_disk: StaysOnDisk | None, path: Path, start: int = 0) -> Any:
    """Read or map one array from a ``file`` that begins ``start`` bytes into ``path``."""
    header = np.lib.format
    read = header.read_array_header_1_0 if header.read_magic(file) == (1, 0) else header.read_array_header_2_0
    shape, fortran, dtype = read(file)
    require(
        not dtype.hasobject,
        f"{what} holds Python objects, and reading those could run code. Save numbers, "
        "or text with .astype(str).",
    )
    size, offset = math.prod(shape) * dtype.itemsize, start + file.tell()
    if stays_on_disk and len(shape) > 1 and size and stays_on_disk(size):
        if path.stat().st_size < offset + size:
            raise EOFError("it is shorter than its header says")
        return MappedArray(path.absolute(), offset, shape, dtype, "F" if fortran else "C")
    advice = "Save it uncompressed, as `x` in an NPZ or as x.npy."
    if stays_on_disk and len(shape) > 1:
        advice = "Remove data.stream false."
    limits.check_bytes(size, what, f"{advice} It is then streamed.")
    file.seek(0)
    return header.read_array(file, allow_pickle=False)


def read_npy(path: Path, stays_on_disk: StaysOnDisk | None = None) -> Any:
    with reading(path, "Write it again with numpy.save."), path.open("rb") as file:
        return _read_array(file, str(path), stays_on_disk, path)


def _start_of(member: zipfile.ZipInfo, path: Path) -> int:
    """Find where a member's data begins: after 30 bytes, and two fields whose lengths those end with."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def read_npz(
    path: Path, wanted: Iterable[str], stays_on_disk: StaysOnDisk | None = None
) -> tuple[dict[str, Any], list[str]]:
    """Read those of the wanted arrays that the file has, in any letter case, and the names of all."""
    arrays = {}
    with reading(path, "Write it again with numpy.savez."), zipfile.ZipFile(path) as archive:
        members = {fold(member.filename.removesuffix(".npy")): member for member in archive.infolist()}
        for name in (name for name in wanted if fold(name) in members):
            member = members[fold(name)]
            mappable = stays_on_disk if member.compress_type == zipfile.ZIP_STORED else None
            with archive.open(member) as file:
                arrays[name] = _read_array(file, f"{path}: `{name}`", mappable, path, _start_of(member, path))
                while file.read(2**22):  # to its end, where zipfile compares the checksum
                    pass
    return arrays, list(members)


def file_of(values: Any) -> Path | None:
    """Find the .npy file that a read-only memory-mapped array is the whole of, if there is one."""
    if not (isinstance(values, np.memmap) and values.mode == "r" and str(values.filename).endswith(".npy")):
        return None
    path = Path(str(values.filename))
    whole = np.load(path, mmap_mode="r")
    same = (whole.shape, whole.strides, whole.dtype) == (values.shape, values.strides, values.dtype)
    return path if same else None
