import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import uqhole
from tests.helpers import fit
from tests.studies.check.tables import machines
from uqhole.cli import main
from uqhole.studies.check import choice, study


@pytest.mark.timeout(900)
@pytest.mark.draws
def test_from_a_file_to_a_model_and_again_with_nothing_to_run(quick, capsys):
    frame = machines(900, faulty=0.12).assign(id=range(900))
    frame.to_csv("plant.csv", index=False)
    frame.assign(hum=-3 * frame["hum"] - 5).to_csv("other.csv", index=False)
    command = [
        "check",
        "plant.csv",
        "--target",
        "state",
        "--ood",
        "other.csv",
        "--minutes",
        "0.1",
        "--out",
        "out",
    ]
    assert main(command) == 0
    found = json.loads(Path("out/answer.json").read_text())
    chosen = found["variants"][found["recommended"]]
    assert list(found["variants"]) == ["ensemble", "GaussianProcess", "Langevin", "mended boosting"]
    assert list(chosen["detection"]) == ["noise_2", "shuffled_columns", "held_out_region"]
    assert "violated" not in chosen["verdicts"].values()
    headings = [heading for heading in found["points"] if heading != "Warning"]
    assert headings[:4] == ["Model", "Score", "Flags", "Verdict"] and found["answer"].startswith(
        "On plant, use "
    )
    assert "of the set 'other' as unfamiliar" in found["answer"] and "split at random" in found["answer"]
    assert (found["split"], found["trust"]) == ("random", found["variants"]["ensemble"]["trust"])

    test = pd.read_csv("out/model/scores.csv").query("set == 'test'")["index"]
    predicted, truth = uqhole.load("out/model").predict(frame.iloc[test]), frame["state"].iloc[test]
    assert (predicted["prediction"] == truth).mean() == pytest.approx(chosen["test"]["accuracy"])
    is_faulty = truth == "faulty"
    assert chosen["test"]["auroc"] == pytest.approx(
        roc_auc_score(is_faulty, predicted["p_faulty"]), abs=0.005
    )
    assert chosen["test"]["recall"] == pytest.approx(
        recall_score(truth, predicted["prediction"], pos_label="faulty")
    )
    odd = uqhole.load("out").predict("other.csv")["novelty"]
    auroc = roc_auc_score([0] * len(test) + [1] * len(odd), [*predicted["novelty"], *odd])
    assert chosen["test"]["detection"]["other"] == pytest.approx(auroc, abs=0.01)
    covered = predicted["conformal_set"][truth == "faulty"].str.contains("faulty")
    assert chosen["test"]["coverage_by_class"]["faulty"] == {"covered": covered.sum(), "rows": len(covered)}
    assert covered.mean() > 0.6
    inputs = frame[["heat", "hum", "age"]]
    boosting = HistGradientBoostingClassifier().fit(inputs.drop(test), frame["state"].drop(test))
    assert found["yardstick"]["accuracy"] == pytest.approx(boosting.score(inputs.iloc[test], truth), abs=0.03)
    auroc = roc_auc_score(is_faulty, boosting.predict_proba(inputs.iloc[test])[:, 0])
    assert found["yardstick"]["auroc"] == pytest.approx(auroc, abs=0.03)

    page = Path("out/report.html").read_text()
    parts = (
        "On plant, ",
        "<img",
        "uqhole.load(",
        "The evidence",
        "What was assumed",
        "&#39;id&#39; is left out",
    )
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert uqhole.write_report("out").read_text() == page

    capsys.readouterr()
    again = uqhole.check("plant.csv", "state", ood="other.csv", minutes=0.1, out="out")
    assert set(re.findall(r"Running (\d+) of", capsys.readouterr().err)) == {"0"}
    assert again.answer == found["answer"] and again.model.predict(frame.iloc[test]).equals(predicted)

    frame[:60].to_csv("plant.csv", index=False)
    assert main(command) == 2 and Path("out/model").exists()
    assert main([*command, "--overwrite"]) == 0 and not Path("out/model").exists()


def test_coin_tosses_in_groups_get_no_model_from_a_script_with_no_main_guard():
    people = machines(60).assign(state=np.random.default_rng(1).integers(2, size=60), patient_id=range(60))
    visits = people.loc[people.index.repeat(5)]
    visits.assign(age=visits["age"] + np.arange(300) % 5 / 1000).to_pickle("frame.pkl")
    Path("script.py").write_text(
        "import pandas, uqhole\n"
        "from uqhole.studies.check.candidates import EnsembleCandidate\n"
        "EnsembleCandidate._steps = lambda *_: 60\n"
        "uqhole.check(pandas.read_pickle('frame.pkl'), target='state', minutes=0.1, out='out')\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    found = json.loads(Path("out/answer.json").read_text())
    assert (found["recommended"], found["failed"]) == (None, 0) and "no model learnt anything" in found[
        "answer"
    ]
    assert not Path("out/model").exists() and found["answer"][:12] in Path("out/report.html").read_text()
    with pytest.raises(uqhole.UserError, match="recommends no model"):
        uqhole.load("out")


def test_where_every_model_fails_a_test_the_best_is_handed_over_and_the_test_is_named(quick, monkeypatch):
    def refute(candidate, entry):
        choice.set_verdicts(candidate, entry | {"promise": "violated"})

    monkeypatch.setattr(study, "set_verdicts", refute)
    result = uqhole.check(machines(200), "state", minutes=0.1, out="o")
    assert "best of the models tried, but it fails the" in result.points["Model"]
    assert (
        "'promise'" in result.points["Model"]
        and result.variants[result.recommended]["trust"] == "not trusted"
    )
    later = machines(200, seed=1)
    assert (uqhole.load("o").predict(later)["prediction"] == later["state"]).mean() > 0.85


def test_too_little_data_trains_nothing():
    result = uqhole.check(machines(60), target="state")
    assert (result.recommended, result.model, result.variants) == (None, None, {})
    assert "too small" in repr(result) and "too small" in result._repr_html_()


def test_mistakes_show_before_anything_trains(refusal):
    machines().to_csv("plant.csv", index=False)
    assert "Name the data" in refusal("check")
    assert "Did you mean 'state'" in refusal("check", "plant.csv", "--target", "stat")
    command = ["check", "--data.task", "classification", "plant.csv", "--target", "state", "--out", "out"]
    assert "gone.csv" in refusal(*command, "--ood", "gone.csv")
    assert "leaves no test set" in refusal(*command, "--data.test_size", "0")
    assert "--minutes" in refusal(*command, "--minutes", "0")
    assert not Path("out").exists()
    fit({"out": "out/model"})
    assert "no check made" in refusal(*command) and uqhole.load("out/model")


@pytest.mark.draws
def test_drift_is_warned_of_and_a_check_of_other_data_leaves_the_model_unless_told(quick):
    frame = machines(600).assign(day=pd.date_range("2024-01-01", periods=600), user_id=np.arange(600) // 2)
    frame.loc[540:, "state"] = frame["state"][540:].map({"fine": "faulty", "faulty": "fine"})
    result = uqhole.check(
        frame, "state", estimator=make_pipeline(StandardScaler(), LogisticRegression()), minutes=0.1, out="o"
    )
    assert list(result.points)[:2] == ["Model", "Warning"]
    assert result.points["Warning"].startswith("The data shifts: on the latest rows, coverage is")
    assert "by time, with the latest 'day' for testing, and by group" in result.answer
    assert (
        result.recommended.startswith("yours") and "Coverage over time" in Path("o/report.html").read_text()
    )
    tested = result.variants[result.recommended]["test"]
    assert pd.read_csv(f"o/cells/{tested['cell']}/scores.csv").query("set == 'test'")["index"].min() == 480
    # The shipped model is calibrated on the latest rows, where the labels have turned, and trains on the
    # rest.
    assert sorted(pd.read_csv("o/model/scores.csv")["index"]) == list(range(528, 600))
    assert tested["refit"]["train_size"] == 528 and "trained again, on 528 rows" in result.answer
    later = machines(200, seed=1).assign(day=pd.Timestamp("2025-09-01"))
    later["state"] = later["state"].map({"fine": "faulty", "faulty": "fine"})
    assert (
        tested["coverage"] < 0.6 and result.model.evaluate(later, "state")["test/conformal_coverage"] > 0.85
    )
    files = set(Path("o").rglob("*"))
    with pytest.raises(uqhole.UserError, match=r"holds a check of other data.*--overwrite"):
        uqhole.check(machines(50), "state", out="o")
    assert set(Path("o").rglob("*")) == files and uqhole.load("o").classes == ["faulty", "fine"]
    assert not uqhole.check(machines(50), "state", out="o", overwrite=True).recommended


def test_a_trend_is_followed_and_a_step_that_comes_after_training_is_named(quick):
    random, days = np.random.default_rng(0), np.arange(500)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=500), "price": random.normal(size=500)})
    # The test rows are days 320 to 399. A model that ignored the trend would be 9.5 too low on them.
    frame["sales"] = 10 * frame["price"] + days / 50 + 5 * (days >= 320) + random.normal(size=500)
    result = uqhole.check(
        frame[:400], "sales", estimator=make_pipeline(StandardScaler(), Ridge()), minutes=0.1
    )
    assert result.variants[result.recommended]["test"]["bias"] == pytest.approx(-5, abs=0.6)
    assert "too low on average" in result.points["Warning"]
    errors = result.model.predict(frame[400:])["prediction"] - frame["sales"][400:]
    assert abs(errors.mean()) < 3.1  # since the shipped model has seen the latest rows


def test_the_users_training_code_is_tried_and_handed_over_mended(quick):
    def train(x, y, seed):
        torch.manual_seed(seed)
        network, inputs = torch.nn.Linear(3, 2), torch.tensor(x.to_numpy()).float()
        optimiser = torch.optim.Adam(network.parameters(), 0.2)
        for _ in range(60):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), torch.tensor(y == "fine").long()).backward()
            optimiser.step()
        return network

    frame = machines(300)
    by_time = {"data.time": "step"}
    result = uqhole.check(
        frame.assign(step=range(300)), "state", train=train, config=by_time, minutes=0.1, out="o"
    )
    assert result.variants["yours, mended"]["test"]["refit"]["train_size"] == 260
    assert result.recommended == "yours, mended", result.variants["yours, mended"]
    assert result.trust != "trusted" and "recall of the class 'faulty'" in result.points["Score"]
    (network := torch.nn.Linear(3, 2)).load_state_dict(torch.load("o/model/weights.pt"))
    own = network(torch.tensor(frame.iloc[:, :3].to_numpy()).float()).argmax(1).numpy()
    for model in (result.model, uqhole.load("o", trained=network)):
        assert model.predict(frame)["prediction"].tolist() == np.array(["faulty", "fine"])[own].tolist()


def test_several_labels_beside_text_get_an_answer(quick):
    frame = machines(240)
    words = np.where(frame["age"] > 0.5, "the old unit rattles", "a new unit hums")
    frame = frame.assign(
        note=[f"{own} since shift {n}" for n, own in enumerate(words)], old=frame.pop("age") > 0.5
    )
    result = uqhole.check(
        frame.assign(state=frame["state"] == "fine"), ["state", "old"], minutes=0.1, out="o"
    )
    assert "mended linear" in result.variants and "text_encoder" in result.answer and not result.failed
    assert (result.model.predict(frame)["prediction_old"] == frame["old"]).mean() > 0.9


def test_an_estimator_that_holds_training_rows_is_judged_and_a_model_that_loads_is_handed_over(quick):
    result = uqhole.check(machines(), "state", estimator=SVC(), minutes=0.1, out="o")
    assert not result.variants["yours, mended"]["is_storable"]
    assert "would hold training data" in result.points["Model"]
    later = machines(200, seed=1)
    assert (uqhole.load("o").predict(later)["prediction"] == later["state"]).mean() > 0.85
