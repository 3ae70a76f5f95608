"""Times PackedEnsemble and BatchEnsemble beside TorchUncertainty's: ``python -m benchmarks.packed``.

Both sides have four members of the same width, which each see all 128 examples. Neither has a Trainer.
"""

import statistics
import time
from functools import partial

import torch
from torch_uncertainty.models.classification import batched_resnet, packed_resnet
from torch_uncertainty.models.mlp import batched_mlp, packed_mlp

import uqhole
from uqhole.core.description import DataDescription

MEMBERS, BATCH, CLASSES, HIDDEN, WIDTH, ROUNDS = 4, 128, 10, [256, 128], 16, 5
MLP, RESNET = partial(uqhole.MLP, hidden=HIDDEN), partial(uqhole.ResNet18, width=WIDTH)
SMALL = {"width_multiplier": WIDTH / 64, "style": "cifar", "conv_bias": False}
CASES = {
    "packed MLP": (uqhole.PackedEnsemble, MLP, lambda: packed_mlp(784, CLASSES, HIDDEN, MEMBERS, alpha=2)),
    "batch MLP": (uqhole.BatchEnsemble, MLP, lambda: batched_mlp(784, CLASSES, HIDDEN, MEMBERS)),
    "packed ResNet18": (
        uqhole.PackedEnsemble,
        RESNET,
        lambda: packed_resnet(3, CLASSES, 18, MEMBERS, 2, 1, **SMALL),
    ),
    "batch ResNet18": (
        uqhole.BatchEnsemble,
        RESNET,
        lambda: batched_resnet(3, CLASSES, 18, MEMBERS, repeat_strategy="legacy", **SMALL),
    ),
}


def trainer(model, loss):
    optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step():
        model.train()
        loss().backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def medians(calls, repeats):
    """Time the calls by turns, after a round to warm up, in milliseconds."""
    seconds = [[] for _ in calls]
    for _ in range(ROUNDS + 1):
        for own, call in zip(seconds, calls, strict=True):
            started = time.perf_counter()
            for _ in range(repeats):
                call()
            own.append(1000 * (time.perf_counter() - started) / repeats)
    return [statistics.median(own[1:]) for own in seconds]


def compare(name, method, backbone, make):
    shape, repeats = ((784,), 100) if backbone is MLP else ((3, 32, 32), 1)
    x, y = torch.randn(BATCH, *shape), torch.randint(CLASSES, (BATCH,))
    ours, theirs = method(MEMBERS, backbone=backbone), make()
    ours.build(DataDescription(shape, CLASSES, 1000))

    outputs = partial(theirs, x)
    assert outputs().shape == (MEMBERS * BATCH, CLASSES)
    loss = partial(torch.nn.functional.cross_entropy, target=y.repeat(MEMBERS))
    steps = medians(
        [trainer(ours, lambda: ours.loss(x, y).sum()), trainer(theirs, lambda: loss(outputs()))], repeats
    )
    ours.eval(), theirs.eval()
    with torch.no_grad():
        passes = medians([lambda: ours.sample(x), outputs], repeats)
    sizes = (f"{sum(map(torch.numel, model.parameters())):,}" for model in (ours, theirs))
    times = (f"{own:.2f} against {peer:.2f} ms" for own, peer in (steps, passes))
    print(
        f"{name}: a step takes",
        next(times),
        "and a prediction",
        next(times),
        "with {} and {} parameters".format(*sizes),
    )


if __name__ == "__main__":
    for name, case in CASES.items():
        compare(name, *case)
