"""Choosing training sizes and seeds to fit a time budget, and the cells that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from uqhole.checking.candidates import Candidate, Forest
from uqhole.checking.understanding import Understanding
from uqhole.config.settings import Settings, merge
from uqhole.errors import UserError
from uqhole.hole.cells import Cell
from uqhole.hole.plan import ONE_DEVICE, Planner

FEWEST_SEEDS, USUAL_SEEDS, MOST_SEEDS = 2, 3, 5
SMALL_TABLE = 2000  # rows
START_UP, PER_EXAMPLE = 35, 6e-4  # seconds for reading, planning and the report
BUSY = 0.8  # the share of the time that is planned for, as workers are sometimes idle
SMALLEST_TOP = 500
NOISE, REGION, COVERAGE = 2.0, 0.15, 0.9
YARDSTICK = "default forest"


def default_minutes(data: Understanding) -> float:
    return 3 if data.is_table and data.examples <= SMALL_TABLE else 10


def overhead(data: Understanding) -> float:
    return START_UP + PER_EXAMPLE * data.examples


@dataclass(frozen=True)
class PlannedFit:
    """One fit, before its config is resolved. Its ``kind`` is validation, region or test."""

    candidate: Candidate
    size: Any
    examples: int
    seed: int
    kind: str = "validation"

    @property
    def seconds(self) -> float:
        return self.candidate.seconds(self.size, self.examples)


@dataclass(frozen=True)
class Plan:
    """A grid over ``sizes``, for the verdicts; and the largest models at the ``full`` size, to choose."""

    data: Understanding
    candidates: list[Candidate]
    full: int
    sizes: list[int]
    seeds: list[int]
    yardstick: Forest | None

    def _largest(self, examples: int, seeds: list[int], kind: str) -> list[PlannedFit]:
        return [PlannedFit(c, c.sizes[-1], examples, seed, kind) for c in self.candidates for seed in seeds]

    @property
    def is_whole(self) -> bool:
        """Whether the grid reaches the full size, which is then cheap enough to run many times."""
        return self.full == self.sizes[-1]

    @property
    def trials(self) -> list[PlannedFit]:
        return self._largest(self.full, self.seeds if self.is_whole else self.seeds[:1], "validation")

    def grid(self, seeds: list[int]) -> list[PlannedFit]:
        return [
            PlannedFit(c, m, n, s)
            for c in self.candidates
            for n in self.sizes
            for m in c.sizes
            for s in seeds
        ]

    @property
    def regions(self) -> list[PlannedFit]:
        return self._largest(self.sizes[-1], self.seeds[:1], "region") if self.data.has_numbers else []

    def tests(self, chosen: str | None) -> list[PlannedFit]:
        runs = self._largest(self.full, self.seeds[:1], "test")
        runs = [run for run in runs if self.is_whole or run.candidate.name == chosen]
        everything = self.data.train_size + self.data.val_size
        return runs + [
            PlannedFit(y, "any", everything, self.seeds[0], "test") for y in [self.yardstick] if y and chosen
        ]

    @property
    def seconds(self) -> float:
        dearest = max(self.trials, key=lambda run: run.seconds).candidate.name
        runs = self.grid(self.seeds) + self.regions + self.tests(dearest) + self.trials * (not self.is_whole)
        return sum(run.seconds for run in runs)

    def in_words(self, cores: int) -> str:
        sizes, names = ", ".join(f"{n:,}" for n in self.sizes), ", ".join(c.name for c in self.candidates)
        beyond = "" if self.is_whole else f", and then once on {self.full:,}"
        minutes = (overhead(self.data) + self.seconds / (BUSY * cores)) / 60
        return (
            f"Comparing {names}: each small and large, on {sizes} examples, with {len(self.seeds)} seeds"
            f"{beyond}. That takes about {max(minutes, 1):.0f} min on {cores} slow cores, or less."
        )


def _halvings(size: int) -> Iterator[int]:
    yield size
    while size >= 2 * SMALLEST_TOP:
        yield (size := size // 2)


def _sizes(top: int, data: Understanding, count: int) -> list[int]:
    """Four times apart where there is room for that, or else three or two."""
    least = max(20, 2 * data.outputs)
    step = next((step for step in (4, 3) if top // step ** (count - 1) >= least), 2)
    return [top // step**n for n in reversed(range(count)) if not n or top // step**n >= least]


def make_plan(data: Understanding, candidates: list[Candidate], minutes: float, cores: int) -> Plan:
    """The first that fits of ever smaller plans, or else the smallest.

    The final model's data is given up last: up to two fifths of the time go to it.
    """
    seconds = (60 * minutes - overhead(data)) * BUSY
    most = MOST_SEEDS if minutes > default_minutes(data) else USUAL_SEEDS
    first = int(data.settings.get("seed_everything", 0))
    unweighted = replace(data, weighted=False)
    yardstick = (
        Forest(YARDSTICK, "", unweighted, max(seconds / 5, 30))
        if data.is_table and data.fixed is not None
        else None
    )
    for full in _halvings(data.train_size):
        costs = [c.seconds(c.sizes[-1], full) for c in candidates]
        if sum(costs) + max(costs) < seconds * cores / 2.5 and 2 * max(costs) < seconds / 2:
            break
    tops = list(_halvings(full))
    shapes = [(top, 3, seeds) for top in tops for seeds in range(most, FEWEST_SEEDS, -1)]
    if data.train_size <= SMALL_TABLE:  # where a seed counts for less than seeing all of the data
        shapes = [(full, 3, seeds) for seeds in range(most, 1, -1)] + [(full, 2, 3), (full, 2, 2)]
    shapes += [(top, count, FEWEST_SEEDS) for top in tops for count in (3, 2)]
    plans = [
        Plan(data, candidates, full, _sizes(top, data, count), list(range(first, first + seeds)), yardstick)
        for top, count, seeds in shapes
    ]
    fitting = (plan for plan in plans if plan.seconds <= seconds * cores)
    return next(fitting, None) or min(plans, key=lambda plan: plan.seconds)


class CellMaker:
    """``shared`` options go to every run, and ``final`` ones to those that see the test set."""

    def __init__(self, data: Understanding, shared: Settings, final: Settings) -> None:
        self.data, self.shared, self._planner = data, shared, Planner()
        self.final = {"conformal_coverage": COVERAGE, "conformal_per_class": data.weighted} | final
        if self.final["conformal_coverage"] is None:
            self.final["conformal_per_class"] = False

    def _options(self, run: PlannedFit) -> Settings:
        data = self.data
        if run.candidate.name == YARDSTICK:
            return {"data.val_size": 0, "data.train_size": data.settings.get("data.train_size")}
        # By group, each seed has its own number of examples, so all of them are not asked for by number.
        options: Settings = {} if run.examples == data.train_size else {"data.train_size": run.examples}
        if run.kind == "region":
            whole = 4 * run.examples > 3 * data.train_size and "data.train_size" not in data.settings
            options = {"data.ood_region": REGION, "data.train_size": None if whole else run.examples * 3 // 4}
        else:
            made = {
                "data.ood_noise": [NOISE] if data.has_numbers else None,
                "data.ood_shuffle": data.columns > 1,
            }
            options |= {option: data.settings.get(option, value) for option, value in made.items()}
        return options | (self.final if run.kind == "test" else {"data.test_on_validation": True})

    def __call__(self, run: PlannedFit) -> Cell:
        candidate = run.candidate
        own = candidate.settings(run.size, run.examples)
        settings = merge(
            self.data.settings, candidate.device, self.shared, own, self._options(run), ONE_DEVICE
        )
        point = {"data.train_size": run.examples, candidate.axis: run.size}
        point |= {} if run.kind == "validation" else {"for": run.kind}
        try:
            (cell,) = self._planner.cells(candidate.name, point, settings, [run.seed])
        except UserError as error:
            raise UserError(f"For {candidate.called or candidate.name}: {error}") from error
        return replace(cell, seconds=run.seconds)
