from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import uqhole
from uqhole.core.threads import one_thread


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_the_limit_is_brief_and_the_calling_threads_alone(two_threads):
    with one_thread(), ThreadPoolExecutor(1) as other:
        assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (1, 2)
    assert torch.get_num_threads() == 2


def test_a_new_thread_is_limited_too_and_then_has_the_users_count(two_threads):
    def counts():
        with one_thread():
            inside = torch.get_num_threads()
        return inside, torch.get_num_threads()

    torch.set_num_threads(5)  # which is not the process's own default
    with ThreadPoolExecutor(1) as other:
        assert other.submit(counts).result() == (1, 5)


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_a_few_rows_take_one_thread_and_get_the_numbers_that_many_do(two_threads, monkeypatch):
    x = np.random.default_rng(0).normal(size=(100, 3))
    model = uqhole.mend(Ridge().fit(x, x.sum(1)), x, x.sum(1))
    counts, sampled = [], model.sampled
    monkeypatch.setattr(
        model, "sampled", lambda chunk: counts.append(torch.get_num_threads()) or sampled(chunk)
    )
    np.testing.assert_allclose(model.predict(x[:2] + 1)["total"], model.predict(x + 1)["total"][:2], 1e-6)
    assert counts == [1, 2]
    assert torch.get_num_threads() == 2
