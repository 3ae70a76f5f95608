"""What every mend shares, and the two samplers that need no Lightning: a mend, and a Gaussian process."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.adapters.chunks import Observed
from uqhole.core.batch import Batch, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs, prepared
from uqhole.core.sampled import Sampled
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.likelihoods.several import SeveralTargets
from uqhole.metrics.flags import FLAGGED_SHARE, threshold_of
from uqhole.metrics.novelty import novelty, tail_of
from uqhole.model.sampler import Sampler
from uqhole.posteriors.elements import summaries_of
from uqhole.posteriors.mend import Mend, new_mend
from uqhole.posteriors.readout import process_sampler
from uqhole.storage.checkpoints import Checkpoint

FEWEST_FOR_THRESHOLD = 5
GAUSSIAN_PROCESS = "uqhole.GaussianProcess"


class Mending(Sampler):
    """Samples round a trained model, and keeps its prediction unless a ``class_weight`` is to move that."""

    posterior: Any
    class_weight: Any = None

    @abstractmethod
    def observe(self, x: Inputs) -> tuple[Tensor, Sampled]:
        """Return the features that the kernel sees, and the trained model's samples and prediction."""

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        if self.posterior.is_fitted and not self.description.elements:
            seen = ((batch, *self.observe(batch.x)) for batch in held_out)
            self.posterior.calibrate(b._replace(x=(features, model.samples)) for b, features, model in seen)

    def sample(self, x: Inputs) -> Tensor:
        return self.sampled(x).samples

    def sampled(self, x: Inputs) -> Sampled:
        features, model = self.observe(x)
        if not self.posterior.is_fitted:  # as in a Trainer's sanity check
            return model
        if self.description.elements:
            return self.posterior.sampled_around(features, model.samples, model.mask)
        sampled = self.posterior.sampled_around(features, model.samples).like(model.samples)
        keeps = self.posterior.keeps_prediction and not self.class_weight
        return sampled._replace(prediction=model.prediction if keeps else None)

    def gaps(self, x: Inputs) -> Tensor | None:
        return self.posterior.gaps(prepared(x))


class Mended(Mending):
    """Mends a user's trained model, which stays outside it so that nothing changes that.

    Its inputs are ``Observed``. ``on`` says whether their features are a network's, or the model's inputs.
    The ``noise`` is ``per_input`` where the trained model gives a variance of its own.
    """

    is_random = False

    def __init__(
        self,
        description: DataDescription,
        seed: int,
        on: Literal["inputs", "features"],
        inducing: int | None,
        samples: int,
        keep_rows: bool,
        noise: Literal["constant", "per_input"] = "constant",
    ) -> None:
        super().__init__()
        self.description, self.seed, self.noise = description, seed, noise
        self._arguments = {"on": on, "inducing": inducing, "samples": samples, "keep_rows": keep_rows}
        self.posterior = new_mend(description, inducing, samples, keep_rows, seed, on == "features")
        self.likelihood = LIKELIHOODS[description.kind].of(description, 1, self.noise)
        self.requires_grad_(False)

    def entry(self) -> dict[str, Any]:
        return {"class_path": "uqhole.mend", "init_args": self._arguments | {"noise": self.noise}}

    def fit(self, batches: Pairs, outputs: Tensor, has_val: bool) -> None:
        """Fit to the features and labels of rows for which the model gave these ``outputs``.

        Without ample validation rows it spares some, by which to monitor and, failing those, to flag.
        """
        model = self._standardised(outputs).double()[None]
        self.posterior.fit_around(
            _Standardised(batches, self), None if has_val else lambda rows: model[:, rows]
        )
        self.scoring.set_noise(self.posterior.noise_std)
        self._score_spared()

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        super().fit_held_out(held_out)
        self._score_spared()  # on the scale that has now been chosen

    def _score_spared(self) -> None:
        spared, calibration = self.posterior.spared(), self.calibration
        if (
            not spared
            or (unexplained := spared.unexplained) is None
            or len(unexplained) < FEWEST_FOR_THRESHOLD
        ):
            return
        # The model is surer of its training rows than of new ones, so only the posterior's variance compares.
        calibration.tails = {"unexplained": tail_of(unexplained)}
        levels = novelty({"unexplained": unexplained}, calibration.tails)
        calibration.threshold = threshold_of(levels, torch.zeros_like(levels, dtype=torch.bool))
        spared = spared._replace(samples=self._with_noise(spared.samples, torch.ones_like(spared.samples[0])))
        calibration.left_out = self.scoring.rows(spared, None)["epistemic"].sort().values.tolist()
        calibration.left_out_unexplained = unexplained.sort().values.tolist()

    def summary(self, x: Observed) -> Sampled | None:
        if not (isinstance(self.posterior, Mend) and self.posterior.summarises):
            return None
        found = self.posterior.summary_around(x.features, self.observe(x)[1].samples)
        return found._replace(prediction=x.prediction if self.posterior.keeps_prediction else None)

    def observe(self, x: Observed) -> tuple[Tensor, Sampled]:
        samples = self._with_noise(self.baseline(x).double()[None], x.variance)
        return x.features, Sampled(samples, x.prediction)

    def _with_noise(self, samples: Tensor, variance: Tensor) -> Tensor:
        """Append the trained model's own noise, as the outputs from which the likelihood reads that back."""
        if self.noise == "constant":
            return samples
        std = variance.clamp(min=0).sqrt() / self.description.target_scale[1]
        return torch.cat([samples, Gaussian.noise_output(std).expand_as(samples)], -1)

    def baseline(self, x: Observed) -> Tensor:
        return self._standardised(x.outputs)

    def gaps(self, x: Observed) -> Tensor | None:
        return self.posterior.gaps(x.features)

    def vectors(self, x: Observed) -> Tensor:
        return self.posterior.shaped(x.features)

    def last_layer_inputs(self, x: Observed) -> tuple[Tensor, Tensor] | None:
        is_network = self._arguments["on"] == "features" and not self.description.elements
        return (x.features, x.outputs) if is_network else None

    def _standardised(self, outputs: Tensor) -> Tensor:
        mean, std = map(outputs.new_tensor, self.description.target_scale or (0, 1))
        return (outputs - mean) / std


class MendedElements(Mended):
    """Mends a user's network that has an output for each pixel or token."""

    def fit_elements(self, drawn: Pairs, summaries: Tensor, spared: list[tuple[Tensor, ...]]) -> None:
        """Fit to elements and their examples' summaries. Those of ``spared`` examples show what is usual."""
        posterior, own = self.posterior, self.calibration
        posterior.fit_around(_Standardised(drawn, self), summaries)
        if len(spared) >= FEWEST_FOR_THRESHOLD:
            variances = torch.stack([posterior.variance(z).mean() for z, *_ in spared]).double()
            usual = {
                "unexplained": variances,
                "distance": posterior.distance(*map(torch.stack, list(zip(*spared, strict=True))[1:])),
            }
            own.tails = {name: tail_of(values) for name, values in usual.items()}
            if (len(spared) + 1) * FLAGGED_SHARE >= 1:  # with fewer, even the highest is too low
                own.threshold = threshold_of(novelty(usual, own.tails), variances < 0)
            own.left_out_unexplained = variances.sort().values.tolist()
            self.scoring.calibration = {
                "usual": float(variances.median()),
                "distance": float(usual["distance"].max()),
            }

    def _score_spared(self) -> None:
        """Do nothing, since ``fit_elements`` scores them, and held-out examples change no scale."""

    def observe(self, x: Observed) -> tuple[Tensor, Sampled]:
        outputs = x.outputs if self.description.task == "classification" else self.baseline(x)
        return x.features, Sampled(outputs[None], mask=x.mask if len(x.mask) else None)

    def gaps(self, x: Observed) -> None:
        return None

    def vectors(self, x: Observed) -> Tensor:
        return summaries_of(x.features, x.mask)


@dataclass
class _Standardised:
    batches: Pairs
    method: Mended

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        about = self.method.description
        return ((z, self.method.scoring.targets(y, about)) for z, y in self.batches)


class FittedProcess(Sampler):
    """Serves a stored ``GaussianProcess``, which needs only a posterior for each target to predict."""

    is_random = False

    def __init__(self, stored: Checkpoint, description: DataDescription) -> None:
        super().__init__()
        self.description, self.seed, self._entry = description, stored.seed, stored.entry
        self._dtype = torch.float64 if stored.record["float64"] else torch.float32
        if description.targets:
            each = [FittedProcess(stored, description.of_target(k)) for k in range(description.outputs)]
            self.per_target: Any = nn.ModuleList(each)
            self.network_parameters = each[0].network_parameters
        else:
            options = {name: stored.entry["init_args"][name] for name in ("inducing", "samples", "keep_rows")}
            self.posterior = process_sampler(description, seed=self.seed, **options)
            self.network_parameters = self.posterior.options.inducing
        self.likelihood = LIKELIHOODS[self.description.kind].of(self.description, 1, self.noise)
        self.to(self._dtype).requires_grad_(False)

    @property
    def name(self) -> str:
        return "GaussianProcess"

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    def entry(self) -> dict[str, Any]:
        return self._entry

    def sample(self, x: Tensor) -> Tensor:
        return self.sampled(x).samples

    def sampled(self, x: Tensor) -> Sampled:
        if isinstance(self.scoring, SeveralTargets):
            return Sampled.of_targets([process.sampled(x) for process in self.per_target], self.scoring.join)
        return self.posterior.sampled(x)

    def gaps(self, x: Tensor) -> Tensor | None:
        return None if self.description.targets else self.posterior.gaps(x)

    def baseline(self, x: Tensor) -> Tensor:
        return self.sample(x).mean(0)


def is_plain(stored: Checkpoint) -> bool:
    """Say whether a checkpoint's model is served with no Lightning."""
    return stored.entry["class_path"] == GAUSSIAN_PROCESS or bool(stored.adapter)


def plain_sampler(stored: Checkpoint) -> Sampler:
    """Make the sampler of a checkpoint that ``is_plain``."""
    if stored.adapter:
        kind = MendedElements if stored.description.elements else Mended
        sampler: Sampler = kind(stored.description, stored.seed, **stored.entry["init_args"])
    else:
        sampler = FittedProcess(stored, stored.description)
    stored.restore(sampler)
    sampler.restore_calibration(stored.record)
    return sampler
