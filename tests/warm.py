"""Processes that are forked from one which has imported everything, since importing takes many seconds."""

import asyncio
import io
import multiprocessing
import os
from contextlib import closing, redirect_stdout

from uqhole.cli import main
from uqhole.runs.conformance.distributed import meeting_point
from uqhole.runs.jobs.workers import run_locally, start_method


def _command(job):
    arguments, environment = job
    os.environ.update(environment)
    with redirect_stdout(output := io.StringIO()):
        return main(arguments), output.getvalue()


def in_two_processes(*arguments):
    """What a command prints under DDP, started as a cluster would start it."""
    meeting = meeting_point()
    jobs = {rank: (list(map(str, arguments)), meeting | {"LOCAL_RANK": rank}) for rank in "01"}
    printed = ""
    with closing(run_locally(_command, jobs, 2, on_gpu=False, need_main=False)) as outcomes:
        for _, outcome in outcomes:
            assert isinstance(outcome, tuple) and outcome[0] == 0, outcome
            printed += outcome[1]
    return printed


def in_a_process(*arguments, **environment):
    """A command's exit status and what it prints, or the Failure of a process that died."""
    jobs = {"": (list(map(str, arguments)), environment)}
    return dict(run_locally(_command, jobs, 1, on_gpu=False, need_main=False))[""]


def _dask_worker(address, home, environment):
    from distributed import Worker

    async def serve():
        async with Worker(address, host="127.0.0.1", nthreads=1, dashboard_address="127.0.0.1:0") as worker:
            await worker.finished()

    os.environ.update(environment)
    os.chdir(home)
    asyncio.run(serve())


def dask_worker(address, home):
    """A started process, which the caller must kill."""
    arguments = address, home, dict(os.environ)
    process = multiprocessing.get_context(start_method()).Process(target=_dask_worker, args=arguments)
    process.start()
    return process
