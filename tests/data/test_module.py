import numpy as np
import pytest
import torch
from scipy.stats import zscore

from tests.data import published
from tests.helpers import write_images
from uqhole import DataModule, UserError


def rows(subset):
    return set(subset.rows.tolist())


def inputs(batches):
    return torch.cat([batch.x for batch in batches])


def test_subsets_are_nested_and_apart_from_one_validation_set():
    small, large, whole = (DataModule(train_size=size).training for size in (40, 0.5, None))
    assert (len(small.train), len(large.train)) == (40, round(len(whole.train) / 2))
    assert rows(small.train) < rows(large.train) < rows(whole.train)
    assert rows(small.val) == rows(whole.val)
    assert not rows(whole.train) & rows(whole.val)
    assert rows(DataModule(train_size=40, seed=1).training.train) != rows(small.train)
    assert rows(DataModule(train_size=40, val_size=7).training.train) == rows(small.train)


def test_a_large_training_count_takes_from_the_validation_set():
    whole = DataModule().training
    split = DataModule(train_size=len(whole.train) + len(whole.val) - 3).training
    assert len(split.val) == 3
    assert not rows(split.train) & rows(split.val)


@pytest.mark.parametrize("from_file", [False, True])
def test_no_test_image_trains_or_validates(from_file):
    data = DataModule(write_images("images.mat") if from_file else "digits")
    parts = [data.training.train, data.training.val, *data.testing.values()]
    assert all(len(part) for part in parts)
    assert len(torch.cat([part.inputs for part in parts]).unique(dim=0)) == sum(map(len, parts))


def test_held_out_classes_are_ood_and_the_rest_keep_their_names():
    data = DataModule(ood_classes=[0, 4])
    assert data.classes == [1, 2, 3, 5, 6, 7, 8, 9]
    assert set(data.testing["held_out"].labels) == {0, 4}
    assert data.description.outputs == 8
    assert list(DataModule(ood_classes=[]).testing) == ["test"]


def test_ood_sets_get_the_training_subsets_statistics():
    data = DataModule(
        write_images("in.mat"), ood=[write_images("out.mat", classes=10, seed=1)], train_size=20
    )
    train, raw = data.training.train.inputs.float(), data.testing["out"].inputs
    mean, std = train.mean((0, 2, 3), keepdim=True), train.std((0, 2, 3), keepdim=True, correction=0)
    torch.testing.assert_close(inputs(data.test_dataloader()[1]), (raw - mean) / std)
    torch.testing.assert_close(data.train_dataloader().inputs, (train - mean) / std)


@pytest.mark.parametrize("dataset", ["mnist", "fashion_mnist", "cifar10", "svhn"])
def test_any_set_is_in_or_out_of_distribution(root, dataset):
    for name in ("MNIST", "FashionMNIST"):
        published.write_mnist(root / name / "raw")
    published.write_cifar(root, "bin")
    for split in ("train", "test"):
        published.write_svhn(root / f"{split}_32x32.mat")
    data = DataModule(dataset, ood=["mnist", "cifar10", "digits"], ood_size=12, test_size=0.5)
    shapes = {batches.name: inputs(batches).shape for batches in data.test_dataloader()}
    assert shapes == {
        name: (10 if name == "test" else 12, *data.description.shape)
        for name in ("test", "mnist", "cifar10", "digits")
    }


def test_capped_sets_are_the_same_under_every_seed():
    first, second = (DataModule(test_size=40, seed=seed).testing["test"] for seed in (0, 1))
    assert rows(first) == rows(second)
    assert np.bincount(first.labels).tolist() == [5] * 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_size": 5000}, "only 1082 training examples"),
        ({"train_size": 1}, "cannot cover 8 classes"),
        ({"train_size": 2.5}, "whole count or a fraction"),
        ({"train_size": -4}, "whole count or a fraction"),
        ({"ood_size": 0}, "leaves no examples"),
        ({"ood_classes": [11]}, r"has '11', but the classes of digits are"),
        ({"ood_classes": list(range(9))}, "at least two"),
        ({"ood": ["digits", "digits"]}, "that name is taken"),
    ],
)
def test_mistakes_are_explained(options, message):
    data = DataModule(**options)
    with pytest.raises(UserError, match=message):
        data.train_dataloader(), data.test_dataloader()


def test_each_image_is_standardised_on_its_own_in_every_set():
    plain, each = (DataModule(standardise_each=each) for each in (None, "images"))
    for loader in (DataModule.train_dataloader, lambda data: data.test_dataloader()[1]):
        before, after = (next(iter(loader(data))).x.flatten(1) for data in (plain, each))
        np.testing.assert_allclose(after, zscore(before, axis=1), atol=1e-5)
    assert each.scaling(torch.full((1, 1, 8, 8), 7, dtype=torch.uint8)).abs().max() < 0.01


def test_rows_of_a_table_are_standardised_on_their_own_only_on_request():
    plain, images, rows = (
        DataModule("diabetes", standardise_each=each).train_dataloader().inputs
        for each in (None, "images", "all")
    )
    assert torch.equal(images, plain)
    np.testing.assert_allclose(rows, zscore(plain, axis=1), atol=1e-5)


def test_a_repeated_subset_holds_nothing_that_the_small_one_lacks():
    small, repeated = DataModule(train_size=24).training, DataModule(train_size=72, distinct=24).training
    assert repeated.train.rows.tolist() == 3 * small.train.rows.tolist()
    assert torch.equal(repeated.val.rows, small.val.rows)
    with pytest.raises(UserError, match=r"data\.distinct must be at least 8"):
        DataModule(distinct=3).train_dataloader()


def test_testing_on_validation_data_reads_no_test_or_ood_set():
    data = DataModule(test="absent.csv", ood=["absent.npz"], test_on_validation=True)
    (only,) = data.test_dataloader()
    assert only.name == "test" and torch.equal(only.examples.inputs, data.training.val.inputs)
