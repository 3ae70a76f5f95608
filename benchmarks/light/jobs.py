"""Jobs that run in a process of their own, under any version of uqhole. Each prints its figures as JSON."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np


def table(rows, categories=5):
    import pandas as pd

    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(rows, 30 - categories))).add_prefix("x")
    y = x["x0"] * x["x1"] + x["x2"] + random.normal(size=rows)
    for place in range(categories):
        x[f"c{place}"] = pd.Categorical(random.choice(list("abcdef"), rows))
        y += x[f"c{place}"] == "a"
    return x, y > 0.5


def mended_boosting(categories):
    from sklearn.ensemble import HistGradientBoostingClassifier

    import uqhole

    x, y = table(4000, categories)
    boosting = HistGradientBoostingClassifier().fit(x[:3000], y[:3000])
    return uqhole.mend(boosting, x[:3000], y[:3000], val=(x[3000:], y[3000:])), boosting, x[-1:]


def save(folder):
    model = mended_boosting(0)[0]
    model.save(folder)
    if hasattr(model, "slices"):  # earlier versions export no mend
        model.export(f"{folder}.onnx")


def torch_alone():
    import torch  # noqa: F401


def from_onnx(folder):
    import onnxruntime

    onnxruntime.InferenceSession(f"{folder}.onnx").run(None, {"inputs": np.zeros((1, 30))})


def from_load(folder):
    import uqhole

    uqhole.load(folder).predict({f"x{place}": 0.0 for place in range(30)})


def one_row():
    import timeit

    model, boosting, row = mended_boosting(5)
    calls = lambda: model.predict(row), lambda: boosting.predict_proba(row)
    rounds = [[np.median(timeit.repeat(call, number=1, repeat=30)) for call in calls] for _ in range(7)]
    return dict(zip(("mended", "own"), (1000 * np.median(rounds, 0)).tolist(), strict=True))


def many_classes(inducing=None):
    """A linear head on clusters. A tenth of the rows that it predicts are of classes that it never saw."""
    import torch
    from sklearn.metrics import roc_auc_score

    import uqhole

    torch.manual_seed(0)
    centres, head = torch.randn(1100, 512), torch.nn.Linear(512, 1000, bias=False)
    head.weight.data = centres[:1000] / 30
    y, new = torch.arange(22_000) % 1000, torch.arange(5000) % 1100
    x, rows = (centres[own] + 3 * torch.randn(len(own), 512) for own in (y, new))
    started = time.perf_counter()
    options = {"inducing": int(inducing)} if inducing else {}
    model = uqhole.mend(head, x[:20_000], y[:20_000], val=(x[20_000:], y[20_000:]), **options)
    mended = time.perf_counter()
    found = model.predict(rows)
    seconds = {"mend": mended - started, "predict": time.perf_counter() - mended}
    return seconds | {"auroc": roc_auc_score(new >= 1000, found.get("novelty", found["epistemic"]))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    figures = globals()[sys.argv[1]](*sys.argv[2:]) or {}
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    print(json.dumps(figures | {"megabytes": peak}))
