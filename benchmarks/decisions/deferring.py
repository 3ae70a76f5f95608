"""How often an error limit is broken, and how much it automates."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import uqhole
from benchmarks.measure import row, table
from benchmarks.mending.tables import CLASSES, TABLES

LIMIT, DRAWS = 0.02, 200


def simulated() -> None:
    """The chance of error is u³, so the rows under a threshold t are wrong at the rate t / 4."""
    random, broken = np.random.default_rng(1), 0
    for _ in range(DRAWS):
        chance = random.random(2000) ** 3
        limit = uqhole.ErrorLimit.fit(chance, random.random(2000) < chance, np.zeros(2000, bool), LIMIT)
        broken += limit.threshold / 4 > LIMIT
    print(f"\nIn {DRAWS} simulated draws, the limit was broken {broken} times.")


def main() -> None:
    simulated()
    found = []
    for name, target in CLASSES.items():
        for seed in range(3):
            rows = (
                pd.read_csv(TABLES / f"classes/{name}.csv")
                .drop_duplicates()
                .sample(frac=1, random_state=seed)
            )
            count = min(len(rows) // 3, 2000)
            train, held, new = (rows[n * count : (n + 1) * count] for n in range(3))
            boosting = HistGradientBoostingClassifier(random_state=seed).fit(
                train.drop(columns=target), train[target]
            )
            model = uqhole.mend(boosting, train, target, val=held, seed=seed)
            model.limit_error(LIMIT, held, target)
            ours = model.evaluate(new, target)
            chance, wrong = (
                [own(part.drop(columns=target), part[target]) for part in (held, new)]
                for own in (
                    lambda x, _, m=boosting: 1 - m.predict_proba(x).max(1),
                    lambda x, y, m=boosting: m.predict(x) != y.to_numpy(),
                )
            )
            answered = (
                chance[1]
                <= uqhole.ErrorLimit.fit(chance[0], wrong[0], np.zeros(count, bool), LIMIT).threshold
            )
            found.append(
                [
                    name,
                    ours["test/automated"],
                    ours["test/automated_error"],
                    answered.mean(),
                    wrong[1][answered].mean(),
                ]
            )
    means = pd.DataFrame(found).groupby(0, sort=False).mean()
    table("Table", "Automated", "Wrong", "By boosting's top probability", "Wrong")
    for name, line in [*means.iterrows(), ("mean", means.mean())]:
        row(name, *(f"{value:.1%}" for value in line))
