from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.distributions import Normal
from torch.utils.data import DataLoader

import uqhole
from uqhole import UserError, UserNotice

QUICK = {"inducing": 20, "samples": 10}


def mend(*given, **options):
    return uqhole.mend(*given, **QUICK, **options)


def features_of(model, x):
    return torch.cat([chunk.x.features for chunk in model.adapter.read(x)[1]])


class Returning(nn.Module):
    """Its logits are its first three inputs, and ``arrange`` gives its result."""

    def __init__(self, arrange):
        super().__init__()
        self.arrange, self.body, self.head = arrange, nn.Linear(4, 8), nn.Linear(8, 3)
        for layer in (self.body, self.head):
            nn.init.eye_(layer.weight), nn.init.zeros_(layer.bias)

    def forward(self, x):
        hidden = self.body(x)
        return self.arrange(hidden, self.head(hidden))


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(240, 4)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda hidden, logits: (logits.sum(), -logits, logits, logits.softmax(1)),
        lambda hidden, logits: {"embedding": hidden.tanh(), "scores": logits, "note": None},
        lambda hidden, logits: namedtuple("Result", "other logits")(-logits, logits),
        lambda hidden, logits: SimpleNamespace(hidden=hidden, scores=logits),
    ],
)
def test_the_prediction_is_found_among_several_outputs_and_stored(x, arrange):
    network, y = Returning(arrange), x[:, :3].argmax(1)
    model = uqhole.load(mend(network, x, y).save("model"), trained=network)
    assert model.classes == [0, 1, 2] and model.predict(x)["prediction"].tolist() == y.tolist()


def test_what_no_label_shows_is_asked_for(x):
    with pytest.raises(UserError, match="task='classification' or"):
        mend(nn.Linear(4, 3), x)
    assert mend(nn.Linear(4, 3), x, task="regression").sampler.description.targets == ["0", "1", "2"]
    assert mend(nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax(1)), x).classes == [0, 1, 2]
    assert mend(nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), x).sampler.description.kind == "labels"
    assert mend(Returning(lambda hidden, logits: (hidden, logits)), x, task="classification").classes == [
        0,
        1,
        2,
    ]
    with pytest.raises(UserError, match="which is its prediction"):
        mend(Returning(lambda hidden, logits: (-logits, logits)), x, task="classification")
    rivals = Returning(lambda hidden, logits: (logits + 0.3 * hidden[:, 3:4] * torch.eye(3)[0], logits))
    with pytest.raises(UserError, match="which is its prediction"):
        mend(rivals, x, (x[:, :3] + torch.randn(240, 3)).argmax(1))


def noisy(arrange):
    """Its mean is the first input, and its noise is small or large by the sign of the second."""
    return Returning(lambda _, out: arrange(out[:, 0], 0.1 + 0.5 * (out[:, 1] > 0)))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda mean, std: (mean, std.square().log()),
        lambda mean, std: (std.square(), mean),
        lambda mean, std: (mean[:, None], std[:, None]),
        lambda mean, std: torch.stack([mean, std.log()], 1),
        lambda mean, std: {"sigma": std, "mu": mean},
        Normal,
    ],
)
def test_a_networks_own_variance_is_its_aleatoric_uncertainty(x, arrange):
    network, std = noisy(arrange), 0.1 + 0.5 * (x[:, 1] > 0)
    model = uqhole.load(mend(network, x, x[:, 0] + std * torch.randn(240)).save("model"), trained=network)
    found = model.predict(x)
    np.testing.assert_allclose(found["prediction"], x[:, 0], atol=1e-6)
    np.testing.assert_allclose(found["aleatoric"], std.square(), rtol=1e-3)


def test_intervals_follow_the_networks_own_variance():
    torch.manual_seed(0)
    x = torch.randn(1500, 4)
    y = x[:, 0] + (0.1 + 0.5 * (x[:, 1] > 0)) * torch.randn(1500)
    found = mend(noisy(Normal), x[:300], y[:300], val=(x[300:700], y[300:700])).predict(x[700:])
    covered = pd.Series(y[700:]).between(found["lower"], found["upper"]).groupby((x[700:, 1] > 0).numpy())
    assert covered.mean().between(0.8, 0.98).all()


def test_an_output_that_is_no_variance_is_left_out_and_named(x):
    with pytest.warns(UserNotice, match="does not fit its errors"):
        model = mend(noisy(lambda mean, std: (mean, 50 + std)), x, x[:, 0] + 0.1 * torch.randn(240))
    assert model.predict(x)["aleatoric"].max() < 0.1


def test_several_means_are_kept_without_their_variances(x):
    network = Returning(lambda _, out: Normal(out, out.exp()))
    with pytest.warns(UserNotice, match="variances are left out"):
        found = mend(network, x).predict(x)
    np.testing.assert_allclose(found.filter(like="prediction"), x[:, :3], atol=1e-6)


@pytest.mark.parametrize("fused", [False, True])
def test_further_training_is_noticed(x, fused):
    network = nn.Sequential(nn.Linear(4, 600), nn.Linear(600, 2).requires_grad_(False))
    model = mend(network, x, x[:, 0] > 0)
    network.load_state_dict(network.state_dict())
    model.predict(x)
    network(x).sum().backward()
    torch.optim.AdamW([network[0].weight], fused=fused).step()
    with pytest.raises(UserError, match="changed since"):
        model.predict(x)


def test_a_network_gets_the_callers_own_types_and_cannot_write_to_them(x):
    before = x.clone()
    mend(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2)), x, x[:, 0] > 0).predict(x.numpy())
    assert torch.equal(x, before)

    class OneHot(nn.Linear):
        def forward(self, codes):
            return super().forward(nn.functional.one_hot(codes, 5).flatten(1).float())

    codes, network = torch.randint(5, (60, 3)), OneHot(15, 2)
    found = mend(network, codes, task="classification", features="inputs").predict(codes)
    assert found["prediction"].tolist() == network(codes).argmax(1).tolist()


def test_padding_is_left_out_of_a_sequences_features():
    torch.manual_seed(0)

    class Averaging(nn.Sequential):
        def forward(self, ids):
            return (super().forward(ids) * (ids != 1)[..., None]).sum(1) / (ids != 1).sum(1, keepdim=True)

    network, ids = (
        Averaging(nn.Embedding(30, 8, padding_idx=1), nn.Linear(8, 2)),
        torch.randint(2, 30, (60, 5)),
    )
    padded = nn.functional.pad(ids, (0, 7), value=1)
    torch.testing.assert_close(
        features_of(mend(network, ids, ids[:, 0] > 15), padded), network[0](ids).mean(1)
    )


@pytest.mark.parametrize(("name", "positions"), [("features", (1, 2)), ("permute", (2, 3))])
def test_the_channels_of_swins_features_are_found(name, positions):
    from torchvision.models import SwinTransformer

    torch.manual_seed(0)
    network, x = SwinTransformer([2, 2], 8, [2], [1], [2, 2], num_classes=2).eval(), torch.rand(40, 3, 8, 8)
    own = network.features(x) if name == "features" else network.permute(network.norm(network.features(x)))
    model = mend(network, x, task="classification", features=name)
    torch.testing.assert_close(features_of(model, x), own.mean(positions))


class Graphs(SimpleNamespace):
    """A batch of a library's own class."""

    def to(self, device):
        return self


class GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.nodes, self.head = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, graphs):
        graphs = Graphs(**graphs) if isinstance(graphs, dict) else graphs
        hidden = self.nodes(graphs.x).relu()
        hidden = hidden.index_add(0, graphs.edges[1], hidden[graphs.edges[0]])
        return self.head(torch.zeros(int(graphs.batch.max()) + 1, 8).index_add(0, graphs.batch, hidden))


@pytest.mark.parametrize("kind", [dict, Graphs])
def test_a_batch_of_graphs_has_a_row_for_each_graph(kind):
    def collate(graphs):
        sizes = torch.tensor(list(map(len, graphs)))
        starts = sizes.cumsum(0) - sizes
        edges = torch.stack([starts, starts + 1])
        return kind(x=torch.cat(graphs), edges=edges, batch=torch.repeat_interleave(sizes), y=sizes % 2)

    torch.manual_seed(0)
    network, graphs = GraphNetwork(), [torch.randn(3 + n % 5, 4) for n in range(200)]
    train, val = (DataLoader(part, 16, collate_fn=collate) for part in (graphs[:100], graphs[100:]))
    model = mend(network, train, val=val)
    found = model.predict(collate(graphs))
    assert found["prediction"].tolist() == network(collate(graphs)).argmax(1).tolist()
    pd.testing.assert_frame_equal(
        model.predict(DataLoader(graphs[:5], 1, collate_fn=collate)), found[:5], rtol=1e-3
    )
    with pytest.raises(UserError, match="training rows"):
        mend(network, train, val=DataLoader(graphs[:100], 7, collate_fn=collate))
    with pytest.raises(UserError, match="a graph's nodes"):
        mend(network, train, features="nodes")
