import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from uqhole.metrics.uncertainty import classification_scores

shapes = st.tuples(st.integers(1, 6), st.integers(1, 4), st.integers(2, 5))
any_logits = arrays(np.float64, shapes, elements=st.floats(-1e4, 1e4)).map(torch.tensor)


def test_scores_equal_scipys():
    logits = 3 * torch.randn(7, 20, 5)
    scores, plain = classification_scores(logits), logits.double().numpy()
    each = special.softmax(plain, axis=-1)
    total, aleatoric = (
        stats.entropy(each.mean(0), axis=-1, base=5),
        stats.entropy(each, axis=-1, base=5).mean(0),
    )
    expected = {
        "total": total,
        "aleatoric": aleatoric,
        "epistemic": total - aleatoric,
        "prediction": each.mean(0).argmax(-1),
        "confidence": each.mean(0).max(-1),
        "risk": 1 - special.softmax(plain.mean(0), axis=-1)[range(20), each.mean(0).argmax(-1)],
        "probabilities": each.mean(0),
        "max_softmax": -np.log(each[0].max(-1)),
        "energy": -special.logsumexp(plain[0], axis=-1),
    }
    assert scores.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(scores[name], values, atol=1e-12, err_msg=name)


@given(any_logits)
def test_the_parts_are_bounded_and_add_up(logits):
    samples, _, classes = logits.shape
    scores = classification_scores(logits)
    assert (scores["epistemic"] >= 0).all()
    assert (scores["epistemic"] <= math.log(samples) / math.log(classes) + 1e-9).all()
    assert (scores["total"] <= 1 + 1e-9).all()
    torch.testing.assert_close(scores["total"], scores["aleatoric"] + scores["epistemic"], atol=1e-9, rtol=0)


@given(any_logits, st.floats(-100, 100))
def test_order_and_shifts_change_nothing(logits, shift):
    moved = classification_scores(logits.flip(0, 2) + shift)["epistemic"]
    torch.testing.assert_close(moved, classification_scores(logits)["epistemic"], atol=1e-8, rtol=0)


@given(any_logits)
def test_identical_samples_have_exactly_no_epistemic_uncertainty(logits):
    assert not classification_scores(logits[:1].expand(7, -1, -1))["epistemic"].any()


@pytest.mark.parametrize("low", [-1e4, -math.inf])
def test_certain_members_that_disagree_are_all_epistemic(low):
    scores = classification_scores(torch.tensor([[[0, low]], [[low, 0]]]))
    assert [scores[name].item() for name in ("total", "aleatoric", "epistemic")] == [1, 0, 1]


def test_logits_without_a_sample_axis_are_refused():
    with pytest.raises(ValueError, match="samples, examples, classes"):
        classification_scores(torch.randn(4, 3))
