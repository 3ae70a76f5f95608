"""`GaussianProcess` and mended boosting on tables, with classes or a region held out."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import uqhole
from uqhole.data.sources import default_root
from uqhole.likelihoods.categorical import Categorical
from uqhole.metrics.panel import panel_of
from uqhole.metrics.promise import Means, overconfidence

TABLES = default_root() / "tables"
CLASSES = {"letter": "letter", "satimage": "class", "segment": "class", "dry_bean": "Class"}


def split(rows: pd.DataFrame, seed: int, most: int) -> tuple[pd.DataFrame, ...]:
    """Training, validation and test rows, none of which repeats another."""
    rows = rows.drop_duplicates().sample(frac=1, random_state=seed)
    train, val = min(most, int(0.6 * len(rows))), min(500, int(0.15 * len(rows)))
    return rows[:train], rows[train : train + val], rows[train + val :][:2000]


def mended(kind, train, val, target, seed):
    boosting = kind(random_state=seed).fit(train.drop(columns=target), train[target])
    return uqhole.mend(boosting, train, target, val=val, seed=seed)


def classes(seeds):
    for name, target in CLASSES.items():
        rows = pd.read_csv(TABLES / f"classes/{name}.csv")
        held_out = rows[target].isin(sorted(rows[target].unique())[::4])
        for seed in seeds:
            train, val, test = split(rows[~held_out], seed, 2000)
            new = {"new": rows[held_out].sample(frac=1, random_state=seed)[:2000]}
            process = uqhole.Classifier(random_state=seed).fit(train.drop(columns=target), train[target])
            ours = process.model_.evaluate(test, target, ood=new, train=train)
            models = [
                mended(HistGradientBoostingClassifier, train[:count], val, target, seed)
                for count in (len(train) // 4, len(train))
            ]
            found = models[1].evaluate(test, target, ood=new)
            promises = [Means.of(panel_of(model.sample(test)), Categorical.promise) for model in models]
            yield {
                "case": name,
                "gp_auroc": ours["ood/new/auroc"],
                "nearest_auroc": ours["ood/new/auroc_nearest"],
                "gp_accuracy": ours["test/accuracy"],
                "gp_nll": ours["test/nll"],
                "boosting_accuracy": found["test/accuracy"],
                "mended_auroc": found["ood/new/auroc"],
                "boosting_auroc": found["ood/new/auroc_max_softmax"],
                "mended_nll": found["test/nll"],
                "boosting_nll": found["test/own_nll"],
                "mended_overconfidence": overconfidence(*promises)[0],
            }


def shifted_tables():
    """Each with its target, and the rows that are held out."""
    california, diamonds, airfoil, bikes = (
        pd.read_csv(TABLES / f"shifts/{name}.csv") for name in ("california", "diamonds", "airfoil", "bike")
    )
    yield "California", california, "median_house_value", california["latitude"] < 34.5
    yield "diamonds", diamonds, "price", diamonds["carat"] > 1.2
    yield "airfoil", airfoil, "sound_db", airfoil["chord"] > 0.2
    sarcos = pd.read_csv(TABLES / "targets/sarcos.csv").iloc[:, :-6]
    yield "sarcos", sarcos, sarcos.columns[-1], sarcos.iloc[:, 0] > sarcos.iloc[:, 0].quantile(0.75)
    bikes = bikes[bikes["yr"] == 0].drop(columns=["instant", "dteday", "yr", "casual", "registered"])
    yield "bikes", bikes, "cnt", bikes["temp"] > 0.62


def shifts(seeds):
    for name, rows, target, held_out in shifted_tables():
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
        for seed in seeds:
            train, val, test = split(rows[~held_out], seed, 1500)
            model = mended(HistGradientBoostingRegressor, train, val, target, seed)
            shifted = rows[held_out].sample(frac=1, random_state=seed)[:2000]
            errors = [np.abs(model.predict(part)["prediction"] - part[target]) for part in (val, shifted)]
            reach = np.sort(errors[0])[int(np.ceil(0.9 * (len(val) + 1))) - 1]
            familiar = model.evaluate(test, target)
            yield {
                "case": name,
                "mended": model.evaluate(shifted, target)["test/conformal_coverage"],
                "constant": (errors[1] <= reach).mean(),
                "familiar": familiar["test/conformal_coverage"],
                "relative width": familiar["test/conformal_size"] / (2 * reach),
            }
