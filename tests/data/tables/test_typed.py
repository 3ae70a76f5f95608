import pandas as pd
import pytest
from openpyxl import load_workbook

from tests.helpers import LINEAR, plane, served
from uqhole import DataModule, UserError, UserNotice


def test_an_error_in_a_workbook_is_named_as_in_a_csv():
    plane(30).to_excel("t.xlsx", index=False)
    book = load_workbook("t.xlsx")
    book.active["B5"] = "#DIV/0!"
    assert book.active["B5"].data_type == "e"
    book.save("t.xlsx")
    with pytest.raises(UserError, match="line 5, column 'b': '#DIV/0!' is not a number"):
        DataModule("t.xlsx").description  # noqa: B018


def test_the_sheet_with_the_columns_is_found_to_train_and_to_predict():
    for name, frame in {"t.xlsx": plane(100), "new.xlsx": pd.DataFrame({"a": [1], "b": 0, "c": 0})}.items():
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"Exported": ["See the next tab"]}).to_excel(book, sheet_name="Notes", index=False)
            frame.to_excel(book, sheet_name="Data", index=False)
    with pytest.warns(UserNotice, match="the sheet 'Data' is read, and not 'Notes'"):
        assert served("t.xlsx", LINEAR).predict("new.xlsx")["prediction"].tolist() == pytest.approx(
            [2], abs=0.2
        )
