"""The checks that every method must pass, for the authors of new ones."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uqhole.core.seeds import seeded
from uqhole.methods.base.predictor import Predictor
from uqhole.runs.conformance import contract, lightning
from uqhole.runs.conformance import distributed as ddp
from uqhole.runs.conformance.subject import Subject
from uqhole.runs.trainer import quiet_lightning


def check_method(method_class: type[Predictor], *, distributed: bool = True, **options: Any) -> None:
    """Train a method briefly on digits and diabetes; raise AssertionError at the first rule that it breaks.

    It is trained by a plain Trainer and by ``fit``, with accumulation, resumed, and in two processes.

    Args:
        method_class: A subclass of ``Method`` or ``FittedMethod``.
        distributed: False to leave out DDP, which starts two processes.
        options: The arguments of its constructor.
    """
    with quiet_lightning(), seeded("check"), TemporaryDirectory(prefix="uqhole-") as scratch:
        subjects = [
            Subject(method_class, options, dataset, Path(scratch, dataset))
            for dataset in ("digits", "diabetes")[: 1 + method_class.capabilities.regresses]
        ]
        for check in (contract.check, lightning.check_plain, lightning.check_fit):
            for subject in subjects:
                check(subject)
        lightning.check_accumulation(subjects[0])
        lightning.check_resuming(subjects[0])
        if distributed:
            ddp.check(subjects[0])
