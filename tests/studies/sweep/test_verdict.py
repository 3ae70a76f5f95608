import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from tests.studies.sweep.grids import MODELS, SIZES, grid, healthy
from uqhole import UserError, diagnose
from uqhole.metrics.verdicts.intervals import estimate


def entry(table):
    (only,) = diagnose(table)["variants"].values()
    return only


def verdicts(table):
    found = entry(table)
    return " ".join(found[name] for name in ("data", "size", "ood", "errors"))


def places(cells):
    return {(cell["train_size"], cell["parameters"]) for cell in cells}


def test_a_healthy_grid_holds():
    found = entry(grid())
    assert verdicts(grid()) == "holds holds holds holds"
    assert (found["hole"], found["provisional"], found["data_principle"]) == (False, False, 1)
    assert found["retention"] == pytest.approx(64**0.05, rel=0.05)


def test_a_collapse_with_size_is_a_hole_and_its_cells_are_named():
    table = grid(lambda n, p: healthy(n, p) * np.where((p == 64000) & (n <= 3200), 0.5, 1))
    table = table[table["train_size"] <= 3200]
    found = entry(table)
    assert verdicts(table) == "holds violated holds holds"
    assert found["hole"]
    assert places(found["offending"]["size"]) == {(size, 64000) for size in SIZES[:4]}
    worst = found["offending"]["size"][0]
    assert worst["interval"][0] < 0.5 * 4**0.05 < worst["interval"][1]
    assert "collapses in larger models, in 4 grid points" in found["findings"]["size"]


def test_a_slow_rise_with_data_counts_although_no_step_passes_the_tolerance():
    table = grid(lambda n, p: 0.1 * 1.12 ** np.emath.logn(4, n))
    assert verdicts(table) == "violated holds holds holds"
    assert diagnose(table, tolerance=0.7)["variants"]["base"]["data"] == "undecided"


def test_a_plateau_holds_for_size_but_not_for_data():
    assert verdicts(grid(lambda n, p: 0.1)) == "undecided holds holds holds"


def test_the_rankings_are_judged_apart_from_the_hole():
    table = grid()
    table["ood/near/auroc"] = table["ood/far/auroc"] - 0.4 * (table["train_size"] == 50)
    assert verdicts(table) == "holds holds violated holds"
    assert not entry(table)["hole"]
    assert places(entry(table)["offending"]["ood"]) == {(50, model) for model in MODELS}
    assert "(near)" in entry(table)["findings"]["ood"]
    assert verdicts(grid(**{"test/error_auroc": 0.4})) == "holds holds holds violated"


def test_a_fall_that_seeds_disagree_on_is_undecided_but_one_seed_cannot_tell():
    table = grid(noise=0, models=MODELS[:2], sizes=[50])
    table.loc[table["parameters"] == 4000, "test/epistemic"] *= [0.3, 1.1, 0.9]
    assert entry(table)["size"] == "undecided"
    assert re.search(
        r"0\.72 times \(interval .* About \d+ seeds would decide", entry(table)["findings"]["size"]
    )
    alone = entry(table[table["seed"] == 0])
    assert (alone["size"], alone["provisional"]) == ("violated", True)
    assert "One seed cannot" in alone["caveats"][0]


def test_seeds_are_paired():
    table = grid(lambda n, p: healthy(n, p) * np.where(p == 64000, 0.6, 1))
    table["test/epistemic"] *= 10.0 ** table["seed"]
    assert entry(table)["size"] == "violated"


def test_a_lone_comparison_gets_students_interval():
    values = np.array([0.3, 0.5, 0.45])
    (alone,) = estimate([values], independent=1)
    low = stats.ttest_1samp(values, 0, alternative="greater").confidence_interval(0.95).low
    assert alone.mean - alone.joint_margin == pytest.approx(low)


@pytest.mark.parametrize("seeds", [2, 3])
@pytest.mark.parametrize("noise", [0.3, lambda size: 0.6 * (size / 50) ** -0.4], ids=["even", "uneven"])
def test_pure_noise_seldom_cries_hole(seeds, noise):
    random = np.random.default_rng(1)
    noisy = [grid(lambda n, p: 0.1, seeds, noise, random, **{"ood/far/auroc": 0.5}) for _ in range(60)]
    found = pd.DataFrame(map(entry, noisy))
    assert found["hole"].mean() <= 0.05
    assert (found["ood"] == "violated").mean() <= 0.1
    assert (found["data"] == "holds").mean() <= 0.05


def exact_bayes(size, groups, seed):
    """Exact mutual information, for inputs in equal groups that each have a Beta-Bernoulli posterior."""
    random = np.random.default_rng(seed)
    truth = np.repeat(random.beta(1, 1, 4), 16)
    x = np.arange(size) % 64
    y = random.random(max(SIZES))[:size] < truth[x]
    group = x * groups // 64
    a, b = 1 + np.bincount(group, y, groups), 1 + np.bincount(group, ~y, groups)

    def mutual_information(a, b):
        mean = a / (a + b)
        aleatoric = (
            special.digamma(a + b + 1) - mean * special.digamma(a + 1) - (1 - mean) * special.digamma(b + 1)
        )
        return (special.entr(mean) + special.entr(1 - mean) - aleatoric) / np.log(2)

    familiar = mutual_information(a, b)
    return familiar.mean(), (mutual_information(1, 1) > familiar).mean()  # an unseen group keeps its prior


def test_an_exact_bayesian_model_passes():
    table = grid(sizes=SIZES[1:], models=[4, 16, 64]).drop(columns="test/error_auroc")
    runs = table[["train_size", "parameters", "seed"]].to_numpy()
    table[["test/epistemic", "ood/far/auroc"]] = [exact_bayes(*run) for run in runs]
    assert verdicts(table).startswith("holds holds holds")


def test_cells_at_chance_support_no_holds():
    assert verdicts(grid(**{"test/accuracy": 0.11})) == "undecided undecided undecided undecided"
    table = grid()
    table.loc[table["train_size"] == 50, "test/accuracy"] = 0.12
    assert verdicts(table) == "holds holds holds holds"
    assert places(entry(table)["not_learnt"]) == {(50, model) for model in MODELS}


def test_missing_cells_and_one_axis_grids():
    table = grid().drop(index=[0, 1, 7])
    table.loc[table.eval("train_size == 800 and parameters == 4000"), "test/epistemic"] = None
    assert verdicts(table) == "holds holds holds holds"
    assert places(entry(table)["missing"]) == {(800, 4000)}
    assert verdicts(grid(models=[9])) == "holds undecided holds holds"
    assert entry(grid(models=[9]))["retention"] is None
    assert verdicts(grid(sizes=[9])[["train_size", "parameters", "test/epistemic"]]).split()[:2] == [
        "undecided",
        "holds",
    ]


def test_each_value_of_a_further_axis_gets_an_entry():
    parts = [
        grid(**{"model.backbone.init": "he"}),
        grid(lambda n, p: 1 / n / p, **{"model.backbone.init": "pytorch"}),
    ]
    table = pd.concat(parts).assign(variant="a", **{"model.backbone.width": lambda t: t["parameters"] // 10})
    holes = {name: found["hole"] for name, found in diagnose(table)["variants"].items()}
    assert holes == {"a, model.backbone.init=he": False, "a, model.backbone.init=pytorch": True}


def test_a_bad_table_is_explained():
    with pytest.raises(UserError, match=r"lacks the columns \['parameters'\]"):
        diagnose(grid().drop(columns="parameters"))
    with pytest.raises(UserError, match="train_size must hold finite numbers"):
        diagnose(grid().assign(train_size="many"))


def test_a_collapse_along_the_size_axis_is_a_hole_although_no_parameter_count_changes():
    table = grid(lambda n, p: healthy(n, p) * (1000 / p)).assign(
        **{"model.trees": lambda t: t["parameters"] // 100}
    )
    table = table.assign(parameters=0)[::-1]
    unnamed = diagnose(table)["variants"]
    assert not any(e["hole"] for e in unnamed.values())
    assert "If model.trees is the model's size" in unnamed["base, model.trees=10"]["caveats"][0]
    (found,) = diagnose(table.drop(columns="parameters"), size_axis="model.trees")["variants"].values()
    assert found["hole"] and found["retention"] == pytest.approx(64**-0.95, rel=0.1)
    assert "as high at model.trees = 640 as at model.trees = 10" in found["findings"]["size"]


def test_a_fall_too_slight_to_matter_does_not_hold():
    found = entry(grid(lambda n, p: 0.1 * n**-0.001, noise=0))
    assert found["data"] == "undecided" and "no fall that matters" in found["findings"]["data"]
    assert entry(grid(lambda n, p: 0.1 * n**-0.04, noise=0))["data"] == "holds"


@pytest.mark.parametrize("level", [0, 1e-13])
def test_uncertainty_at_the_rounding_floor_is_collapsed_and_supports_nothing(level):
    table = grid(lambda n, p: level * healthy(n, p))
    assert verdicts(table) == "undecided undecided undecided undecided"
    assert len(entry(table)["collapsed"]) == 20 and "collapsed" in entry(table)["findings"]["size"]
    assert entry(grid(lambda n, p: np.where(p < 64000, healthy(n, p), level)))["size"] == "violated"


def test_a_small_variance_in_small_units_is_no_collapse():
    table = grid(lambda n, p: 1e-12 * healthy(n, p), **{"test/r2": 0.8, "test/total": 1e-12})
    assert verdicts(table) == "holds holds holds holds"


def test_the_test_rows_that_are_asked_for_do_decide():
    def judged(rows):
        errors = {"ood/far/auroc_se": 0.075 * (30 / rows) ** 0.5, "test_size": rows}
        return entry(grid(noise=0.005, **{"ood/far/auroc": 0.55} | errors))

    rows = judged(30)["deciding"]["ood"]["needs"]["test_rows"]
    assert judged(30)["ood"] == "undecided" and "test rows would decide" in judged(30)["findings"]["ood"]
    assert (judged(0.8 * rows)["ood"], judged(1.01 * rows)["ood"]) == ("undecided", "holds")


@pytest.mark.parametrize(
    ("ratio", "growth", "verdict"), [(0.8, 4, "holds"), (12, 4, "violated"), (0.1, 1.1, "undecided")]
)
def test_the_promise(ratio, growth, verdict):
    table = grid(**{"test/overconfidence": ratio, "test/overconfidence_se": 0.05})
    found = entry(table.assign(later_size=table["train_size"] * growth))
    assert (found["promise"], found["overconfidence"], found["hole"]) == (
        verdict,
        pytest.approx(ratio),
        False,
    )
    words = f"With four times the data, predictions moved {ratio} times as far as this model said they could."
    assert (words if growth == 4 else "twice as large") in found["findings"]["promise"]


@pytest.mark.parametrize(
    ("auroc", "shuffled", "error", "verdict"),
    [
        (0.8, 0.7, 0.01, "holds"),
        (0.8, 0.8, 0.002, "violated"),
        (0.8, 0.76, 0.03, "undecided"),
        (1, 1, 0, "undecided"),
    ],
)
def test_the_shuffle(auroc, shuffled, error, verdict):
    columns = {"ood/far/auroc": auroc, "ood/far/auroc_shuffled": shuffled, "ood/far/gain_se": error}
    assert entry(grid(noise=0.001, **columns))["informative"] == verdict


def test_it_says_when_total_uncertainty_finds_errors_better():
    for total, said in ((0.9, True), (0.8, False)):
        assert ("use total" in entry(grid(**{"test/error_auroc_total": total}))["findings"]["errors"]) == said


def test_a_sweeps_table_keeps_its_sizes_without_the_option_that_set_them():
    table = grid(cell="key", steps=1, variant="base", **{"model.backbone.width": lambda t: t["parameters"]})
    table["train_size"] += table["seed"]  # as a split by group does
    assert {cell["train_size"] for cell in entry(table)["cells"]} == {size + 1 for size in SIZES}
    assert entry(table)["data"] == "holds"
