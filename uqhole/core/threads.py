"""Doing a little arithmetic without waking PyTorch's threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def one_thread() -> AbstractContextManager[Any]:
    """Keep the calling thread's work to itself, while any other thread's stays as it is.

    PyTorch's threads spin for some milliseconds after their work, and hold up an estimator's own.
    """
    torch.get_num_threads()  # which sets a new thread's count, so that the right one is put back
    return _pools().limit(limits=1)
