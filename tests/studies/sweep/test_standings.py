"""The table of methods, and the tuning that comes before it."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqhole
from uqhole.studies.report.tables import Table
from uqhole.studies.sweep.standings import standings


def runs(variant, accuracies, nlls, **others):
    figures = {"test/accuracy": accuracies, "test/nll": nlls, "test/epistemic": 0.1, "ood/odd/auroc": 0.5}
    return pd.DataFrame(
        {"variant": variant, "seed": [0, 1, 2], "train_size": 9, "parameters": 9} | figures | others
    )


def test_the_best_is_marked_only_where_seeds_tell_it_apart_and_each_goes_by_its_own_score():
    first, second = [0.91, 0.95, 0.93], [0.9, 0.941, 0.919]
    own = {"score": "vacuity", "ood/odd/auroc_vacuity": [0.8, 0.9, 0.7]}
    table = standings(
        pd.concat(
            [runs("a", first, [1, 2, 3], **own), runs("b", second, [3, 2, 2], score="epistemic")],
            ignore_index=True,
        )
    )
    assert stats.ttest_rel(first, second).pvalue < 0.05
    assert table["accuracy best"].tolist() == [True, False] and not table["nll best"].any()
    np.testing.assert_allclose(table["accuracy sd"], [np.std(own, ddof=1) for own in (first, second)])
    np.testing.assert_allclose(table["auroc odd"], [0.8, 0.5])


AWKWARD = Table(
    ["Method", "NLL ↓"],
    [[(r"[a]_b & 50% | \x *", False), ("−0.1 ± 0.2", True)], [("c", False), ("–", False)]],
    1,
)


def test_a_users_name_stays_text():
    assert AWKWARD.markdown().splitlines()[2] == r"| \[a\]\_b \& 50% \| \\x \* | **−0.1 ± 0.2** |"
    assert (
        r"{[a]\_b \& 50\% \textbar{} \textbackslash{}x *} & \textbf{$-$0.1 $\pm$ 0.2} \\" in AWKWARD.latex()
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles():
    Path("page.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}"
        f"\n{AWKWARD.latex()}"
        r"\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], check=True, capture_output=True)
    assert Path("page.pdf").is_file()


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_a_sweep_tunes_on_validation_data_says_what_it_did_not_test_and_adds_a_method_alone():
    config = {
        "base": {"trainer.max_steps": 40, "data.train_size": 200},
        "variants": {"plain": {"model": "Deterministic"}, "process": {"model": "GaussianProcess"}},
        "tune": {"model.optimizer.lr": [1e-6, 0.01]},
        "grid": {"model.backbone.hidden": [[16]]},
        "seeds": [0, 1],
    }
    found = uqhole.sweep(config, out="sweep", workers=1)
    trials, table = pd.read_csv("sweep/tuning.csv"), pd.read_csv("sweep/table.csv", index_col="method")
    assert trials[["variant", "value", "chosen"]].to_numpy().tolist() == [
        ["plain", 1e-6, False],
        ["plain", 0.01, True],
    ]
    assert table["score"].tolist() == ["max_softmax", "epistemic"] and table["auroc held_out"].min() > 0.7
    assert table.loc["plain", "parameters"] == 65 * 16 + 17 * 8
    assert set(pd.read_csv("sweep/tests.csv")[["data", "size", "promise"]].stack()) == {"not tested"}
    assert "no hole found" not in repr(found)

    before = {path: path.stat().st_mtime_ns for path in Path("sweep/cells").glob("*/metrics.json")}
    config["variants"]["evidential"] = {"model": "Evidential", "model.optimizer.lr": 0.01}
    uqhole.sweep(config, out="sweep", workers=1)
    after = {path: path.stat().st_mtime_ns for path in Path("sweep/cells").glob("*/metrics.json")}
    assert before.items() <= after.items() and len(after) == len(before) + 2
    assert "| evidential | vacuity |" in Path("sweep/table.md").read_text(encoding="utf-8")
