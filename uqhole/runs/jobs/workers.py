"""Local worker processes that live across jobs, and whose death costs one job only."""

import gc
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from uqhole.runs.jobs.attempts import Failure, attempt


def start_method() -> str:
    """Choose how workers start. On macOS a forked process cannot use the GPU, nor some libraries."""
    can_fork = sys.platform != "darwin" and "forkserver" in multiprocessing.get_all_start_methods()
    return "forkserver" if can_fork else "spawn"


_CONTEXT: Any = multiprocessing.get_context(start_method())
_GPU_FULL = "out of memory|ALLOC_FAILED|busy or unavailable"
WORKERS_A_GPU = 4  # a small cell leaves most of one idle


@contextmanager
def _main_hidden(always: bool = False) -> Iterator[None]:
    """Keep new workers from running the main script: ``always``, or where it is no file, as <stdin>."""
    main = vars(sys.modules["__main__"])
    hides = always or not Path(main.get("__file__") or ".").exists()
    hidden: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if hides and name in main}
    main.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        main.update(hidden)


def preload(module: str) -> None:
    """Start importing ``module`` in the process that workers are forked from, so none need import it."""
    if _CONTEXT.get_start_method() == "forkserver":
        from multiprocessing import forkserver, resource_tracker

        _CONTEXT.set_forkserver_preload(["uqhole.runs.jobs.process_tuning", module])
        resource_tracker.ensure_running()  # which would lift the mask
        # The server inherits the mask, and would otherwise answer Ctrl-C with a traceback while it imports.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with _main_hidden(always=True):
                forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def available_cores() -> int:
    from joblib import cpu_count  # heeds containers' limits; imported late, as `preload` must start early

    return cpu_count()


def visible_gpus() -> list[str]:
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return named.split(",")[:count] if named else [str(n) for n in range(count)]


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _serve(connection: Connection, environment: dict[str, str], threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment | {"OMP_NUM_THREADS": str(threads)})  # for libraries that load later
    import torch
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    torch.set_num_threads(threads)
    threadpool_limits(threads)  # or scikit-learn's boosting would take every core from the other workers
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker leaks with a warning
    gc.freeze()  # so that collecting after each job looks only at that job's objects
    try:
        while True:
            connection.send(attempt(*connection.recv()))
    except (EOFError, OSError):
        return


class _Worker:
    def __init__(self, gpu: str | None, threads: int, need_main: bool) -> None:
        self.gpu = gpu
        environment = dict(os.environ) | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})
        self.connection, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_serve, args=(theirs, environment, threads), daemon=True)
        with _main_hidden(always=not need_main):
            self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def run_locally(
    function: Callable[[Any], Any],
    jobs: Mapping[str, Any],
    workers: int | None = None,
    on_gpu: bool = True,
    need_main: bool = True,
) -> Generator[tuple[str, Any], None, None]:
    """Start the jobs in order, and yield each one's name and result, or Failure, as it ends.

    There is a worker a core, but at most a few for each GPU that the jobs can use, unless ``workers`` says
    otherwise. They share the cores, and none takes more threads than this process may. Jobs that find a
    shared GPU full are run again at the end, with one to themselves.
    """
    import torch

    gpus, cores = visible_gpus() if on_gpu else [], available_cores()
    usual = max(min(cores, WORKERS_A_GPU * len(gpus)), len(gpus)) if gpus else cores
    count, crowded = min(workers or usual, len(jobs)), {}
    threads = min(max(cores // max(count, 1), 1), torch.get_num_threads())
    waiting = list(jobs)[::-1]
    idle = [_Worker(gpus[n % len(gpus)] if gpus else None, threads, need_main) for n in range(count)]
    busy: dict[Any, tuple[_Worker, str]] = {}

    def hand_out() -> None:
        while idle and waiting:
            worker, name = idle.pop(), waiting.pop()
            busy[worker.connection] = (worker, name)
            with suppress(OSError):  # a dead worker shows when its answer is read
                worker.connection.send((function, jobs[name]))

    try:
        hand_out()
        while busy:
            worker, name = busy.pop(wait(list(busy))[0])
            try:
                result = worker.connection.recv()
            except (EOFError, OSError):
                worker.stop()
                code = worker.process.exitcode
                reason = f"Its worker died with exit code {code}. If memory ran out, use fewer --workers."
                result = Failure(reason, spoils_worker=True)
            if isinstance(result, Failure) and result.spoils_worker:
                worker.stop()
                worker = _Worker(worker.gpu, threads, need_main)
            idle.append(worker)
            hand_out()
            if count > len(gpus) > 0 and isinstance(result, Failure) and re.search(_GPU_FULL, result.reason):
                crowded[name] = jobs[name]
            else:
                yield name, result
    finally:
        for worker in [*idle, *(worker for worker, _ in busy.values())]:
            worker.stop()
    if crowded:
        yield from run_locally(function, crowded, len(gpus), on_gpu, need_main)
