import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import uqhole
from tests.helpers import fit, scored, stored_metrics
from uqhole.cli import main

random = np.random.default_rng(0)
LABELS = np.arange(30) % 3
LOGITS = random.normal(size=(4, 30, 3)) + np.eye(3)[LABELS]


@pytest.mark.parametrize("kind", ["logits", "probs"])
def test_auditing_a_runs_samples_gives_its_results(kind, monkeypatch):
    monkeypatch.setattr(import_module("uqhole.studies.audit.predictions"), "CHUNK_VALUES", 9000)
    folder, metrics = fit({"save_samples": True})
    rows = pd.read_csv(folder / "scores.csv")
    for name, logits in np.load(folder / "samples.npz").items():
        values = logits if kind == "logits" else softmax(logits.astype(float), -1)
        np.savez(name, **{kind: values}, labels=rows["label"][rows["set"] == name])
    assert main(["audit", "test.npz", "--ood", "held_out.npz", "--out", "audit"]) == 0
    undefined = ["auroc_input_sd", *(["auroc_energy"] if kind == "probs" else [])]
    expected = scored(metrics) | {f"ood/held_out/{key}": None for key in undefined}
    for name in ("novelty", "knn", "mahalanobis", "vim"):  # which need validation rows, or the network
        del expected[f"ood/held_out/auroc_{name}"]
    assert scored(stored_metrics("audit")) == pytest.approx(expected)
    same = ["set", "prediction", "confidence", "total", "aleatoric", "epistemic"]
    pd.testing.assert_frame_equal(pd.read_csv("audit/scores.csv")[same], rows[same])
    assert Path("audit/report.html").read_text().count("<img") == 5
    assert main(["audit", "test.npz", "--out", "audit"]) == 2


def test_a_single_sample_gives_what_it_can(capsys):
    np.savez("one.npz", logits=LOGITS[:1], labels=LABELS)
    np.savez("odd.npz", logits=LOGITS[1:2] / 9)
    with pytest.warns(uqhole.UserNotice, match="epistemic uncertainty is undefined"):
        run = uqhole.audit("one.npz", ["odd.npz"])
    metrics = stored_metrics(run.folder)
    assert metrics["test/epistemic"] is metrics["ood/odd/auroc"] is None
    assert metrics["test/accuracy"] == (LOGITS[0].argmax(-1) == LABELS).mean()
    assert metrics["ood/odd/auroc_max_softmax"] > 0.9
    assert "epistemic uncertainty is undefined" in (run.folder / "report.html").read_text()


def test_without_labels_only_the_uncertainties_are_given():
    np.savez("p.npz", logits=LOGITS)
    assert list(scored(uqhole.audit("p.npz").metrics)) == ["test/total", "test/aleatoric", "test/epistemic"]


def test_the_name_alone_says_what_the_numbers_are():
    np.savez("p.npz", logits=softmax(LOGITS, -1))
    with pytest.warns(uqhole.UserNotice, match="is read as logits"):
        confidence = uqhole.audit("p.npz").scores["confidence"]
    np.testing.assert_allclose(confidence, softmax(softmax(LOGITS, -1), -1).mean(0).max(-1))


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"arr_0": LOGITS}, "exactly one of `logits` and `probs`"),
        ({"logits": LOGITS, "probs": softmax(LOGITS, -1)}, "exactly one of"),
        ({"probs": LOGITS}, "at sample 0, example 0, is not a distribution"),
        ({"logits": LOGITS[0]}, "save array[None]"),
        ({"logits": np.where(np.arange(30)[:, None] == 5, np.nan, LOGITS)}, "example 5, has NaN"),
        ({"logits": LOGITS.swapaxes(0, 1), "labels": LABELS}, "[samples, examples, classes]"),
        ({"logits": LOGITS, "labels": LABELS + 1}, "from 0 to 2"),
        ({"logits": LOGITS[:2]}, "must have the 2 samples"),
    ],
)
def test_mistakes_are_explained(refusal, arrays, expected):
    np.savez("p.npz", **arrays)
    np.savez("odd.npz", logits=LOGITS)
    assert expected in refusal("audit", "p.npz", "--ood", "odd.npz")


def test_a_table_of_files_gives_the_full_verdict(refusal):
    Path("grid").mkdir()
    lines = ["File;train_size;Parameters;ood_far"]
    for size in (100, 400):
        for parameters in (10, 40):
            spread = 8 / (size * parameters) ** 0.25 * LOGITS
            np.savez(
                f"grid/{size}-{parameters}",
                logits=2 * np.eye(3)[LABELS] + spread - spread.mean(0),
                labels=LABELS,
            )
            lines.append(f"{size}-{parameters}.npz;{size};{parameters};far.npz")
    np.savez("grid/far", logits=20 * random.normal(size=(4, 9, 3)))
    Path("grid/files.csv").write_text("\n".join(lines))
    assert main(["audit", "grid/files.csv", "--out", "out"]) == 0
    entry = json.loads(Path("out/diagnosis.json").read_text())["variants"]["base"]
    assert (entry["data"], entry["size"], entry["ood"], entry["hole"]) == ("holds", "violated", "holds", True)
    assert Path("out/figures/auroc_far.png").exists() and Path("out/figures/overconfidence.png").exists()
    pair = uqhole.audit("grid/100-10.npz", later="grid/400-10.npz").metrics["test/overconfidence"]
    assert entry["cells"][0]["test/overconfidence"] == pytest.approx(pair) and entry["promise"] == "holds"
    assert "already holds a verdict" in refusal("audit", "grid/files.csv", "--out", "out")
    Path("grid/files.csv").write_text("\n".join([*lines, lines[-1]]))
    assert "line 6, column 'File'" in refusal("audit", "grid/files.csv")


def test_later_gives_the_overconfidence_of_two_files(refusal, capsys):
    np.savez("small.npz", logits=LOGITS.mean(0) + (LOGITS - LOGITS.mean(0)) / 10, labels=LABELS)
    np.savez("large.npz", logits=LOGITS[:3] + 2 * np.eye(3)[LABELS], labels=LABELS)
    assert main(["audit", "small.npz", "--later", "large.npz", "--out", "out"]) == 0
    assert stored_metrics("out")["test/overconfidence"] > 20
    assert "predictions moved" in capsys.readouterr().out and "moved" in Path("out/report.html").read_text()
    assert uqhole.audit("small.npz", later="small.npz").metrics["test/overconfidence"] == 0
    np.savez("other.npz", logits=LOGITS, labels=LABELS[::-1])
    np.savez("fewer.npz", logits=LOGITS[:, :9])
    for file in ("other.npz", "fewer.npz"):
        assert "the same inputs" in refusal("audit", "small.npz", "--later", file)


def test_a_grid_of_forests_that_rule_out_a_true_label_has_no_nll():
    random = np.random.default_rng(0)
    np.savez("votes.npz", probs=np.eye(3)[random.integers(2, size=(5, 40))], labels=np.arange(40) % 3)
    table = pd.DataFrame({"file": "votes.npz", "train_size": [10, 40], "parameters": 1})
    with pytest.warns(uqhole.UserNotice, match="has no NLL"):
        results = uqhole.audit_grid(table).results
    assert results["test/nll"].isna().all() and (results["test/epistemic"] > 0).all()
