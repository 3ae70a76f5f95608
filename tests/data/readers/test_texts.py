import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import uqhole
from tests.helpers import fitted, plane
from uqhole.data.readers import words

TOPICS = {
    "card": "card pin blocked stolen contactless expired",
    "loan": "loan mortgage interest repay borrow instalment",
    "天気": "天気 雨が降る 晴れです 気温 台風 雪",
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def tickets(rows=240, seed=0, topics=tuple(TOPICS)):
    random = np.random.default_rng(seed)
    labels = random.choice(topics, rows)
    fillers = ["please", "help", "today", "my", "about", "the", "again", "zebulon"]
    texts = [
        " ".join(random.permutation([*random.choice(TOPICS[own].split(), 2), *random.choice(fillers, 4)]))
        for own in labels
    ]
    return pd.DataFrame({"Body": texts, "target": labels})


def test_text_alone_is_learnt_and_served_and_no_word_is_stored():
    run, new = fitted(tickets(), {"model": "GaussianProcess"}), tickets(50, 1)
    model = uqhole.load(run.folder)
    found = model.predict(new["Body"].tolist())
    assert (found["prediction"] == new["target"]).all() and b"zebulon" not in run.checkpoint.read_bytes()
    assert model.predict(new["Body"][0])["epistemic"][0] == pytest.approx(found["epistemic"][0], rel=1e-4)
    with pytest.warns(uqhole.UserNotice, match="cut short"):
        odd = model.predict(["quantum giraffes juggle seventeen oboes", "", None, "my card " * 5000])
    assert odd["flagged"][:3].all() and "missing" in odd["reason"][1] and odd["prediction"][3] == "card"


def test_hashing_keeps_the_similarities_of_the_words_themselves():
    texts = tickets(60, topics=("card", "loan"))["Body"].tolist()
    hashed = words.hashed(texts, words.fit_rarity(texts))
    exact = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    assert np.corrcoef((hashed @ hashed.T).ravel(), (exact @ exact.T).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("telling", ["text", "numbers"])
def test_neither_kind_of_column_drowns_the_other(telling):
    frame = pd.concat(
        [tickets(400), pd.DataFrame(np.random.default_rng(0).normal(size=(400, 20))).add_prefix("x")], axis=1
    )
    y = frame.pop("target") if telling == "text" else frame.drop(columns=["target"])["x0"] > 0
    x = frame.drop(columns="target", errors="ignore")
    assert uqhole.Classifier().fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.9


def test_names_and_identifiers_are_no_text_unless_the_user_says():
    frame = plane(60).assign(
        full_name=[f"Mr John Number{'x' * n}" for n in range(60)], code=[f"AB-{n}" for n in range(60)]
    )
    assert uqhole.DataModule(frame).description.text == 0
    assert uqhole.DataModule(frame, text=["code"]).description.text == words.WIDTH


def test_a_text_pipeline_is_mended_and_texts_are_selected():
    train, new = tickets(), tickets(50, 1)
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train["Body"], train["target"])
    model = uqhole.load(
        uqhole.mend(pipeline, train["Body"], train["target"], val=(new["Body"], new["target"])).save("m")
    )
    assert model.predict(new["Body"])["prediction"].tolist() == pipeline.predict(new["Body"]).tolist()
    assert model.predict(["quantum giraffes juggle seventeen oboes"])["flagged"].all()
    assert set(uqhole.select(None, train, 6)["target"]) == set(TOPICS)


def test_an_encoder_knows_words_that_training_never_had_and_is_pinned(tmp_path):
    run = fitted(tickets(topics=("card", "loan")), {"model": "GaussianProcess", "data.text_encoder": ENCODER})
    stored = torch.load(run.checkpoint)["uqhole"]["preprocessing"]["table"]["columns"]["texts"]
    assert len(stored["revision"]) == 40 and len(list(tmp_path.glob("cache/uqhole/features/*.npy"))) == 1
    with pytest.warns(uqhole.UserNotice, match="cut short"):
        found = uqhole.load(run.folder).predict(["lost visa", "lending rates", "debt " * 400])
    assert found["prediction"].tolist() == ["card", "loan", "loan"]


@pytest.mark.parametrize("frozen", [True, False])
def test_a_transformer_reads_a_table_from_its_options_alone(frozen):
    options = {
        "model": "ResidualGP",
        "model.members": 1,
        "model.backbone": "Transformer",
        "data.batch_size": 16,
    }
    options |= {"model.backbone.name": ENCODER, "model.backbone.frozen": frozen, "trainer.max_epochs": 2}
    run = fitted(
        tickets(100, topics=("card", "loan")), options, {"model.optimizer.lr": 0.02 if frozen else 2e-4}
    )
    assert run.metrics["test/accuracy"] > 0.85
    found = uqhole.load(run.folder).predict(["help my card pin stolen please", "xq zzv plk wrr", ""])
    assert found["prediction"][0] == "card" and found["epistemic"][1] > found["epistemic"][0]


def test_accents_and_wide_letters_mean_the_same_in_either_encoding():
    model = uqhole.load(fitted(tickets(), {"model": "GaussianProcess"}).folder)
    found = model.predict(["my caf\u00e9 card", "my cafe\u0301 \uff43\uff41\uff52\uff44"])["epistemic"]
    assert found[0] == pytest.approx(found[1])
