"""Small sets in each published form."""

import gzip
import pickle
import struct
import tarfile

import numpy as np
import scipy.io

COUNT = 20
LABELS = np.arange(COUNT, dtype=np.uint8) % 10
GREY = np.random.default_rng(0).integers(256, size=(COUNT, 1, 28, 28), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(COUNT, 3, 32, 32), dtype=np.uint8)


def write_mnist(folder, prefixes=("train", "t10k"), suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix in prefixes:
        for kind, values in (("images-idx3", GREY[:, 0]), ("labels-idx1", LABELS)):
            content = (
                struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape) + values.tobytes()
            )
            (folder / f"{prefix}-{kind}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )


def write_cifar(root, version):
    folder = root / f"cifar-10-batches-{version}"
    folder.mkdir(parents=True)
    rows = COLOUR.reshape(COUNT, -1)
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        if version == "bin":
            (folder / f"{name}.bin").write_bytes(np.column_stack([LABELS, rows]).tobytes())
        elif version == "py":
            (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": LABELS.tolist()}, protocol=2))
        else:
            scipy.io.savemat(folder / f"{name}.mat", {"data": rows, "labels": LABELS[:, None]})
    return folder


def archive(folder, path):
    with tarfile.open(path, "w:gz", compresslevel=1) as file:
        file.add(folder, folder.name)


def write_svhn(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, {"X": COLOUR.transpose(2, 3, 1, 0), "y": np.where(LABELS, LABELS, 10)[:, None]})
