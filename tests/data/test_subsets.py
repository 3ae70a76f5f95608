import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from uqhole.data.examples import Examples, Subset
from uqhole.data.subsets import shuffled


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.integers(0, 99))
def test_every_prefix_is_in_proportion_and_has_every_class(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    order = shuffled(Subset.whole(Examples(torch.zeros(len(labels)), labels)), True, seed)
    assert sorted(order.rows.tolist()) == list(range(len(labels)))
    for size in range(len(counts), len(labels) + 1):
        found = np.bincount(order.labels[:size], minlength=len(counts))
        assert found.min() >= 1
        # Each rare class's guaranteed example may come out of another's share.
        assert abs(found - size * np.array(counts) / len(labels)).max() < len(counts)


def test_balanced_classes_stay_exactly_balanced():
    order = shuffled(Subset.whole(Examples(torch.zeros(500), np.arange(500) % 10)), True, 0)
    assert np.bincount(order.labels[:50]).tolist() == [5] * 10
