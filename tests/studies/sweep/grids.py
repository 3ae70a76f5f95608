"""Tables of runs whose right verdict is known."""

import itertools

import numpy as np
import pandas as pd

SIZES = [50, 200, 800, 3200, 12800]
MODELS = [1000, 4000, 16000, 64000]


def healthy(size, parameters):
    return 0.3 * size**-0.3 * parameters**0.05


def grid(epistemic=healthy, seeds=3, noise=0.02, random=None, sizes=SIZES, models=MODELS, **columns):
    """Log-normal ``noise`` is a number, or a function of the training size."""
    random = random or np.random.default_rng(0)
    table = pd.DataFrame(
        itertools.product(sizes, models, range(seeds)), columns=["train_size", "parameters", "seed"]
    )
    size, parameters = table["train_size"], table["parameters"]
    spread = noise(size) if callable(noise) else noise
    table["test/epistemic"] = epistemic(size, parameters) * np.exp(spread * random.normal(size=len(table)))
    for name in ("test/error_auroc", "ood/far/auroc"):
        table[name] = columns.pop(name, 0.8) + 0.2 * spread * random.normal(size=len(table))
    return table.assign(**{"test/accuracy": 0.9, "outputs": 10} | columns)
