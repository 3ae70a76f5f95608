"""What selected labels are worth, against random ones, margin sampling and BADGE."""

import time

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import uqhole
from benchmarks import measure
from benchmarks.measure import row, table
from benchmarks.mending.tables import CLASSES, TABLES
from uqhole.data.features import features_of
from uqhole.data.sources import Reader, default_root
from uqhole.model.decisions.selection import Selector, score

SEEDS, BATCHES, POOL = 5, 6, 1500
MULTIPLES = (0.5, 1, 1.5, 2, 3, 4)  # of the labels, at which random choice is measured


def tensors(rows: pd.DataFrame, target: str, classifies: bool):
    rows = rows.drop_duplicates().dropna()
    x = torch.tensor(pd.get_dummies(rows.drop(columns=target)).to_numpy(float))
    y = torch.tensor(pd.factorize(rows[target])[0] if classifies else rows[target].to_numpy(float))
    numbers = ~((x == 0) | (x == 1)).all(0)
    x[:, numbers] = (x[:, numbers] - x[:, numbers].mean(0)) / x[:, numbers].std(0).clamp(min=1e-9)
    return x, y if classifies else (y - y.mean()) / y.std()


def class_tables():
    for name, target in CLASSES.items():
        yield name, *tensors(pd.read_csv(TABLES / f"classes/{name}.csv"), target, True)


def quantity_tables():
    for name, target in {
        "california": "median_house_value",
        "diamonds": "price",
        "airfoil": "sound_db",
    }.items():
        yield name, *tensors(pd.read_csv(TABLES / f"shifts/{name}.csv"), target, False)
    bikes = pd.read_csv(TABLES / "shifts/bike.csv").drop(
        columns=["instant", "dteday", "casual", "registered"]
    )
    yield "bikes", *tensors(bikes, "cnt", False)
    sarcos = pd.read_csv(TABLES / "targets/sarcos.csv").iloc[:, :-6]
    yield "sarcos", *tensors(sarcos, sarcos.columns[-1], False)


def feature_sets():
    from uqhole.data.text.sentences import sentence_features

    texts = (
        pd.read_csv(TABLES / "text/banking77_train.csv").drop_duplicates("text").sample(4000, random_state=0)
    )
    x = sentence_features("sentence-transformers/all-MiniLM-L6-v2", None, texts["text"].tolist())
    yield "Banking77", torch.from_numpy(x).double(), torch.tensor(pd.factorize(texts["category"])[0])
    images = Reader(default_root()).read("cifar10", "train")
    x = features_of("timm/resnet18.a1_in1k", images.inputs[:3000], 96, "bilinear", torch.device("cpu"))
    yield "CIFAR-10", torch.from_numpy(x).double(), torch.from_numpy(images.labels[:3000]).long()


def by_margin(selector, x, y, pool, count):
    top = selector.posterior(x, y).moments(pool).mean.topk(2).values
    return (top[:, 0] - top[:, 1]).argsort()[:count]


def by_badge(selector, x, y, pool, count):
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge

    known = np.r_[y.numpy(), np.full(len(pool), np.nan)]
    model = SklearnClassifier(LogisticRegression(max_iter=300), random_state=0)
    chosen = Badge(random_state=selector.seed).query(
        torch.cat([x, pool]).numpy(), known, model, batch_size=count
    )
    return torch.as_tensor(chosen) - len(y)


def labelled_by(rule, selector, x, y, rows, step: int) -> torch.Tensor:
    """One random batch, and then the rule's."""
    picked = rows[:step]
    for _ in range(BATCHES):
        left = rows[~torch.isin(rows, picked)]
        picked = torch.cat([picked, left[rule(selector, x[picked], y[picked], x[left], step)]])
    return picked


def linear_score(selector, x, y, test) -> float:
    strength = 100 if float(x.square().sum(1).mean()) < 2 else 1  # vectors of unit length need less shrinking
    return LogisticRegression(C=strength, max_iter=300).fit(x, y).score(*test)


def worth(sets, inputs: str) -> None:
    """How many times as many random labels give the same accuracy, up to the last of MULTIPLES."""
    table("Data", "`select`", "Margin", "BADGE", "`select`, for logistic regression")
    rules = (Selector.choose, by_margin, by_badge)
    for name, x, y in sets:
        step, curves, scores = min(max(2 * (int(y.max()) + 1), 15), 50), [], []
        for seed in range(SEEDS):
            selector = Selector(inputs, True, seed)
            order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
            rows, test = order[:POOL], (x[order[POOL:][:2000]], y[order[POOL:][:2000]])
            picks = [labelled_by(rule, selector, x, y, rows, step) for rule in rules]
            random = [rows[: int(multiple * len(picks[0]))] for multiple in MULTIPLES]
            curves.append(
                [[judge(selector, x[own], y[own], test) for own in random] for judge in (score, linear_score)]
            )
            scores.append(
                [score(selector, x[own], y[own], test) for own in picks]
                + [linear_score(selector, x[picks[0]], y[picks[0]], test)]
            )
        curves = np.maximum.accumulate(np.mean(curves, 0), 1)[[0, 0, 0, 1]]
        row(
            name,
            *(
                f"{np.interp(own, curve, MULTIPLES):.2f}"
                for own, curve in zip(np.mean(scores, 0), curves, strict=True)
            ),
        )


def classes() -> None:
    worth(class_tables(), "columns")


def features() -> None:
    worth(feature_sets(), "directions")


def quantities(sets=None, seeds: int = SEEDS) -> None:
    table("Table", "Labels", "RMSE, over random choice's", "The same for boosting")
    for name, x, y in sets or quantity_tables():
        errors, size = [], min(5000, len(y) * 2 // 3)
        for seed in range(seeds):
            selector = Selector("columns", False, seed)
            order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
            rows, test = order[:size], (x[order[size:][:3000]], y[order[size:][:3000]])
            picked = labelled_by(Selector.choose, selector, x, y, rows, min(size // 20, 100))
            both = (picked, rows[: len(picked)])
            ours = [score(selector, x[own], y[own], test) for own in both]
            errors.append(
                np.sqrt(
                    1
                    - np.array(
                        ours
                        + [HistGradientBoostingRegressor().fit(x[own], y[own]).score(*test) for own in both]
                    )
                )
            )
        mean = np.mean(errors, 0)
        row(name, len(picked), f"{mean[0] / mean[1]:.3f}", f"{mean[2] / mean[3]:.3f}")


def _timed(rule: str) -> tuple[float, float]:
    random = np.random.default_rng(0)
    y = random.integers(10, size=100_500)
    x = random.standard_normal((len(y), 384), np.float32)
    x[np.arange(len(y)), y] += 3
    uqhole.select((x[:50], y[:50]), x[50:100], 2)  # which pays for the imports
    started = time.perf_counter()
    if rule == "select":
        uqhole.select((x[:500], y[:500]), x[500:], 100)
    else:
        by_badge(Selector("vectors", True), *map(torch.from_numpy, (x[:500], y[:500], x[500:])), 100)
    return time.perf_counter() - started, measure.peak_megabytes()


def cost() -> None:
    table("100 of 100,000 × 384", "Seconds", "Peak, MB")
    for rule in ("select", "BADGE"):
        with measure.fresh_process() as process:
            row(rule, *(f"{value:,.1f}" for value in process.submit(_timed, rule).result()))
