import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import LightningModule
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, pairwise_distances, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from uqhole import UserError, UserNotice, mend


def people(count, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "Age": random.integers(18, 90, count),
            "salary": random.normal(60_000, 15_000, count).round(),
            "city": pd.Categorical(random.choice(["Oslo", "Rome", "Bern"], count), ["Rome", "Oslo", "Bern"]),
        },
        index=random.permutation(count) + 1000,
    )
    risk = (x["Age"] - 50) / 15 + (x["city"] == "Rome") + random.normal(0, 0.5, count)
    x.loc[x.index[::9], "salary"] = np.nan
    return x, risk, pd.cut(risk, [-9, -0.5, 1, 9], labels=["low", "Mid", "high"]).astype(str)


def pipeline(*last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(
        make_column_transformer((numbers, ["Age", "salary"]), (OneHotEncoder(), ["city"])), *last
    )


def test_ordinary_rows_are_seldom_flagged_and_odd_ones_are_explained():
    (x, _, y), (x_val, _, y_val), (new, _, y_new) = (people(300, seed) for seed in range(3))
    model = mend(pipeline(LogisticRegression()).fit(x, y), x, y, val=(x_val, y_val))
    found, record = model.predict(new), new.iloc[1].to_dict()
    assert 0.01 < found["flagged"].mean() < 0.11
    assert 0.84 < model.evaluate(new, y_new)["test/conformal_coverage"] < 0.97
    odd = model.predict([record | {"Age": 1e6}, record | {"city": "Lima"}, record])
    assert odd["reason"][0].startswith("Age is 1e6") and "Lima" in odd["reason"][1]
    assert odd["epistemic"][2] == pytest.approx(found["epistemic"].iloc[1])
    assert model.predict(new[:0]).columns.equals(found.columns)


def test_the_class_is_the_models_own_and_its_probability_the_posteriors():
    x = np.random.default_rng(0).normal(size=(1400, 2))
    y = x[:, 0] * x[:, 1] > 0
    linear = LogisticRegression().fit(x[:300], y[:300])
    model = mend(linear, x[:300], y[:300], val=(x[300:400], y[300:400]))
    found = model.predict(x[400:])
    assert found["prediction"].tolist() == linear.predict(x[400:]).tolist()
    wrong = found["prediction"] != y[400:]
    assert found["confidence"][wrong].median() < 0.2 and log_loss(y[400:], found["p_True"]) < 0.3
    assert roc_auc_score(wrong, model.scores(x[400:])["risk"]) > 0.95
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(x, x[:, 0] > 0)
    found = mend(strict, x).predict(x)
    assert found["prediction"].tolist() == strict.predict(x).tolist() != (found["p_True"] > 0.5).tolist()


def test_without_val_it_flags_a_few_and_promises_no_coverage():
    (x, risk, _), new = people(1500), people(1000, 1)[0]
    model = mend(HistGradientBoostingRegressor(max_iter=30).fit(x, risk), x.assign(risk=risk), "risk")
    found = model.predict(new)
    assert "conformal_size" not in found and 0.01 < found["flagged"].mean() < 0.1


def test_evaluate_sets_ours_beside_the_simple_baselines():
    x, y = load_digits(return_X_y=True)
    (train, test), labels, new = (x[y < 7][n::2] for n in (0, 1)), [y[y < 7][n::2] for n in (0, 1)], x[y >= 7]
    linear = LogisticRegression(max_iter=500).fit(train, labels[0])
    model = mend(linear, train, labels[0])
    found, both = model.evaluate(test, labels[1], ood={"new": new}), np.r_[test, new]
    is_new = np.arange(len(both)) >= len(test)
    scaled = [model.preparation.scaling(torch.tensor(rows)) for rows in (both, train)]
    scores = {
        "auroc": model.predict(both)["epistemic"],
        "auroc_max_softmax": -linear.predict_proba(both).clip(1e-7).max(1),
        "auroc_nearest": pairwise_distances(*scaled).min(1),
    }
    for name, score in scores.items():
        assert found[f"ood/new/{name}"] == pytest.approx(roc_auc_score(is_new, score), abs=2e-3)
    assert found["test/accuracy"] == linear.score(test, labels[1])
    assert found["test/own_nll"] == pytest.approx(log_loss(labels[1], linear.predict_proba(test)), rel=1e-3)
    assert found["verdicts"]["ood"] == "holds" and found["verdicts"].keys() == {
        "ood",
        "errors",
        "informative",
    }
    stored = uqhole.load(model.save("stored"))
    assert "ood/ood/auroc_nearest" not in stored.evaluate(test, labels[1], ood=new)
    again = stored.evaluate(test, labels[1], ood={"new": new}, train=train)
    assert again.pop("verdicts") == found.pop("verdicts") and again == pytest.approx(found, nan_ok=True)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_no_training_row_is_stored_unless_asked_for(keep_rows):
    x = np.random.default_rng(0).normal(size=(90, 3)) * [1, 10, 100]
    model = mend(Ridge().fit(x, x[:, 0]), x, keep_rows=keep_rows)
    posterior = uqhole.load(model.save("stored")).method.posterior
    points = posterior["points"] / posterior["scales"] + posterior["centre"]
    gaps = torch.cdist(model.preparation.scaling(torch.tensor(x)).double(), points).amin(1)
    assert (gaps < 1e-4).sum() == 72 * keep_rows  # the rest were spared, to set the threshold
    assert not pickle.loads(pickle.dumps(model))._neighbours.parts


@pytest.mark.parametrize(
    "last", [[KNeighborsClassifier()], [FunctionTransformer(lambda z: 2 * z), LogisticRegression()]]
)
def test_a_model_with_rows_or_a_lambda_is_given_again_and_checked(last):
    x, _, y = people(200)
    x = x.assign(person_id=np.arange(200))
    estimator = pipeline(*last).fit(x, y)
    model = mend(estimator, x, y)
    with pytest.warns(UserNotice, match="is not saved"):
        model.save("stored")
    with pytest.raises(UserError, match="trained=model"):
        uqhole.load("stored")
    before = model.predict(x)
    pd.testing.assert_frame_equal(uqhole.load("stored", trained=estimator).predict(x), before)
    with pytest.raises(UserError, match="its outputs differ"):
        uqhole.load("stored", trained=estimator.fit(x[:150], y[:150]))
    with pytest.raises(UserError, match="changed since it was mended"):
        model.predict(x)


def test_text_is_read_as_the_estimator_reads_it():
    x, _, y = people(200)
    tickets = [f"A/{n}" if n % 4 == 0 else str(n * 31) for n in range(200)]
    x = x.assign(city=x["city"].astype(object).where(x["Age"] > 22), ticket=tickets, row_id=range(200))
    model = mend(pipeline(LogisticRegression()).fit(x, y), x, y)
    rows = [x.iloc[1].to_dict() | {"city": city} for city in ("Rome", " Rome", "ROME", np.nan, None, "")]
    found = pd.concat([model.predict(row) for row in rows], ignore_index=True)
    assert found["p_low"][0] == found["p_low"][1] and "ROME" in found["reason"][2]
    assert found["p_low"][3:].nunique() == 1
    x.to_csv("rows.csv", index=False)
    assert model.predict("rows.csv")["p_low"].tolist() == model.predict(x)["p_low"].tolist()


def test_a_network_takes_a_frames_columns_by_name():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    model = mend(nn.Linear(3, 2), x, task="classification")
    pd.testing.assert_frame_equal(model.predict(x[["c", "a", "b"]]), model.predict(x))


def test_training_rows_cannot_validate_and_labels_must_be_in_the_models_units():
    x, risk, _ = people(100)
    ridge = pipeline(Ridge()).fit(x, risk)
    with pytest.raises(UserError, match="are training rows"):
        mend(ridge, x, risk, val=(x[:50], risk[:50]))
    with pytest.raises(UserError, match="in the units"):
        mend(ridge, x, risk + 100)


def test_mistakes_are_named():
    x, _, y = people(100)
    fitted = pipeline(LogisticRegression()).fit(x, y)
    for message, arguments in {
        "not fitted": (LogisticRegression(), x, y),
        "this is a str": ("model.pkl", x, y),
        "99 labels": (fitted, x, y[:99].to_numpy()),
        "not among the model's classes": (fitted, x, y.replace("low", "none")),
        "different orders": (fitted, x, y.sort_index()),
        "at least 10 rows": (fitted, x[:5], y[:5]),
        "cannot take these inputs": (fitted, x.drop(columns="Age"), y),
        "No labels show": (nn.Linear(2, 1), torch.randn(20, 2)),
        "raw pixels": (nn.Conv2d(1, 2, 4), torch.zeros(20, 1, 4, 4, dtype=torch.uint8)),
    }.items():
        with pytest.raises(UserError, match=message):
            mend(*arguments)


def digits(outputs=7, *last):
    """A BatchNorm CNN that is trained on seven digits, and left in training mode."""
    x, y = map(torch.as_tensor, load_digits(return_X_y=True))
    x, y, new = x[y < 7].float().view(-1, 1, 8, 8) / 16, y[y < 7], x[y >= 7].float().view(-1, 1, 8, 8) / 16
    y = y if outputs > 1 else (y > 3).long()
    torch.manual_seed(0)
    body = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 32), nn.ReLU(True)
    network = nn.Sequential(*body, nn.Dropout(0.1), nn.Linear(32, outputs))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        logits = network(x[:600])
        nn.functional.cross_entropy(
            logits if outputs > 1 else torch.cat([0 * logits, logits], 1), y[:600]
        ).backward()
        optimiser.step()
    return network.extend(last), x, y, new


class Lit(LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels, mask):
        return SimpleNamespace(logits=self.network(pixels * mask))


def test_a_network_is_mended_in_one_pass_and_left_as_it_was():
    network, x, y, new = digits()
    before, rows, state = copy.deepcopy(network), [], torch.get_rng_state()
    hook = network[0].register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
    loader = DataLoader(TensorDataset(x[:600], y[:600]), 50, shuffle=True)
    model = mend(network, loader, val=DataLoader(TensorDataset(x[600:900], y[600:900]), 50))
    hook.remove()
    assert sum(rows) < 900 + 210 + 110 and torch.equal(state, torch.get_rng_state())
    found = model.evaluate(DataLoader(TensorDataset(x[900:], y[900:]), 64), ood=new)
    assert found["ood/ood/auroc"] > 0.8 and found["test/conformal_coverage"] > 0.82
    assert all(m.training and not m._forward_hooks for m in network.modules())
    torch.testing.assert_close(network.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert model.predict(new)["prediction"].tolist() == before.eval()(new).argmax(1).tolist()
    assert model.predict(1000 * x[0].numpy())["reason"][0].startswith("a pixel is")
    model.save("stored")
    pd.testing.assert_frame_equal(uqhole.load("stored", trained=before).predict(new), model.predict(new))
    before[2] = nn.Tanh()
    with pytest.raises(UserError, match="its outputs differ"):
        uqhole.load("stored", trained=before)
    network(x)  # which moves BatchNorm's statistics
    with pytest.raises(UserError, match="changed since"):
        model.predict(new)
    with pytest.raises(UserError, match="weights differ"):
        uqhole.load("stored", trained=network)


def test_every_way_to_give_a_network_and_its_features_agrees():
    network, x, y, new = digits()
    x, y = x[:300], y[:300]
    expected = mend(network.eval(), x, y).predict(new)
    named = [{"pixels": a, "mask": torch.ones_like(a), "labels": b} for a, b in zip(x, y, strict=True)]
    for found in (
        mend(network, x.double().numpy(), y.numpy()).predict(new.numpy()),
        mend(network, TensorDataset(x, y), features="6").predict(list(new)),
        mend(network, x, nn.functional.one_hot(y), features=network[5]).predict(DataLoader(new, 7)),
        mend(network, iter([(x, y)]), features=network[:-1].forward).predict(new),
        mend(torch.compile(network, backend="eager"), x, y).predict(new),
        mend(nn.Sequential(network, nn.LogSoftmax(1)), x, y).predict(new),
        mend(Lit(network), DataLoader(named, 32)).predict({"pixels": new, "mask": torch.ones_like(new)}),
        mend(Lit(network), (x, torch.ones_like(x)), y).predict((new, torch.ones_like(new))),
    ):
        pd.testing.assert_frame_equal(found, expected, rtol=0.02, atol=1e-4)
    assert not np.allclose(
        mend(network, x, y, features="inputs").predict(new)["epistemic"], expected["epistemic"]
    )


def test_one_output_is_a_logit_a_probability_or_a_quantity():
    network, x, y, new = digits(1)
    logit, own = mend(network, x, y.float()[:, None]).predict(new), network.eval()(new)[:, 0].detach()
    assert logit["prediction"].tolist() == (own > 0).tolist()
    probability = mend(nn.Sequential(network, nn.Sigmoid()), x, y).predict(new)
    assert probability["prediction"].equals(logit["prediction"])
    np.testing.assert_allclose(probability["p_1"], logit["p_1"], atol=0.1)
    quantity = mend(network, x, task="regression").predict(new)
    np.testing.assert_allclose(quantity["prediction"], own, atol=1e-5)
    assert (quantity["upper"] > quantity["prediction"]).all()


@pytest.mark.parametrize("trees", [2, 25])  # two often tie
def test_a_forest_is_asked_once_unless_it_has_a_tie_to_break(trees, monkeypatch):
    x, y = load_digits(return_X_y=True)
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(trees, random_state=0)).fit(
        x[:400], y[:400]
    )
    model, own = uqhole.mend(forest, x[:400], y[:400]), forest.predict(x[400:])
    assert (model.predict(x[400:])["prediction"] == own).all()
    monkeypatch.setattr(RandomForestClassifier, "predict", None)
    clear = forest.predict_proba(x[400:]).max(1) > 0.5
    assert (model.predict(x[400:][clear])["prediction"] == own[clear]).all()


def test_an_oversampled_models_probabilities_and_sets_are_those_of_the_real_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(9000, 3))
    y = random.random(9000) < 1 / (1 + np.exp(3.5 - 1.2 * x[:, 0]))
    rows = np.concatenate([np.arange(2000), np.flatnonzero(y[:2000]).repeat(18)])
    trained = LogisticRegression().fit(x[rows], y[rows])
    val = x[2000:5000], y[2000:5000]
    found = mend(trained, x[rows], y[rows], val=val, conformal_per_class=True).predict(x[5000:])
    assert found["prediction"].mean() > 0.2
    assert found["p_True"].mean() == pytest.approx(y.mean(), abs=0.015)
    assert found["conformal_set"][y[5000:]].str.contains("true").mean() > 0.83


@pytest.mark.parametrize("levels", [["a", "b", "once", "twice", "new"], [10, 20, 30, 40, 50]])
def test_a_rare_category_reaches_the_estimator_as_itself(levels):
    kinds = pd.Categorical([*levels[:2] * 30, levels[2], *levels[3:4] * 2])
    x = pd.DataFrame({"kind": kinds, "size": np.random.default_rng(0).normal(size=63)})
    y = x["size"] + 5 * kinds.codes
    strict = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), Ridge()).fit(x, y)
    model = uqhole.load(mend(strict, x, y).save("stored"), trained=strict)
    x.to_csv("rows.csv", index=False)
    for rows in (x, "rows.csv", x.to_dict("records")):
        np.testing.assert_allclose(model.predict(rows)["prediction"], strict.predict(x))
    assert model.predict({"kind": levels[4], "size": 0})["flagged"].all()
