"""A user's trained model, served with a posterior round it."""

from pathlib import Path
from typing import Any

from torch import Tensor

from uqhole.adapters.base import Trained
from uqhole.adapters.chunks import Chunk, Reading
from uqhole.errors import UserError
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.methods.base.predictor import Predictor
from uqhole.methods.mended import Mended, Observed, standardised
from uqhole.model.model import Model


class MendedModel(Model):
    """Its predictions are the trained model's own, which runs on its own device."""

    def __init__(self, method: Predictor, trained: Trained, posthoc: PostHoc | None = None) -> None:
        self._trained = trained
        super().__init__(method, trained.preparation, posthoc)
        self.classes = trained.classes

    def __repr__(self) -> str:
        return super().__repr__().replace(Mended.__name__, f"mended {self._trained.name}", 1)

    def export(self, path: str | Path) -> Path:
        raise UserError(
            "A mended model runs your own model, and so cannot be exported. Use save, and uqhole.load."
        )

    def _trained_state(self) -> dict[str, Any]:
        return self._trained.state()

    def _as_frame(self, inputs: Any) -> Any:
        return self._trained.as_frame(inputs)

    def _read(self, inputs: Any) -> Reading:
        examples, chunks = self._trained.read(inputs)
        return examples, map(self._standardised, chunks)

    def _standardised(self, chunk: Chunk) -> Chunk:
        return chunk._replace(
            x=Observed(chunk.x.features, standardised(chunk.x.outputs, self.method.description))
        )

    def _vectors(self, chunk: Chunk) -> Tensor:
        assert isinstance(self.method, Mended)
        return self.method.posterior.shaped(chunk.x.features)
