"""The same jobs on a Dask cluster. Results travel back over the network."""

import pickle
import sys
import threading
from collections.abc import Callable, Generator, Mapping
from typing import Any

from uqhole.errors import UserError
from uqhole.jobs.attempts import Failure, attempt

CONNECT_SECONDS = 10
_one_at_a_time = threading.Lock()


def _attempt_alone(function: Callable[[Any], Any], job: bytes) -> Any:
    # A Dask worker's threads would share PyTorch's global random state.
    with _one_at_a_time:
        return attempt(function, pickle.loads(job))


def run_on_cluster(
    function: Callable[[Any], Any], jobs: Mapping[str, Any], address: str
) -> Generator[tuple[str, Any], None, None]:
    """Yield each job's name and result, or Failure, as it ends. Dask moves a dead worker's job to another."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UserError("--scheduler needs Dask. Install it with: pip install 'uqhole[cluster]'") from None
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
            client.submit(_attempt_alone, function, pickle.dumps(job), priority=-place, pure=False): name
            for place, (name, job) in enumerate(jobs.items())
        }
        for future in as_completed(list(names), loop=client.loop):
            try:
                result = future.result()
            except Exception as error:  # it killed every worker that tried it, or the scheduler went
                result = Failure(f"{type(error).__name__}: {error}")
            name = names.pop(future)
            future.release()
            yield name, result
