"""Sampling in which a row's result depends on that row alone.

A sampled method draws random numbers for the whole batch, so a row's share of them depends on its position.
Here the numbers are drawn once, for a single row, and every row gets those.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from uqhole.core.inputs import Inputs, in_chunks, mapped
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import CPU, generator, seeded
from uqhole.model.sampler import Sampler

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d)
_LIKE = (torch.randn_like, torch.rand_like)
_SIZED = (torch.randn, torch.rand)


class _Draws(TorchFunctionMode):
    """Notes each draw in ``drawn``; or, given ``replayed``, takes each from there."""

    def __init__(self, replayed: Iterator[Tensor] | None = None) -> None:
        super().__init__()
        self.replayed = replayed
        self.drawn: list[Tensor] = []

    def _next(self, draw: Callable[[], Tensor]) -> Tensor:
        if self.replayed:
            return next(self.replayed)
        self.drawn.append(draw())
        return self.drawn[-1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # On the CPU, where the model is served, so that calibrating on another device sees the same draws.
        if func in _DROPOUTS and kwargs["training"]:
            mask = self._next(lambda: func(torch.ones_like(args[0], device=CPU), **kwargs))
            return args[0] * mask.to(args[0].device)
        if func in _LIKE:
            drawn = self._next(lambda: func(args[0].cpu(), **kwargs | {"device": CPU}))
            return drawn.to(args[0].device).expand_as(args[0]).clone()
        if func in _SIZED and args:
            return self._next(lambda: func(*args, **kwargs)).expand(*args).clone()
        return func(*args, **kwargs)


class FixedDraws:
    """Samples a method with the same random numbers for every row.

    Where that leaves rows dependent, they go one by one.
    """

    def __init__(self, method: Sampler, only_if_random: bool = False) -> None:
        self.method = method
        self.drawn: list[Tensor] = []
        self.takes_batches = True
        # One that takes raw rows is not PyTorch's, and might refuse made-up ones.
        if method.is_random and not method.takes_raw:
            self._try_draws(only_if_random)

    def _try_draws(self, only_if_random: bool) -> None:
        method, random = self.method, generator("trial")

        def made_up(part: Tensor) -> Tensor:
            if part.is_floating_point():
                part = torch.randn(part.shape, generator=random).to(method.dtype)
            return part.to(method.device)

        trial = mapped(made_up, method.description.blank(3))
        rows = in_chunks(trial, 1)
        with torch.no_grad(), seeded(method.seed, "sample"):
            with _Draws() as draws:
                method.sampled(rows[0])
            self.drawn, self.takes_batches = draws.drawn, False
            if only_if_random and not self.drawn:
                return
            before = torch.get_rng_state()
            with suppress(RuntimeError, StopIteration):  # the draws do not fit a batch
                together = self._replay(trial).samples
                apart = torch.cat([self._replay(x).samples for x in rows], 1)
                alike = torch.allclose(together, apart, rtol=1e-3, atol=1e-4 * float(apart.abs().max()))
                self.takes_batches = alike and torch.equal(before, torch.get_rng_state())

    def _replay(self, x: Inputs) -> Sampled:
        if not self.drawn:
            return self.method.sampled(x)
        with _Draws(iter(self.drawn)):
            return self.method.sampled(x)

    def _alone(self, row: Inputs) -> Sampled:
        with seeded(self.method.seed, "sample", device=self.method.device):
            return self.method.sampled(row)

    def __call__(self, x: Inputs) -> Sampled:
        if self.takes_batches:
            return self._replay(x)
        return Sampled.of_rows([self._alone(row) for row in in_chunks(x, 1)])
