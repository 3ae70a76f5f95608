"""The adapters for a Hugging Face model and for a ``pipeline``. They import nothing of the library."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd
from torch import nn

from uqhole.adapters.base import blaming
from uqhole.adapters.batches import DATASET_BATCH, Labelled
from uqhole.adapters.chunks import Chunk, Reading
from uqhole.adapters.network import NetworkAdapter
from uqhole.adapters.outputs import OutputFormat
from uqhole.core.inputs import joined, mapped
from uqhole.data.tables.frames import as_frame, is_frame
from uqhole.errors import require

TASKS: dict[Any, Any] = {
    "regression": "regression",
    "single_label_classification": "classification",
    "multi_label_classification": "classification",
}


def is_instance(value: Any, name: str) -> bool:
    """Say whether a value is of the transformers class with this name."""
    return any(c.__name__ == name and c.__module__.startswith("transformers.") for c in type(value).__mro__)


def pretrained_in(network: nn.Module) -> Any:
    """Return the Hugging Face model that a network is, or the first with a head that it wraps."""
    models: Iterator[Any] = (part for part in network.modules() if is_instance(part, "PreTrainedModel"))
    return next((model for model in models if model is network or model.base_model is not model), None)


class HuggingFaceAdapter(NetworkAdapter):
    """Reads the task, the classes' names and the padding token from the model's config."""

    def __init__(self, network: Any, features: Any) -> None:
        super().__init__(network, features)
        model = pretrained_in(self.network)
        self._config = model.config
        self._padding = getattr(model.config, "pad_token_id", self._padding)
        is_whole = model is self.network
        require(
            not is_whole or not model.can_generate(),
            f"A {self.name} generates text, and mend takes a model that predicts classes or quantities. "
            "Load it with AutoModelForSequenceClassification, and train that.",
        )
        require(
            model.base_model is not self.network or not type(model).__module__.startswith("transformers."),
            f"A {self.name} has no head, and predicts nothing. Mend the classifier that you trained on it.",
        )

    def fit(self, x: Any, y: Any, task: Any, classes: Any, ignored: float | None = None) -> Reading:
        own = getattr(self._config, "semantic_loss_ignore_index", None)
        return super().fit(x, y, task, classes, own if ignored is None else ignored)

    def _declared(self) -> OutputFormat:
        names = [str(name) for _, name in sorted(self._config.id2label.items())]
        problem = getattr(self._config, "problem_type", None)
        return OutputFormat(
            width=len(names),
            task=TASKS.get(problem),
            classes=names if len(set(names)) == len(names) and self._are_own(names) else None,
            targets=names if problem == "multi_label_classification" else None,
        )

    def _are_own(self, names: list[str]) -> bool:
        """Say whether the model's answers go by these names. The library's placeholders stand for indices."""
        return names != [f"LABEL_{index}" for index in range(len(names))]


class PipelineAdapter(HuggingFaceAdapter):
    """Takes texts or images. As in the pipeline, each is prepared by that, and meets the model alone."""

    def __init__(self, pipeline: Any, features: Any) -> None:
        kinds = ("TextClassificationPipeline", "ImageClassificationPipeline")
        require(
            any(is_instance(pipeline, kind) for kind in kinds),
            f"mend takes a pipeline for text-classification or image-classification, not {pipeline.task}. "
            "For tokens or pixels, give its model, with the tensors that its tokenizer or processor makes.",
        )
        super().__init__(pipeline.model, features)
        self.pipeline = pipeline

    def _are_own(self, names: list[str]) -> bool:
        return True

    def _batches(self, data: Any, is_tuple: bool) -> Iterator[Labelled]:
        if is_frame(data):
            frame = as_frame(data)
            data = frame.iloc[:, 0] if frame.shape[1] == 1 else frame.to_dict("records")
        is_one = isinstance(data, str | Mapping) or not pd.api.types.is_list_like(data)
        for row in [data] if is_one else data:
            with blaming("pipeline"):
                prepared = self.pipeline.preprocess(row, **self.pipeline._preprocess_params)
            yield dict(prepared), None

    def _chunks(self, batches: Iterator[Labelled]) -> Iterator[Chunk]:
        rows = super()._chunks(batches)
        while group := list(islice(rows, DATASET_BATCH)):
            whole = mapped(_padded, *(row.whole for row in group))
            x, raw = joined([(row.x, row.raw) for row in group])
            yield group[0]._replace(x=x, raw=raw, whole=whole)


def _padded(*rows: Any) -> Any:
    return nn.utils.rnn.pad_sequence([row[0] for row in rows], batch_first=True)
