"""A simulated world's samples, through the functions that score and judge a real sweep."""

import itertools

import pandas as pd
import torch

import uqhole
from benchmarks.verdict.worlds import CLASSES, SIZES, World
from uqhole.likelihoods import Categorical, Gaussian
from uqhole.metrics.flat import metrics_of
from uqhole.metrics.panel import panel_of
from uqhole.metrics.promise import Means
from uqhole.metrics.summaries import summarise_classification, summarise_regression
from uqhole.metrics.uncertainty import classification_scores, regression_scores
from uqhole.studies.sweep.promises import with_overconfidence

CAPACITIES = (20, 40)
SEEDS = 3


def scored(world: World, seed: int, size: int) -> tuple[dict, Means]:
    samples = dict(zip(("test", "far"), torch.from_numpy(world.fit(seed, size)).chunk(2, dim=1), strict=True))
    targets = {"test": torch.from_numpy(world.targets), "far": None}
    sets = {
        name: regression_scores(*values.unbind(-1), targets[name])
        if world.regression
        else classification_scores(values, targets[name])
        for name, values in samples.items()
    }
    panels = {name: panel_of(values) for name, values in samples.items()}
    metrics = metrics_of(sets, summarise_regression if world.regression else summarise_classification, panels)
    facts = {"variant": "base", "seed": seed, "train_size": size, "parameters": world.capacity}
    facts |= {"outputs": 1 if world.regression else CLASSES, "test_size": world.rows}
    return facts | metrics, Means.of(panels["test"], (Gaussian if world.regression else Categorical).promise)


def results(kind: type[World], number: int, rows: int, **options) -> pd.DataFrame:
    worlds = [kind(number, capacity, rows, **options) for capacity in CAPACITIES]
    runs, means = zip(*itertools.starmap(scored, itertools.product(worlds, range(SEEDS), SIZES)), strict=True)
    return with_overconfidence(pd.DataFrame(runs).assign(run=range(len(runs))), lambda run: means[run["run"]])


def verdicts(kind: type[World], number: int, rows: int) -> dict:
    return uqhole.diagnose(results(kind, number, rows))["variants"]["base"]


def mean_overconfidence(kind: type, number: int, samples: int) -> float:
    return results(kind, number, 200, samples=samples)["test/overconfidence"].mean()
