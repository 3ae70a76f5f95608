"""Runs jobs on a Dask cluster. Results travel back over the network."""

import getpass
import itertools
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from uqhole.errors import UserError
from uqhole.runs.jobs.attempts import Failure, attempt
from uqhole.runs.jobs.workers import visible_gpus

CONNECT_SECONDS = 10
_one_at_a_time = threading.Lock()


def claim_gpu(gpus: list[str], folder: Path) -> tuple[str, BaseFileLock]:
    """Take the GPU that the fewest of this node's workers have, for as long as the lock lives."""
    for turn in itertools.count():
        for gpu in gpus:
            lock = FileLock(folder / f"gpu-{gpu.replace('/', '-')}-{turn}.lock", thread_local=False)
            with suppress(Timeout):
                lock.acquire(blocking=False)
                return gpu, lock
    raise AssertionError


@cache
def _take_a_gpu() -> BaseFileLock | None:
    if len(gpus := visible_gpus()) < 2:
        return None
    gpu, lock = claim_gpu(gpus, Path(tempfile.gettempdir(), f"uqhole-{getpass.getuser()}"))
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    return lock


def _attempt_alone(function: Callable[[Any], Any], job: bytes) -> tuple[str, Any]:
    from distributed import get_worker

    # A Dask worker's threads would share PyTorch's global random state.
    with _one_at_a_time:
        _take_a_gpu()
        return get_worker().address, attempt(function, pickle.loads(job))


def run_on_cluster(
    function: Callable[[Any], Any], jobs: Mapping[str, Any], address: str
) -> Generator[tuple[str, Any], None, None]:
    """Yield each job's name and result, or Failure, as it ends. Dask moves a dead worker's job to another."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UserError("--scheduler needs Dask. In uqhole's folder, run: pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
        # Pickled here, because Dask would search a job's dictionaries and strings for tasks.
        names = {
            client.submit(_attempt_alone, function, pickle.dumps(job), priority=-index, pure=False): name
            for index, (name, job) in enumerate(jobs.items())
        }
        for future in as_completed(list(names), loop=client.loop):
            try:
                worker, result = future.result()
            except Exception as error:  # it killed every worker that tried it, or the scheduler went
                result = Failure(f"{type(error).__name__}: {error}")
            if isinstance(result, Failure) and result.spoils_worker:
                try:
                    client.restart_workers([worker], raise_for_error=False)
                except ValueError:  # it has no nanny to start it again
                    client.retire_workers([worker])
            name = names.pop(future)
            future.release()
            yield name, result
