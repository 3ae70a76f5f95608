from pathlib import Path

import pytest

from uqhole import UserNotice
from uqhole.data.tables.style import Style
from uqhole.data.tables.table import Table


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_rs_row_names_are_left_out(delimiter):
    rows = [
        ['"when"', '"heat"', '"full"'],
        *([f'"{n}"', f'"2015-02-0{n}"', f"2{n}.5", "1"] for n in range(1, 6)),
    ]
    Path("t.txt").write_text("\n".join(map(delimiter.join, rows)))
    with pytest.warns(UserNotice, match="taken for a row index"):
        table = Table(Path("t.txt"), Style())
    assert list(table.columns) == ["when", "heat", "full"]
    assert table.numbers("heat").tolist() == [21.5, 22.5, 23.5, 24.5, 25.5]


@pytest.mark.parametrize(
    ("word", "saved_as", "style"),
    [
        ("東京", "iso2022_jp", Style(encoding="iso2022_jp")),
        ("東京", "iso2022_jp", Style(encoding="iso2022_jp", later=True)),
        ("Ã©", "latin-1", Style(encoding="latin-1")),
        ("東京", "utf-16-le", Style(encoding="utf-16-le")),
        ("Москва", "utf-8", Style(encoding="cp1251", later=True)),
    ],
)
def test_a_named_encoding_is_used_as_named_and_a_later_file_may_be_unicode(word, saved_as, style):
    Path("t.csv").write_bytes(f"city,x\n{word},1\n".encode(saved_as))
    assert Table(Path("t.csv"), style).words("city", exact=True).tolist() == [word]
