"""Each awkward network under each method that takes a backbone."""

from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests import zoo
from tests.helpers import built, fit, weights
from tests.methods.built_in import QUICK, STEPPING
from uqhole import UserError, UserNotice
from uqhole.posteriors import variational

pytestmark = pytest.mark.filterwarnings("ignore")
NETWORKS = [name for name, found in vars(zoo).items() if isinstance(found, type) and name != "Plain"]
LANGEVIN_TAKES = ("Frozen", "FrozenByTrain", "Tied")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}


def examples(ids=False):
    random, y = torch.Generator().manual_seed(0), torch.arange(129) % 3
    if ids:
        return torch.randint(5, (129, 8), generator=random) + 5 * y[:, None], y
    return torch.randn(129, 8, generator=random) / 2 + 3 * torch.eye(8)[y], y


def refusal_of(name, network):
    if name == "PackedEnsemble":
        return "Use a built-in backbone"
    if name == "BatchEnsemble" and network in ("Tied", "Attention"):  # which read a layer's weights
        return "cannot share this backbone's layers"
    if network == "Softmax":
        return "softmax|needs the backbone MLP"
    if name == "SubnetworkEnsemble":
        return "needs the backbone MLP"
    if name == "LangevinEnsemble":  # which never enters training mode
        return None if network in (*LANGEVIN_TAKES, "Auxiliary") else "prior for linear and convolutional"
    return "returns a tuple in training" if network == "Auxiliary" else None


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", [*STEPPING, "LangevinEnsemble"])
def test_it_learns_and_keeps_what_is_frozen_or_is_refused(name, network):
    options = QUICK[name] | ({"members": 3} if name == "ConflictualEnsemble" else {})
    options |= {} if name == "LangevinEnsemble" else {"optimizer": partial(torch.optim.Adam, lr=0.05)}
    options |= {"prior_weight": 0.1} if name == "RandomisedPriorEnsemble" else {}
    method = getattr(uqhole, name)(backbone=getattr(zoo, network), **options)
    x, y = examples(ids=network == "Embedding")
    trainer = Trainer(max_epochs=8, enable_model_summary=False, **QUIET)
    loader = DataLoader(TensorDataset(x, y), 64)  # the last batch has one example
    if message := refusal_of(name, network):
        with pytest.raises(UserError, match=message):
            trainer.fit(method, loader)
        return
    trainer.fit(method, loader)
    before = {key: values.clone() for key, values in method.state_dict().items()}
    with torch.no_grad():
        samples = method.eval().sample(x.float())
    assert (samples.softmax(-1).mean(0).argmax(1) == y).float().mean() > 0.9
    assert name in ("Deterministic", "Evidential") or samples.std(0).mean() > 1e-4
    torch.testing.assert_close(method.state_dict(), before, atol=0, rtol=0)
    assert all(isinstance(values, nn.Parameter) for values in method.parameters())
    if network.startswith("Frozen"):
        means = [values for key, values in before.items() if key.endswith("running_mean")]
        means += [before["statistics"][:, :8]] if name == "SWAG" else []
        assert means and all((mean == 0.5).all() for mean in means)
        assert not any(m.training for m in method.train().modules() if isinstance(m, nn.BatchNorm1d))


@pytest.mark.parametrize(
    ("network", "share"), [("Recurrent", 94), ("Attention", 56), ("OldSpectralNorm", 73)]
)
def test_vi_says_what_share_it_leaves_fixed(network, share):
    with pytest.warns(UserNotice, match=f"so {share}% of the weights of {network}"):
        built(uqhole.MeanFieldVI(backbone=getattr(zoo, network)), shape=(8,))


@pytest.mark.parametrize("network", [zoo.Tied, zoo.WeightNorm])
def test_vis_kl_counts_each_weight_once_at_its_true_mean(network):
    torch.manual_seed(0)
    network = network((8,), 3)
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    distinct = {id(values): values for layer in layers for values in (layer.weight, layer.bias)}.values()
    expected = sum(kl_divergence(Normal(mean, 0.1), Normal(0.0, 2.0)).sum().item() for mean in distinct)
    variational.make_variational(network, 0.1, 2.0, by_fan_in=False)
    assert variational.kl_divergence(network).item() == pytest.approx(expected, rel=1e-5)


def test_ids_in_a_file_reach_the_embedding_as_they_are():
    x, y = examples(ids=True)
    np.savez("ids.npz", x=x, y=y)
    settings = {"data.dataset": "ids.npz", "data.train_size": 80, "model.backbone": "tests.zoo.Embedding"}
    folder, metrics = fit(settings, {"model.members": 1, "model.optimizer.lr": 0.05, "trainer.max_epochs": 8})
    assert metrics["test/accuracy"] > 0.95 and any("not standardised" in n for n in metrics["notices"])
    state = weights(folder)
    head = state["networks.0.head.weight"], state["networks.0.head.bias"]
    expected = nn.functional.linear(state["networks.0.body.weight"][x].mean(1), *head)
    torch.testing.assert_close(uqhole.load(folder).sample(x.numpy())[0], expected)
