"""Does one run of a study, in which a surrogate searches a problem's pool and is scored at each step."""

import time
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch

from uqhole.config.source import source_digest
from uqhole.core.seeds import derive_seed
from uqhole.errors import UserNotice, require
from uqhole.metrics.calibration import curve_error, expected_error
from uqhole.runs.jobs.keys import code_digest, key_of
from uqhole.studies.bo.acquisition import Acquisition
from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.problems.base import Points, Problem
from uqhole.studies.bo.search import Search
from uqhole.studies.bo.spec import Protocol
from uqhole.studies.bo.surrogates.choice import SurrogateChoice
from uqhole.studies.bo.surrogates.random_search import RandomSearch

_OWN_CODE = ("acquisition.py", "predictive.py", "run.py", "search.py", "problems")
_DECIDES_NUMBERS = (
    *("backbones", "core", "likelihoods", "methods", "metrics/calibration.py", "model", "posteriors"),
    *(f"studies/bo/{name}" for name in (*_OWN_CODE, "surrogates/method.py")),
)
Trace = dict[str, Any]


@dataclass(frozen=True)
class OptimisationRun:
    problem: Problem
    surrogate: SurrogateChoice
    acquisition: Acquisition
    recalibrate: bool
    scale: float
    seed: int
    protocol: Protocol

    @property
    def columns(self) -> dict[str, Any]:
        """The first columns of its row in ``results.csv``."""
        return {
            "problem": self.problem.name,
            "dim": self.problem.dim,
            "family": self.problem.family,
            "surrogate": self.surrogate.name,
            "acquisition": self.acquisition.label,
            "recalibrate": self.recalibrate,
            "scale": self.scale,
            "seed": self.seed,
        }

    @property
    def label(self) -> str:
        parts = [self.problem.label, self.surrogate.name, self.acquisition.label]
        changes = ["recalibrated" if self.recalibrate else "", f"c={self.scale:g}" if self.scale != 1 else ""]
        return ", ".join([*parts, *filter(None, changes), f"seed {self.seed}"])

    @cached_property
    def key(self) -> str:
        return self.current_key()

    def current_key(self) -> str:
        """Hash all that decides the result, as this process sees it."""
        return key_of(
            [self.columns, asdict(self.protocol), self.problem.identity(), self.acquisition.options],
            [self.surrogate.init_args, self.surrogate.import_path, source_digest(self.surrogate.import_path)],
            code_digest(_DECIDES_NUMBERS),
        )

    def points(self) -> tuple[Points, Points]:
        """Draw the pool, whose first points are the initial ones, and the test set, alike for all."""
        random = np.random.default_rng(derive_seed(self.seed, self.problem.label))
        return self.problem.draw(self.protocol.pool, self.protocol.test, self.protocol.noise, random)


def regrets(pool: Points, chosen: list[int], initial: int) -> Trace:
    """Measure three regrets at each step, step 0 included, in standardised units.

    ``regret`` is the best true value visited, less the pool's best. ``noisy_regret`` is the same for
    observed values. ``picked_regret`` is the true regret of the point with the best observed value.
    """
    true, y = pool.true[chosen] - pool.true.min(), pool.y[chosen] - pool.y.min()
    lowest, picked = y.cummin(0)
    curves = {"regret": true.cummin(0).values, "noisy_regret": lowest, "picked_regret": true[picked]}
    return {name: curve[initial - 1 :].tolist() for name, curve in curves.items()}


def _scores(predictive: Predictive, y: torch.Tensor) -> dict[str, Any]:
    curve = predictive.curve(y)
    return {
        "calibration_error": float(curve_error(curve)),
        "sharpness": predictive.sharpness(),
        "elpd": predictive.elpd(y),
        "calibration_curve": curve.tolist(),
    }


def search_pool(run: OptimisationRun) -> Trace:
    """Search the pool, and return each step's scores and the rows that were ``chosen``."""
    protocol, (pool, test) = run.protocol, run.points()
    search = Search(run.surrogate.build, run.acquisition, derive_seed(run.seed, run.problem.label), run.scale)
    scored = not isinstance(search.model, RandomSearch)
    chosen, unseen = list(range(protocol.initial)), torch.arange(protocol.initial, len(pool.y))
    steps = []
    for step in range(protocol.steps + 1):
        x, y = pool.x[chosen], pool.y[chosen]
        search.fit(x, y)
        if scored:
            if run.recalibrate and step % protocol.refresh == 0:
                search.recalibrate(x, y, protocol.folds)
            steps.append(_scores(search.predict(test.x), test.y))
        if step < protocol.steps:
            chosen.append(int(unseen[search.choose(pool.x[unseen])]))
            unseen = unseen[unseen != chosen[-1]]
    trace = {"chosen": chosen, **regrets(pool, chosen, protocol.initial)}
    if scored:
        trace |= {name: [step[name] for step in steps] for name in steps[0]}
        trace["expected_error"] = float(expected_error(len(test.y)))
    return trace


def _versions() -> dict[str, str]:
    found = {}
    for name in ("uqhole", "torch", "scikit-learn", "botorch"):
        with suppress(PackageNotFoundError):
            found[f"version/{name}"] = version(name)
    return found


def execute_run(run: OptimisationRun) -> Trace:
    """Do a run in a worker, and return the content of its file."""
    require(
        run.current_key() == run.key,
        "The worker's plugins, uqhole or PyTorch differ from those that the study began with. "
        "Make them the same, and run the study again.",
    )
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserNotice)
        trace = search_pool(run)
    notices = [str(notice.message) for notice in caught if issubclass(notice.category, UserNotice)]
    return run.columns | _versions() | {"seconds": time.perf_counter() - started, "notices": notices} | trace
