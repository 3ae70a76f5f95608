import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from sklearn.linear_model import LinearRegression, LogisticRegression
from torch import nn
from torch.nn.functional import pad
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import fitted, plane
from uqhole.core.repeats import row_keys, without_copies
from uqhole.model.guard import Guard

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
PROCESS = {"model": "GaussianProcess"}


def refused():
    return pytest.raises(uqhole.UserError, match="are training rows")


def rows(count, seed):
    x = np.random.default_rng(seed).normal(size=(count, 3))
    return x, (x[:, 0] > 0).astype(int)


def trained_plainly(method, x, y):
    trainer = Trainer(accelerator="cpu", max_epochs=2, logger=False, enable_progress_bar=False)
    trainer.fit(method, DataLoader(TensorDataset(torch.tensor(x).float(), torch.tensor(y)), 64, shuffle=True))
    return uqhole.load(trainer.checkpoint_callback.best_model_path)


KINDS = {
    "mend": lambda x, y: uqhole.mend(LogisticRegression().fit(x, y), x, y),
    "classifier": lambda x, y: uqhole.Classifier().fit(x, y).model_,
    "run": lambda x, y: uqhole.load(fitted((x, y), PROCESS).folder),
    "plain ensemble": lambda x, y: trained_plainly(uqhole.DeepEnsemble(), x, y),
    "plain process": lambda x, y: trained_plainly(uqhole.GaussianProcess(), x, y),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_refuses_its_training_rows_also_once_it_is_stored(kind):
    x, y = rows(200, 0)
    fresh = KINDS[kind](x.repeat(2, 0), y.repeat(2))
    for model in (fresh, uqhole.load(fresh.save("saved")), pickle.loads(pickle.dumps(fresh))):
        with refused():
            model.limit_error(0.1, x.astype(np.float32), y)
        assert model.limit_error(0.1, *rows(200, 1)).rows == 200


def test_a_run_that_has_only_its_provenance_still_refuses():
    content = torch.load(fitted(plane(), PROCESS).checkpoint)
    del content["uqhole_method"]["guard"]
    torch.save(content, "old.ckpt")
    model = uqhole.load(uqhole.load("old.ckpt").save("saved"))
    with refused():
        model.limit_error(0.1, plane(), "target", tolerance=1)
    assert model.limit_error(0.1, plane(seed=1), "target", tolerance=1).automated


def test_a_run_refuses_its_training_rows_as_val():
    with refused():
        fitted(plane(), PROCESS, {"data.val": plane()})


def test_a_generator_of_training_tokens_is_refused_under_other_padding():
    torch.manual_seed(0)
    network = nn.Sequential(nn.EmbeddingBag(50, 8, padding_idx=1), nn.Linear(8, 2))
    ids, y = torch.randint(2, 50, (200, 8)), torch.arange(200) % 2
    model = uqhole.mend(network, ids[:100], y[:100], inducing=20, samples=10)
    with refused():
        model.limit_error(0.1, ((pad(ids[n : n + 10], (n, 3), value=1), y[:10]) for n in range(0, 100, 10)))
    assert model.limit_error(0.1, iter([(ids[100:], y[100:])])).rows == 100


def test_an_attention_mask_hides_the_padding_and_the_order_of_tokens_counts():
    def hashes(ids, mask):
        return row_keys({"input_ids": ids, "attention_mask": mask}).sum(1)

    ids, mask = torch.arange(40).view(5, 8), torch.ones(5, 8, dtype=torch.long)
    assert hashes(ids, mask).equal(hashes(pad(ids, (3, 2), value=7), pad(mask, (3, 2))))
    assert not torch.isin(hashes(ids, mask), hashes(ids.flip(1), mask)).any()


def table(kind, count, random):
    if kind == "measured":
        return random.normal(size=(count, 4))
    if kind == "with repeats":  # as in a real table, where a quarter of new rows were seen before
        return np.random.default_rng(0).normal(size=(1000, 4))[random.integers(0, 1000, count)]
    if kind == "ages":
        return random.integers(18, 90, (count, 1))
    if kind == "one-hot":
        return np.eye(20)[random.integers(0, 20, (count, 2))].reshape(count, -1)
    if kind == "skewed":
        return random.zipf(2, (count, 4))
    return random.integers(0, 3, (count, 1)) + (random.random((count, 12)) < 0.1)  # columns that go together


def is_refused(train, val):
    guard = Guard()
    guard.add(row_keys(torch.tensor(train)), torch.zeros(len(train)))
    try:
        guard.require_unseen(row_keys(torch.tensor(val)), "these rows")
    except uqhole.UserError:
        return True
    return False


@pytest.mark.parametrize("kind", ["measured", "with repeats", "ages", "one-hot", "skewed", "dependent"])
def test_honest_rows_pass_even_where_they_equal_training_rows_by_chance(kind):
    random = np.random.default_rng(1)
    for sizes in [(30, 20), (30, 1000), (300, 20), (300, 300)] * 25:
        assert not is_refused(*(table(kind, size, random) for size in sizes))


def test_a_third_of_copies_is_refused_and_the_sketch_singles_out_no_row():
    random = np.random.default_rng(0)
    train, new = random.normal(size=(2, 5000, 4))
    assert is_refused(train, np.r_[train[:200], new[:400]])
    assert is_refused(train[random.integers(0, 5000, 5000)], train)
    guard = Guard()
    guard.add(row_keys(torch.tensor(train)), torch.zeros(5000))
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(guard.state()[0]["bits"]), np.uint8))
    assert len(bits) == 4 * 5000 and bits.mean() == pytest.approx(1 - np.exp(-1 / 4), abs=0.01)


def test_rows_that_a_join_repeats_count_once():
    train, val = plane(), plane(60, seed=1)
    joined, inputs = pd.concat([val, *[val[:20]] * 14]), list("abc")
    line = LinearRegression().fit(train[inputs], train["target"])
    model = uqhole.mend(line, train[inputs], train["target"], val=(joined[inputs], joined["target"]))
    bounds = model.predict(val[inputs])
    covered = val["target"].between(bounds["lower"] - 1e-5, bounds["upper"] + 1e-5)
    assert covered.sum() == 55  # ⌈0.9 · 61⌉
    assert model.limit_error(0.1, joined, "target", tolerance=1).rows == 60
    few = pd.concat([val[:5]] * 20)
    with pytest.raises(uqhole.UserError, match="Copies of a row count once"):
        uqhole.mend(line, train[inputs], train["target"], val=(few[inputs], few["target"]))


@pytest.mark.parametrize("kind", ["ages", "one-hot", "skewed", "dependent"])
def test_rows_that_are_equal_by_chance_all_count(kind):
    keys = row_keys(torch.tensor(table(kind, 500, np.random.default_rng(0))))
    assert len(without_copies(keys, torch.zeros(500))) == 500


def test_a_plain_trainers_later_fits_and_mends_keep_every_fits_rows():
    x, y = torch.randn(400, 3), torch.arange(400) % 2
    first, second = (
        DataLoader(TensorDataset(x[part], y[part]), 50) for part in (slice(200), slice(200, None))
    )
    method, trainer = uqhole.DeepEnsemble(members=2), Trainer(max_epochs=1, barebones=True)
    trainer.fit(method, first)
    trainer.fit_loop.max_epochs = 2
    trainer.fit(method, second)
    mended = uqhole.ResidualGP(mends=method, inducing=20)
    (trainer := Trainer(barebones=True)).fit(mended, first)
    trainer.save_checkpoint("mended.ckpt")
    for part in (slice(200), slice(200, None)):
        with pytest.raises(uqhole.UserError, match="training rows"):
            uqhole.load("mended.ckpt").limit_error(0.4, x[part], y[part])
