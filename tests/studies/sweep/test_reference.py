import json
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import spearmanr

from tests.helpers import stored_metrics
from tests.studies.sweep.sweeps import finished_cells, results, write_sweep
from uqhole.cli import main
from uqhole.studies.report.maps import _panel


def epistemic(cell):
    return pd.read_csv(f"out/cells/{cell}/scores.csv").query("set == 'test'")["epistemic"]


@pytest.mark.draws
def test_each_run_is_set_against_one_reference_for_its_data(capsys):
    variants = {"ensemble": {"model.members": 2}, "dropout": {"model": "MCDropout"}}
    assert main(write_sweep(variants=variants, reference="InfiniteNetwork")) == 0
    table = results()
    assert len(table) == 8 and len(finished_cells()) == 10
    for run in table.to_dict("records"):
        exact = stored_metrics(f"out/cells/{run['reference/cell']}")
        assert (exact["method"], exact["train_size"]) == ("InfiniteNetwork", run["train_size"])
        assert run["test/exact_ratio"] == pytest.approx(run["test/epistemic"] / exact["test/epistemic"])
        correlation = spearmanr(epistemic(run["cell"]), epistemic(run["reference/cell"])).statistic
        assert run["test/exact_correlation"] == pytest.approx(correlation, abs=1e-3)

    entry = json.loads(Path("out/diagnosis.json").read_text())["variants"]["dropout"]
    widest = table[(table["variant"] == "dropout") & (table["parameters"] == table["parameters"].max())]
    assert entry["exact_ratio"] == pytest.approx(widest["test/exact_ratio"].mean())
    panel = _panel("", entry | {"labels": {}}, "test/epistemic", [])
    assert panel.columns[-1] == "∞"
    assert panel.values[:, -1] == pytest.approx(widest["reference/test/epistemic"].to_numpy())
    assert "exact ratio" in capsys.readouterr().out
    assert "the reference's epistemic" in Path("out/report.html").read_text().replace("&#39;", "'")


@pytest.mark.parametrize(
    "reference", [3, {"data.train_size": 5}, {"model": "InfiniteNetwork", "trainer.max_epochs": 2}]
)
def test_a_reference_is_a_method_and_nothing_else(reference, refusal):
    assert "reference must name a method" in refusal(*write_sweep(reference=reference))
