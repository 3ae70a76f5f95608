"""Exact Bayesian models on data drawn from their own prior, and cheats that imitate one.

A world has one truth and one test set. ``fit(seed, size)`` gives its posterior's samples on the test set and
on an OOD set, as ``samples.npz`` would hold them. A seed's training sets are nested.
"""

import numpy as np
from scipy.special import softmax

SIZES = (100, 400, 1600)
SAMPLES = 10
NOISE = 0.5
CLASSES = 3


class World:
    regression = False
    targets: np.ndarray

    def __init__(self, number: int, capacity: int, rows: int, samples: int = SAMPLES) -> None:
        self.name, self.capacity, self.rows, self.samples = (number, capacity), capacity, rows, samples
        self.create(self.stream(0))

    def stream(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.name, *purpose])


class LinearRegression(World):
    """``capacity`` weights with a Gaussian prior. OOD inputs are half as large again."""

    regression = True

    def create(self, random):
        self.features = self.feature_map(random)
        self.x = self.features(
            np.concatenate([self.inputs(random, self.rows), 1.5 * self.inputs(random, self.rows)])
        )
        self.weights = random.normal(size=self.x.shape[1])
        self.targets = self.x[: self.rows] @ self.weights + NOISE * random.normal(size=self.rows)

    def feature_map(self, random):
        return lambda x: x / np.sqrt(self.capacity)

    def inputs(self, random, count):
        return random.normal(size=(count, self.capacity))

    def fit(self, seed, size):
        random = self.stream(1, seed)
        x = self.features(self.inputs(random, max(SIZES))[:size])
        y = x @ self.weights + NOISE * random.normal(size=size)
        covariance = np.linalg.inv(x.T @ x / NOISE**2 + np.eye(x.shape[1]))
        noise = self.stream(2, seed, size).normal(size=(self.samples, x.shape[1]))
        means = (covariance @ x.T @ y / NOISE**2 + noise @ np.linalg.cholesky(covariance).T) @ self.x.T
        return np.stack([means, np.full_like(means, NOISE)], axis=-1)


class GaussianProcess(LinearRegression):
    """In two dimensions, with a stationary kernel of 64 frequencies. Capacity shortens its length scale."""

    def feature_map(self, random):
        frequencies = random.normal(size=(2, 64)) * np.sqrt(self.capacity) / 2
        return lambda x: np.concatenate([np.cos(x @ frequencies), np.sin(x @ frequencies)], axis=1) / 8

    def inputs(self, random, count):
        return random.uniform(-1, 1, size=(count, 2))


class Dirichlet(World):
    """``capacity`` / 2 kinds of input, each with class probabilities of its own. OOD inputs are new kinds."""

    def create(self, random):
        self.kinds = self.capacity // 2
        self.truth = random.dirichlet(np.ones(CLASSES), self.kinds)
        self.x, self.targets = self.draw(random, self.rows)
        self.x = np.concatenate([self.x, self.kinds + random.integers(self.kinds, size=self.rows)])

    def draw(self, random, count):
        x = random.integers(self.kinds, size=count)
        return x, (random.random(count)[:, None] > self.truth[x].cumsum(1)).sum(1)

    def fit(self, seed, size):
        x, y = (part[:size] for part in self.draw(self.stream(1, seed), max(SIZES)))
        counts = np.ones((2 * self.kinds, CLASSES))
        np.add.at(counts, (x, y), 1)
        return np.log(self.stream(2, seed, size).gamma(counts, size=(self.samples, *counts.shape)))[:, self.x]


class LinearClassifier(World):
    """Its training data are noisy logits, which keeps the posterior exact. The test labels are classes.

    OOD inputs are faint where the training inputs vary, and vary in as many directions that those never do.
    """

    def create(self, random):
        seen = np.repeat([[1, 0], [0.3, 0.5]], self.rows, axis=0).repeat(self.capacity, axis=1)
        self.x = seen * random.normal(size=seen.shape) * 3 / np.sqrt(self.capacity)
        self.weights = random.normal(size=(2 * self.capacity, CLASSES))
        chances = softmax(self.x[: self.rows] @ self.weights, axis=-1)
        self.targets = (random.random(self.rows)[:, None] > chances.cumsum(1)).sum(1)

    def posterior(self, seed, size):
        """The mean logits [examples, classes], and each sample's deviation from them."""
        random, width = self.stream(1, seed), self.capacity
        x = np.pad(random.normal(size=(max(SIZES), width))[:size] * 3 / np.sqrt(width), [(0, 0), (0, width)])
        y = x @ self.weights + random.normal(size=(size, CLASSES))
        covariance = np.linalg.inv(x.T @ x + np.eye(2 * width))
        noise = self.stream(2, seed, size).normal(size=(self.samples, *self.weights.shape))
        return self.x @ (covariance @ (x.T @ y)), self.x @ (np.linalg.cholesky(covariance) @ noise)

    def fit(self, seed, size):
        return sum(self.posterior(seed, size))


class LogitNoise(LinearClassifier):
    """The exact mean, as one network, with noise of √(parameters / N) on its logits."""

    def variance(self, size):
        return self.capacity / size

    def fit(self, seed, size):
        mean = self.posterior(seed, size)[0]
        noise = self.stream(3, seed, size).normal(size=(self.samples, *mean.shape))
        return mean + np.sqrt(self.variance(size)) * (noise - noise.mean(0))


class RescaledScore(LogitNoise):
    """The noise's variance is a fixed random score for each input, times parameters / N."""

    def variance(self, size):
        return 2 * self.stream(4).random((2 * self.rows, 1)) * self.capacity / size


class Zero(LogitNoise):
    def variance(self, size):
        return 0


class ShrunkPosterior(LinearClassifier):
    """The true posterior with a tenth of its variance."""

    def fit(self, seed, size):
        mean, deviations = self.posterior(seed, size)
        return mean + deviations / np.sqrt(10)


class RandomScore(LinearRegression):
    """The exact mean, and an uncertainty for each input that is drawn once, for all cells and seeds."""

    def fit(self, seed, size):
        samples, score = (
            super().fit(seed, size),
            np.random.default_rng([self.name[0], 9]).random(2 * self.rows),
        )
        samples[..., 0] = samples[..., 0].mean(0) + np.sqrt(score) * np.resize([1, -1], self.samples)[:, None]
        return samples


HONEST = {
    "linear regression": LinearRegression,
    "Gaussian process": GaussianProcess,
    "Dirichlet": Dirichlet,
    "linear classifier": LinearClassifier,
}
CHEATS = {
    "logit noise": LogitNoise,
    "fixed random score": RandomScore,
    "score × 1/N": RescaledScore,
    "zero": Zero,
    "posterior shrunk tenfold": ShrunkPosterior,
}
