import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import uqhole
from tests.helpers import fitted, plane
from uqhole.backbones.transformer import Transformer
from uqhole.core.description import Tokens
from uqhole.data.readers.in_memory import as_source
from uqhole.data.tables.table import Table
from uqhole.data.text import sentences, words
from uqhole.data.text.texts import Texts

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
    stored = torch.load(run.checkpoint)["uqhole_method"]["preparation"]["table"]["columns"]["texts"]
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


def table_of(**columns):
    return Table(as_source(pd.DataFrame(columns), "rows"))


def test_unknown_chinese_words_are_flagged_and_stored_hashing_stays():
    random = np.random.default_rng(0)
    usual, foreign = (
        ["请问", "今天", "我的", "怎么办", "谢谢", "着急", "已经", "还是"],
        ["火山", "海洋", "足球", "电影", "音乐"],
    )
    y = random.integers(0, 2, 200)
    texts = ["".join([*random.choice(usual, 6), ["银行卡", "贷款"][label]]) for label in y]
    model = uqhole.Classifier(val_size=0.3).fit(texts, y).model_
    assert model.predict(["".join(random.choice(foreign, 7)) for _ in range(20)])["flagged"].all()
    rarity = words.fit_rarity(texts)
    stored = Texts(names=["body"], width=words.WIDTH, rarities=[rarity])
    np.testing.assert_array_equal(stored.encode(table_of(body=texts)), words.hashed(texts, rarity))


def test_an_encoder_stays_on_the_cpu_and_pinned_in_its_own_cache(monkeypatch, tmp_path):
    given, commit = [], "a" * 40
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", lambda _, **own: given.append(own))
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    for name, content in (("refs/main", commit), (f"snapshots/{commit}/config.json", "{}")):
        (path := tmp_path / "models--lab--encoder" / name).parent.mkdir(parents=True)
        path.write_text(content)
    assert sentences.revision_of("lab/encoder", True) == commit and given[0]["device"] == "cpu"


@pytest.mark.parametrize(("name", "prefix"), [("intfloat/multilingual-e5-base", "query: "), (ENCODER, "")])
def test_e5_gets_its_prefix_unless_it_was_stored_without(monkeypatch, name, prefix):
    monkeypatch.setattr(sentences, "revision_of", lambda *_: None)
    monkeypatch.setattr(sentences, "sentence_features", lambda _, __, texts: np.array(texts)[:, None])
    table = table_of(body=["my card"])
    assert Texts.fit(table, ["body"], name, None).encode(table).item() == f"{prefix}my card"
    assert Texts(["body"], 1, [], name).encode(table).item() == "my card"


def mean_state(network, batch):
    states, mask = network.body(**batch).last_hidden_state, batch["attention_mask"][..., None]
    return (states * mask).sum(1) / mask.sum(1)


@torch.no_grad()
def test_a_pair_keeps_its_ids_and_segments_in_any_precision():
    first, second = ["zebulon lost a card", "why"], ["it was stolen", "the mortgage is overdue again"]
    batch = dict(sentences._tokenizer(ENCODER, None)(first, second, padding=True, return_tensors="pt"))
    table = table_of(a=first, b=second)
    x = torch.from_numpy(Texts.fit(table, ["a", "b"], None, Tokens(ENCODER, 16)).encode(table))
    of_table, of_batches = (
        Transformer(shape=shape, outputs=2, name=ENCODER, length=16)
        for shape in (x.shape[1:], dict.fromkeys(batch, (16,)))
    )
    right = mean_state(of_table, batch)
    for found in (of_table.trunk(x), of_table.trunk(x.bfloat16().float()), of_batches.trunk(batch)):
        torch.testing.assert_close(found, right)

    # Weights that were trained with no segments go on without them.
    of_batches.load_state_dict({k: v for k, v in of_batches.state_dict().items() if k != "reads_segments"})
    plain = {key: batch[key] for key in ("input_ids", "attention_mask")}
    torch.testing.assert_close(of_batches.trunk(batch), mean_state(of_batches, plain))


@torch.no_grad()
@pytest.mark.parametrize("others", [1, 20, 60])
def test_weights_that_were_trained_on_whole_ids_still_read_them(others):
    table, numbers = table_of(a=["my card"], b=["was stolen"]), torch.randn(1, others)
    ids = torch.from_numpy(Texts(["a", "b"], 16, [], ENCODER, None, True).encode(table))
    network = Transformer(shape=(others + 16,), outputs=2, name=ENCODER, length=16).eval()
    last = torch.nn.Linear(384 + others, 2)
    network.load_state_dict(network.state_dict() | last.state_dict(prefix="last."))
    batch = sentences._tokenizer(ENCODER, None)(["my card was stolen"], return_tensors="pt")
    right = last(torch.cat([mean_state(network, batch), numbers], 1))
    torch.testing.assert_close(network(torch.cat([numbers, ids], 1)), right)
