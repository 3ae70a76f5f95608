"""scikit-learn models as bytes, by skops and without pickle. A boosted model inside keeps its own format."""

import base64
import io
import itertools
import json
import zipfile
from collections.abc import Callable
from typing import Any

from uqhole.core.imports import importing
from uqhole.errors import UserError, listed, require
from uqhole.storage.boosters import STORED_BOOSTER, with_boosters, without_boosters

PACKED = "skops:"


@importing()
def _skops() -> Any:
    import skops.io  # slow to import

    return skops.io


def dump_estimators(models: Any) -> bytes:
    """Store models as bytes, and load those again, so that no model is lost unnoticed."""
    try:
        content = _skops().dumps(without_boosters(models))
        _skops().loads(content, trusted=names_in(content))
    except Exception as error:  # of whatever type the object at fault raises
        raise UserError(
            f"model.estimator cannot be stored: {' '.join(str(error).split())[:300]}. Define any function or "
            "class in it at the top level of a module. uqhole.Classifier and Regressor need to store nothing."
        ) from error
    return content


def names_in(content: bytes) -> list[str]:
    """List the types and functions that loading would import, beside those that skops itself trusts."""
    try:
        return _skops().get_untrusted_types(data=content)
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise UserError(f"The stored estimator is cut off or corrupt ({error}). Copy it again.") from error


def load_estimators(content: bytes, may_import: Callable[[str], bool]) -> Any:
    found = names_in(content)
    foreign = [name for name in found if not may_import(name)]
    require(
        not foreign,
        f"The stored model holds {listed(foreign)}, which could run code. If you trust it, say so: "
        f"trust={foreign} in Python, or --trust on the command line.",
    )
    models = _skops().loads(content, trusted=found)
    return with_boosters(models) if STORED_BOOSTER in found else models


def _repeatable(content: bytes) -> bytes:
    """Give the same bytes for equal objects, which skops numbers by their addresses in memory."""
    numbers: dict[Any, int] = {}
    files: dict[str, str] = {}
    counter = itertools.count(1)

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node and "__id__" in node:
            # Whether two equal numbers or texts are one object differs from process to process.
            is_value = node["__loader__"] == "JsonNode"
            node["__id__"] = next(counter) if is_value else numbers.setdefault(node["__id__"], next(counter))
        if "__loader__" in node and isinstance(name := node.get("file"), str):
            node["file"] = files.setdefault(name, f"{len(files)}.{name.rpartition('.')[2]}")
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        schema = json.dumps(json.loads(old.read("schema.json"), object_hook=renumbered))
        for name, part in {
            "schema.json": schema.encode(),
            **{to: old.read(was) for was, to in files.items()},
        }.items():
            new.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return result.getvalue()


def pack(estimator: Any) -> str:
    """Write an estimator as a word for a config: its class, the names of any foreign code, and its bytes."""
    content = _repeatable(dump_estimators(estimator))
    foreign = [name for name in names_in(content) if not name.startswith(("sklearn.", "numpy.", "scipy."))]
    return f"{PACKED}{type(estimator).__name__}:{'+'.join(foreign)}:{base64.b64encode(content).decode()}"


def is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PACKED)


def packed_bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition(":")[2])
    except ValueError as error:
        raise UserError("model.estimator is cut off. Copy the config again.") from error


def foreign_names(text: str) -> list[str]:
    """List the names in a packed word. What a checkpoint may import is decided by ``names_in`` its bytes."""
    return [name for name in text.split(":")[2].split("+") if name] if text.count(":") == 3 else []
