"""Says how to install BoTorch, which is optional, when a study needs it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from uqhole.errors import UserError


@contextmanager
def needs_botorch(what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of its use of torch.jit
            yield
    except ImportError as error:
        raise UserError(f"{what} needs BoTorch. In uqhole's folder, run: pip install '.[bo]'") from error
