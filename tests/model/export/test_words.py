"""A graph hashes texts as the reader does, and a model of text leaves with it."""

import sys
import unicodedata
from itertools import product

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx import helper
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import uqhole
from tests.data.text.test_texts import tickets
from tests.model.export.test_writing import assert_same, exported, run
from uqhole.data.readers.in_memory import as_source
from uqhole.data.sources import Reader, default_root
from uqhole.data.text import sentences, words
from uqhole.data.text.texts import Texts
from uqhole.model.export.graph import FLOAT, OPSETS, Graph
from uqhole.model.export.words import HashedWords

RARITY = words.fit_rarity(tickets()["Body"].map(words.spaced))


@pytest.fixture(scope="module")
def hashed():
    """Gives NaN for a text that the graph would flag."""
    given = [helper.make_tensor_value_info("texts", helper.TensorProto.STRING, ["rows"])]
    wanted = [helper.make_tensor_value_info("numbers", FLOAT, None)]
    opsets = [helper.make_opsetid("", OPSETS[""])]
    graph = Graph(
        helper.make_model(helper.make_graph([], "", given, wanted), opset_imports=opsets, ir_version=10)
    )
    numbers, is_odd = HashedWords(graph, True)("texts", RARITY)
    graph.connect(
        graph.node("Where", graph.node("Unsqueeze", is_odd, [1]), np.float32("nan"), numbers), "numbers"
    )
    session = onnxruntime.InferenceSession(graph.finished().SerializeToString())
    return lambda texts: session.run(None, {"texts": np.array(texts, object)})[0]


def as_read(texts):
    table = Reader(default_root()).table(as_source(pd.DataFrame({"body": texts, "n": 1}), "texts"), "predict")
    return Texts(["body"], words.WIDTH, [RARITY], spaced=True).encode(table)


def test_random_texts_get_the_readers_numbers(hashed):
    random = np.random.default_rng(0)
    letters = [*"aabbe   CDÉßİıжЖ019_-'.,!\n\t\u00a0\u2003ﬁ…²½™天気のカｶ한😀ไก\ufeff\u200b"]
    texts = ["".join(random.choice(letters, random.integers(30))) for _ in range(400)]
    np.testing.assert_allclose(hashed(texts), as_read(texts), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*cut short")
@pytest.mark.parametrize("text", ["", " ", "\u00a0N/A ", "?", "!!", "a", "my card " * 3000])
def test_a_text_alone_gets_them_too(hashed, text):
    np.testing.assert_allclose(hashed([text]), as_read([text]), atol=1e-6)


def test_normalised_texts_of_other_scripts_get_them_too(hashed):
    texts = [
        "আমার কার্ড",
        "என் கார்டு வேலை",
        "എന്റെ കാർഡ്",
        "बड़ा काम",
        "ผู้ใช้ที่นี่",
        "café Σας",
        "don\u00b4t",
        "ㅠㅠ 안녕",
    ]
    np.testing.assert_allclose(hashed(texts), as_read(texts), atol=1e-6)


def test_any_other_text_gets_the_readers_numbers_or_a_flag(hashed):
    random = np.random.default_rng(0)
    letters = [*"aeoéộ ΣΑ\u0301\u0323\u0302\u064e\u0651\u0645\u09c7\u09be\u1100\u1161\u11a8가ㅋㅠかｶﾞ\u3099"]
    texts = ["".join(random.choice(letters, random.integers(1, 5))) for _ in range(1500)]
    known = ~np.isnan(found := hashed(texts)).any(1)
    np.testing.assert_allclose(found[known], as_read(texts)[known], atol=1e-6)
    assert 0.3 < known.mean() < 0.9


def test_a_sigma_that_may_be_final_gets_the_readers_numbers_or_a_flag(hashed):
    sigmas = [own for own in map(chr, range(sys.maxunicode)) if unicodedata.normalize("NFKC", own) == "Σ"]
    around = product(["", "Δ", "Δ.", "Δ'", "Δ "], sigmas, ["", "Δ", ".", ".Δ", " Δ"])
    texts = list(map("".join, around))
    known = ~np.isnan(found := hashed(texts)).any(1)
    np.testing.assert_allclose(found[known], as_read(texts)[known], atol=1e-6)
    assert known.mean() > 0.5


def with_notes(rows, seed):
    table, random = tickets(rows, seed), np.random.default_rng(seed)
    table["target"] = table["target"].mask(random.random(rows) < 0.1, "card")
    return table.assign(age=random.normal(size=rows), site=random.choice(["Ely", "Hull"], rows))


@pytest.mark.parametrize("method", ["GaussianProcess", "MendedEstimator"])
def test_a_runs_model_of_text_takes_the_texts_themselves(method):
    linear = {"model.estimator": LogisticRegression(), "model.prepared": True}
    settings = {"model": method, "conformal_coverage": 0.9, "data.val_size": 60}
    settings |= linear if method == "MendedEstimator" else {}
    model = uqhole.load(uqhole.fit(settings, {"data.dataset": with_notes(300, 0)}, out="run").folder)
    model.limit_error(0.3, held := with_notes(200, 1), held["target"])
    new = with_notes(40, 2).drop(columns="target")
    new.loc[:1, "Body"] = "", "Quantum giraffes juggle"
    session, said = exported(model)
    feed = {"inputs": new[["age"]], "categories": new[["site"]], "texts": new[["Body"]]}
    feed = {name: own.to_numpy(float if name == "inputs" else object) for name, own in feed.items()}
    assert_same(run(session, **feed), model, new)
    odd = run(session, **feed | {"texts": feed["texts"] + "e\u0301"})
    assert not said and odd["flagged"].all() and odd["defer"].all() and np.isfinite(odd["total"]).all()
    with pytest.raises(uqhole.UserError, match="Export it as ONNX"):
        model.export("model.pt2")


def test_a_pipeline_of_text_gives_its_outputs():
    train, val, new = (with_notes(200, seed) for seed in range(3))
    x, pipeline = train["Body"].tolist(), make_pipeline(TfidfVectorizer(), LogisticRegression())
    held_out = val["Body"].tolist(), val["target"]
    model = uqhole.mend(pipeline.fit(x, train["target"]), x, train["target"], val=held_out)
    model.limit_error(0.3, *held_out)
    session, said = exported(model, held_out[0])
    given = {"texts": new[["Body"]].to_numpy(object), "outputs": pipeline.predict_proba(new["Body"])}
    assert_same(run(session, **given), model, new["Body"].tolist())
    assert "`outputs`" in said


def test_a_sentence_encoder_gives_its_vectors(monkeypatch):
    def encoded(name, revision, texts):
        return words.hashed([f"about {text}" for text in texts], RARITY)[:, :256] + 0.01

    monkeypatch.setattr(sentences, "sentence_features", encoded)
    monkeypatch.setattr(sentences, "revision_of", lambda *_: None)
    monkeypatch.setattr("uqhole.data.text.texts.prefix_of", lambda _: "")
    settings = {"model": "GaussianProcess", "data.text_encoder": "made/up", "conformal_coverage": 0.9}
    train, held, new = (with_notes(200, seed)[["Body", "target"]] for seed in range(3))
    model = uqhole.load(uqhole.fit(settings, {"data.dataset": train}, out="run").folder)
    model.limit_error(0.3, held, held["target"])
    texts = ["", *new["Body"][:40]]
    (features := encoded("", "", texts))[0] = 0
    session, said = exported(model)
    assert_same(run(session, text_features=features), model, texts)
    assert "`text_features`" in said
