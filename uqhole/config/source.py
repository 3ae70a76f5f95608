"""Hashes the code that decides what a user's class does."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

from uqhole.config.interactive import outline
from uqhole.config.plugins import import_class
from uqhole.config.trust import is_installed

_KEYED_ELSEWHERE = ("uqhole", "torch", *sys.stdlib_module_names)


def _file_of(module: str) -> str | None:
    """Find a module's file without importing it or its packages."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    spec, parts = None, module.split(".")
    with suppress(ImportError, ValueError):
        spec = find_spec(parts[0])
    for part in parts[1:]:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec.origin if spec else None


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Yield every module that the code may import, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


@cache
def _versions() -> dict[str, list[str]]:
    return dict(packages_distributions())


def _gather(module: str, found: dict[str, bytes]) -> None:
    """Add a module and its imports to ``found``: the user's by content, and libraries by version."""
    top, parent = module.partition(".")[0], module.rpartition(".")[0]
    if module in found or top in _KEYED_ELSEWHERE:
        return
    file, found[module] = _file_of(module), b""
    if parent:
        _gather(parent, found)
    if file and is_installed(file):
        found[module] = b"" if parent else repr(sorted(map(version, _versions().get(top, ())))).encode()
    elif file and Path(file).is_file():
        found[module] = Path(file).read_bytes()
        with suppress(SyntaxError, ValueError):  # compiled code
            for imported in _imports(found[module], module if Path(file).stem == "__init__" else parent):
                _gather(imported, found)


def source_digest(path: str) -> str:
    """Hash the files or the typed-in code that define a class and its bases, and all they import."""
    defined = import_class(path)
    digest = hashlib.sha256()
    found: dict[str, bytes] = {}
    for part in inspect.getmro(defined) if inspect.isclass(defined) else [defined]:
        modules, file = {part.__module__}, getattr(inspect.getmodule(part), "__file__", None)
        if file and Path(file).is_file():
            digest.update(Path(file).read_bytes())
        elif part.__module__ == "__main__":
            digest.update(repr(outline(part, modules)).encode())
        for module in sorted(modules):
            _gather(module, found)
    digest.update(b"".join(sorted(found.values())))
    return digest.hexdigest()
