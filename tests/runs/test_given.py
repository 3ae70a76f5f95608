"""Data in memory is copied into the result folder, but not the columns that no run uses."""

from pathlib import Path

import pandas as pd
import pytest

import uqhole
from tests.helpers import BRISK, LINEAR, fitted, plane

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def people(seed=0):
    return plane(100, seed=seed).assign(
        Name=[f"Private {n}" for n in range(100)], faith=["Private A", "Private B"] * 50
    )


def leaks():
    files = [path for path in Path().rglob("*") if path.is_file()]
    texts = [
        pd.read_parquet(p).to_csv().encode() if p.suffix == ".parquet" else p.read_bytes() for p in files
    ]
    assert any(path.suffix == ".parquet" for path in files)
    return [path for path, text in zip(files, texts, strict=True) if b"Private" in text]


def test_ignored_columns_and_identifiers_are_never_written_and_the_config_repeats():
    run = fitted(people(), LINEAR, {"data.ignore": ["FAITH"], "data.test": people(1), "data.ood": people(2)})
    assert ["'Name' is left out" in notice for notice in run.metrics["notices"]] == [True]
    assert uqhole.fit(run.folder / "config.yaml").metrics["test/nll"] == run.metrics["test/nll"]
    assert len(uqhole.predict(run.checkpoint, people(3), BRISK).scores) == 100
    assert not leaks()
    with pytest.raises(uqhole.UserError, match="no column 'fiath'"):
        fitted(people(), LINEAR, {"data.ignore": ["fiath"]})


def test_a_sweep_keeps_a_column_that_one_variant_uses():
    base = BRISK | LINEAR | {"data.dataset": people(), "data.ignore": ["faith", "a"]}
    results = uqhole.sweep(
        {"base": base, "variants": {"without": {}, "with": {"data.ignore": ["faith"]}}}, workers=1
    ).results
    assert results["test/r2"][0] < 0.5 < 0.9 < results["test/r2"][1]
    assert not leaks()
