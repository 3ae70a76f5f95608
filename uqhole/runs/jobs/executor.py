"""Runs the jobs that have no stored result, here or on a cluster. Every study resumes by this loop."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from uqhole.errors import require
from uqhole.runs.jobs.attempts import Failure
from uqhole.runs.jobs.cluster import run_on_cluster
from uqhole.runs.jobs.progress import new_progress
from uqhole.runs.jobs.workers import available_cores, preload, run_locally, visible_gpus

JobFunction = Callable[[Any], Any]
MOST_TOGETHER = 8


@dataclass(frozen=True)
class Job:
    """Describes one call of a study's function. ``cost`` is in any unit that the jobs share.

    Unless it ``is_reusable``, its name may not cover all that decides it, and a stored result does not count.
    Jobs of one ``group`` are quicker together.
    """

    label: str
    argument: Any
    cost: float
    on_gpu: bool = False
    is_reusable: bool = True
    group: str | None = None


class Store(Protocol):
    """Keeps a study's results by their jobs' names. ``unit`` is what it calls its jobs."""

    folder: Path
    unit: str

    def has(self, name: str) -> bool:
        """Say whether the result is there, and whole."""

    def put(self, name: str, result: Any) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Says where jobs run: in ``count`` local processes, by default one a core, or under a Dask scheduler.

    Those that ``need_main`` import the user's script, for what it defines.
    """

    count: int | None = None
    scheduler: str | None = None
    need_main: bool = True

    def __post_init__(self) -> None:
        count = self.count
        require(count is None or count > 0, f"--workers must be at least 1, not {count}.")
        require(
            not (count and self.scheduler),
            "--workers is for local runs; a Dask cluster has its own. Drop one.",
        )

    def preload(self, module: str) -> None:
        if not self.scheduler:
            preload(module)


def _run_here(
    function: JobFunction, arguments: dict[str, Any], on_gpu: set[str], workers: Workers
) -> Generator[tuple[str, Any], None, None]:
    """Run the GPU's jobs with its few workers, and then the CPU's with all the cores."""
    on_gpu = on_gpu if on_gpu and visible_gpus() else set()
    for uses_gpu in (True, False):
        if some := {name: argument for name, argument in arguments.items() if (name in on_gpu) == uses_gpu}:
            yield from run_locally(function, some, workers.count, uses_gpu, workers.need_main)


def _bundles(jobs: Mapping[str, Job], workers: Workers) -> dict[str, list[str]]:
    """Bundle jobs to run as one, costliest first and under the first's name, up to a worker's share."""
    shared_by = 1 if workers.scheduler else workers.count or available_cores()
    most = min(math.ceil(len(jobs) / shared_by), MOST_TOGETHER)
    groups: dict[Any, list[str]] = defaultdict(list)
    for name, job in jobs.items():
        groups[job.group or (name,)].append(name)
    bundles = [names[n : n + most] for names in groups.values() for n in range(0, len(names), most)]
    bundles.sort(key=lambda names: -sum(jobs[name].cost for name in names))
    return {names[0]: names for names in bundles}


def _one_or_all(function: JobFunction, together: JobFunction, arguments: list[Any]) -> list[Any]:
    return together(arguments) if len(arguments) > 1 else [function(*arguments)]


def _outcomes(
    function: JobFunction, together: Any, jobs: Mapping[str, Job], workers: Workers
) -> Generator[tuple[str, Any], None, None]:
    """Yield each job's name and result. Those that fail together run again alone, to find the bad one."""
    bundles = _bundles(jobs, workers)
    again: dict[str, Job] = {}
    arguments = {first: [jobs[name].argument for name in names] for first, names in bundles.items()}
    run, on_gpu = partial(_one_or_all, function, together), {name for name in bundles if jobs[name].on_gpu}
    outcomes = (
        run_on_cluster(run, arguments, workers.scheduler)
        if workers.scheduler
        else _run_here(run, arguments, on_gpu, workers)
    )
    with closing(outcomes):
        for first, result in outcomes:
            if not isinstance(result, Failure):
                yield from zip(bundles[first], result, strict=True)
            elif len(bundles[first]) == 1:
                yield first, result
            else:
                again |= {name: replace(jobs[name], group=None) for name in bundles[first]}
    if again:
        yield from _outcomes(function, None, again, workers)


def complete(
    function: JobFunction,
    wanted: Mapping[str, Job],
    store: Store,
    workers: Workers,
    together: JobFunction | None = None,
) -> dict[str, str]:
    """Run what the store lacks, costliest first. Store each result as it arrives; return why any failed.

    ``together`` takes the arguments of several jobs of one group, and gives their results.
    """
    jobs = {name: job for name, job in wanted.items() if not (job.is_reusable and store.has(name))}
    print(f"Running {len(jobs):,} of {len(wanted):,} {store.unit} into {store.folder}", file=sys.stderr)
    if not jobs:
        return {}
    outcomes = _outcomes(function, together, jobs, workers)
    failures = {}
    with closing(outcomes), new_progress() as progress:
        task = progress.add_task(
            "Running", total=sum(job.cost for job in jobs.values()), note=f"0/{len(jobs)}"
        )
        for done, (name, result) in enumerate(outcomes, start=1):
            count = f"{done}/{len(jobs)}"
            if isinstance(result, Failure):
                failures[name] = result.reason
                progress.console.print(f"{count} failed: {jobs[name].label}: {result.reason}", soft_wrap=True)
            else:
                store.put(name, result)
                if not progress.console.is_terminal:  # a log file shows no bar until the end
                    progress.console.print(f"{count} done: {jobs[name].label}", soft_wrap=True)
            progress.update(task, advance=jobs[name].cost, note=count)
    return failures
