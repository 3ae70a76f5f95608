"""What ``sample`` must give, and what the seed and the ``state_dict`` must decide."""

import io

import torch
from torch import Tensor

from uqhole.methods.base.predictor import Predictor
from uqhole.runs.conformance.subject import Subject, same, samples_of, tensors_of


def _check_shapes(subject: Subject, method: Predictor, x: Tensor) -> None:
    samples = samples_of(method, x)
    subject.expect(
        isinstance(samples, Tensor) and samples.shape[1:] == (len(x), method.outputs),
        "sample(x) returns a tensor [samples, batch, outputs]",
    )
    subject.expect(
        samples_of(method, x[:1]).shape[1:] == (1, method.outputs), "sample(x) takes a batch of one"
    )


def _untrained_nll(subject: Subject, x: Tensor, y: Tensor) -> float:
    """Measure the NLL of the fresh networks; or, where there are none, of a guess from the targets alone."""
    method = subject.built()
    if method.capabilities.takes_steps:
        _check_shapes(subject, method, x)
        other = tensors_of(subject.built(seed=1))
        subject.expect(not same(tensors_of(subject.built()), other), "another seed gives other weights")
        return float(method.likelihood.scores(samples_of(method, x), y)["nll"].mean().detach())
    return method.likelihood.guess_nll(y, method.description)


def check(subject: Subject) -> None:
    x, y = subject.test_batch()
    before = _untrained_nll(subject, x, y)
    method, twin = subject.built(), subject.built()
    # One that does its own preprocessing would take our DataModule's raw rows, and is tried on tensors here.
    data = (lambda: subject.data().train_dataloader()) if method.takes_raw else subject.data
    for each in (method, twin):
        subject.trainer(limit_val_batches=0).fit(each, data())
    trained = tensors_of(method)
    subject.expect(same(trained, tensors_of(twin)), "the same seed gives the same weights")
    samples = samples_of(method, x)
    subject.expect(same(trained, tensors_of(method)), "sampling changes no weight or buffer")
    _check_shapes(subject, method, x)
    subject.expect(samples.isfinite().all(), "samples are finite")
    subject.expect(torch.equal(samples_of(twin, x), samples), "the same seed gives the same samples")
    after = method.likelihood.scores(samples, y)
    subject.expect(after["epistemic"].max() > 0, "its samples differ from each other")
    subject.expect(after["nll"].mean() < before, "training lowers the test NLL")

    torch.save(method.state_dict(), file := io.BytesIO())
    restored = subject.built()
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    subject.expect(torch.equal(samples_of(restored, x), samples), "its state_dict holds all that it learnt")
