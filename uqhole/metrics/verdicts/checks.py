"""The six checks on one variant's grid, as claims to judge."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uqhole.metrics.promise import FLOOR
from uqhole.metrics.verdicts.intervals import estimate
from uqhole.metrics.verdicts.judging import Check, Claim, judge

AXES = ["train_size", "parameters"]
Place = tuple[int, int]
"""A cell's training size and parameter count."""

SMALLEST = 1e-30  # keeps the logarithm of an uncertainty of 0 finite
LEAST_FALL = 0.02  # for each doubling of the data, counting at least two
MOST_OVERCONFIDENCE = 2.0
LEAST_GAIN = 0.01
GROWTH = 2
"""How much more data a promise is checked against. A little more moves nothing, and would prove nothing."""
TOLERANCE = 0.2
# A cell has learnt once its accuracy, or its R², has come this share of the way from chance to 1.
LEARNT_MARGIN = 0.05


def as_dict(place: Place) -> dict[str, Any]:
    return dict(zip(AXES, map(int, place), strict=True))


def _by_seed(runs: pd.DataFrame, metric: str) -> dict[Place, np.ndarray]:
    """Each cell's values, with NaN for a seed that it lacks."""
    table: Any = runs.groupby([*AXES, "seed"])[metric].mean().unstack()
    table = table.dropna(how="all")
    return dict(zip(table.index, table.to_numpy(float), strict=True))


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def lines(places: Any, along: str) -> list[list[Place]]:
    """The grid's columns or rows: cells that differ only ``along`` one axis, in rising order."""
    fixed = 1 - AXES.index(along)
    ordered = sorted(places, key=lambda place: (place[fixed], place))
    groups = [list(line) for _, line in itertools.groupby(ordered, key=lambda place: place[fixed])]
    return [line for line in groups if len(line) > 1]


def ood_sets(runs: pd.DataFrame) -> list[str]:
    return [str(name).removesuffix("/auroc") for name in runs if re.fullmatch(r"ood/.*/auroc", str(name))]


def _test_errors(runs: pd.DataFrame, metric: str) -> dict[Place, float]:
    """Each cell's standard error from its test set. A table that does not record it counts as having none."""
    errors: Any = runs[AXES].assign(error=runs.get(metric, 0.0)).groupby(AXES)["error"].mean()
    return errors.fillna(0).to_dict()


def _exp(value: float) -> float:
    return math.exp(min(value, 700))


def cell_means(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.groupby(AXES)[[c for c in runs.columns if str(c).startswith(("test/", "ood/"))]].mean()


def _is_regression(cells: pd.DataFrame) -> bool:
    return "test/r2" in cells and bool(cells["test/r2"].notna().any())


def _learnt(cells: pd.DataFrame, outputs: float) -> pd.Series:
    if _is_regression(cells):
        return cells["test/r2"] > LEARNT_MARGIN
    accuracy = cells.get("test/balanced_accuracy", cells.get("test/accuracy"))
    if accuracy is None or not outputs > 1:
        return cells["test/epistemic"].notna()
    return accuracy > 1 / outputs + LEARNT_MARGIN * (1 - 1 / outputs)


def _collapsed(cells: pd.DataFrame) -> pd.Series:
    unit = cells["test/total"] if _is_regression(cells) and "test/total" in cells else 1
    return cells["test/epistemic"] <= FLOOR * unit


@dataclass(frozen=True)
class Grid:
    """One entry's runs, with the cells that have learnt, and those whose uncertainty is only rounding."""

    runs: pd.DataFrame
    learnt: set[Place]
    collapsed: set[Place]
    tolerance: float

    @classmethod
    def of(cls, runs: pd.DataFrame, tolerance: float = TOLERANCE) -> "Grid":
        cells = cell_means(runs)
        outputs = runs["outputs"].max() if "outputs" in runs else math.nan
        # Each of several labels has two classes.
        outputs = 2 if any(str(name).startswith("test/accuracy_") for name in runs) else outputs
        learnt = _learnt(cells, outputs) & cells["test/epistemic"].notna()
        return cls(runs, set(cells.index[learnt]), set(cells.index[_collapsed(cells)]), tolerance)

    def checks(self) -> dict[str, Check]:
        return {
            "data": self._trend("train_size"),
            "size": self._trend("parameters"),
            "ood": self._ranking([f"{name}/auroc" for name in ood_sets(self.runs)]),
            "errors": self._ranking([name for name in ["test/error_auroc"] if name in self.runs]),
            "promise": self._promise(),
            "informative": self._shuffle(),
        }

    def _judge(self, claims: list[Claim]) -> Check:
        check = judge(claims, self.runs["test_size"].max() if "test_size" in self.runs else math.nan)
        check.wrong_side = any(claim.excess > 0 and claim.supports for claim in claims)
        blocked = self.collapsed and check.verdict != "violated"
        return replace(check, verdict="undecided", obstacle="collapsed") if blocked else check

    @property
    def _ranked(self) -> pd.DataFrame:
        """The runs whose uncertainty has an order that is more than rounding."""
        return self.runs[~pd.MultiIndex.from_frame(self.runs[AXES]).isin(list(self.collapsed))]

    def _trend(self, along: str) -> Check:
        """Epistemic uncertainty must not rise with ``train_size``, or fall with ``parameters``.

        Every pair on a line is compared, so that a slow drift counts, by its log ratio seed for seed.
        """
        logs = {place: np.log(v.clip(SMALLEST)) for place, v in _by_seed(self.runs, "test/epistemic").items()}
        wrong_way = 1 if along == "train_size" else -1
        moves = {
            (smaller, larger): paired
            for line in lines(logs, along)
            for smaller, larger in itertools.combinations(line, 2)
            if not {smaller, larger} <= self.collapsed
            and len(paired := _present(wrong_way * (logs[larger] - logs[smaller])))
        }
        neighbours = sum(len(line) - 1 for line in lines(logs, along))
        estimates = estimate(list(moves.values()), min(neighbours, len(moves))) if moves else []
        claims = {
            (smaller, larger): Claim(
                as_dict(larger) | {"against": as_dict(smaller)},
                "ratio",
                move,
                abs(math.log1p(wrong_way * self.tolerance)),
                lambda value: _exp(wrong_way * value),
                {smaller, larger} <= self.learnt,
            )
            for (smaller, larger), move in zip(moves, estimates, strict=True)
        }
        ends = [
            (line[0], line[-1]) for line in lines(self.learnt & set(logs), along) if along == "train_size"
        ]
        falls = [
            replace(
                claims[pair],
                limit=math.log1p(-LEAST_FALL) * max(math.log2(pair[1][0] / max(pair[0][0], 1)), 2),
                violates=False,
            )
            for pair in ends
            if pair in claims
        ]
        check = self._judge([*claims.values(), *falls])
        worst = {tuple(cell[axis] for axis in AXES): cell for cell in check.offending[::-1]}
        check.offending = [cell for cell in check.offending if cell in worst.values()]
        if check.verdict == "holds" and len(falls) < len(ends):  # no seed has both ends
            return replace(check, verdict="undecided", obstacle="slight")
        return check

    def _ranking(self, metrics: list[str]) -> Check:
        """Each of these AUROCs must be above 0.5 in every cell."""
        runs = self._ranked
        values = {
            (place, metric): -_present(by_seed)
            for metric in metrics
            for place, by_seed in _by_seed(runs, metric).items()
        }
        errors = {metric: _test_errors(runs, f"{metric}_se") for metric in metrics}
        noise = [errors[metric][place] for place, metric in values]
        estimates = estimate(list(values.values()), len(values), noise) if values else []
        return self._judge(
            [
                Claim(
                    as_dict(place) | {"metric": metric},
                    "auroc",
                    auroc,
                    -0.5,
                    lambda value: min(max(-value, 0), 1),
                    place in self.learnt,
                )
                for (place, metric), auroc in zip(values, estimates, strict=True)
            ]
        )

    def _promise(self) -> Check:
        """More data must not move predictions over twice as far as was promised.

        The ratio scatters as a chi-square, so its cube root is near normal (Wilson and Hilferty, 1931).
        """
        runs, metric = self.runs, "test/overconfidence"
        ratios = {p: _present(v).clip(0) for p, v in _by_seed(runs, metric).items()} if metric in runs else {}
        if not ratios:
            return self._judge([])
        errors = _test_errors(runs, f"{metric}_se")
        later = runs[AXES].assign(later=runs.get("later_size", math.nan)).groupby(AXES)["later"].median()
        noise = [np.cbrt(v.mean() + errors[place]) - np.cbrt(v.mean()) for place, v in ratios.items()]
        estimates = estimate([np.cbrt(values) for values in ratios.values()], len(ratios), noise)
        claims = [
            Claim(
                as_dict(place) | {"later_size": None if math.isnan(later[place]) else int(later[place])},
                "overconfidence",
                replace(root, mean=math.cbrt(values.mean())),  # the promise is about the mean itself
                math.cbrt(MOST_OVERCONFIDENCE),
                lambda value: max(value, 0) ** 3,
                place in self.learnt and not later[place] < GROWTH * place[0],
            )
            for (place, values), root in zip(ratios.items(), estimates, strict=True)
        ]
        check = self._judge(claims)
        too_near = check.obstacle == "not_learnt" and self.learnt & set(ratios)
        return replace(check, obstacle="too_near") if too_near else check

    def _shuffle(self) -> Check:
        """The OOD AUROC, averaged over the cells and the OOD sets, must beat its shuffled control."""
        runs = self._ranked
        learnt = runs[pd.MultiIndex.from_frame(runs[AXES]).isin(list(self.learnt))]
        runs = learnt if len(learnt) else runs
        parts = [
            pd.DataFrame(
                {
                    "seed": runs["seed"],
                    "auroc": runs[f"{name}/auroc"],
                    "auroc_shuffled": runs[f"{name}/auroc_shuffled"],
                    "error": runs.get(f"{name}/gain_se", 0.0),
                }
            ).dropna()
            for name in ood_sets(runs)
            if f"{name}/auroc_shuffled" in runs
        ]
        if not sum(map(len, parts)):
            return self._judge([])
        by_seed = pd.concat(parts).groupby("seed").mean()
        means = by_seed.mean().to_dict()
        # The cells share their test sets, so averaging over them removes none of that noise.
        (loss,) = estimate(
            [(by_seed["auroc_shuffled"] - by_seed["auroc"]).to_numpy()], 1, [means.pop("error")]
        )
        no_room = min(means.values()) > 1 - 2 * LEAST_GAIN
        claim = Claim(means, "gain", loss, -LEAST_GAIN, lambda value: -value, bool(len(learnt)), not no_room)
        check = self._judge([claim])
        return replace(check, obstacle="no_room", wrong_side=False) if check.obstacle == "slight" else check
