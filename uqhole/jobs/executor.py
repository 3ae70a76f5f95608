"""The one resumable loop of all studies: run the jobs that have no stored result, here or on a cluster."""

import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from uqhole.errors import require
from uqhole.jobs.attempts import Failure
from uqhole.jobs.cluster import run_on_cluster
from uqhole.jobs.progress import new_progress
from uqhole.jobs.workers import preload, run_locally, visible_gpus


@dataclass(frozen=True)
class Job:
    """``argument`` goes to the study's function. ``cost`` is in any unit that the jobs share.

    Unless it ``is_reusable``, its name may not cover all that decides it, and a stored result does not count.
    """

    label: str
    argument: Any
    cost: float
    on_gpu: bool = False
    is_reusable: bool = True


class Store(Protocol):
    """Where a study keeps its results, by their jobs' names. ``unit`` is what it calls its jobs."""

    folder: Path
    unit: str

    def has(self, name: str) -> bool:
        """Whether the result is there, and whole."""

    def put(self, name: str, result: Any) -> None: ...


@dataclass(frozen=True)
class Workers:
    """A number of local processes, or the address of a Dask scheduler. By default one a core.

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
    function: Callable[[Any], Any], arguments: dict[str, Any], on_gpu: set[str], workers: Workers
) -> Generator[tuple[str, Any], None, None]:
    """A GPU takes only a few workers, so jobs for the CPU get a turn of their own, with all the cores."""
    on_gpu = on_gpu if on_gpu and visible_gpus() else set()
    for uses_gpu in (True, False):
        if some := {name: argument for name, argument in arguments.items() if (name in on_gpu) == uses_gpu}:
            yield from run_locally(function, some, workers.count, uses_gpu, workers.need_main)


def complete(
    function: Callable[[Any], Any], wanted: Mapping[str, Job], store: Store, workers: Workers
) -> dict[str, str]:
    """Run what the store lacks, costliest first. Store each result as it arrives; return why any failed."""
    jobs = {name: job for name, job in wanted.items() if not (job.is_reusable and store.has(name))}
    print(f"Running {len(jobs):,} of {len(wanted):,} {store.unit} into {store.folder}", file=sys.stderr)
    if not jobs:
        return {}
    arguments = {name: jobs[name].argument for name in sorted(jobs, key=lambda name: -jobs[name].cost)}
    outcomes = (
        run_on_cluster(function, arguments, workers.scheduler)
        if workers.scheduler
        else _run_here(function, arguments, {name for name, job in jobs.items() if job.on_gpu}, workers)
    )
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
