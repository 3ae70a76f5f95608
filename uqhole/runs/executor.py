"""Running a study's jobs, here or on a cluster, under one progress bar."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from uqhole.runs.cluster import run_on_cluster
from uqhole.runs.jobs import Failure
from uqhole.runs.progress import new_progress
from uqhole.runs.workers import run_locally


@dataclass(frozen=True)
class Job:
    """``argument`` goes to the study's function. ``cost`` is in any unit that the jobs share."""

    label: str
    argument: Any
    cost: float


def execute(
    function: Callable[[Any], Any],
    jobs: Mapping[str, Job],
    store: Callable[[str, Any], None],
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, str]:
    """Run the costliest jobs first, ``store`` each result as it arrives, and return why any failed."""
    if not jobs:
        return {}
    arguments = {name: jobs[name].argument for name in sorted(jobs, key=lambda name: -jobs[name].cost)}
    outcomes = (
        run_on_cluster(function, arguments, scheduler)
        if scheduler
        else run_locally(function, arguments, workers)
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
                store(name, result)
                if not progress.console.is_terminal:  # a log file shows no bar until the end
                    progress.console.print(f"{count} done: {jobs[name].label}", soft_wrap=True)
            progress.update(task, advance=jobs[name].cost, note=count)
    return failures
