from pathlib import Path

import pytest

from uqhole import UserError
from uqhole.config.yaml_text import read_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(encoding, newline):
    Path("c.yaml").write_text("rates: [1e-3, 2E2]\nname: café\nday: 2024-01-31\n", encoding, newline=newline)
    assert read_yaml(Path("c.yaml")) == {"rates": [0.001, 200], "name": "café", "day": "2024-01-31"}


def test_a_merge_key_may_repeat_an_option():
    Path("c.yaml").write_text("a: &a {x: 1, y: 2}\nb: &b {<<: *a, x: 3}\nc: {<<: *b}")
    assert read_yaml(Path("c.yaml"))["c"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3.*'a' is given twice"),
        ("a: 1\nb: [2", "line 2, is not valid YAML"),
        ("# nothing", "is empty"),
        ("- a", "must map option names"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "nested more than 50"),
        ("a: " + "[" * 3000 + "]" * 3000, "nested more than 50"),
        (
            "k0: &k0 [1]\n" + "\n".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]" for n in range(9)),
            "1,000,000 values",
        ),
    ],
    ids=lambda text: text[:12],
)
def test_bad_files_are_named(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(UserError, match=rf"c\.yaml.*{message}"):
        read_yaml(Path("c.yaml"))
