"""How far off a quantity may be: an amount in its units, or a share of the true value such as "20%"."""

import math
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor


def parsed(tolerance: Any) -> tuple[float, float] | None:
    """Read one tolerance as an amount and a share, of which one is 0. It is None if it is neither."""
    if isinstance(tolerance, str) and tolerance.endswith("%"):
        with suppress(ValueError):
            return (0.0, share) if 0 < (share := float(tolerance[:-1]) / 100) < 1 else None
    is_number = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
    return (float(tolerance), 0.0) if is_number and 0 < float(tolerance) < math.inf else None


def listed_tolerances(tolerance: Any) -> list[Any]:
    """List one tolerance, or those of several targets."""
    return np.array(tolerance, dtype=object).ravel().tolist()


def plain(tolerance: Any) -> Any:
    """Return valid tolerances as values that can be stored: a float or a string, or a list of those."""
    if tolerance is None:
        return None
    each = [str(own) if isinstance(own, str) else float(own) for own in listed_tolerances(tolerance)]
    return each if len(each) > 1 else each[0]


def amounts_and_shares(tolerance: Any, like: Tensor) -> tuple[Tensor, ...]:
    """Return the amount and the share, for all targets or for each."""
    return like.new_tensor([parsed(own) or (0.0, 0.0) for own in listed_tolerances(tolerance)]).unbind(-1)
