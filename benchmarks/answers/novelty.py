"""How well `novelty` finds held-out classes and regions, against the nearest neighbour and Mahalanobis."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from torch import nn

import uqhole
from benchmarks.answers import features
from benchmarks.mending.networks import CLASSES as DIGITS
from benchmarks.mending.networks import drawn
from benchmarks.mending.tables import CLASSES, TABLES, split

REGIONS = {
    "churn, long tenure": ("churn", "Churn", "tenure"),
    "churn, high charges": ("churn", "Churn", "MonthlyCharges"),
    "electricity, high demand": ("electricity", "class", "nswdemand"),
    "electricity, late hours": ("electricity", "class", "period"),
}
UNTUNED = (
    "segment",
    "dry_bean",
    "electricity, high demand",
    "electricity, late hours",
    "CLINC150",
    "CIFAR-10",
)


def auroc(familiar, unfamiliar) -> float:
    return roc_auc_score([0] * len(familiar) + [1] * len(unfamiliar), np.r_[familiar, unfamiliar])


def _vectors(model: uqhole.Model, x) -> np.ndarray:
    """Return a table's standardised columns, or a network's features at unit length."""
    return torch.cat([model.sampler.vectors(chunk.x) for chunk in model.adapter.read(x)[1]]).numpy()


def _mahalanobis(vectors: np.ndarray, labels: np.ndarray):
    """Give the least distance to a class's mean, under a pooled, shrunk covariance (Lee et al., 2018)."""
    classes, codes = np.unique(labels, return_inverse=True)
    means = np.stack([vectors[codes == code].mean(0) for code in range(len(classes))])
    whitening = np.linalg.cholesky(LedoitWolf().fit(vectors - means[codes]).precision_)
    return lambda new: torch.cdist(*(torch.from_numpy(part @ whitening) for part in (new, means))).amin(1)


def _judged(case: str, model: uqhole.Model, train, test, new) -> dict:
    found = model.evaluate(*test, ood={"new": new})
    distance = _mahalanobis(_vectors(model, train[0]), np.asarray(train[1]))
    names = {"novelty": "_novelty", "epistemic": "", "nearest": "_nearest", "top probability": "_max_softmax"}
    return {
        "case": case,
        **{name: found[f"ood/new/auroc{suffix}"] for name, suffix in names.items()},
        "Mahalanobis": auroc(*(distance(_vectors(model, x)) for x in (test[0], new))),
        "NLL ratio": found["test/nll"] / found["test/own_nll"],
    }


def _table(case: str, rows: pd.DataFrame, target: str, is_new: pd.Series, seed: int) -> dict:
    rows = rows.astype(dict.fromkeys(rows.drop(columns=target).select_dtypes(exclude="number"), "category"))
    train, val, test = (
        (part.drop(columns=target), part[target]) for part in split(rows[~is_new], seed, 2000)
    )
    boosting = HistGradientBoostingClassifier(max_iter=60, random_state=seed).fit(*train)
    new = rows[is_new].drop(columns=target).sample(frac=1, random_state=seed)[:1000]
    return _judged(case, uqhole.mend(boosting, *train, val=val, seed=seed), train, test, new)


def _features(case: str, x: torch.Tensor, y: torch.Tensor, seed: int) -> dict:
    """Hold out every fourth class, and mend a linear head on the others."""
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))
    x, y = nn.functional.normalize(x[order]), y[order]
    new, x, y = x[y % 4 == 0][:1000], x[y % 4 > 0], y[y % 4 > 0].unique(return_inverse=True)[1]
    train, val, test = ((x[part], y[part]) for part in (slice(2000), slice(2000, 2500), slice(2500, 3500)))
    fitted, head = LogisticRegression(C=20, max_iter=300).fit(*train), nn.Linear(x.shape[1], int(y.max()) + 1)
    head.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
    return _judged(case, uqhole.mend(head, *train, val=val, seed=seed), train, test, new)


def _digits(out: Path, seed: int):
    network, x, y = features.digit_network(out)
    train = x[:3000], y[:3000]
    model = uqhole.mend(network, *train, val=(x[9000:], y[9000:]), seed=seed)
    test = drawn("mnist", "test", lambda label: label < DIGITS, 1000, seed)
    for case, source, least in (
        ("MNIST, other digits", "mnist", DIGITS),
        ("MNIST, clothes", "fashion_mnist", 0),
    ):
        new = drawn(source, "test", lambda label, least=least: label >= least, 1000, seed)[0]
        yield _judged(case, model, train, test, new)


def settings(seeds, out: Path, skipped=()):
    for seed in seeds:
        for name, target in CLASSES.items():
            if name not in skipped:
                rows = pd.read_csv(TABLES / f"classes/{name}.csv")
                yield _table(name, rows, target, rows[target].isin(sorted(rows[target].unique())[::4]), seed)
        for case, (file, target, column) in REGIONS.items():
            if case not in skipped:
                rows = pd.read_csv(TABLES / f"shifts/{file}.csv", na_values=" ")
                yield _table(case, rows, target, rows[column] > rows[column].quantile(0.8), seed)
        for case, name in (("Banking77", "banking77"), ("CLINC150", "clinc150")):
            if case not in skipped:
                yield _features(case, *features.sentences(name, out), seed)
        if "CIFAR-10" not in skipped:
            yield _features("CIFAR-10", *features.cifar(out), seed)
        yield from _digits(out, seed)


def hashed_words(seeds):
    """Hold out every fourth of Banking77's intents, for a `Classifier` on the words themselves."""
    rows = features.texts("banking77")
    is_new = rows["label"].isin(sorted(rows["label"].unique())[::4])
    for seed in seeds:
        known = rows[~is_new].sample(frac=1, random_state=seed)
        train, sets = known[:3000], (known[3000:4000], rows[is_new][:1000])
        ours = uqhole.Classifier(random_state=seed).fit(train[["text"]], train["label"]).model_
        simple = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=20, max_iter=300))
        simple.fit(train["text"], train["label"])
        found = [ours.predict(part[["text"]]) for part in sets]
        yield {
            "case": "Banking77's words",
            **{name: auroc(*(part[name] for part in found)) for name in ("novelty", "epistemic")},
            "top probability": auroc(*(-simple.predict_proba(part["text"]).max(1) for part in sets)),
        }
