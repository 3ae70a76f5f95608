"""The checks that every method must pass, for the authors of new ones."""

import io
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from uqhole.data.module import DataModule
from uqhole.experiment.trainer import quiet_lightning
from uqhole.methods.base import Method
from uqhole.seeds import seeded

EPOCHS = 10


def _expect(condition: object, method: Method, rule: str) -> None:
    if not condition:  # not `assert`, which python -O removes
        raise AssertionError(f"{type(method).__name__} breaks a rule: {rule}.")


def _samples(method: Method, x: Tensor) -> Tensor:
    with torch.no_grad(), seeded("check"):
        return method.eval().sample(x)


def _state(method: Method) -> dict[str, Tensor]:
    return {name: values.clone() for name, values in method.state_dict().items()}


def _same(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def _train(method: Method, data: DataModule) -> None:
    Trainer(accelerator="cpu", max_epochs=EPOCHS, barebones=True, limit_val_batches=0).fit(
        method.train(), data
    )


def _check_on(data: DataModule, method_class: type[Method], options: dict[str, Any]) -> None:
    def built(seed: int) -> Method:
        method = method_class(**options)
        method.build(data.description, seed)
        return method

    method, twin = built(seed=0), built(seed=0)
    x, y, *_ = next(iter(data.test_dataloader()[0]))
    untrained = _samples(built(seed=0), x)
    _expect(
        isinstance(untrained, Tensor) and untrained.shape[1:] == (len(x), method.outputs),
        method,
        "sample(x) returns a tensor [samples, batch, outputs]",
    )
    _expect(
        _samples(built(seed=0), x[:1]).shape[1:] == (1, method.outputs),
        method,
        "sample(x) takes a batch of one",
    )
    _expect(not _same(_state(method), _state(built(seed=1))), method, "another seed gives other weights")

    for each in (method, twin):
        _train(each, data)
    trained = _state(method)
    _expect(_same(trained, _state(twin)), method, "the same seed gives the same weights")
    samples = _samples(method, x)
    _expect(_same(trained, _state(method)), method, "sampling changes no weight or buffer")
    _expect(samples.isfinite().all(), method, "samples are finite")
    before, after = (method.likelihood.scores(outputs, y) for outputs in (untrained, samples))
    _expect(after["epistemic"].max() > 0, method, "its samples differ from each other")
    _expect(after["nll"].mean() < before["nll"].mean(), method, "training lowers the test NLL")

    torch.save(trained, file := io.BytesIO())
    restored = built(seed=0)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    _expect(torch.equal(_samples(restored, x), samples), method, "its state_dict holds all that it learnt")


def check_method(method_class: type[Method], *, regression: bool = True, **options: Any) -> None:
    """Train a method briefly on digits and diabetes; raise AssertionError at the first rule that it breaks.

    Args:
        method_class: A subclass of ``Method``.
        regression: False for a method that only classifies.
        options: The arguments of its constructor.
    """
    with quiet_lightning():
        for dataset in ["digits", "diabetes"] if regression else ["digits"]:
            _check_on(DataModule(dataset, train_size=200, batch_size=50), method_class, options)
