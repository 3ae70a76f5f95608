"""The docs' examples run, and their links lead somewhere."""

import json
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from sklearn.datasets import load_digits

import uqhole
from tests.helpers import REPOSITORY, stored_metrics
from uqhole.cli import main
from uqhole.config.settings import flatten
from uqhole.runs.configured import resolve


def follow(page, names=None):
    """Run each Python and bash block, and save each YAML block under the name on its first line."""
    text = (REPOSITORY / "docs" / page).read_text()
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, flags=re.DOTALL):
        if language == "python":
            exec(code, names or {"__name__": "__main__"})
        elif language == "yaml":
            Path(code.split()[1]).write_text(code)
        elif language == "bash":
            program, *arguments = shlex.split(code)
            assert (program, main(arguments)) == ("uqhole", 0)


@pytest.mark.timeout(900)
def test_the_tutorial_ends_with_a_shipped_model():
    follow("tutorial.md")
    assert stored_metrics("cancer/model")["test/accuracy"] > 0.9
    assert set(pd.read_csv("predicted/scores.csv")["prediction"]) == {"benign", "malignant"}
    jumbled = pd.read_csv("cancer.csv").apply(lambda column: column.sample(frac=1).to_numpy())
    assert uqhole.load("cancer").predict(jumbled)["flagged"].mean() > 0.25


def test_the_mending_example():
    follow("remedies.md")
    plain, mended = stored_metrics("plain"), stored_metrics("mended")
    assert mended["test/accuracy"] == pytest.approx(plain["test/accuracy"], abs=0.01)
    assert mended["test/epistemic"] > 3 * plain["test/epistemic"]


def test_the_examples_that_mend_a_users_model():
    follow("mend.md")
    assert uqhole.load("mended_boosting").classes == list(range(8)) and Path("mended_network").is_dir()


def test_the_first_sweep_shows_the_hole():
    follow("sweeps.md")
    assert json.loads(Path("hole/diagnosis.json").read_text())["variants"]["base"]["retention"] < 0.5


def test_the_deferral_example():
    follow("defer.md")
    x, y = load_digits(return_X_y=True)
    answered = uqhole.load("deferring").predict(x[6::8]).assign(label=y[6::8]).query("not defer")
    assert len(answered) > 150 and (answered["prediction"] == answered["label"]).mean() > 0.98


@pytest.mark.draws
def test_the_selection_example():
    follow("select.md")
    assert len(pd.read_csv("chosen/selected.csv")) == 20 and Path("chosen/report.html").is_file()


def test_the_monitoring_example(capsys):
    follow("monitor.md")
    assert re.findall("no drift|has drifted", capsys.readouterr().out) == ["no drift", *["has drifted"] * 2]


def test_the_slices_example(capsys):
    follow("slices.md")
    assert capsys.readouterr().out.count("coverage") == 3


def test_the_text_example():
    follow("text.md")
    found = uqhole.load("tickets").predict(["sadly I lost my card thanks", "which volcano is the tallest?"])
    assert found["prediction"][0] == "card" and found["flagged"][1]
    tuned = resolve([flatten(yaml.safe_load(Path("tuned.yaml").read_text()))])
    assert tuned.model["init_args"]["backbone"]["init_args"]["frozen"] is False


@pytest.mark.draws
def test_the_example_with_masks(capsys):
    follow("masks.md")
    assert (
        re.findall("True|False", capsys.readouterr().out)[-2:] == ["True", "True"]
        and Path("masks.png").is_file()
    )


def test_the_example_with_several_targets():
    follow("targets.md")
    assert min(stored_metrics("houses")[f"test/r2_{name}"] for name in ("heating", "cooling")) > 0.9


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (REPOSITORY / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(uqhole.__all__)


def test_the_streaming_example_reads_little(monkeypatch):
    drawn, randn = [], torch.randn
    monkeypatch.setattr(torch, "randn", lambda *shape: drawn.append(shape) or randn(*shape))
    monkeypatch.setattr("uqhole.data.lazy.MOST_WORKERS", 0)
    follow("large-data.md")
    assert 500 < len(drawn) < 700


def test_the_python_examples():
    follow("python.md")
    assert len(list(Path("logs").glob("*/metrics.json"))) == 2
    assert len(list(Path("logs").glob("*/report.html"))) == 2


def test_the_plugin_examples(capsys):
    follow("plugins.md", vars(sys.modules["__main__"]))
    assert 40 < float(capsys.readouterr().out.split()[-1]) < 80


def test_the_lightning_example():
    follow("lightning.md")
    (checkpoint,) = Path("lightning_logs").rglob("*.ckpt")
    assert uqhole.load(checkpoint).method.description.outputs == 10


def test_the_serving_example():
    follow("serving.md")
    assert Path("tumours.onnx").is_file() and uqhole.load("tumours").classes == [0, 1]


def test_the_forests_verdict():
    follow("estimators.md")
    (entry,) = json.loads(Path("forest/diagnosis.json").read_text())["variants"].values()
    assert (entry["size"], entry["ood"]) == ("holds", "holds")
    assert [model["label"] for model in entry["models"]] == [
        f"model.estimator.max_depth = {n}" for n in (3, 12)
    ]


def test_the_scikit_learn_example():
    follow("scikit-learn.md")
    assert uqhole.load("wine_model").classes == [0, 1, 2]


def test_the_audit_example():
    follow("audit.md")
    assert stored_metrics("audited")["ood/odd/auroc"] > 0.7


def test_the_bo_examples():
    follow("bo.md")
    assert len(json.loads(Path("tuning.json").read_text())["history"]) == 20
    assert set(pd.read_csv("studied/results.csv")["status"]) == {"done"}


@pytest.mark.draws
def test_the_calibration_example():
    follow("calibration.md")
    assert stored_metrics("checked")["p_value"] < 0.05


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
