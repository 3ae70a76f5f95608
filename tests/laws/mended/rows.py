"""One seeded table of people, and every form in which a user may hold its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import torch
from scipy import sparse
from torch.utils.data import DataLoader, TensorDataset

MEASURES = ["height", "income", "savings"]
NUMBERS = ["age", *MEASURES]
CODED = [*NUMBERS, "city"]
INPUTS = [*CODED, "job", "member", "joined", "note"]
CITIES = ["Rome", "Oslo", "Bern"]  # not in alphabetical order, which a library might assume
GRADES = ["high", "low", "mid"]
WORDS = ["awful", "late", "poor", "slow", "plain", "usual", "fair", "kind", "quick", "good", "fine", "superb"]
TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", *WORDS]
SECRETS = ["lighthouse", "quillfeather", "4111111111111111"]


def people(count, seed):
    """Numbers, categories, dates and texts, with gaps, and a target of every kind."""
    random = np.random.default_rng(seed)
    z, noise = random.normal(size=(2, 3, count))
    city, member = random.choice(CITIES, count), random.random(count) < 0.4
    risk = z[0] + 0.7 * z[2] + (city == "Rome") + (0.3 + 0.4 * (z[0] > 0)) * noise[0]
    moods = (random.normal(6 + 1.5 * own, 2.5, random.integers(4, 9)) for own in risk)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 90, count),
            "height": 170 + 9 * z[0],
            "income": np.where(np.arange(count) % 9 == 1, np.nan, 5e4 + 1e4 * z[1]),
            "savings": 2e4 + 3e3 * z[2],
            "city": pd.Categorical(city, CITIES),
            "job": random.choice(np.array(["nurse", "clerk", None]), count, p=[0.45, 0.4, 0.15]),
            "member": member,
            "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(900, size=count), "D"),
            "note": [" ".join(np.take(WORDS, mood.astype(int), mode="clip")) for mood in moods],
            "risk": risk,
            "cost": np.exp(5 + risk / 3),
            "stay": z[2] + 0.5 * noise[1],
            "ill": (risk > 0.5).astype(int),
            "late": (z[2] + 0.5 * noise[2] > 0).astype(int),
            "grade": np.select([risk > 1, risk < -0.3], GRADES[:2], GRADES[2]),
        },
        index=1000 + random.permutation(count),
    )
    return table.assign(level=table["grade"].map(GRADES.index))


TRAIN, VAL, TEST = people(150, 0), people(120, 1), people(200, 2)
TRAIN.loc[TRAIN.index[5:7], "job"] = "lighthouse keeper"
TRAIN.loc[TRAIN.index[3], "note"] = "fair Ada Quillfeather paid with 4111111111111111"


@dataclass(frozen=True)
class Holding:
    """How a user holds rows. ``own`` makes them from the table, and each of the ``forms`` converts those."""

    own: Callable
    forms: dict[str, Callable] = field(default_factory=dict)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def csv(frame):
    frame.to_csv("rows.csv", index=False)
    return "rows.csv"


def parquet(frame):
    frame.to_parquet("rows.parquet", index=False)
    return Path("rows.parquet")


FRAME_FORMS = {
    "other columns' order": lambda frame: frame.iloc[:, ::-1],
    "polars": polars.from_pandas,
    "records": records,
    "csv": csv,
    "parquet": parquet,
}


def in_pandas(columns):
    return Holding(lambda table: table[columns].copy(), FRAME_FORMS | {"array": pd.DataFrame.to_numpy})


def in_polars(columns):
    forms = {name: lambda own, form=form: form(own.to_pandas()) for name, form in FRAME_FORMS.items()}
    forms |= {"polars": polars.DataFrame.lazy, "arrow": pyarrow.table}
    return Holding(lambda table: polars.from_pandas(table[columns]), forms)


def standardised(table):
    """The numbers and the cities, as a user would prepare them for a model that takes no gaps."""
    numbers = ((table[NUMBERS] - [50, 170, 5e4, 2e4]) / [20, 9, 1e4, 3e3]).fillna(0)
    return np.c_[numbers, pd.get_dummies(table["city"])]


def without_gaps(table):
    return [row.dropna().to_dict() for _, row in table[[*MEASURES, "city", "job"]].iterrows()]


def tokens(table):
    """The notes as a tokenizer gives them, padded to the longest."""
    notes = ([TOKENS.index(word) if word in TOKENS else 3 for word in note.split()] for note in table["note"])
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor([1, *note, 2]) for note in notes], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def each(convert):
    return lambda own: {name: convert(part) for name, part in own.items()}


def tensor(table):
    return torch.tensor(standardised(table), dtype=torch.float32)


def pictures(table):
    return tensor(table)[:, None, :, None] * torch.linspace(0.5, 1, 7)


ARRAY_FORMS = {"lists": np.ndarray.tolist, "by columns": np.asfortranarray, "frame": pd.DataFrame}
TENSOR_FORMS = {
    "array": lambda own: own.double().numpy(),
    "list": list,
    "dataset": TensorDataset,
    "loader": lambda own: DataLoader(own, 5),
}
TEXT_FORMS = {"series": pd.Series, "array": np.array}

ARRAY = Holding(standardised, ARRAY_FORMS | {"sparse": sparse.csr_array})
ARRAY_WITH_GAPS = Holding(lambda table: table[NUMBERS].to_numpy(copy=True), ARRAY_FORMS)
SPARSE = Holding(
    lambda table: sparse.csr_matrix(standardised(table)),
    {"by columns": sparse.csc_array, "by entries": sparse.coo_matrix, "dense": sparse.csr_matrix.toarray},
)
RECORDS = Holding(without_gaps, {"pandas": pd.DataFrame, "polars": polars.DataFrame})
TEXTS = Holding(lambda table: table["note"].tolist(), TEXT_FORMS)
TENSOR = Holding(tensor, TENSOR_FORMS | {"sparse": lambda own: sparse.csr_array(own.numpy())})
PICTURES = Holding(pictures, TENSOR_FORMS)
NAMED_TENSORS = Holding(
    lambda table: dict(zip(("numbers", "city"), tensor(table).split(4, 1), strict=True)),
    {"arrays": each(torch.Tensor.numpy), "other order": lambda own: dict(reversed(own.items()))},
)
TOKENISED = Holding(
    tokens,
    {
        "lists": each(torch.Tensor.tolist),
        "more padding": each(lambda part: torch.nn.functional.pad(part, (0, 5))),
        "batches": lambda own: [own],
    },
)
