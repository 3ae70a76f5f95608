"""Records which of a result folder's files uqhole wrote, so that it removes or replaces no others."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from uqhole.errors import require

LEDGER = ".uqhole-files"
EVENTS = ".uqhole"
"""The ending of our TensorBoard files, whose names TensorBoard chooses."""

Kind = Literal["run", "audit", "calibration", "sweep", "study", "check", "model", "selection"]
_SHARED = ("report.html", "figures/*")
_EVENTS = ("tensorboard/hparams.yaml", "tensorboard/events.out.tfevents.*")
_RUN = ("metrics.json", "scores.csv", "samples.npz", "checkpoints/last.ckpt", "config.yaml")
_SWEEP = ("diagnosis.json", "results.csv", "spread.csv", "comparison.csv", "comparison.tex", "config.yaml")
_TABLES = tuple(f"{name}.{ending}" for name in ("table", "tests") for ending in ("csv", "md", "tex"))
# The file that marks the results as finished comes first.
FILES: dict[Kind, tuple[str, ...]] = {
    "sweep": (*_SWEEP, *_TABLES, "tuning.csv", *_SHARED, *_EVENTS),
    "check": ("answer.json", *_SWEEP, *_SHARED, *_EVENTS),
    "study": ("findings.json", "results.csv", "config.yaml", *_SHARED),
    "calibration": ("metrics.json", "curve.csv", "simulation.json", *_SHARED),
    "run": (*_RUN, "examples.png", "maps/*", *_SHARED, *_EVENTS),
    "model": ("checkpoints/last.ckpt",),
    "selection": ("selected.csv", "backtest.csv", *_SHARED),
    "audit": ("metrics.json", "scores.csv", *_SHARED),
}
_BEGINNINGS = {
    "comparison.csv": b"variant,baseline,",
    "comparison.tex": b"% Needs booktabs",
    **dict.fromkeys(("table.csv", "tests.csv"), b"method,"),
    **dict.fromkeys(("table.md", "tests.md"), b"| Method | "),
    **dict.fromkeys(("table.tex", "tests.tex"), b"% Needs booktabs."),
    "tuning.csv": b"variant,option,",
    "report.html": b"<!doctype html>",
    "scores.csv": b"set,index,",
    "config.yaml": b"# Written by uqhole",
}
_CALLED = {"audit": "an audit", "study": "a BO study"}
_open: ContextVar["Ledger | None"] = ContextVar("ledger", default=None)


def _starts(path: Path, *beginnings: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(100).replace(b"\r", b"").startswith(beginnings)
    return False


def _kind_without_ledger(folder: Path) -> Kind | None:
    """Tell what a folder holds that has lost its ledger, as a copy may, by our files' first bytes."""
    config, sweep, study, simulation, metrics = (
        _starts(folder / name, b"# Written by uqhole", b'{\n  "format": ')
        for name in ("config.yaml", "diagnosis.json", "findings.json", "simulation.json", "metrics.json")
    )
    kinds: dict[Kind, bool] = {
        "sweep": sweep or (config and (folder / "cells").is_dir()),
        "study": study or (config and (folder / "runs").is_dir()),
        "run": config,
        "calibration": simulation or (metrics and (folder / "curve.csv").exists()),
        "audit": metrics,
    }
    return next((kind for kind, fits in kinds.items() if fits), None)


def _may_be_ours(path: Path) -> bool:
    beginning = _BEGINNINGS.get(path.name, b"")
    return not path.name.startswith("events.") and _starts(path, beginning)


class Ledger:
    """Lists a folder's files that are ours. Its file has the results' kind, and then a name a line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kind: Kind | None
        if (folder / LEDGER).is_file():
            kind, *self.names = (folder / LEDGER).read_text("utf-8", "replace").splitlines() or [""]
            self.kind = next((known for known in FILES if known == kind), None)
        else:
            self.kind = _kind_without_ledger(folder)
            patterns = FILES[self.kind] if self.kind else ()
            found = (path for pattern in patterns for path in folder.glob(pattern))
            self.names = [path.relative_to(folder).as_posix() for path in found if _may_be_ours(path)]

    def recorded(self, *patterns: str) -> list[Path]:
        """List the files that are there and ours, in the order of the patterns."""
        found = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        names = set(self.names)
        return [p for p in found if p.relative_to(self.folder).as_posix() in names or p.suffix == EVENTS]

    def remove(self, *patterns: str) -> None:
        for path in self.recorded(*patterns):
            path.unlink()
        self.names = [name for name in self.names if (self.folder / name).exists()]
        self._write()

    def begin(self, kind: Kind) -> None:
        """Start results of this kind, and refuse now whatever would stop their being written."""
        require(
            self.kind in (None, kind)
            or not self.recorded(*(name for name in FILES[self.kind or kind] if "/" not in name)),
            f"{self.folder} holds {_CALLED.get(str(self.kind), f'a {self.kind}')}. Choose another --out.",
        )
        for name in FILES[kind]:
            if name not in (*_EVENTS, "figures/*", "examples.png"):
                self._refuse_others(name)
        self.kind = kind

    def record(self, *paths: Path) -> None:
        """Note result files as ours, before they are written."""
        names = {
            path.relative_to(self.folder).as_posix() for path in paths if path.is_relative_to(self.folder)
        }
        patterns = FILES[self.kind] if self.kind else ()
        new = [
            name for name in sorted(names - {*self.names}) if any(fnmatch(name, known) for known in patterns)
        ]
        for name in new:
            self._refuse_others(name)
        if new:
            self.names += new
            self._write()

    def _refuse_others(self, name: str) -> None:
        require(
            not (self.folder / name).exists() or name in self.names,
            f"{self.folder} holds {name}, which uqhole did not write there, and it would be overwritten. "
            "Move it, or choose another --out.",
        )

    def _write(self) -> None:
        scratch = self.folder / f"{LEDGER}.new"
        scratch.write_text("\n".join([self.kind or "", *self.names, ""]), encoding="utf-8")
        scratch.replace(self.folder / LEDGER)


@contextmanager
def kept(folder: Path) -> Iterator[Ledger]:
    """Record in the folder's ledger the results that the block writes."""
    token = _open.set(ledger := Ledger(folder))
    try:
        yield ledger
    finally:
        _open.reset(token)


def current() -> Ledger | None:
    return _open.get()
