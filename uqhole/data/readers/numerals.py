"""Numbers written with a decimal point or a decimal comma, with or without marks between thousands."""

import re
from typing import Literal

import numpy as np
import pandas as pd

Mark = Literal[".", ","]
_SPACES = "' \u00a0\u202f\u2019"
_INFINITY = r"[-+]?inf(?:inity)?"


def _pattern(mark: Mark) -> str:
    point, thousands = re.escape(mark), f"[{'.,'.replace(mark, '')}{_SPACES}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:{_INFINITY})"


def is_number(cells: pd.Series, mark: Mark) -> np.ndarray:
    return cells.str.fullmatch(f"(?:{_pattern(mark)})").fillna(False).to_numpy(bool)


def looks_numeric(cells: pd.Series) -> np.ndarray:
    """Numbers, also in a spreadsheet's dress, such as 5%, $5 or (5), which are not categories either."""
    bare = cells.str.strip("%$€£¥()- ")
    return is_number(bare, ".") | is_number(bare, ",")


def to_numbers(cells: pd.Series, mark: Mark) -> np.ndarray:
    """Cells that are numbers under this mark, or missing, as float64."""
    digits = cells.str.replace(f"[{'.,'.replace(mark, '')}{_SPACES}]", "", regex=True)
    plain = digits.str.replace(",", ".").str.replace("−", "-").str.removeprefix("+")
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
