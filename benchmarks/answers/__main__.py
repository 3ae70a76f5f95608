"""Prints the figures on tables in docs/mend.md: python -m benchmarks.answers

It reads the data sets under $UQHOLE_DATA. Each part's figures are kept in --out, so a second call resumes.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.answers import harm, hole, intervals, novelty, trends
from benchmarks.measure import row, table

PARTS = {
    "intervals": lambda seeds, out: intervals.familiar(seeds),
    "diamonds": lambda seeds, out: intervals.larger_diamonds(seeds),
    "novelty": novelty.settings,
    "words": lambda seeds, out: novelty.hashed_words(seeds),
    "harm": lambda seeds, out: [*harm.zoo(seeds), *harm.digits(seeds, out)],
    "trends": lambda seeds, out: trends.last_fifth(seeds),
    "hole": lambda seeds, out: hole.sweeps(out),
}


def measured(part: str, options: argparse.Namespace) -> pd.DataFrame:
    """Return a part's means over the seeds, with a row for each case."""
    path = options.out / f"{part}.json"
    if not path.exists():
        options.out.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(PARTS[part](options.seeds, options.out)).to_json(path, orient="records")
    rows = pd.read_json(path)
    found = rows.set_index("case") if part == "hole" else rows.groupby("case", sort=False).mean()
    print(f"\n{found.round(3).to_string()}", flush=True)
    return found


def _both(found: pd.DataFrame, untuned, what: str):
    """Give all the cases, and then those that chose no setting."""
    yield f"{len(found)} {what}", found
    yield f"the {len(untuned)} of those that chose no setting", found.loc[list(untuned)]


def lines(part: str, found: pd.DataFrame):
    means = found.mean(numeric_only=True)
    if part == "intervals":
        for case, some in _both(found, intervals.UNTUNED, "tables"):
            yield (
                case,
                "interval score: mean; worst",
                (some["score"].mean(), some["score"].max()),
                "quantile regression",
                1,
            )
            yield (
                "",
                "coverage of the worst fifth",
                some["worst fifth"].mean(),
                "",
                some["baseline's worst fifth"].mean(),
            )
    elif part == "diamonds":
        ours = means["covered or flagged"], means["covered"]
        yield (
            "small diamonds, then large",
            "covered or flagged; covered",
            ours,
            "quantile regression",
            means["baseline covered"],
        )
    elif part == "novelty":
        for case, some in _both(found, novelty.UNTUNED, "sets of unfamiliar rows"):
            baselines = some["nearest"].mean(), some["Mahalanobis"].mean()
            yield (
                case,
                "AUROC of `novelty`",
                some["novelty"].mean(),
                "nearest neighbour; Mahalanobis",
                baselines,
            )
            yield (
                "",
                "furthest behind the nearest neighbour",
                (some["nearest"] - some["novelty"]).max(),
                "",
                "",
            )
    elif part == "words":
        yield (
            found.index[0],
            "AUROC of `novelty`",
            means["novelty"],
            "TF-IDF's top probability",
            means["top probability"],
        )
    elif part == "harm":
        for setting in ("with val", "without val"):
            some = found[found.index.str.endswith(f", {setting}")]
            case, ratios = f"{len(some)} mends {setting}", some["NLL ratio"]
            yield case, "NLL: mean; worst", (ratios.mean(), ratios.max()), "the model's own", 1
            yield "", "ordinary rows flagged", some["flagged"].mean(), "", ""
    elif part == "trends":
        for case, some in _both(found, trends.UNTUNED, "series"):
            yield case, "coverage: mean; worst", (some["coverage"].mean(), some["coverage"].min()), "", ""
            yield "", "RMSE", some["error"].mean(), "boosting, given the date", 1
    else:
        for case, verdict in found.iterrows():
            tests = "; ".join(verdict[["data", "size", "promise"]])
            yield (
                f"the mend on {case}",
                "`data`; `size`; `promise`; retention",
                (tests, verdict["retention"]),
                "",
                "",
            )


def _cell(value) -> str:
    if isinstance(value, tuple):
        return "; ".join(map(_cell, value))
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23])
    parser.add_argument("--out", type=Path, default=Path("logs/answers"))
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    found = [line for part in options.only for line in lines(part, measured(part, options))]
    table("Case", "Measure", "uqhole", "Compared with", "Which gives")
    for line in found:
        row(*map(_cell, line))


if __name__ == "__main__":
    main()
