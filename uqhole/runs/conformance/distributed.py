"""What a method must do under DDP, tried in two processes that talk over the loopback interface."""

import os
import socket
import sys
from contextlib import closing
from importlib.machinery import PathFinder

import cloudpickle
import torch

from uqhole.runs.conformance.subject import Subject, outputs_of
from uqhole.runs.jobs.attempts import Failure
from uqhole.runs.jobs.workers import preload, run_locally
from uqhole.runs.launch import launch
from uqhole.runs.trainer import quiet_lightning
from uqhole.storage.checkpoints import write_tensors

TWO = {"devices": 2, "strategy": "ddp"}


def train_in_one_process(job: tuple[bytes, dict[str, str]]) -> None:
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        del os.environ[name]
    os.environ.update(job[1])
    subject: Subject = cloudpickle.loads(job[0])
    with quiet_lightning():
        (train, test), method, trainer = subject.loaders(), subject.new(), subject.trainer(**TWO)
        trainer.fit(method, train)
        trained = {name: values.detach().clone() for name, values in method.named_parameters()}
        (tested,) = trainer.test(method, test, verbose=False)  # which hands out the first process's weights
        found = trained | outputs_of(method, subject.test_batch()[0]) | {"test/nll": tested["test/nll"]}
        write_tensors(subject.folder / f"rank-{trainer.global_rank}.pt", found)
        if settings := subject.settings():
            two = {f"trainer.{name}": value for name, value in TWO.items()}
            launch("fit", [settings, two, {"out": subject.folder / "ddp"}])


def _pickled(subject: Subject) -> bytes:
    """Pickle the subject, with the method's code if another process could not import it."""
    name = subject.method_class.__module__
    package = name.partition(".")[0]
    if package in ("uqhole", "__main__") or name not in sys.modules or PathFinder.find_spec(package):
        return cloudpickle.dumps(subject)
    cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return cloudpickle.dumps(subject)
    finally:
        cloudpickle.unregister_pickle_by_value(sys.modules[name])


def meeting_point() -> dict[str, str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": interface}


def check(subject: Subject) -> None:
    preload("uqhole.runs.configured")
    pickled, meeting = _pickled(subject), meeting_point()
    jobs = {rank: (pickled, meeting | {"LOCAL_RANK": rank}) for rank in "01"}
    # One that fails would leave the other waiting, so both are stopped then.
    with closing(run_locally(train_in_one_process, jobs, 2, on_gpu=False, need_main=False)) as outcomes:
        failure = next((end for _, end in outcomes if isinstance(end, Failure)), None)
    subject.expect(not failure, f"it trains under DDP. A process said: {failure and failure.reason}")
    first, second = (torch.load(subject.folder / f"rank-{rank}.pt", weights_only=True) for rank in "01")
    subject.expect_same(first, second, "under DDP every process ends with the same model")
