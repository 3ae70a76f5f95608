import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uqhole
from tests.helpers import SGD, SMALL, fit
from tests.studies.sweep.sweeps import write_sweep
from uqhole.cli import main
from uqhole.studies.report.reading import interpretation

pytestmark = pytest.mark.draws
FIGURES = {
    "overconfidence",
    "boxes",
    "epistemic",
    "accuracy",
    "gap_held_out",
    "auroc_held_out",
    "error_auroc",
    "aleatoric",
    "total",
}


def assert_self_contained(page, figures):
    assert len(re.findall(r'<img src="data:image/png;base64,', page)) == figures
    assert not re.search(r'(src|href)="(?!data:)|<script|url\(', page)


def test_a_sweeps_report_keeps_names_as_text_shows_failures_and_redraws(capsys):
    name = r"=<script>$\bad{$[/b]"
    assert main(write_sweep(variants={name: {}, "NA": SGD | {"model.optimizer.lr": 1e30}})) == 1
    assert "Report: out/report.html" in capsys.readouterr().out
    page = Path("out/report.html").read_text()
    assert_self_contained(page, len(FIGURES))
    assert "=&lt;script&gt;" in page
    assert "of which 4 failed" in page and "The training loss became" in page
    assert pd.read_csv("out/results.csv")["variant"][0] == f"'{name}"
    assert {path.name for path in Path("out/figures").iterdir()} == {
        f"{n}.{s}" for n in FIGURES for s in ("png", "pdf")
    }
    assert set(EventAccumulator("out/tensorboard").Reload().Tags()["images"]) == {
        f"sweep/{n}" for n in FIGURES
    }

    Path("out/report.html").unlink()
    shutil.rmtree("out/cells")
    assert main(["report", "out"]) == 0
    assert Path("out/report.html").read_text() == page


def test_a_sweep_with_no_result_still_has_a_report():
    assert main(write_sweep(SGD | {"model.optimizer.lr": 1e30}, grid={})) == 1
    assert "no results to draw" in Path("out/report.html").read_text()


def test_a_runs_report():
    folder, metrics = fit()
    assert main(["report", str(folder)]) == 0
    page = (folder / "report.html").read_text()
    assert_self_contained(page, 5)
    assert f"{metrics['ood/held_out/auroc']:.4g}" in page


def test_a_fit_leaves_a_report_that_names_its_data_and_reads_its_numbers():
    result = uqhole.fit(SMALL | {"model": "MCDropout"})
    page = (result.folder / "report.html").read_text()
    assert "<h1>MCDropout on digits</h1>" in page and "nll\u00a0↓" in page and "accuracy\u00a0↑" in page
    assert f"right on {result.metrics['test/accuracy']:.1%} of the test examples" in page


@pytest.mark.parametrize(
    ("auroc", "words"), [(0.3, "backwards"), (0.52, "no better than"), (0.95, "odd well")]
)
def test_an_auroc_is_put_in_words(auroc, words):
    assert words in interpretation({"outputs": 2, "samples": 9, "ood/odd/auroc": auroc})[0]


def test_tensorboard_names_a_sweeps_runs_by_their_settings():
    for name in ("old", "../new"):
        assert main(write_sweep(variants={name: {}}, grid={"data.train_size": [20]}, seeds=[3])) == 0
    runs = {str(path.parent) for path in Path("out").rglob("*tfevents*")}
    run = "out/tensorboard/_._new/train_size=20/seed 3"
    assert runs == {"out/tensorboard", run}
    tags = EventAccumulator(run).Reload().Tags()
    assert {"train/loss", "test/nll"} <= {*tags["scalars"]} and "epistemic/test" in tags["histograms"]
