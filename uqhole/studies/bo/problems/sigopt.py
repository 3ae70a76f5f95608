"""31 functions of SigOpt's test set (Dewancker et al., 2016), most of them from Jamil and Yang (2013).

Each maps points [..., dim] to values [...]. Names and bounds are SigOpt's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import abs, cos, exp, floor, pi, sin, sqrt

Formula = Callable[[np.ndarray], np.ndarray]
ANY, FROM_TWO = range(1, 11), range(2, 11)


@dataclass(frozen=True)
class Function:
    """A test function. Its ``box`` has one pair of bounds for all coordinates, or a pair for each."""

    formula: Formula
    dims: Sequence[int]
    box: Sequence[tuple[float, float]]


def _of_coordinates(formula: Callable[..., np.ndarray], *box: tuple[float, float]) -> Function:
    return Function(lambda x: formula(*np.moveaxis(x, -1, 0)), [formula.__code__.co_argcount], box)


def _squares(x: np.ndarray) -> np.ndarray:
    return (x**2).sum(-1)


def _ackley(x: np.ndarray) -> np.ndarray:
    return 20 + np.e - 20 * exp(-0.2 * sqrt((x**2).mean(-1))) - exp(cos(2 * pi * x).mean(-1))


def _brown(x: np.ndarray) -> np.ndarray:
    left, right = x[..., :-1] ** 2, x[..., 1:] ** 2
    return (left ** (right + 1) + right ** (left + 1)).sum(-1)


def _csendes(x: np.ndarray) -> np.ndarray:
    return (x**6 * (2 + sin(1 / np.where(x == 0, 1, x)))).sum(-1)


def _giunta(x: np.ndarray) -> np.ndarray:
    a = 16 * x / 15 - 1
    return 0.6 + (sin(a) + sin(a) ** 2 + sin(4 * a) / 50).sum(-1)


def _sargan(x: np.ndarray) -> np.ndarray:
    dim = x.shape[-1]
    return dim * _squares(x) + 0.4 * dim**2 * (x[..., :-1] * x[..., 1:]).sum(-1)


def _sum_powers(x: np.ndarray) -> np.ndarray:
    return (abs(x)[..., None] ** np.arange(2, x.shape[-1] + 2)).sum((-2, -1))


def _quadratic(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return -3803.84 - 138.08 * a - 232.92 * b + 128.08 * a**2 + 203.64 * b**2 + 182.25 * a * b


def _problem18(a: np.ndarray) -> np.ndarray:
    return np.where(a <= 3, (a - 2) ** 2, 2 * np.log(np.maximum(a - 2, 1)) + 1)


def _offset(x: np.ndarray, centre: Sequence[float]) -> np.ndarray:
    return ((x - centre) / (0.05, 6000, 34567)).sum(-1)


_MEGA_BOX, _MEGA_CENTRE = [(0.0001, 0.1), (1, 10000), (40, 78901)], (0.08, 2345, 12345)

FUNCTIONS = {
    "Ackley": Function(_ackley, ANY, [(-10, 30)]),
    "Adjiman": _of_coordinates(lambda a, b: cos(a) * sin(b) - a / (b**2 + 1), (-1, 2), (-1, 1)),
    "BartelsConn": _of_coordinates(
        lambda a, b: abs(a**2 + b**2 + a * b) + abs(sin(a)) + abs(cos(b)), (-2, 5)
    ),
    "Brent": Function(lambda x: _squares(x + 10) + exp(-_squares(x)), [2], [(-10, 10)]),
    "Brown": Function(_brown, FROM_TWO, [(-1, 2)]),
    "Cigar": Function(lambda x: x[..., 0] ** 2 + 1e6 * _squares(x[..., 1:]), FROM_TWO, [(-1, 1)]),
    "Csendes": Function(_csendes, ANY, [(-0.5, 1)]),
    "Exponential": Function(lambda x: -exp(-0.5 * _squares(x)), ANY, [(-0.7, 0.2)]),
    "Giunta": Function(_giunta, [2], [(-1, 1)]),
    "HimmelBlau": _of_coordinates(lambda a, b: (a**2 + b - 11) ** 2 + (a + b**2 - 7) ** 2, (-2, 6)),
    "Leon": _of_coordinates(lambda a, b: 100 * (b - a**2) ** 2 + (1 - a) ** 2, (-1.2, 1.2)),
    "MegaDomain01": Function(lambda x: _squares(x - (0.6, 200)), [2], [(0.1, 1), (1, 1000)]),
    "MegaDomain02": Function(lambda x: _squares(x - _MEGA_CENTRE), [3], _MEGA_BOX),
    "MegaDomain03": Function(lambda x: -exp(-(_offset(x, _MEGA_CENTRE) ** 2)), [3], _MEGA_BOX),
    "MegaDomain04": Function(lambda x: -1.1 * exp(-abs(_offset(x, (0.03, 1234, 65432)))), [3], _MEGA_BOX),
    "Plateau": Function(lambda x: 30 + floor(abs(x)).sum(-1), ANY, [(-2.34, 5.12)]),
    "Problem04": _of_coordinates(lambda a: -(16 * a**2 - 24 * a + 5) * exp(-a), (1.9, 3.9)),
    "Problem13": _of_coordinates(lambda a: -(a**0.66666) - (1 - a**2) ** 0.33333, (0.001, 0.99)),
    "Problem15": _of_coordinates(lambda a: (a**2 - 5 * a + 6) / (a**2 + 1), (-5, 5)),
    "Problem18": _of_coordinates(_problem18, (0, 6)),
    "Quadratic": _of_coordinates(_quadratic, (-10, 10)),
    "Sargan": Function(_sargan, FROM_TWO, [(-2, 4)]),
    "Schwefel01": Function(lambda x: _squares(x) ** sqrt(pi), ANY, [(-100, 20)]),
    "Schwefel06": _of_coordinates(
        lambda a, b: np.maximum(abs(a + 2 * b - 7), abs(2 * a + b - 5)), (-50, 100)
    ),
    "Schwefel20": Function(lambda x: abs(x).sum(-1), ANY, [(-60, 100)]),
    "Schwefel22": Function(lambda x: abs(x).sum(-1) + abs(x).prod(-1), ANY, [(-5, 10)]),
    "Schwefel36": _of_coordinates(lambda a, b: -a * b * (72 - 2 * a - 2 * b), (0, 20)),
    "Sphere": Function(_squares, ANY, [(-5.12, 2.12)]),
    "Step": Function(lambda x: _squares(floor(x) + 0.5), ANY, [(-5, 5)]),
    "SumPowers": Function(_sum_powers, ANY, [(-1, 0.5)]),
    "Ursem04": _of_coordinates(lambda a, b: -0.75 * cos(pi * a / 2) * (2 - np.hypot(a, b)), (-2, 1.5)),
}
