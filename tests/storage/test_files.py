from pathlib import Path

import pandas as pd
import pytest

from uqhole.storage.files import read_csv, read_json, replacing, write_csv, write_json


def test_a_failed_write_leaves_the_old_file_and_no_other():
    write_json(Path("a.json"), {"x": float("nan")})
    with pytest.raises(KeyboardInterrupt), replacing(Path("a.json")) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert read_json(Path("a.json")) == {"format": 2, "x": None}
    assert list(Path().iterdir()) == [Path("a.json")]


def test_names_are_never_formulas_and_come_back_as_they_were():
    names = ["=1+1", "@sum", "-x", "+y", "'quoted", "NA", "007", "plain"]
    write_csv(Path("t.csv"), pd.DataFrame({"name": names, "number": -1.5}))
    assert not any(line[0] in "=@+-" for line in Path("t.csv").read_text().splitlines())
    assert read_csv(Path("t.csv"), ["name"]).to_dict("list") == {"name": names, "number": [-1.5] * 8}
