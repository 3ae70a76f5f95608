"""Nothing that is stored by default gives back one person's values, or a text that few rows had."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import uqhole
from tests.helpers import TINY, fitted

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")

OWN = ["height", "income", "savings"]
SECRETS = ["jane roe", "4111111111111111", "lighthouse keeper", "case-0007"]


def visits(people, each, seed, others=1, jitter=0.0):
    """Each person has their own values, a job and a region, and ``others`` that change with each visit."""
    random, count = np.random.default_rng(seed), people * each
    own = pd.DataFrame(
        {
            "height": random.normal(170, 9, people),
            "income": random.lognormal(10.5, 0.3, people),
            "savings": random.uniform(1e4, 9e4, people),
            "region": random.choice(["north", "south", "east"], people),
            "job": random.choice(["nurse", "clerk"], people),
        }
    )
    x = own.loc[own.index.repeat(each)].reset_index(drop=True)
    x[OWN] += jitter * own[OWN].std().to_numpy() * random.normal(size=(count, len(OWN)))
    x[[f"lab{n}" for n in range(others)]] = random.normal(size=(count, others))
    x["note"], x["case"] = random.choice(["none", "follow up"], count), [f"case-{n:04}" for n in range(count)]
    x.loc[3, "note"], x.loc[[5, 6], "job"] = "Jane Roe paid by card 4111111111111111", "lighthouse keeper"
    y = x["height"] / 9 + random.normal(size=people).repeat(each) + random.normal(0, 0.1, count)
    return x.astype({"job": "category"}), y.rename("outcome"), own[OWN].to_numpy()


def leaves(value):
    """Every text, number and array in it, through archives, and with integers read as floats' bits too."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part)
    elif isinstance(value, torch.Tensor):
        yield from leaves(value.numpy().tobytes() if value.dtype == torch.uint8 else value.numpy())
    elif isinstance(value, bytes) and zipfile.is_zipfile(io.BytesIO(value)):
        with zipfile.ZipFile(io.BytesIO(value)) as archive:
            for name in archive.namelist():
                yield (content := archive.read(name))
                with suppress(ValueError):
                    yield np.load(io.BytesIO(content))
    else:
        yield value.view(float) if isinstance(value, np.ndarray) and value.dtype == np.int64 else value


def nearly(rows, people):
    """The share of people of whom some row has two values, to a two-hundredth of their columns' spread."""
    apart = np.abs(rows[:, None] - people) / people.std(0)
    return ((apart < 0.005).sum(2) >= 2).any(0).mean()


def require_no_record(folder, x, people):
    path = next(Path(folder).rglob("*.ckpt"))
    content = torch.load(path, weights_only=True)
    found = [path.read_bytes(), *leaves(content)]
    texts = [(own.encode() if isinstance(own, str) else own) for own in found if isinstance(own, str | bytes)]
    everything = b" ".join(texts).lower()
    assert [secret for secret in SECRETS if secret.encode() in everything] == []

    arrays = [own for own in found if isinstance(own, np.ndarray) and own.dtype.kind == "f"]
    numbers = np.concatenate([[own for own in found if isinstance(own, float)], *map(np.ravel, arrays)])
    assert not np.isin(x[OWN].to_numpy(), numbers).any()

    tables = [own for own in arrays if own.ndim == 2 and len(own) > 2 and own.shape[1] >= len(OWN)]
    state = {key.rpartition(".")[2]: next(leaves(own), None) for key, own in content["state_dict"].items()}
    if "points" in state:
        tables.append(state["points"] / state["scales"] + state["centre"])
    scaling = content["uqhole_method"]["preparation"]["scaling"]
    mean, std = (np.array(scaling[name][: len(OWN)]) for name in ("mean", "std"))
    for table in (own[:, : len(OWN)] for own in tables):
        for rows in (table, table * std + mean, table * people.std(0) + people.mean(0)):
            assert nearly(rows, people) <= 0.1  # some by chance, among hundreds of points


TABLES = {
    "four visits": (100, 4, 0),
    "thirty visits": (12, 30, 1),
    "a small table": (12, 3, 2),
    "many changing columns": (40, 6, 3, 25),
    "measured again": (20, 15, 4, 1, 0.003),
    "one visit": (150, 1, 5),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("kind", [uqhole.Classifier, uqhole.Regressor])
def test_a_fitted_model(kind, table):
    x, y, people = visits(*TABLES[table])
    if kind is uqhole.Classifier:  # with a class that is nearly all one person
        y = np.where(np.arange(len(x)) < max(TABLES[table][1], 5), 2, y > y.median())
    require_no_record(kind().fit(x, y).model_.save("stored"), x, people)


def on(*steps, last=Ridge):
    return make_pipeline(make_column_transformer((StandardScaler(), OWN), *steps), last())


ESTIMATORS = {
    "linear": (True, lambda: on((OneHotEncoder(), ["region"]))),
    "forest": (True, lambda: on(last=lambda: RandomForestRegressor(3, random_state=0))),
    "neighbours": (False, lambda: on(last=KNeighborsRegressor)),
    "scores": (False, lambda: on(last=PLSRegression)),
    "vocabulary": (False, lambda: on((TfidfVectorizer(), "note"))),
    "categories": (False, lambda: on((OneHotEncoder(), ["job"]))),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_mended_model_which_still_predicts_the_same(name):
    (x, y, people), (is_stored, make) = visits(50, 4, 6), ESTIMATORS[name]
    trained = make().fit(x, y)
    require_no_record(uqhole.mend(trained, x, y).save("stored"), x, people)
    if not is_stored:
        with pytest.raises(uqhole.UserError, match="trained=model"):
            uqhole.load("stored")
    loaded = uqhole.load("stored", trained=None if is_stored else trained)
    x.to_csv("rows.csv", index=False)
    for rows in (x, "rows.csv"):
        np.testing.assert_allclose(loaded.predict(rows)["prediction"], trained.predict(x), rtol=1e-6)
    require_no_record(loaded.save("again"), x, people)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "GaussianProcess"},
        {"model": "ResidualGP"} | TINY,
        {"model": "MendedEstimator", "model.estimator": on()},
        {"model": "Estimator", "model.estimator": on(last=KNeighborsRegressor), "model.members": 2},
    ],
    ids=lambda options: options["model"],
)
def test_a_runs_checkpoint(options):
    x, y, people = visits(50, 4, 7)
    require_no_record(fitted(x.assign(target=y), options).folder, x, people)


@pytest.mark.parametrize("trained", [on(), on(last=KNeighborsRegressor)])
def test_the_search_finds_rows_that_are_kept_on_request(trained):
    x, y, people = visits(50, 4, 8)
    x = x[OWN]  # or a rare name would be found before the rows are
    uqhole.mend(trained.fit(x, y), x, y, keep_rows=True).save("stored")
    uqhole.load("stored")
    with pytest.raises(AssertionError, match="nearly"):
        require_no_record("stored", x, people)


def sparse(rows, bonus=31337.25, debt=48213.0, phone=7700900123.0, born="1961-07-14"):
    x = visits(200, 1, 9)[0][OWN].assign(bonus=np.nan, debt=0.0, phone=np.nan, date_of_birth=None)
    x.loc[rows, ["bonus", "debt", "phone", "date_of_birth"]] = bonus, debt, phone, born
    return x, x["height"] / 9 + np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("rows", [[3], [3, 4, 5]])
@pytest.mark.parametrize("mends", [False, True])
def test_a_file_is_the_same_whatever_the_exact_values_of_a_sparse_column(rows, mends):
    def stored(name, x, y):
        if mends:
            model = uqhole.mend(on().fit(x, y), x.drop(columns="date_of_birth"), y)
        else:
            model = uqhole.Regressor(random_state=0).fit(x, y).model_
        content = torch.load(next(Path(model.save(name)).rglob("*.ckpt")), weights_only=True)
        floats = (own for own in leaves(content) if isinstance(own, float | np.ndarray))
        return np.concatenate([np.ravel(own) for own in floats if not is_hash(own)])

    def is_hash(own):
        return np.ndim(own) == 1 and len(own) > 50 and not (abs(own) < 1e30).all()

    first, second = sparse(rows), sparse(rows, 30500.5, 47000.0, 7700900999.0, "1960-02-01")
    np.testing.assert_array_equal(stored("first", *first), stored("second", *second))


def test_the_reason_is_true_of_a_column_that_was_sparse_or_empty_in_training():
    x, y = sparse([3])
    data = {"numeric": ["phone"]}
    model = uqhole.Regressor(data=data, random_state=0).fit(x.assign(phone=np.nan), y).model_
    rows = x.iloc[[0, 0, 3]].assign(phone=[31337, np.nan, np.nan], debt=[0, 9e5, 48213])
    empty, far, familiar = model.predict(rows)["reason"]
    assert empty == "phone is 31,337; training had only gaps there"
    assert far == "debt is 900,000; training had 0 to 50,000" and "training had" not in familiar
