from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from tests.helpers import flags
from tests.studies.sweep.grids import MODELS, SIZES, grid
from tests.studies.sweep.sweeps import results, write_sweep
from uqhole import diagnose
from uqhole.cli import main
from uqhole.studies.sweep.comparison import compare


def variants(**tables):
    return pd.concat([table.assign(variant=name) for name, table in tables.items()], ignore_index=True)


def compared(runs, baseline=None):
    return compare(runs, diagnose(runs), baseline).set_index("variant")


def test_ratios_follow_a_known_law():
    table = compared(variants(flat=grid(noise=0), hole=grid(lambda n, p: n**0.1 * p**-0.5, noise=0)))
    sizes, models = SIZES[-1] / SIZES[0], MODELS[-1] / MODELS[0]
    assert table["retention"].tolist() == pytest.approx([models**0.05, models**-0.5])
    assert table["data_ratio"].tolist() == pytest.approx([sizes**-0.3, sizes**0.1])
    assert table["size"].tolist() == ["holds", "violated"]


def test_intervals_are_those_of_a_paired_t_test():
    random = np.random.default_rng(1)
    a, b = (grid(seeds=4, noise=0.3, random=random) for _ in range(2))
    row = compared(variants(a=a, b=b.sample(frac=1, random_state=0)), baseline="a").loc["b"]
    for name, column, how in [
        ("worst_auroc", "ood/far/auroc", "min"),
        ("error_auroc", "test/error_auroc", "mean"),
    ]:
        ours, theirs = (table.groupby("seed")[column].agg(how) for table in (b, a))
        assert [row[name], row[f"{name}_difference"]] == pytest.approx([ours.mean(), (ours - theirs).mean()])
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(
            list(ttest_rel(ours, theirs).confidence_interval())
        )


def test_methods_are_compared_by_scores_of_different_names():
    plain = grid().assign(score="epistemic")
    own = plain.assign(score="density", **{"ood/far/auroc_density": plain["ood/far/auroc"] - 0.1})
    row = compared(variants(plain=plain, own=own.assign(**{"test/epistemic": 0.0}))).loc["own"]
    assert row["mean_auroc_difference"] == pytest.approx(-0.1) and np.isnan(row["error_auroc"])


def test_a_failed_cell_is_left_out_on_both_sides():
    whole = grid()
    whole["test/accuracy"] = np.log(whole["train_size"]) / 10
    holed = whole.copy()
    holed.loc[holed["train_size"] == 50, ["test/epistemic", "test/accuracy"]] = np.nan
    failed = whole.assign(**{"test/epistemic": np.nan})
    table = compared(variants(whole=whole, holed=holed, failed=failed))
    assert table.loc["holed", "accuracy_difference"] == 0
    assert table.loc["failed", ["accuracy", "accuracy_difference"]].isna().all()


def test_a_further_axis_is_compared_at_the_same_value_and_one_seed_has_no_interval():
    parts = [
        grid(seeds=1, variant=name, **{"data.dataset": data, "test/accuracy": level + gain})
        for data, level in [("x", 0.5), ("y", 0.8)]
        for name, gain in [("new", 0.1), ("old", 0)]
    ]
    table = compared(pd.concat(parts), baseline="old").dropna(subset="baseline")
    assert table["baseline"].tolist() == ["old, data.dataset=x", "old, data.dataset=y"]
    assert table["accuracy_difference"].tolist() == pytest.approx([0.1, 0.1])
    assert "accuracy_low" not in table


def test_a_sweep_ends_in_one_table_in_three_forms(refusal):
    Path("overlay.yaml").write_text("model: {class_path: MCDropout}")
    named = {"50% <drop>_out": "overlay.yaml", "plain": {}}
    assert "one of the variants" in refusal(*write_sweep(variants=named, baseline="plan"))
    assert main(write_sweep(variants=named, baseline="plain", seeds=[0, 1])) == 0
    means = results().groupby("method")["test/nll"].mean()
    row = pd.read_csv("out/comparison.csv").iloc[0]
    assert row["nll_difference"] == pytest.approx(means["MCDropout"] - means["DeepEnsemble"])
    difference = f"{row['nll_difference']:+.2f} ± {row['nll_high'] - row['nll_difference']:.2f}"
    assert difference in Path("out/report.html").read_text()
    latex = Path("out/comparison.tex").read_text()
    assert difference.replace("±", r"\pm") in latex and r"50\% \textless{}drop\textgreater{}\_out" in latex
    assert len({line.count("&") for line in latex.splitlines() if line.endswith(r"\\")}) == 1

    assert main([*write_sweep(variants={"plain": {}}), *flags({"workers": 1})]) == 0
    assert not list(Path("out").glob("comparison.*"))


def test_variants_of_different_sizes_are_paired_by_seed_where_there_is_no_grid():
    small, large = (grid(sizes=[50], models=[n], **{"test/accuracy": n / 10}) for n in (2, 5))
    runs = variants(small=small, large=large).drop(columns="ood/far/auroc")
    assert compared(runs).loc["large", "accuracy_difference"] == pytest.approx(0.3)


def test_retention_is_the_diagnosis_own_and_its_interval_covers_the_truth():
    random, covered, clear = np.random.default_rng(2), 0, 0
    for _ in range(20):
        laws = {"a": lambda n, p: p**0.0, "b": lambda n, p: p**-0.1}
        runs = variants(**{k: grid(law, 4, 0.02, random, [50], MODELS[:2]) for k, law in laws.items()})
        row = compared(runs).loc["b"]
        assert row["retention"] == diagnose(runs)["variants"]["b"]["retention"]
        covered += row["retention_low"] < 4**-0.1 - 1 < row["retention_high"]
        clear += row["retention_high"] < 0
    assert covered >= 17 and clear >= 17
