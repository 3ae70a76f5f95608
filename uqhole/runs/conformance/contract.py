"""What ``sample`` must give, and what the seed and the ``state_dict`` must decide."""

import io

import torch
from torch import Tensor

from uqhole.errors import UserError
from uqhole.methods.base.predictor import Predictor
from uqhole.runs.conformance.subject import Subject, difference, outputs_of, samples_of, tensors_of


def _check_shapes(subject: Subject, method: Predictor, x: Tensor) -> None:
    rules = {
        len(x): "sample(x) returns a tensor [samples, batch, outputs]",
        1: "sample(x) takes a batch of one",
    }
    for rows, rule in rules.items():
        try:
            shape = list(samples_of(method, x[:rows]).shape)
        except UserError as error:
            subject.expect(False, rule, f"it was refused: {str(error).rstrip('.')}")
        wanted = [rows, method.outputs]
        subject.expect(shape[1:] == wanted, rule, f"the shape is {shape}, and should end in {wanted}")


def _untrained_nll(subject: Subject, x: Tensor, y: Tensor) -> float:
    """Measure the NLL of the fresh networks; or, where there are none, of a guess from the targets alone."""
    method = subject.built()
    if method.capabilities.takes_steps:
        _check_shapes(subject, method, x)
        other = tensors_of(subject.built(seed=1))
        subject.expect(difference(tensors_of(subject.built()), other), "another seed gives other weights")
        return float(method.scoring.scores(samples_of(method, x), y)["nll"].mean().detach())
    return method.scoring.guess_nll(y, method.description)


def check(subject: Subject) -> None:
    x, y = subject.test_batch()
    before = _untrained_nll(subject, x, y)
    method, twin = subject.built(), subject.built()
    # One that does its own preprocessing would take our DataModule's raw rows, and is tried on tensors here.
    data = (lambda: subject.data().train_dataloader()) if method.takes_raw else subject.data
    for each in (method, twin):
        subject.trainer(limit_val_batches=0).fit(each, data())
    trained = tensors_of(method)
    subject.expect_same(trained, tensors_of(twin), "the same seed gives the same weights")
    samples = outputs_of(method, x)["the samples"]
    subject.expect_same(trained, tensors_of(method), "sampling changes no weight or buffer")
    _check_shapes(subject, method, x)
    subject.expect(samples.isfinite().all(), "samples are finite")
    subject.expect_same(outputs_of(twin, x), outputs_of(method, x), "the same seed gives the same samples")
    after = method.scoring.scores(samples, y)
    subject.expect(
        len(samples) == 1 or after["epistemic"].max() > 0,
        "its samples differ from each other",
        f"all {len(samples)} are equal",
    )
    nll = float(after["nll"].mean())
    subject.expect(nll < before, "training lowers the test NLL", f"it went from {before:.3g} to {nll:.3g}")

    torch.save(method.state_dict(), file := io.BytesIO())
    restored = subject.built()
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    subject.expect_same(
        outputs_of(restored, x), outputs_of(method, x), "its state_dict holds all that it learnt"
    )
