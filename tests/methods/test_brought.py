"""What the user brought is used as it is. What cannot be is refused."""

from functools import partial

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from lightning.pytorch.cli import ReduceLROnPlateau
from lightning.pytorch.tuner import Tuner
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, WeightedRandomSampler

import uqhole
from tests.helpers import built, fit, fitted
from tests.plugins import Blobs, BlobsModule
from uqhole import DataModule, UserError, UserNotice

CHAINS = {"model": "LangevinEnsemble", "model.length": 0.05, "model.backbone.hidden": [4]}


def trainer(**options):
    quiet = dict.fromkeys(
        ("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False
    )
    return pl.Trainer(**quiet | {"accelerator": "cpu", "max_epochs": 3} | options)


def blobs(**options):
    return DataLoader(Blobs(90), 30, **options)


class Jittered(Dataset):
    def __init__(self, own_generator=False):
        self.generator = np.random.default_rng(0) if own_generator else None

    def __len__(self):
        return 40

    def __getitem__(self, row):
        noise = torch.rand(2) if self.generator is None else torch.tensor(self.generator.random(2))
        return row + noise, row % 2


@pytest.mark.parametrize("own_generator", [False, True])
def test_a_small_datasets_transforms_are_drawn_afresh_unless_told_not_to(own_generator):
    for stream, differ in ((None, True), (False, False)):
        loader, epochs = DataModule(source=Jittered(own_generator), stream=stream).train_dataloader(), []
        for epoch in range(2):
            loader.set_epoch(epoch)
            (batch,) = loader
            epochs.append(batch.x[batch.rows.argsort()])
        assert bool((epochs[0] != epochs[1]).all()) == differ


class Endless(IterableDataset):
    def __iter__(self):
        return ((torch.rand(2), row % 2) for row in range(40))


def test_a_stream_of_fresh_draws_is_not_frozen_unasked():
    with pytest.raises(UserError, match="other inputs on each pass"):
        DataModule(source=Endless()).train_dataloader()
    assert DataModule(source=Endless(), stream=False).description.outputs == 2


def test_a_batch_of_three_parts_is_refused():
    three = TensorDataset(torch.randn(40, 2), torch.rand(40), torch.arange(40) % 2)
    with pytest.raises(UserError, match="has 3 parts"):
        trainer().fit(uqhole.DeepEnsemble(), DataLoader(three, 10))
    for stream in (None, True):
        with pytest.raises(UserError, match="has 3 parts"):
            DataModule(source=three, stream=stream).train_dataloader()


@pytest.mark.parametrize("hook", ["on_before_batch_transfer", "on_after_batch_transfer"])
def test_a_batch_hook_is_refused_in_a_source_and_applied_under_a_plain_trainer(hook):
    masked = type("Masked", (BlobsModule,), {hook: lambda self, batch, _: (0 * batch[0], batch[1])})
    with pytest.raises(UserError, match=hook):
        DataModule(source=masked(40)).train_dataloader()
    trainer().fit(method := uqhole.InfiniteNetwork(), masked(40))
    assert not method.inputs.any()


class Focal(uqhole.LangevinEnsemble):
    def loss(self, x, y):
        return 2 * super().loss(x, y)


def test_a_one_call_method_refuses_what_would_change_its_data_or_its_loss():
    for options in ({"data.augment": ["flip"]}, {"data.source": Jittered, "data.train_size": None}):
        with pytest.raises(UserError, match=r"cannot take data\.augment or random transforms"):
            fit(CHAINS, options)
    for method, loader, message in [
        (uqhole.LangevinEnsemble(), DataLoader(Jittered(), 10), "random transforms"),
        (uqhole.Estimator(), blobs(sampler=WeightedRandomSampler(torch.rand(90), 90)), "sampler"),
        (Focal(), blobs(), "overrides `loss`"),
    ]:
        with pytest.raises(UserError, match=message):
            trainer().fit(method, loader)


def test_its_other_unused_options_share_one_notice():
    chains = CHAINS | {"data.train_size": 50}
    assert fitted("digits", chains).metrics["notices"] == []
    idle = {
        "data.batch_size": 8,
        "model.backbone.init_scale": 9,
        "trainer.gradient_clip_val": 1,
        "trainer.max_steps": 2,
    }
    with pytest.warns(UserNotice):
        (notice,) = fitted("digits", chains, idle).metrics["notices"]
    assert all(option in notice for option in idle)


class Lit(pl.LightningModule):
    def __init__(self, shape, outputs):
        super().__init__()
        self.last = nn.Linear(np.prod(shape), outputs)

    def forward(self, x):
        return self.last(x.flatten(1))

    def training_step(self, batch):
        return self(batch[0]).square().mean()


def test_a_lightning_modules_own_loss_is_refused_but_its_weights_are_welcome():
    with pytest.raises(UserError, match="'training_step' would not be called"):
        fit({"model.backbone": Lit})
    torch.save(Lit((1, 8, 8), 8).state_dict(), "w.pt")
    with pytest.warns(UserNotice, match="data.val and data.test"):
        assert fit({"model": "ResidualGP", "model.backbone": Lit, "weights": "w.pt"})[1]["steps"] == 0


@pytest.mark.parametrize("method", [uqhole.LastLayerLaplace, uqhole.ResidualGP])
def test_with_no_epochs_the_posterior_is_fitted_all_the_same(method):
    resting, direct, plain = method(), method(), trainer(max_epochs=0)
    plain.fit(resting, blobs())
    direct.build(resting.description, resting.seed)
    direct.fit_posterior([Blobs(90).tensors])
    x = Blobs(20, seed=1).tensors[0]
    torch.testing.assert_close(resting.sample(x), direct.sample(x), atol=1e-3, rtol=1e-3)
    assert plain.test(resting, blobs(), verbose=False)[0]["test/epistemic"] > 1e-3


@pytest.mark.parametrize("name", ["ResidualGP", "LastLayerLaplace", "SubnetworkEnsemble"])
def test_the_baselines_are_the_underlying_networks_own(name):
    method, plain, (x, _) = getattr(uqhole, name)(), trainer(max_epochs=10), Blobs(90).tensors
    plain.fit(method, blobs())
    odd = 2 * torch.randn(60, 4)
    found = plain.test(method, {"test": blobs(), "odd": DataLoader(odd, 60)}, verbose=False)[0]
    both = torch.cat([x, odd])
    logits = (method.networks(both)[0] if name == "ResidualGP" else method.network(both)).detach().double()
    for key, score in {"energy": -logits.logsumexp(1), "max_softmax": -logits.softmax(1).amax(1)}.items():
        assert found[f"ood/odd/auroc_{key}"] == pytest.approx(
            roc_auc_score(np.arange(150) >= 90, score), abs=1e-3
        )


def test_the_rate_finder_sweeps_the_rate_and_training_takes_its_suggestion():
    method, plain = uqhole.DeepEnsemble(members=2), trainer(max_epochs=30)
    found = Tuner(plain).lr_find(method, blobs(), num_training=60)
    rates, losses = (np.array(found.results[key]) for key in ("lr", "loss"))
    assert rates[-1] > 1e4 * rates[1] and np.isfinite(losses).all() and losses[20:].min() < 0.8 * losses[20]
    later = trainer(max_epochs=1)
    later.fit(method, blobs())
    assert later.optimizers[0].param_groups[0]["lr"] == found.suggestion() != 1e-3


@pytest.mark.parametrize(
    "kind", [torch.optim.lr_scheduler.ReduceLROnPlateau, partial(ReduceLROnPlateau, monitor="val/nll")]
)
def test_one_network_may_lower_its_rate_on_a_plateau(kind):
    never_better = partial(kind, patience=0, factor=0.5, threshold=1e9, threshold_mode="abs")
    plain = trainer(max_epochs=4)
    plain.fit(uqhole.MCDropout(scheduler=never_better), blobs(), blobs())
    assert plain.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-3 / 2**3)


@pytest.mark.parametrize(
    "method", [uqhole.LastLayerLaplace, partial(uqhole.ResidualGP, members=1, on="features")]
)
def test_a_compiled_backbone_gives_what_it_gives_uncompiled(method):
    def network(shape, outputs, compiles):
        layers = nn.Sequential(nn.Linear(shape[0], 8), nn.ReLU(), nn.Linear(8, outputs))
        return torch.compile(layers, backend="eager") if compiles else layers

    samples = []
    for compiles in (False, True):
        torch.manual_seed(0)
        trainer().fit(own := method(backbone=partial(network, compiles=compiles)), blobs())
        samples.append(own.eval().sample(Blobs(5).tensors[0]))
    torch.testing.assert_close(*samples)


def test_mc_dropout_finds_the_dropout_of_a_body_that_was_loaded_in_evaluation_mode():
    def network(shape, outputs):
        body = nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.5)).eval()
        return nn.Sequential(body, nn.Linear(8, outputs))

    trainer().fit(method := uqhole.MCDropout(backbone=network), blobs())
    assert method.eval().sample(torch.randn(5, 4)).std(0).min() > 0.01
    assert not method.network[0][1].running_mean.any()


class Recurrent(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.lstm, self.last = nn.LSTM(shape[-1], 4, batch_first=True), nn.Linear(4, outputs)

    def forward(self, x):
        return self.last(self.lstm(x)[0][:, -1])


def test_windows_that_were_taken_for_images_name_the_option():
    with pytest.raises(UserError, match=r"set data\.sequences to true"):
        built(uqhole.DeepEnsemble(backbone=Recurrent), shape=(1, 12, 3))
