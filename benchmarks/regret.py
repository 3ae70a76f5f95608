"""Does the hole cost regret in Bayesian optimisation? python -m benchmarks.regret"""

import argparse
from pathlib import Path

import pandas as pd
import yaml

import uqhole
from benchmarks.check import TABLES
from benchmarks.measure import row, table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regret", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("logs/regret"))
    parser.add_argument("--workers", type=int)
    options, study = parser.parse_args(), yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    for problem in study["problems"]:
        problem["table"] = str(TABLES / problem["table"])
    uqhole.bo_study(study, out=options.out, workers=options.workers)
    runs = pd.read_csv(options.out / "results.csv")
    regret = runs.pivot(index=["problem", "seed"], columns="surrogate", values="total_regret")
    regret = regret.div(regret["random"].groupby("problem").transform("mean"), axis=0)
    problems = [problem["name"] for problem in study["problems"]]
    table("Surrogate", *problems, "Mean", "Less the narrow ensemble's", "Calibration error")
    for name, own in runs.groupby("surrogate", sort=False):
        paired = regret[name] - regret["narrow ensemble"]
        row(
            name,
            *(f"{regret[name][problem].mean():.2f}" for problem in problems),
            f"{regret[name].mean():.2f}",
            f"{paired.mean():+.2f} ± {2 * paired.sem():.2f}",
            f"{own['calibration_error'].mean():.3f}".replace("nan", ""),
        )


if __name__ == "__main__":
    main()
