from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import LightningDataModule
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset, get_worker_info

import uqhole
from tests.helpers import SMALL, fit, flags, scored, stored_metrics
from tests.methods.built_in import QUICK, can, quick
from tests.plugins import Lazy
from tests.warm import in_two_processes
from uqhole import DataModule, UserError, UserNotice
from uqhole.data.lazy import LazyInputs
from uqhole.data.readers import limits

LAZY = {"data.source": "tests.plugins.Lazy", "data.test_size": 60}
RANDOM = LAZY | {"data.source.jitter": 0.3}


def reads(log):
    return np.loadtxt(log, int, ndmin=2).T


def epochs(data, count=2):
    """Each epoch's inputs, in the order of their rows."""
    loader, found = data.train_dataloader(), []
    for epoch in range(count):
        loader.set_epoch(epoch)
        x, rows = (torch.cat(parts) for parts in zip(*((b.x, b.rows) for b in loader), strict=True))
        found.append(x[rows.argsort()])
    return found


@pytest.fixture
def images():
    labels = np.arange(150) % 3
    noise = np.random.default_rng(0).integers(100, size=(150, 8, 8, 3))
    return (noise + 40 * labels[:, None, None, None]).astype(np.uint8), labels


def test_a_small_run_on_a_large_dataset_reads_little_and_each_input_once():
    _, metrics = fit(LAZY, {"data.source.log": "log", "data.train_size": 500, "data.test_size": 300})
    rows, by_worker = reads("log")
    assert by_worker.sum() == 900  # with 100 to validate on
    assert len(rows) - 900 < 4 * 100_000**0.5 + 30  # the sample that looks for copies
    assert metrics["test/accuracy"] > 0.95


def test_subsets_are_nested_and_stratified():
    small, large = (DataModule(source=Lazy(), train_size=size).training.train for size in (30, 90))
    assert torch.equal(small.index, large.index[:30])
    assert np.bincount(large.labels).tolist() == [30, 30, 30]
    assert torch.equal(small.inputs[7], Lazy()[int(small.index[7])][0])


def test_transforms_are_drawn_afresh_each_epoch_and_alike_under_any_workers():
    alone, shared = (epochs(DataModule(source=Lazy(jitter=1), train_size=40, workers=n)) for n in (0, 2))
    assert ((alone[0] - alone[1]).flatten(1).abs().amax(1) > 0).all()
    assert (alone[0] - alone[1])[:, 0, 0, 0].unique().numel() == 40
    assert torch.equal(torch.stack(alone), torch.stack(shared))


def test_a_small_dataset_is_streamed_for_its_random_transforms():
    assert torch.equal(*epochs(DataModule(source=Lazy(60, jitter=1), stream=False)))
    assert not torch.equal(*epochs(DataModule(source=Lazy(60, jitter=1))))
    assert not torch.equal(*epochs(DataModule(source=Lazy(60, jitter=1), stream=True)))


def test_a_generator_of_the_datasets_own_is_not_copied_into_workers():
    class Own(Lazy):
        random = np.random.default_rng(0)

        def __getitem__(self, row):
            return super().__getitem__(row)[0] + self.random.random(), row % 3

    assert not torch.equal(*epochs(DataModule(source=Own(), train_size=30)))


def test_an_open_file_is_not_shared_by_workers():
    Path("bytes").write_bytes(b"0")
    dataset = Lazy(log="log")
    with Path("bytes").open("rb") as dataset.file:
        DataModule(source=dataset, train_size=30).train_dataloader()
    assert not reads("log")[1].any()


def test_a_modules_loaders_keep_their_workers_and_splits():
    class Module(LightningDataModule):
        def train_dataloader(self):
            return DataLoader(Subset(Lazy(200_000, log="train"), range(100_000)), 8, num_workers=1)

        def test_dataloader(self):
            return DataLoader(Lazy(200_000, log="test"), 8, sampler=range(100_000, 200_000))

    data = DataModule(source=Module(), train_size=60, test_size=30)
    assert len(data.train_dataloader().inputs) == 60
    assert len(next(iter(data.test_dataloader()[0])).x) == 30
    (trained, in_worker), (tested, elsewhere) = reads("train"), reads("test")
    assert trained.max() < 100_000 <= tested.min()
    assert in_worker.sum() >= 60 and not elsewhere.any()


@pytest.mark.parametrize("targets", [None, np.zeros(90, int) + 7])
def test_labels_are_read_through_if_targets_are_missing_or_wrong(targets, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 100)

    class Unlisted(Dataset):
        def __len__(self):
            return 90

        def __getitem__(self, row):
            return torch.full((4,), float(row)), row % 3

    Unlisted.targets = targets
    with pytest.warns(UserNotice, match="read through once"):
        train = DataModule(source=Unlisted(), stream=True).training.train
    assert (train.inputs[:, 0].numpy() % 3 == train.labels).all()


def test_a_workers_complaint_is_one_plain_message():
    class Ragged(Lazy):
        def __getitem__(self, row):
            return torch.zeros(3, 16, 16 + bool(get_worker_info())), row % 3

    with pytest.raises(UserError, match=r"^data.source: example \d+ has the shape \[3, 16, 17\][^\n]*$"):
        DataModule(source=Ragged(), train_size=30, workers=1).train_dataloader()


@pytest.mark.parametrize("form", ["folder", "npz", "compressed", "npy", "fortran", "dataset"])
def test_streaming_gives_the_numbers_that_memory_does(form, images):
    x, y = images
    settings = {"data.dataset": "x.npy" if form in ("npy", "fortran") else "set.npz"}
    np.save("x.npy", np.asfortranarray(x) if form == "fortran" else x)
    np.save("y.npy", y)
    (np.savez_compressed if form == "compressed" else np.savez)("set.npz", y=y, x=x)
    if form == "folder":
        settings = {"data.dataset": "set", "data.image_size": 8}
        for row, label in enumerate(y):
            Path(f"set/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(x[row]).save(f"set/{label}/{row}.png")
    if form == "dataset":
        settings = LAZY | {"data.source.count": 150}
    settings |= {
        "data.val_size": 8,
        "data.ood_noise": [1.0],
        "data.augment": ["flip"],
        "model.own_order": True,
    }
    (_, held), (folder, streamed) = (fit(settings, {"data.stream": stream}) for stream in (False, True))
    assert scored(streamed) == pytest.approx(scored(held), nan_ok=True)
    assert (uqhole.load(folder).predict(x[:6]) if form != "dataset" else pd.DataFrame(y)).size


def test_a_memory_mapped_array_is_not_copied(images, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    np.save("pixels.npy", images[0])
    pair = np.load("pixels.npy", mmap_mode="r"), images[1]
    assert isinstance(DataModule(pair).testing["test"].source.inputs, LazyInputs)
    result = uqhole.fit(SMALL | {"data.dataset": pair, "trainer.max_epochs": 20})
    assert sum(file.stat().st_size for file in result.folder.glob("data/*/*")) < images[0].nbytes / 5
    assert result.metrics["test/accuracy"] > 0.9
    assert len(uqhole.load(result.folder).predict(images[0])) == 150


def test_a_cut_off_or_damaged_array_is_refused(images):
    np.save("x.npy", images[0])
    np.save("y.npy", images[1])
    np.savez("set.npz", x=images[0], y=images[1])
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-9])
    content = bytearray(Path("set.npz").read_bytes())
    content[9000] ^= 1
    Path("set.npz").write_bytes(content)
    for name in ("x.npy", "set.npz"):
        with pytest.raises(UserError, match="cut off, corrupt"):
            DataModule(name, stream=True).train_dataloader()


def test_categories_are_expanded_a_batch_at_a_time(monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": [f"k{n}" for n in random.integers(40, size=600)], "x": random.random(600)})
    frame.assign(target=frame["x"] > 0.5).to_csv("table.csv", index=False)
    whole = fit({"data.dataset": "table.csv"})[1]
    monkeypatch.setattr(limits, "SMALL_BYTES", 10_000)
    assert not isinstance(DataModule("table.csv").train_dataloader().inputs, torch.Tensor)
    assert scored(fit({"data.dataset": "table.csv"})[1]) == scored(whole)


@pytest.mark.parametrize("name", QUICK)
def test_every_method_takes_streamed_data(name):
    source = RANDOM if can(name).takes_steps else LAZY
    source = source | ({"model.optimizer.lr": 0.01} if name == "SNGP" else {})  # whose last layer starts at 0
    metrics = fit(quick(name), source, {"data.workers": 0, "data.train_size": 60, "trainer.logger": False})[1]
    assert metrics["test/accuracy"] > 0.5


def test_a_method_that_needs_all_inputs_at_once_refuses_too_many(monkeypatch):
    monkeypatch.setattr("uqhole.methods.base.fitted.MOST_BYTES", 1000)
    with pytest.raises(UserError, match="holds its training set in memory"):
        fit(LAZY, {"model": "LangevinEnsemble"})


def test_resuming_and_two_processes_give_the_same_model():
    whole = fit(RANDOM)[1]
    folder, _ = fit(RANDOM, {"trainer.max_epochs": 1})
    resumed = fit({"ckpt_path": folder / "checkpoints/last.ckpt"})[1]
    assert resumed["test/nll"] == whole["test/nll"]
    in_two_processes(
        "fit", *flags(SMALL, RANDOM, {"trainer.devices": 2, "trainer.strategy": "ddp", "out": "two"})
    )
    assert stored_metrics("two")["test/nll"] == pytest.approx(whole["test/nll"], rel=1e-3)


def test_a_sweeps_workers_have_workers_of_their_own():
    base = SMALL | RANDOM | {"data.source.log": str(Path("log").absolute()), "data.workers": 1}
    result = uqhole.sweep({"base": base, "grid": {"data.train_size": [30, 60]}, "seeds": [0, 1]}, workers=1)
    assert (result.results["status"] == "done").all()
    assert reads("log")[1].mean() > 0.8


class Rows(Dataset):
    def __init__(self):
        self.x, self.targets = np.load("x.npy"), np.load("y.npy")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row], self.targets[row]


def copied_source(kind, images):
    """Each image four times, in this form."""
    x, y = (np.concatenate([part] * 4) for part in images)
    np.save("x.npy", x), np.save("y.npy", y)
    for row in range(len(x)) if kind == "folder" else ():
        Path("pictures", str(y[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[row]).save(f"pictures/{y[row]}/{row}.png")
    return {"npy": {"dataset": "x.npy"}, "folder": {"dataset": "pictures", "image_size": 8}}.get(kind) or {
        "source": Rows()
    }


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("kind", ["npy", "folder", "Dataset"])
def test_copies_in_a_large_source_stay_on_one_side(kind, images, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    data = DataModule(**copied_source(kind, images), workers=0)
    parts = (data.training.train, data.training.val, data.testing["test"])
    assert isinstance(parts[2].source.inputs, LazyInputs)
    assert sum(len(part.inputs.flatten(1).unique(dim=0)) for part in parts) == 150


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_a_large_array_that_was_reordered_never_tests_on_what_trained(images, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    np.save("x.npy", images[0]), np.save("y.npy", images[1])
    before = DataModule("x.npy")
    state, trained = before.state_dict(), before.training.train.inputs.flatten(1)
    np.save("x.npy", np.roll(images[0], 3, 0))
    after = DataModule("x.npy")
    after.load_state_dict(state)
    tested = after.testing["test"].inputs.flatten(1)
    assert len(torch.cat([trained, tested]).unique(dim=0)) == len(trained) + len(tested)


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("kind", ["npy", "folder"])
def test_one_changed_pixel_of_a_large_source_changes_its_fingerprint(kind, images, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    before = DataModule(**copied_source(kind, images), workers=0).fingerprint()
    images[0][77, 0, 0, 0] += 1
    assert DataModule(**copied_source(kind, images), workers=0).fingerprint() != before


def test_an_array_too_large_to_hold_names_the_option_that_forbids_streaming(images, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", 5000)
    np.save("x.npy", images[0]), np.save("y.npy", images[1])
    with pytest.raises(UserError, match=r"Remove data\.stream false"):
        DataModule("x.npy", stream=False).train_dataloader()


def test_large_examples_are_evaluated_in_smaller_batches_unless_a_size_is_given():
    x = np.random.default_rng(0).integers(256, size=(500, 3, 64, 256), dtype=np.uint8)
    for size, expected in {None: 2**22 // x[0].size, 100: 100}.items():
        data = DataModule((x, np.arange(500) % 2), eval_batch_size=size)
        assert len(next(iter(data.test_dataloader()[0])).x) == expected
