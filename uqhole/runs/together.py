"""Training the networks of several fits at once, where they are the same networks or differ only by seed."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer

from uqhole.data.module import DataModule
from uqhole.methods.base.gradient import Method
from uqhole.runs.fitting import bare_trainer
from uqhole.runs.stacking import SeedStack, StackedBatches, can_stack, networks_of
from uqhole.runs.trainer import quiet_lightning

Learner = tuple[Method, DataModule]
FOR_TRAINER = ("accelerator", "max_epochs", "max_steps")


@dataclass(frozen=True)
class Training:
    """The steps and the time that a fit took. A stack's time is shared out between its seeds."""

    steps: int
    seconds: float


def train_together(learners: Sequence[Learner], options: dict[str, Any]) -> list[Training]:
    """Give each built method its weights and ``loss_curve``. The caller then has it ``finish_training``.

    The methods must have the same networks, optimiser and data for the same seed.
    """
    options = {name: options[name] for name in FOR_TRAINER}
    firsts: dict[int, Learner] = {}
    for method, data in learners:
        firsts.setdefault(method.seed, (method, data))
        method.loss_curve = {}
    done: dict[int, Training] = {}
    with quiet_lightning():
        device, stacks = bare_trainer(**options).strategy.root_device.type, defaultdict(list)
        for seed, (method, data) in firsts.items():
            about = method.description  # a split by group, or a rare category, makes seeds differ in these
            form = repr((about.size, about.shape, about.outputs))
            stacks[form if can_stack(method, device) else str(seed)].append((method, data))
        for stack in stacks.values():
            training = _train(stack, bare_trainer(**options))
            done |= {method.seed: training for method, _ in stack}
    for method, _ in learners:
        _copy_training(firsts[method.seed][0], method)
    return [done[method.seed] for method, _ in learners]


def _train(stack: Sequence[Learner], trainer: Trainer) -> Training:
    started = time.perf_counter()
    if len(stack) == 1:
        trainer.fit(stack[0][0], datamodule=stack[0][1])
    else:
        sets = []
        for method, data in stack:
            data.trainer = trainer  # on whose device it puts the rows
            sets.append(data.train_dataloader())
            sets[-1].follow(method.batch_plan())
        trainer.fit(SeedStack.of([method for method, _ in stack]), StackedBatches(sets))
    for method, data in stack:
        method.trainer = data.trainer = None
    return Training(trainer.global_step, (time.perf_counter() - started) / len(stack))


def _copy_training(source: Method, target: Method) -> None:
    if target is source:
        return
    networks_of(target).load_state_dict(networks_of(source).state_dict())
    target.likelihood.load_state_dict(source.likelihood.state_dict())
    target.train_loss, target.loss_curve = source.train_loss, source.loss_curve
