"""The kinds of model that users bring. To test one more, add it to ``KINDS``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import torch
import transformers
import xgboost
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC
from torch import nn
from torch.nn import functional

from tests.laws.mended import rows
from tests.laws.mended.rows import CODED, GRADES, INPUTS, NUMBERS, TOKENS, Holding, in_pandas, in_polars


@dataclass(frozen=True)
class Answers:
    """What a model itself says of some rows. ``probabilities`` has a column for each class or each label."""

    prediction: Any
    probabilities: Any = None
    variance: Any = None


@dataclass(frozen=True)
class Kind:
    """``train(x, y)`` gives a model, and ``ask(model, x)`` its ``Answers``, with no help from uqhole."""

    holding: Holding
    target: str | list[str]
    train: Callable
    ask: Callable
    is_stored: bool = True
    takes: type | None = None
    """The type that the library puts rows in, if it takes no others."""


def from_probabilities(probabilities, classes=None):
    probabilities = np.asarray(probabilities, float)
    if probabilities.ndim == 1:
        probabilities = np.c_[1 - probabilities, probabilities]
    best = probabilities.argmax(1)
    return Answers(best if classes is None else np.take(classes, best), probabilities)


def ask_estimator(model, x):
    probabilities = model.predict_proba(x) if hasattr(model, "predict_proba") else None
    if isinstance(probabilities, list):
        probabilities = np.column_stack([label[:, 1] for label in probabilities])
    return Answers(model.predict(x), probabilities)


def estimator(holding, target, *steps, is_stored=True):
    model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    return Kind(holding, target, lambda x, y: clone(model).fit(x, y), ask_estimator, is_stored)


def columns(*others, numbers=NUMBERS):
    return make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), numbers), *others)


def years(dates):
    return (dates - pd.Timestamp("2021-01-01")) / pd.Timedelta(days=365)


CODED_FRAME = in_pandas(CODED)
CITY = OneHotEncoder(), ["city"]
SCIKIT_LEARN = {
    "named columns": estimator(in_pandas(INPUTS), "grade", columns(CITY), LogisticRegression()),
    "columns by type": estimator(
        in_pandas([*CODED, "member", "joined"]),
        "risk",
        columns(
            (OneHotEncoder(), make_column_selector(dtype_include=["category", "bool"])),
            numbers=make_column_selector(dtype_include="number"),
        ),
        Ridge(),
    ),
    "polars": estimator(in_polars([*CODED, "job", "joined"]), "ill", columns(CITY), LogisticRegression()),
    "rare category, and ties": estimator(
        in_pandas([*NUMBERS, "job"]),
        "grade",
        columns((OrdinalEncoder(encoded_missing_value=-1), ["job"])),
        RandomForestClassifier(4, max_depth=5, random_state=0),
        is_stored=False,
    ),
    "dates": estimator(
        in_pandas([*NUMBERS, "joined"]),
        "risk",
        columns((FunctionTransformer(years), ["joined"])),
        Ridge(),
        is_stored=False,
    ),
    "a text column": estimator(
        in_pandas([*NUMBERS, "note"]),
        "ill",
        columns((TfidfVectorizer(), "note")),
        LogisticRegression(),
        is_stored=False,
    ),
    "texts": estimator(rows.TEXTS, "grade", TfidfVectorizer(min_df=3), LogisticRegression()),
    "records": estimator(rows.RECORDS, "risk", DictVectorizer(sparse=False), Ridge(), is_stored=False),
    "target transform": estimator(
        CODED_FRAME,
        "cost",
        TransformedTargetRegressor(make_pipeline(columns(CITY), Ridge()), func=np.log, inverse_func=np.exp),
    ),
    "tuned threshold": estimator(
        rows.ARRAY, "ill", TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", thresholds=6, cv=2)
    ),
    "search": estimator(rows.ARRAY, "grade", GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)),
    "several quantities": estimator(CODED_FRAME, ["risk", "stay"], columns(CITY), Ridge()),
    "several labels": estimator(rows.ARRAY, ["ill", "late"], MultiOutputClassifier(LogisticRegression())),
    "margins": estimator(rows.SPARSE, "grade", LinearSVC(random_state=0)),
    "steps that write": estimator(
        rows.ARRAY_WITH_GAPS, "risk", SimpleImputer(copy=False), StandardScaler(copy=False), Ridge()
    ),
    "neighbours": estimator(rows.ARRAY, "risk", KNeighborsRegressor(), is_stored=False),
    "histogram boosting": estimator(CODED_FRAME, "ill", HistGradientBoostingClassifier(max_iter=6)),
}

EXTREME = {"max_depth": 2, "n_jobs": 1}
LIGHT = {"num_leaves": 4, "learning_rate": 0.3, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 10, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def matrix(x, y=None):
    return xgboost.DMatrix(x, y, enable_categorical=True)


BOOSTERS = {
    "XGBClassifier": estimator(
        CODED_FRAME, "level", xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, **EXTREME)
    ),
    "XGBRegressor": estimator(rows.SPARSE, "risk", xgboost.XGBRegressor(n_estimators=8, **EXTREME)),
    "XGBoost's Booster": Kind(
        CODED_FRAME,
        "ill",
        lambda x, y: xgboost.train(EXTREME | {"objective": "binary:logistic"}, matrix(x, y), 8),
        lambda model, x: from_probabilities(model.predict(matrix(x))),
        takes=xgboost.DMatrix,
    ),
    "LightGBM's Booster of classes": Kind(
        rows.ARRAY_WITH_GAPS,
        "level",
        lambda x, y: lightgbm.train(
            LIGHT | {"objective": "multiclass", "num_class": 3}, lightgbm.Dataset(x, y), 5
        ),
        lambda model, x: from_probabilities(model.predict(x)),
    ),
    "LGBMClassifier": estimator(CODED_FRAME, "grade", lightgbm.LGBMClassifier(n_estimators=8, **LIGHT)),
    "LightGBM's Booster": Kind(
        CODED_FRAME,
        "risk",
        lambda x, y: lightgbm.train(LIGHT, lightgbm.Dataset(x, y), 8),
        lambda model, x: Answers(model.predict(x)),
    ),
    "CatBoostClassifier": Kind(
        in_pandas([*CODED, "member"]),
        "grade",
        lambda x, y: catboost.CatBoostClassifier(cat_features=["city"], **CAT).fit(x, y),
        ask_estimator,
    ),
    "catboost.train": Kind(
        rows.ARRAY_WITH_GAPS,
        "risk",
        lambda x, y: catboost.train(catboost.Pool(x, y), CAT | {"loss_function": "RMSE"}),
        ask_estimator,
    ),
    "CatBoost with a variance": Kind(
        rows.ARRAY_WITH_GAPS,
        "risk",
        lambda x, y: catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT).fit(x, y),
        lambda model, x: Answers(model.predict(x)[:, 0], variance=model.predict(x)[:, 1]),
    ),
}


def call(module, x):
    return module(**x) if isinstance(x, dict) else module(x)


def network(holding, target, make, loss, answers, steps=40):
    """``loss(result, y)`` and ``answers(result)`` read what the module returns."""

    def train(x, y):
        module, y = make(), torch.tensor(y.to_numpy())
        optimiser = torch.optim.Adam(module.parameters(), 0.02)
        for _ in range(steps):
            optimiser.zero_grad()
            loss(call(module, x), y.float() if y.is_floating_point() else y).backward()
            optimiser.step()
        return module  # still in training mode, as users often leave it

    @torch.no_grad()
    def ask(module, x):
        result = call(module.eval(), x)
        module.train()
        return answers(result)

    return Kind(holding, target, train, ask, is_stored=False)


def classifier(holding, make, logits=lambda result: result, classes=None, steps=40):
    return network(
        holding,
        "level",
        make,
        lambda result, y: functional.cross_entropy(logits(result), y),
        lambda result: from_probabilities(logits(result).softmax(1), classes),
        steps,
    )


ARRANGEMENTS = {
    "tensor": lambda hidden, outputs: outputs,
    "tuple": lambda hidden, outputs: (hidden, outputs),
    "dictionary": lambda hidden, outputs: {"embedding": hidden, "scores": outputs},
    "probability": lambda hidden, outputs: outputs[:, 0].sigmoid(),
    "mean and variance": lambda hidden, outputs: (outputs[:, 0], outputs[:, 1].exp()),
}


class Perceptron(nn.Module):
    """Returns its hidden units and its outputs in one of the ``ARRANGEMENTS``."""

    def __init__(self, width, arrangement):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(7, 12), nn.Tanh(), nn.Dropout(0.1))
        self.head, self.arrangement = nn.Linear(12, width), arrangement

    def forward(self, numbers, city=None):
        hidden = self.body(numbers if city is None else torch.cat([numbers, city], 1))
        return ARRANGEMENTS[self.arrangement](hidden, self.head(hidden))


def convolutions():
    body = nn.ReLU(inplace=True), nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(100, 8), nn.Tanh(), nn.Linear(8, 3))


def transformer(family, **options):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": len(TOKENS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **sizes, **tokens, **options)
    return transformers.AutoModelForSequenceClassification.from_config(config)


def logits_of(result):
    return result.logits


NETWORKS = {
    "a tensor": classifier(rows.PICTURES, convolutions, steps=15),
    "a tuple": classifier(rows.TENSOR, lambda: Perceptron(3, "tuple"), lambda both: both[1]),
    "a dictionary": classifier(
        rows.NAMED_TENSORS,
        lambda: Perceptron(3, "dictionary"),
        lambda result: result["scores"],
    ),
    "one probability": network(
        rows.TENSOR,
        "ill",
        lambda: Perceptron(1, "probability"),
        lambda result, y: functional.binary_cross_entropy(result, y.float()),
        from_probabilities,
    ),
    "two quantities": network(
        rows.TENSOR, ["risk", "stay"], lambda: Perceptron(2, "tensor"), functional.mse_loss, Answers
    ),
    "a mean with a variance": network(
        rows.TENSOR,
        "risk",
        lambda: Perceptron(2, "mean and variance"),
        lambda result, y: functional.gaussian_nll_loss(result[0], y, result[1]),
        lambda result: Answers(result[0], variance=result[1]),
    ),
    "an encoder": classifier(
        rows.TOKENISED, lambda: transformer("bert", id2label=dict(enumerate(GRADES))), logits_of, GRADES, 20
    ),
    "a decoder": classifier(rows.TOKENISED, lambda: transformer("llama", num_labels=3), logits_of, steps=12),
}

KINDS = SCIKIT_LEARN | BOOSTERS | NETWORKS
