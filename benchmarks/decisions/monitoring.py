"""The monitor's false alarms, and how often it catches a new class."""

import numpy as np
import pandas as pd

import uqhole
from benchmarks.measure import row, table
from benchmarks.mending.tables import CLASSES, TABLES

MODELS, BATCHES = 10, 10


def main() -> None:
    table("Table", "False alarms at 50 rows", "At 5,000", "Caught, of 200 with a fifth new")
    for name, target in CLASSES.items():
        rows = pd.read_csv(TABLES / f"classes/{name}.csv").drop_duplicates()
        is_new = rows[target].isin(sorted(rows[target].unique())[::4])
        new, small, large, caught = rows[is_new].drop(columns=target), [], [], []
        for seed in range(MODELS):
            known = rows[~is_new].sample(frac=1, random_state=seed)
            count = min(2000, len(known) * 2 // 3)
            model = (
                uqhole.Classifier(random_state=seed)
                .fit(known[:count].drop(columns=target), known[target][:count])
                .model_
            )
            rest = known[count:].drop(columns=target)
            if len(rest) >= 5000:  # one batch for each model, as more would share their rows
                large.append(model.monitor(rest[:5000]).drifted)
            for batch in range(BATCHES):
                small.append(model.monitor(rest[50 * batch :][:50]).drifted)
                mixed = pd.concat(
                    [rest.sample(160, random_state=batch), new.sample(40, random_state=batch + 99 * seed)]
                )
                caught.append(model.monitor(mixed).drifted)
        row(name, *(f"{np.sum(each)} of {len(each)}" if each else "" for each in (small, large, caught)))
