"""What a method must do under DDP, tried in two processes that talk over the loopback interface."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.machinery import PathFinder
from pathlib import Path

import cloudpickle
import torch

from uqhole.experiment.conformance.subject import Subject, same, samples_of
from uqhole.experiment.launch import launch
from uqhole.experiment.trainer import quiet_lightning

PATIENCE = 600  # seconds
TWO = {"devices": 2, "strategy": "ddp"}


def train_in_one_process(file: str) -> None:
    subject: Subject = cloudpickle.loads(Path(file).read_bytes())
    (train, test), method, trainer = subject.loaders(), subject.new(), subject.trainer(**TWO)
    with quiet_lightning():
        trainer.fit(method, train)
        trained = {name: values.detach().clone() for name, values in method.named_parameters()}
        (tested,) = trainer.test(method, test, verbose=False)  # which hands out the first process's weights
        found = {
            "trained": trained,
            "samples": samples_of(method, subject.test_batch()[0]),
            "nll": tested["test/nll"],
        }
        torch.save(found, subject.folder / f"rank-{trainer.global_rank}.pt")
        if settings := subject.settings():
            two = {f"trainer.{name}": value for name, value in TWO.items()}
            launch("fit", [settings, two, {"out": subject.folder / "ddp"}])


def _pickled(subject: Subject) -> bytes:
    """With the method's code, if another process could not import it."""
    name = subject.method_class.__module__
    package = name.partition(".")[0]
    if package in ("uqhole", "__main__") or name not in sys.modules or PathFinder.find_spec(package):
        return cloudpickle.dumps(subject)
    cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return cloudpickle.dumps(subject)
    finally:
        cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _environment() -> dict[str, str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ours = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
    }
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")} | ours


def check(subject: Subject) -> None:
    file, log = subject.folder / "subject.pkl", subject.folder / "ddp.log"
    file.write_bytes(_pickled(subject))
    script = f"import uqhole.jobs.process_tuning, {__name__} as m; m.train_in_one_process({str(file)!r})"
    environment, deadline = _environment(), time.monotonic() + PATIENCE
    with log.open("w") as output, ExitStack() as stack:
        processes = []
        for rank in "01":
            own = environment | {"LOCAL_RANK": rank}
            processes.append(
                subprocess.Popen([sys.executable, "-c", script], env=own, stdout=output, stderr=output)
            )
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].kill)
        # One that fails leaves the other waiting.
        while (
            None in (ends := [p.poll() for p in processes]) and not any(ends) and time.monotonic() < deadline
        ):
            time.sleep(0.05)
    subject.expect(ends == [0, 0], f"it trains under DDP. The processes said:\n{log.read_text()[-2000:]}")
    first, second = (torch.load(subject.folder / f"rank-{rank}.pt", weights_only=True) for rank in "01")
    subject.expect(
        same(first["trained"], second["trained"])
        and torch.equal(first["samples"], second["samples"])
        and first["nll"] == second["nll"],
        "under DDP every process ends with the same model",
    )
