import numpy as np
import pandas as pd

from uqhole.data.tables import numerals
from uqhole.data.tables.sheets import MISSING


def test_long_columns_read_side_by_side_give_what_python_reads():
    values = np.random.default_rng(0).standard_normal((5, numerals.THREADED_ROWS))
    columns = [pd.Series(list(map(str, column)), dtype="string[pyarrow]") for column in values]
    columns[1][9_000], columns[3][9_000], values[1, 9_000] = "NA", "1,5", np.nan
    found = numerals.read_each([*columns, pd.Series(values[0])], MISSING)
    assert [plain is None for plain in found] == [False, False, False, True, False, True]
    for place in (0, 1, 2, 4):
        np.testing.assert_array_equal(found[place].values, values[place])
