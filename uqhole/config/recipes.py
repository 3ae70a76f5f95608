"""Finds and copies the configs that ship with uqhole."""

import shutil
from pathlib import Path

from uqhole.errors import require
from uqhole.storage.files import replacing


def recipes_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def copy_recipes(target: Path) -> int:
    """Copy the configs, and count them. Nothing is copied if that would replace an edited one."""
    source = recipes_folder()
    copies = {target / path.relative_to(source): path for path in sorted(source.rglob("*.yaml"))}
    edited = [
        str(copy) for copy, path in copies.items() if copy.exists() and copy.read_bytes() != path.read_bytes()
    ]
    require(
        not edited, f"These would be overwritten: {', '.join(edited)}. Move them, or choose another folder."
    )
    for copy, path in copies.items():
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
    return len(copies)
