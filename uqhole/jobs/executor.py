"""The one resumable loop of all studies: run the jobs that have no stored result, here or on a cluster."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from uqhole.errors import require
from uqhole.jobs.attempts import Failure
from uqhole.jobs.cluster import run_on_cluster
from uqhole.jobs.progress import new_progress
from uqhole.jobs.workers import preload, run_locally


@dataclass(frozen=True)
class Job:
    """``argument`` goes to the study's function. ``cost`` is in any unit that the jobs share."""

    label: str
    argument: Any
    cost: float
    on_gpu: bool = False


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


def complete(
    function: Callable[[Any], Any], wanted: Mapping[str, Job], store: Store, workers: Workers
) -> dict[str, str]:
    """Run what the store lacks, costliest first. Store each result as it arrives; return why any failed."""
    jobs = {name: job for name, job in wanted.items() if not store.has(name)}
    print(f"Running {len(jobs):,} of {len(wanted):,} {store.unit} into {store.folder}", file=sys.stderr)
    if not jobs:
        return {}
    arguments = {name: jobs[name].argument for name in sorted(jobs, key=lambda name: -jobs[name].cost)}
    outcomes = (
        run_on_cluster(function, arguments, workers.scheduler)
        if workers.scheduler
        else run_locally(
            function, arguments, workers.count, any(job.on_gpu for job in jobs.values()), workers.need_main
        )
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
