import numpy as np
import pandas as pd
import pytest

from uqhole import DataModule

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


@pytest.mark.parametrize(
    ("spellings", "option", "count"),
    [
        (["AA", "Aa", "aa"], None, 3),
        (["AaBb", "AABB", "aabb"], None, 3),
        (["AAA", "Aaa", "Baa"], None, 3),
        (["Skye", "SKYE", "Mull"], None, 2),
        (["no", "No", "yes", "YES"], None, 2),
        (["AA", "Aa", "B"], False, 2),
        (["Skye", "SKYE", "Mull"], True, 3),
    ],
)
def test_letter_case_tells_short_codes_apart_and_not_words(spellings, option, count):
    cells = np.resize(spellings, 60)
    description = DataModule(
        pd.DataFrame({"kind": cells, "target": cells}), case_sensitive=option
    ).description
    assert description.shape[0] == description.outputs == count
