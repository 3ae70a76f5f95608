import os
import pickle
import re

import numpy as np
import pytest
import scipy.io

from tests.data import published
from uqhole import UserError
from uqhole.data.sources import Reader


def load(source, split, root):
    return Reader(root).read(source, split)


def assert_holds(examples, images, repeats=1):
    np.testing.assert_array_equal(examples.inputs, np.concatenate([images] * repeats))
    np.testing.assert_array_equal(examples.labels, np.tile(published.LABELS, repeats))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_test_split_needs_no_training_files_and_writes_nothing(root, suffix):
    published.write_mnist(root / "FashionMNIST/raw", ["t10k"], suffix)
    before = sorted(root.rglob("*"))
    assert_holds(load("fashion_mnist", "test", root), published.GREY)
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(("version", "name"), [("bin", "binary"), ("py", "python"), ("mat", "matlab")])
def test_every_form_of_cifar(root, tmp_path, version, name, archived):
    folder = published.write_cifar(tmp_path if archived else root, version)
    if archived:
        published.archive(folder, root / f"cifar-10-{name}.tar.gz")
    before = sorted(root.rglob("*"))
    assert_holds(load("cifar10", "train", root), published.COLOUR, repeats=5)
    assert_holds(load("cifar10", "test", root), published.COLOUR)
    assert sorted(root.rglob("*")) == before


def test_svhn_by_name_by_path_and_under_the_root(root):
    published.write_svhn(root / "test_32x32.mat")
    for source in ("svhn", str(root / "test_32x32.mat"), "test_32x32.mat"):
        assert_holds(load(source, "test", root), published.COLOUR)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"<html>403 Forbidden</html>"]
)
@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("mnist", "MNIST/raw/t10k-images-idx3-ubyte.gz"),
        ("fashion_mnist", "FashionMNIST/raw/t10k-labels-idx1-ubyte"),
        ("cifar10", "cifar-10-batches-bin/test_batch.bin"),
        ("svhn", "test_32x32.mat"),
    ],
)
def test_a_damaged_file_is_named_with_the_mend_even_after_a_good_read(root, source, file, damage):
    published.write_mnist(root / "MNIST/raw")
    published.write_mnist(root / "FashionMNIST/raw", suffix="")
    published.write_cifar(root, "bin")
    published.write_svhn(root / "test_32x32.mat")
    load(source, "test", root)
    (root / file).write_bytes(damage((root / file).read_bytes()))
    with pytest.raises(UserError, match=re.escape(file) + r" is cut off, corrupt.*again"):
        load(source, "test", root)


def test_a_missing_cifar_batch_is_named(root):
    (published.write_cifar(root, "bin") / "data_batch_3.bin").unlink()
    with pytest.raises(UserError, match=r"lacks .*data_batch_3\.bin\. Copy that back"):
        load("cifar10", "train", root)


def test_a_cifar_pickle_cannot_run_code(root):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "ran"),)

    (published.write_cifar(root, "py") / "test_batch").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(UserError, match="mkdir"):
        load("cifar10", "test", root)
    assert not (root / "ran").exists()


def test_a_mat_file_in_another_layout_is_explained(root):
    scipy.io.savemat(root / "other.mat", {"X": np.zeros((5, 9))})
    with pytest.raises(UserError, match=r"`X` is float64 of shape \[5, 9\]"):
        load("other.mat", "test", root)


def test_a_mistyped_name_gets_the_nearest(root):
    with pytest.raises(UserError, match="Did you mean 'fashion_mnist'"):
        load("FashionMNIST", "test", root)


@pytest.mark.parametrize(
    ("name", "split", "shape", "first_labels", "means"),
    [
        ("mnist", "train", (60_000, 1, 28, 28), [5, 0, 4, 1, 9], [0.1307]),
        ("fashion_mnist", "test", (10_000, 1, 28, 28), [9, 2, 1, 1, 6], [0.2868]),
        ("cifar10", "train", (50_000, 3, 32, 32), [6, 9, 9, 4, 1], [0.4914, 0.4822, 0.4465]),
    ],
)
def test_real_sets_have_their_published_statistics(real_data, name, split, shape, first_labels, means):
    examples = load(name, split, real_data)
    assert examples.inputs.shape == shape
    assert examples.labels[:5].tolist() == first_labels
    assert examples.inputs.numpy().mean((0, 2, 3)) / 255 == pytest.approx(means, abs=1e-4)
