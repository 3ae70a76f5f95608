"""Chooses training sizes and seeds to fit a time budget, and makes the cells that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from uqhole.config.settings import Settings, flatten, merge
from uqhole.errors import UserError
from uqhole.runs.jobs.keys import key_of
from uqhole.studies.check.candidates import ONE_SIZE, BoostingCandidate, Candidate, LinearCandidate
from uqhole.studies.check.summary import DataSummary
from uqhole.studies.sweep.cells import Cell
from uqhole.studies.sweep.plan import ONE_DEVICE, Planner

FEWEST_SEEDS, USUAL_SEEDS, MOST_SEEDS = 2, 3, 8
SMALL_TABLE = 2000  # rows
START_UP, PER_EXAMPLE = 35, 6e-4  # seconds for reading, planning and the report
BUSY = 0.8  # the share of the time that is planned for, as workers are sometimes idle
SMALLEST_TOP = 500
COVERAGE = 0.9
USUAL_CORES = 2  # that are planned for unless a time is asked for, so that every machine gives one answer


def default_minutes(data: DataSummary) -> float:
    return 3 if data.is_table and data.examples <= SMALL_TABLE else 10


def overhead(data: DataSummary) -> float:
    return START_UP + PER_EXAMPLE * data.examples


@dataclass(frozen=True)
class PlannedFit:
    """One fit, before its config is resolved. ``kind`` is validation, test, refit, or a hold-out's index."""

    candidate: Candidate
    size: Any
    examples: int
    seed: int
    kind: str | int = "validation"

    @property
    def seconds(self) -> float:
        return self.candidate.cost(self.size, self.examples)


@dataclass(frozen=True)
class Plan:
    """Lists a check's fits: a grid over ``sizes`` to judge, and each model at its ``full`` size to choose.

    What the ``budget`` leaves, in seconds of one core, buys more seeds where those would decide a test.
    """

    data: DataSummary
    candidates: list[Candidate]
    full: dict[str, int]
    sizes: list[int]
    seeds: list[int]
    yardstick: BoostingCandidate | None
    budget: float

    @property
    def trials(self) -> list[PlannedFit]:
        """List each largest model's fits at its full size, with every seed if the grid has them anyway."""
        return [
            PlannedFit(c, c.sizes[-1], self.full[c.name], seed)
            for c in self.candidates
            for seed in (self.seeds if self.full[c.name] == self.sizes[-1] else self.seeds[:1])
        ]

    def grid(self, seeds: list[int], candidates: list[Candidate] | None = None) -> list[PlannedFit]:
        cells = product(candidates or self.candidates, self.sizes)
        return [
            PlannedFit(c, size, examples, seed) for c, examples in cells for size in c.sizes for seed in seeds
        ]

    @property
    def hold_outs(self) -> list[PlannedFit]:
        kinds, size, seed = range(len(self.data.hold_outs)), self.sizes[-1], self.seeds[0]
        return [PlannedFit(c, c.sizes[-1], size, seed, kind) for c in self.candidates for kind in kinds]

    def final(self, candidate: Candidate) -> list[PlannedFit]:
        """List the fit that is tested, and any refit on later rows. The last is shipped.

        One that could take all of the trials' rows also takes those that they validated on.
        """
        full = self.full[candidate.name]
        examples = self.data.final_size if full == self.data.train_size else full
        kinds = ("test", "refit") if self.data.refit else ("test",)
        return [PlannedFit(candidate, candidate.sizes[-1], examples, self.seeds[0], kind) for kind in kinds]

    @property
    def yardstick_fits(self) -> list[PlannedFit]:
        if not self.yardstick:
            return []
        return [PlannedFit(self.yardstick, ONE_SIZE, self.data.final_size, self.seeds[0], "test")]

    @property
    def seconds(self) -> float:
        beyond = [run for run in self.trials if run.examples != self.sizes[-1]]
        runs = self.grid(self.seeds) + self.hold_outs + beyond + self.yardstick_fits
        last = max(sum(run.seconds for run in self.final(c)) for c in self.candidates)
        return sum(run.seconds for run in runs) + last

    def in_words(self, cores: int) -> str:
        sizes, names = ", ".join(f"{n:,}" for n in self.sizes), "; ".join(c.called for c in self.candidates)
        most = max(self.full.values())
        beyond = "" if most == self.sizes[-1] else f", and then once on up to {most:,}"
        minutes = (overhead(self.data) + self.seconds / (BUSY * cores)) / 60
        return (
            f"Comparing {names}. Each trains on {sizes} examples, with {len(self.seeds)} seeds{beyond}. "
            f"That takes about {max(minutes, 1):.0f} min on {cores} slow cores, or less."
        )


def _fewest(data: DataSummary) -> int:
    return 10 if data.has_masks else max(20, 2 * data.outputs)


def _halvings(size: int, data: DataSummary) -> Iterator[int]:
    """Yield a size and its halves, while there is room for the smaller training set that tests need."""
    yield size
    while size >= 2 * max(SMALLEST_TOP, 2 * _fewest(data)):
        yield (size := size // 2)


def _sizes(top: int, data: DataSummary, count: int) -> list[int]:
    """Choose training sizes four times apart where there is room for that, or else three or two."""
    least = _fewest(data)
    step = next((step for step in (4, 3) if top // step ** (count - 1) >= least), 2)
    return [top // step**n for n in reversed(range(count)) if not n or top // step**n >= least]


def make_plan(data: DataSummary, candidates: list[Candidate], minutes: float, cores: int) -> Plan:
    """Choose the largest plan that fits the time, or else the smallest.

    The final model's data is given up last: up to two fifths of the time go to it.
    """
    seconds = (60 * minutes - overhead(data)) * BUSY
    most, first = USUAL_SEEDS, int(data.settings.get("seed_everything", 0))
    kind = LinearCandidate if data.text else BoostingCandidate
    yardstick = (
        kind(data.yardstick, "", data, mended=False) if data.is_table and data.fixed is not None else None
    )
    # Its trial and its final fit must end in time, and all trials together take under two fifths of it.
    allowed = min(seconds / 4, seconds * cores / 2.5 / (len(candidates) + 1))
    sizes = list(_halvings(data.train_size, data))
    fulls = {
        c.name: next((n for n in sizes if c.cost(c.sizes[-1], n) < allowed), sizes[-1]) for c in candidates
    }
    tops = list(_halvings(full := min(fulls.values()), data))
    shapes = [(top, 3, seeds) for top in tops for seeds in range(most, FEWEST_SEEDS, -1)]
    if data.train_size <= SMALL_TABLE:  # where a seed counts for less than seeing all of the data
        shapes = [(full, 3, seeds) for seeds in range(most, 1, -1)] + [(full, 2, 3), (full, 2, 2)]
    shapes += [(top, count, FEWEST_SEEDS) for top in tops for count in (3, 2)]
    budget, all_seeds = seconds * cores, list(range(first, first + most))
    plans = [
        Plan(data, candidates, fulls, _sizes(top, data, count), all_seeds[:seeds], yardstick, budget)
        for top, count, seeds in shapes
    ]
    fitting = (plan for plan in plans if plan.seconds <= budget)
    return next(fitting, None) or min(plans, key=lambda plan: plan.seconds)


class CellMaker:
    """Resolves planned fits. ``shared`` options go to all, and ``final`` ones to those that are tested."""

    def __init__(self, data: DataSummary, shared: Settings, final: Settings) -> None:
        self.data, self.shared, self._planner = data, shared, Planner()
        coverage = None if data.has_masks else COVERAGE
        self.final = {"conformal_coverage": coverage, "conformal_per_class": data.weighted} | final
        if self.final["conformal_coverage"] is None:
            self.final["conformal_per_class"] = False

    def _options(self, run: PlannedFit) -> Settings:
        data = self.data
        if run.candidate.name == data.yardstick:  # with nothing to calibrate, it trains on those rows too
            return data.final | {"data.val_size": 0}
        # By group, each seed has its own number of examples, so all of them are not asked for by number.
        is_whole = run.examples in (data.train_size, data.final_size)
        options: Settings = {} if is_whole else {"data.train_size": run.examples}
        if run.kind == "test":
            return options | data.synthetic | data.final | self.final
        if run.kind == "refit":
            return options | (data.refit or {}) | self.final
        if isinstance(run.kind, str):
            return options | data.synthetic | {"data.test_on_validation": True}
        takes_all = 2 * run.examples > data.train_size and "data.train_size" not in data.settings
        size = None if takes_all else run.examples // 2
        return data.hold_outs[run.kind] | {"data.train_size": size, "data.test_on_validation": True}

    def __call__(self, run: PlannedFit) -> Cell:
        candidate = run.candidate
        model, options = candidate.settings(run.size, run.examples), flatten(self._options(run))
        settings = merge(self.data.settings, candidate.device, self.shared, model, options, ONE_DEVICE)
        point: Settings = {} if run.kind == "refit" else {"data.train_size": run.examples}
        point[candidate.axis] = run.size
        if run.kind != "validation":
            point["for"] = run.kind if isinstance(run.kind, str) else f"hold-out {run.kind}"
        try:
            (cell,) = self._planner.cells(candidate.name, point, settings, [run.seed], run.kind != "refit")
        except UserError as error:
            raise UserError(f"For {candidate.called or candidate.name}: {error}") from error
        is_kept = run.kind in ("test", "refit") and candidate.name != self.data.yardstick
        is_trial = not (candidate.needs_run or is_kept)
        key = key_of(cell.key, candidate.name) if candidate.live_method() else cell.key
        return replace(cell, seconds=run.seconds, is_trial=is_trial, key=key)
