"""An ensemble of Langevin chains that sample the posterior of a network."""

import math
from bisect import bisect_right
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from uqhole.backbones.backbone import Backbone
from uqhole.backbones.mlp import MLP
from uqhole.backbones.products import orthonormal
from uqhole.core.processes import own_share
from uqhole.core.seeds import derive_seed, generator, seeded
from uqhole.errors import notify, require
from uqhole.likelihoods.base import ClassWeight
from uqhole.methods.base.fitted import FittedMethod
from uqhole.posteriors.chains import Chains, in_span
from uqhole.posteriors.dynamics import Dynamics, stiffness
from uqhole.posteriors.prior import Prior

BATCH = {"classification": 250, "regression": 500}
CAUTION = 1.5  # the step, times the root of the largest curvature. Beyond 2 it is unstable
LARGEST_STEP = 0.1
DURATION = 12.0  # for classes. A weight that the data leaves alone forgets its start in about 2
FEWEST_STEPS = {"classification": 400, "regression": 3000}
NOISE_EVERY = 10  # steps
NOISE_SHAPE, NOISE_RATE = 1.0, 1e-4  # of the noise variance's inverse-gamma prior
SETTLING = 40  # steps at most, before each kept state
MOST_HALVINGS = 3
HOTTEST = 30.0  # mean squared velocity, which is 1 in balance


@lru_cache(maxsize=1)
def _batches(size: int, count: int, seed: int, number: int) -> tuple[Tensor, ...]:
    """Shuffle the rows into one pass's batches. Doing so for each step would cost more than the step."""
    return torch.randperm(size, generator=generator(seed, "pass", number)).tensor_split(count)


class LangevinEnsemble(FittedMethod):
    """Samples a network's posterior by chains that start from the prior. It has no optimiser.

    The prior over functions is the same at every width, and tends to ``InfiniteNetwork``'s.

    Args:
        backbone: A network of linear and convolutional layers, by default MLP.
        members: The number of chains.
        samples: The states kept in all, from the second half of the chains.
        scale: The prior's scale of an output. By default 5 for logits, and 1 for a standardised quantity.
        length: Multiplies the number of steps, which follows from the data.
        memory: The most gigabytes that the kept states may take. Fewer are kept if they would take more.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
    """

    rounds = 10

    basis: Tensor
    position: Tensor
    velocity: Tensor
    states: Tensor  # [kept from each chain, all chains' weights]
    noise_stds: Tensor  # in regression: each chain's now, and then those of the kept states
    progress: Tensor  # steps taken, halvings of the step, the stiffness, and a mark of the data

    def __init__(
        self,
        backbone: Backbone | None = None,
        members: int = 10,
        samples: int = 100,
        scale: float | None = None,
        length: float = 1.0,
        memory: float = 1.0,
        class_weight: ClassWeight = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.backbone, self.class_weight = backbone or MLP, class_weight
        self.members, self.samples, self.scale = members, samples, scale
        self.length, self.memory = length, memory

    def create(self) -> None:
        self.require_positive("members", "samples", "length", "memory", "scale")
        about = self.description
        self.network = self.new_network()
        self.chains = Chains(self.network, about.shape, Prior.of(about.task, self.scale), about.size)
        self.network.requires_grad_(False)
        wanted = math.ceil(self.samples / self.members)
        self.kept = min(wanted, max(int(self.memory * 1e9 / (4 * self.members * self.chains.size)), 1))
        self.noise_levels = self.kept * self.members
        if self.kept < wanted:
            notify(f"Only {self.kept * self.members} samples fit in {self.memory:g} GB. Raise model.memory.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_training"}

    def sample(self, x: Tensor) -> Tensor:
        require(hasattr(self, "states"), "This LangevinEnsemble is not trained. Fit it, or give a ckpt_path.")
        x = in_span(x, self.basis) if self.chains.spans else x
        return torch.cat([self.chains(self.chains.split(state), x) for state in self.states])

    def diagnostics(self) -> dict[str, float]:
        return {"chain_steps": int(self.progress[0]), "step_size": self._step_size()}

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor) -> None:
        """Start the chains, unless a checkpoint has them under way on this data."""
        mark = (
            derive_seed(repr((x.shape, y.tolist(), f"{x.abs().sum():.4g}", self.length, self.scale))) % 2**24
        )
        resumes = (
            hasattr(self, "progress") and int(self.progress[3]) == mark and len(self.states) == self.kept
        )
        if not resumes and self.chains.spans:
            self.register_buffer("basis", orthonormal(x.flatten(1).T)[0].contiguous())
        self._training = in_span(x, self.basis) if self.chains.spans else x, y
        if not resumes:
            self.register_buffer("progress", x.new_tensor([0, 0, 0, mark]))
            self._start()
        has_rounds = self._trainer and self.trainer.max_epochs != 0 and (resumes or not self.current_epoch)
        if not has_rounds:
            self.fit_until(1)

    def _start(self) -> None:
        x = self._training[0]
        with seeded(self.seed, "chains"):
            position, velocity = torch.randn(2, self.members * self.chains.size).to(x)
            for block, weights in zip(self.chains.blocks, self.chains.split(position), strict=True):
                weights.mul_(block.std)
            self.progress[0], self.progress[2] = 0, stiffness(self.chains, position, x[self._rows(0)])
        # Random outputs are so wrong that the first steps would silence most units, which are slow to return.
        self.chains.split(position)[self.chains.last].zero_()
        self.register_buffer("position", position.clone())
        self.register_buffer("velocity", velocity.clone())
        self.register_buffer("states", position.repeat(self.kept, 1))
        self.register_buffer("noise_stds", x.new_ones(1 + self.kept, self.members))

    def _step_size(self) -> float:
        in_output = float(self.noise_stds[0].min()) ** -2 if self.likelihood.has_noise else 1 / self.outputs
        curvature = 1 + self.description.size * float(self.progress[2]) * in_output
        return min(CAUTION / math.sqrt(curvature), LARGEST_STEP) / 2 ** int(self.progress[1])

    def _rows(self, step: int) -> Tensor:
        """Return a step's rows. Equal batches without replacement make their errors cancel over a pass."""
        size = len(self._training[0])
        count = math.ceil(size / BATCH[self.description.task])
        return _batches(size, count, self.seed, step // count)[step % count]

    @torch.no_grad()
    def fit_until(self, share: float) -> None:
        task = self.description.task
        needed = DURATION / self._step_size() if self.likelihood.has_classes else 0
        steps = max(math.ceil(self.length * max(needed, FEWEST_STEPS[task])), 2 * self.kept)
        keeps = [steps - (self.kept - 1 - n) * (steps // 2) // self.kept for n in range(self.kept)]
        settling = min(SETTLING, steps // (4 * self.kept)) * (len(self._rows(0)) < self.description.size)
        dynamics, size = Dynamics(self.chains, self.position, self.velocity), self._step_size()
        for step in range(int(self.progress[0]), math.ceil(share * steps)):
            index = bisect_right(keeps, step)
            if self.likelihood.has_noise and step % NOISE_EVERY == NOISE_EVERY - 1:
                self._draw_noise(step)
                size = self._step_size()
            self._step(dynamics, step, size, settled=step - (keeps[index] - settling))
            self.progress[0] = step + 1
            if step + 1 in (keeps[index], math.ceil(share * steps)):
                if not self.velocity.view(-1).square().mean() < HOTTEST:
                    return self._try_smaller_steps(share)
                # Until the later states are drawn, this one stands in for them.
                self.states[index:], self.noise_stds[1 + index :] = self.position, self.noise_stds[0]
        self.likelihood.set_noise(self.noise_stds[1:].flatten())
        return None

    def _try_smaller_steps(self, share: float) -> None:
        require(
            self.progress[1] < MOST_HALVINGS,
            f"LangevinEnsemble's chains diverge even with steps {2**MOST_HALVINGS} times smaller. "
            "Standardise the inputs, or lower model.scale.",
        )
        notify("A chain of LangevinEnsemble diverged, so they all start again with steps half as large.")
        self.progress[1] += 1
        self._start()
        self.fit_until(share)

    def _step(self, dynamics: Dynamics, step: int, size: float, settled: int) -> None:
        """Take one step. ``settled`` counts the steps since settling began, and is negative before."""
        (x, y), rows = self._training, self._rows(step)
        local = own_share(rows).to(x.device)
        slope = partial(self._slope, y.index_select(0, local), len(x) / len(rows))
        # A batch's noise heats the stiffest directions. Strong friction and shrinking steps drain that
        # before a state is kept, and leave the posterior as it is.
        size, kept = (size / 2 * 0.96**settled, 0.7) if settled >= 0 else (size, math.exp(-2 * size))
        with seeded(self.seed, "step", step, device=x.device):
            dynamics.advance(x.index_select(0, local), slope, size, kept)

    def _slope(self, y: Tensor, weight: float, outputs: Tensor) -> Tensor:
        """Differentiate the summed NLL, times ``weight``, in each output."""
        if self.likelihood.has_noise:
            return (outputs - y[:, None]) * (weight / self.noise_stds[0].square())[:, None, None]
        labels, chances = y.expand(len(outputs), 1, -1), outputs.mT.softmax(1)
        return chances.scatter_add_(1, labels, chances.new_full((), -1).expand_as(labels)).mul_(weight).mT

    def _draw_noise(self, step: int) -> None:
        """Draw each chain's variance from its inverse-gamma conditional, under a vague prior."""
        size, (x, y) = self.description.size, (part[self._rows(step)] for part in self._training)
        errors = (self.chains(self.chains.split(self.position), x)[..., 0] - y).square().mean(1)
        with seeded(self.seed, "noise", step):
            gammas = torch.distributions.Gamma(NOISE_SHAPE + size / 2, 1).sample((self.members,)).to(errors)
        self.noise_stds[0] = ((NOISE_RATE + size * errors / 2) / gammas).sqrt().nan_to_num(1.0)
