"""Every law of a mended model, over every kind of model. The answers to match are the model's own."""

import pickle
from contextlib import ExitStack
from functools import cached_property
from unittest import mock

import numpy as np
import pandas as pd
import polars
import pytest
import torch
from scipy import sparse, stats

import uqhole
from tests.laws.mended.kinds import KINDS
from tests.laws.mended.rows import MEASURES, SECRETS, TEST, TRAIN, VAL, standardised
from tests.laws.test_files_reveal_no_record import leaves

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")

FEW = TEST[:24]
WITH_GAPS = TEST[TEST["income"].isna() & TEST["job"].isna()][:1]
ENTRANCES = ("predict", "predict_proba", "decision_function", "inplace_predict", "forward")
COVERAGE = 0.9


class Case:
    """A kind of model, which is trained once, and mended once in each way that a test asks for."""

    def __init__(self, kind):
        self.kind, self.own = kind, kind.holding.own
        self.train, self.val = self.labelled(TRAIN), self.labelled(VAL)
        torch.manual_seed(0)
        self.trained = kind.train(*self.labelled(TRAIN))
        self.answers = self.ask(TEST)  # before a mend could change the model

    def labelled(self, table):
        return self.own(table), table[self.kind.target].copy()

    def ask(self, table):
        return self.kind.ask(self.trained, self.own(table))

    def mend(self, **options):
        return uqhole.mend(self.trained, *self.train, inducing=30, samples=20, **options)

    @cached_property
    def model(self):
        return self.mend(val=self.val, conformal_coverage=COVERAGE)

    @cached_property
    def found(self):
        return self.model.predict(self.own(TEST))


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    """A kind's tests are collected side by side, so that they reach one worker, which trains it once."""
    return Case(KINDS[request.param])


@pytest.fixture(scope="module")
def folder(case, tmp_path_factory):
    return case.model.save(tmp_path_factory.mktemp("stored"))


def contents(rows):
    """Describe rows with their types and their exact values, in a form that compares by equality."""
    if isinstance(rows, dict):
        return {name: contents(part) for name, part in rows.items()}
    if isinstance(rows, tuple):
        return [contents(part) for part in rows]
    if isinstance(rows, pd.DataFrame | pd.Series):
        return type(rows), repr(pd.DataFrame(rows).dtypes.tolist()), rows.to_csv()
    if isinstance(rows, polars.DataFrame):
        return rows.schema, rows.write_csv()
    if sparse.issparse(rows):
        return type(rows), contents((rows.data, rows.indices, rows.indptr))
    return (rows.dtype, repr(rows.tolist())) if hasattr(rows, "dtype") else repr(rows)


def block(found, name):
    """Return the column of this name, or those of several targets, as [rows, targets]."""
    return found.filter(regex=f"^{name}($|_)").to_numpy()


def as_block(values):
    return np.asarray(values).reshape(len(values), -1)


def assert_same(found, expected, what):
    found, expected = found.reset_index(drop=True), expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-5, obj=what)


def test_1_the_callers_rows_are_unchanged_and_all_used(case):
    x, y = new = case.labelled(FEW)
    case.model.predict(x)
    case.model.evaluate(x, y)
    for given, table in ((case.train, TRAIN), (case.val, VAL), (new, FEW)):
        assert contents(given) == contents(case.labelled(table))
    assert f" {len(TRAIN)} training examples" in repr(case.model)
    assert case.found.index.equals(TEST.index if isinstance(x, pd.DataFrame) else pd.RangeIndex(len(TEST)))


def test_2_the_predictions_are_the_models_own(case):
    found, own = block(case.found, "prediction"), as_block(case.answers.prediction)
    assert len(np.unique(own)) > 1
    if own.dtype.kind == "f":  # arithmetic may round otherwise in a batch of another size
        np.testing.assert_allclose(found, own, rtol=0, atol=10 * np.finfo(own.dtype).eps * abs(own).max())
    else:
        np.testing.assert_array_equal(found, own)
    np.testing.assert_array_equal(as_block(case.ask(TEST).prediction), own)


def test_2_the_model_itself_gets_the_callers_own_rows(case):
    model, x, given = case.model, case.own(FEW), []

    def spying(method):
        def spy(*rows, **named):
            first = rows[0] if rows else named.get("X", named)
            given.append((type(first), contents(first)))
            return method(*rows, **named)

        return mock.create_autospec(method, side_effect=spy)

    with ExitStack() as stack:
        for name in (name for name in ENTRANCES if hasattr(case.trained, name)):
            stack.enter_context(mock.patch.object(case.trained, name, spying(getattr(case.trained, name))))
        model.predict(x)
    assert given and {kind for kind, _ in given} <= {type(x), case.kind.takes}
    assert case.kind.takes or contents(case.own(FEW)) in [rows for _, rows in given]


def test_3_a_row_is_the_same_alone_and_in_any_order(case):
    for places in ([0], [1], np.random.default_rng(0).integers(len(TEST), size=30)):
        assert_same(case.model.predict(case.own(TEST.iloc[places])), case.found.iloc[places], str(places))


def test_3_a_row_is_the_same_in_any_form(case):
    for name, form in case.kind.holding.forms.items():
        for table in (FEW, WITH_GAPS):
            expected = case.found.iloc[TEST.index.get_indexer(table.index)]
            assert_same(case.model.predict(form(case.own(table))), expected, f"{len(table)} as {name}")


def opened(case, folder):
    if case.kind.is_stored:
        return uqhole.load(folder)
    with pytest.raises(uqhole.UserError, match=r"trained=model|trust"):
        uqhole.load(folder)
    return uqhole.load(folder, trained=case.trained)


@pytest.mark.parametrize("way", ["save", "pickle"])
def test_4_a_stored_model_gives_the_same_numbers_and_keeps_its_guard(case, folder, way):
    again = opened(case, folder) if way == "save" else pickle.loads(pickle.dumps(case.model))
    pd.testing.assert_frame_equal(again.predict(case.own(TEST)), case.found, check_exact=True)
    tolerance = 1 if np.asarray(case.answers.prediction).dtype.kind == "f" else None
    with pytest.raises(uqhole.UserError, match="are training rows"):
        again.limit_error(0.2, *case.labelled(TRAIN[::-1][:100]), tolerance=tolerance)
    again.limit_error(0.2, *case.labelled(TEST[:100]), tolerance=tolerance)


def assert_no_worse(losses, own):
    """Compare losses row by row. Three standard errors are noise, and so is a twentieth of the loss."""
    excess = (losses - own).mean(1)
    assert excess.mean() <= 3 * stats.sem(excess) + 0.05 * own.mean()


def log_losses(probabilities, y):
    if y.ndim > 1:
        chances = np.where(y, probabilities, 1 - probabilities)
    else:
        chances = probabilities[pd.get_dummies(y).to_numpy()][:, None]
    return -np.log(chances.clip(1e-7))


def interval_scores(lower, upper, y, coverage):
    """Give the width, plus a cost for each miss which makes the true interval the cheapest."""
    return upper - lower + 2 / (1 - coverage) * abs(y - y.clip(lower, upper))


@pytest.mark.parametrize(
    ("table", "coverage"), [pytest.param(VAL, COVERAGE, id="val"), pytest.param(TRAIN, 0.95, id="no val")]
)
def test_5_mending_does_no_harm(case, table, coverage):
    """The ``table`` calibrates both the mend and the model's own intervals. TRAIN stands for no ``val``."""
    found = case.found if table is VAL else case.mend().predict(case.own(TEST))
    own, y = case.answers, TEST[case.kind.target]
    if "lower" not in " ".join(found):
        if y.ndim > 1 or own.probabilities is not None:
            theirs = own.probabilities
        else:  # with no probabilities of its own, a model still knows how often it is right
            right = np.mean(case.ask(table).prediction == table[case.kind.target])
            theirs = np.where(pd.get_dummies(own.prediction), right, (1 - right) / (y.nunique() - 1))
        assert_no_worse(log_losses(block(found, "p"), y), log_losses(theirs, y))
        return

    y, centre = as_block(y), as_block(own.prediction)
    errors = abs(as_block(case.ask(table).prediction) - as_block(table[case.kind.target]))
    radius = np.quantile(errors, coverage, axis=0)
    if own.variance is not None:
        radius = stats.norm.ppf(0.5 + coverage / 2) * as_block(own.variance) ** 0.5
    lower, upper = block(found, "lower"), block(found, "upper")
    noise = np.sqrt(coverage * (1 - coverage) * (1 / len(TEST) + 1 / len(table)))
    assert ((lower <= y) & (y <= upper)).mean(0).min() >= coverage - 3 * noise
    assert_no_worse(
        interval_scores(lower, upper, y, coverage),
        interval_scores(centre - radius, centre + radius, y, coverage),
    )


def revealed(case, model, folder):
    """Name what a saved folder gives back of the training rows."""
    parts = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    parts += leaves(torch.load(next(folder.rglob("*.ckpt")), weights_only=True))
    texts = [own.encode() if isinstance(own, str) else own for own in parts if isinstance(own, str | bytes)]
    everything = b" ".join(texts).lower()
    found = {secret for secret in SECRETS if secret.encode() in everything}

    # A tree's threshold may be one of a row's values, but then its others are not there too.
    floats = [np.ravel(own) for own in parts if isinstance(own, float | np.ndarray)]
    numbers = np.concatenate([own for own in floats if own.dtype.kind == "f"], dtype=np.float32)
    values = np.r_[TRAIN[MEASURES], standardised(TRAIN)[:, 1:4]].astype(np.float32)
    if np.isin(values, numbers).all(1).any():
        found.add("values")

    features = torch.cat([chunk.x.features for chunk in model.adapter.read(case.own(TRAIN))[1]])
    posterior = model.method.posterior
    for each in posterior if isinstance(posterior, torch.nn.ModuleList) else [posterior]:
        rows = each.embedded(features).double()  # in the same units as the points
        nearest = torch.cdist(each["points"].double(), rows).sort().values
        if (nearest[:, 0] < 0.01 * nearest[:, 2]).any():  # a point in a crowd singles out none of it
            found.add("points")
    return found


def test_6_a_saved_file_reveals_no_record(case, folder):
    assert revealed(case, case.model, folder) == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("neighbours", {"values", "points"}), ("records", {"lighthouse"}), ("a tuple", {"points"})],
)
def test_the_search_finds_what_is_kept_on_request(name, expected):
    case = Case(KINDS[name])
    model = case.mend(keep_rows=True)
    assert expected <= revealed(case, model, model.save("stored"))
