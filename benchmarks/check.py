"""Scores `uqhole check` itself, on rows that it never saw: python -m benchmarks.check

It reads the tables under $UQHOLE_DATA. Finished checks in --out are not done again.
"""

import argparse
import json
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, r2_score

import uqhole
from benchmarks.measure import row, table
from uqhole.data.sources import default_root

TABLES = default_root() / "tables"
HEART = [
    "age",
    "sex",
    "cp",
    "trestbps",
    "chol",
    "fbs",
    "restecg",
    "thalach",
    "exang",
    "oldpeak",
    "slope",
    "ca",
    "thal",
    "num",
]


def at_random(rows: pd.DataFrame, most: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = rows.drop_duplicates().sample(frac=1, random_state=0)
    count = min(int(0.75 * len(rows)), most)
    return rows[:count], rows[count:][:3000]


def cases(most: int):
    """Each table's name, its target, the rows to check, and the new rows."""
    files = {
        "titanic": "survived",
        "penguins": "sex",
        "classes/segment": "class",
        "classes/satimage": "class",
        "classes/dry_bean": "Class",
        "shifts/airfoil": "sound_db",
        "shifts/california": "median_house_value",
    }
    for name, target in files.items():
        yield (
            Path(name).name,
            target,
            *at_random(pd.read_csv(TABLES / f"{name}.csv").dropna(subset=target), most),
        )
    for name in ("concrete", "power"):
        rows = pd.DataFrame(np.loadtxt(TABLES / f"uci/{name}.txt")).add_prefix("x")
        yield name, rows.columns[-1], *at_random(rows, most)
    hospitals = [
        pd.read_csv(path, names=HEART, na_values="?") for path in sorted(TABLES.glob("heart_disease/*.data"))
    ]
    hospitals = [rows.assign(num=rows["num"] > 0) for rows in hospitals]
    yield (
        "heart, another hospital",
        "num",
        pd.concat(hospitals[:1] + hospitals[2:], ignore_index=True),
        hospitals[1],
    )
    week, later = (pd.read_csv(TABLES / f"occupancy/{name}.txt") for name in ("datatraining", "datatest2"))
    yield "occupancy, the week after", "Occupancy", week[:: math.ceil(len(week) / most)], later
    bikes = pd.read_csv(TABLES / "shifts/bike.csv").drop(columns=["casual", "registered"])
    early = bikes["dteday"] < "2012-07-01"
    yield (
        "bikes, half a year later",
        "cnt",
        bikes[early].sample(most, random_state=0).sort_index(),
        bikes[~early],
    )


def boosting(seen: pd.DataFrame, new: pd.DataFrame, target: str, regresses: bool) -> np.ndarray:
    """On all the rows that the check was given, with the columns that it can take."""
    both = pd.concat([seen, new]).drop(columns=target)
    text = both.select_dtypes(exclude="number")
    both = both.drop(columns=[name for name in text if text[name].nunique() > 50])
    both = both.astype({name: "category" for name in text if name in both})
    kind = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
    return kind(random_state=0).fit(both[: len(seen)], seen[target]).predict(both[len(seen) :])


def real_tables(options) -> None:
    found = []
    for name, target, seen, new in cases(options.rows):
        if not (folder := options.out / name.partition(",")[0]).joinpath("answer.json").exists():
            uqhole.check(seen, target, out=folder)
        answer = json.loads((folder / "answer.json").read_text())
        if not answer["recommended"]:
            found.append([name, answer["split"], "none", *[math.nan] * 5, "no model"])
            continue
        said, regresses = answer["variants"][answer["recommended"]]["test"], answer["measure"] == "r2"
        measure, score = ("r2", r2_score) if regresses else ("accuracy", accuracy_score)
        got = uqhole.load(folder).evaluate(new, target)
        own, coverage = got[f"test/{measure}"], got["test/conformal_coverage"]
        rows = 1 / (1 / len(new) + 1 / said["rows"])
        error = (
            2 * (1 - own) * math.sqrt(max(own, 0.1) / rows)
            if regresses
            else math.sqrt(own * (1 - own) / rows)
        )
        holds = abs(own - said[measure]) <= (0.05 if regresses else 0.03) + 2 * error
        holds &= abs(coverage - said["coverage"]) <= 0.05 + 2 * math.sqrt(0.09 / rows)
        simple = score(new[target], boosting(seen, new, target, regresses))
        outcome = "holds" if holds else "warned" if answer["shifts"] else "MISSED"
        found.append(
            [
                name,
                answer["split"],
                answer["recommended"],
                said[measure],
                own,
                simple,
                said["coverage"],
                coverage,
                outcome,
            ]
        )
    table(
        "Table",
        "Split",
        "Model",
        "Score said",
        "On new rows",
        "Boosting",
        "Coverage said",
        "On new rows",
        "The answer",
    )
    means = np.nanmean([line[3:8] for line in found], 0)
    for line in [*found, ["mean", "", "", *means, ""]]:
        row(*(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in line))


def coin_tosses(options) -> None:
    """Five visits a patient, and a label by the toss of a coin."""
    recommended = trusted = 0
    for seed in range(options.seeds):
        random = np.random.default_rng(seed)
        x = random.normal(size=(80, 8)).repeat(5, 0) + 0.1 * random.normal(size=(400, 8))
        visits = (
            pd.DataFrame(x)
            .add_prefix("x")
            .assign(patient_id=np.arange(80).repeat(5), sick=random.integers(2, size=80).repeat(5))
        )
        result = uqhole.check(
            visits, "sick", config={"seed_everything": seed}, out=options.out / f"coins-{seed}"
        )
        recommended, trusted = recommended + bool(result.recommended), trusted + (result.trust == "trusted")
    print(
        f"\nOf {options.seeds} checks of coin tosses, "
        f"{recommended} recommend a model and {trusted} trust one."
    )


def main() -> None:
    parts = {"tables": real_tables, "coins": coin_tosses}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("logs/checks"))
    parser.add_argument("--rows", type=int, default=1500, help="the most that a check is given")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        parts[name](options)
    variants = [
        v
        for path in options.out.glob("*/answer.json")
        for v in json.loads(path.read_text())["variants"].values()
    ]
    trusted = [v["overconfidence"] for v in variants if v["trust"] == "trusted"]
    print(
        f"{len(trusted)} of {len(variants)} models are trusted. "
        f"Their highest overconfidence is {max(trusted, default=0):.2f}."
    )


if __name__ == "__main__":
    main()
