"""Awkward networks, for inputs of 8 numbers."""

import torch
from torch import nn
from torch.nn.utils import parametrizations


class Plain(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.body, self.head = self.make(), nn.Linear(8, outputs)

    def make(self):
        return nn.Linear(8, 8)

    def features(self, x):
        return self.body(x)

    def forward(self, x):
        return self.head(nn.functional.dropout(self.features(x), 0.1, self.training))


class Frozen(Plain):
    def make(self):
        norm = nn.BatchNorm1d(8)
        norm.running_mean.fill_(0.5)
        return nn.Sequential(norm.requires_grad_(False).eval(), nn.Linear(8, 8))


class FrozenByTrain(Frozen):
    def make(self):
        return super().make().train()

    def train(self, mode=True):
        super().train(mode).body[0].eval()
        return self


class Tied(Plain):
    def make(self):
        first, second = nn.Linear(8, 8), nn.Linear(8, 8)
        second.weight = first.weight
        return nn.Sequential(first, nn.LeakyReLU(0.5), second)

    def features(self, x):
        assert torch.equal(self.body[0].weight, self.body[2].weight)
        return x + self.body(x) / 4


class Aliased(Plain):
    def __init__(self, shape, outputs):
        super().__init__(shape, outputs)
        self.again = self.body

    def make(self):
        return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))


class WeightNorm(Plain):
    def make(self):
        return parametrizations.weight_norm(nn.Linear(8, 8))


class SpectralNorm(Plain):
    def make(self):
        return parametrizations.spectral_norm(nn.Linear(8, 8))


class OldWeightNorm(Plain):
    def make(self):
        return nn.Sequential(nn.utils.weight_norm(nn.Linear(8, 8)), nn.BatchNorm1d(8))


class OldSpectralNorm(Plain):
    def make(self):
        return nn.utils.spectral_norm(nn.Linear(8, 8))


class Recurrent(Plain):
    def make(self):
        return nn.LSTM(4, 8, batch_first=True)

    def features(self, x):
        return self.body(x.view(-1, 2, 4))[0].sum(1)


class Attention(Plain):
    def make(self):
        return nn.MultiheadAttention(4, 2, batch_first=True)

    def features(self, x):
        x = x.view(-1, 2, 4)
        return (x + self.body(x, x, x, need_weights=False)[0]).flatten(1)


class Embedding(Plain):
    def make(self):
        return nn.Embedding(20, 8)

    def features(self, x):
        return self.body(x).mean(1)


class Softmax(Plain):
    def forward(self, x):
        return super().forward(x).softmax(1)


class Auxiliary(Plain):
    def forward(self, x):
        logits = super().forward(x)
        return (logits, logits) if self.training else logits
