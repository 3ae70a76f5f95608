"""A Hugging Face text model under a fresh last layer."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.description import Tokens
from uqhole.errors import require
from uqhole.nn.backbone import SplitNetwork
from uqhole.nn.dropout import DropoutSite
from uqhole.nn.hub import from_hub, import_text_library
from uqhole.nn.pretrained import is_restoring

USUAL = "distilbert/distilbert-base-uncased"


@lru_cache(maxsize=1)
def _downloaded(name: str) -> nn.Module:
    return from_hub(
        import_text_library("transformers").AutoModel.from_pretrained, name, "model.backbone.name"
    ).float()


class Transformer(SplitNetwork):
    """The mean of a text's last hidden states and any other columns; then dropout and a linear layer.

    It takes a table's text columns, which its own tokenizer reads; or a tokenizer's batches, as dictionaries.

    Args:
        shape: That of one input.
        outputs: The number of outputs.
        name: The model's name on the Hugging Face hub, or its folder.
        frozen: Whether the last layer alone trains. To train it all, also lower the rate to about 2e-5.
        length: The most tokens of a table's text that it reads.
    """

    def __init__(
        self, *, shape: Any, outputs: int, name: str = USUAL, frozen: bool = True, length: int = 128
    ) -> None:
        super().__init__()
        require(length > 2, f"model.backbone.length must be at least 3, not {length}.")
        is_table = not isinstance(shape, Mapping)
        require(
            len(shape) == 1 and shape[0] > length if is_table else "input_ids" in shape,
            "Transformer needs a table with a column of text, or batches with `input_ids`. "
            "Name the column in data.text.",
        )
        library = import_text_library("transformers")
        if is_restoring():
            self.body = library.AutoModel.from_config(
                from_hub(library.AutoConfig.from_pretrained, name, "model.backbone.name")
            ).float()
        else:
            self.body = deepcopy(_downloaded(name))
        if getattr(self.body, "pooler", None) is not None:  # unused, which DDP would refuse
            self.body.pooler = None
        self.body.requires_grad_(not frozen).train(not frozen)
        self.frozen, self.fine_tunes, self.length = frozen, not frozen, length
        others = shape[0] - length if is_table else 0
        self.dropout, self.last = DropoutSite(), nn.Linear(self.body.config.hidden_size + others, outputs)

    @classmethod
    def tokens_for(cls, name: str = USUAL, length: int = 128, **_: Any) -> Tokens:
        return Tokens(name, length)

    def _features(self, x: Any) -> Tensor:
        if isinstance(x, Mapping):
            ids, others = x["input_ids"], []
            mask = x.get("attention_mask", torch.ones_like(ids))
        else:
            ids, others = x[:, -self.length :].long(), [x[:, : -self.length]]
            ids = ids[:, : max(int((ids >= 0).sum(1).max()), 1)]
            mask = (ids >= 0).long()
        states = self.body(input_ids=ids.clamp(min=0), attention_mask=mask).last_hidden_state
        return torch.cat(
            [(states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1), *others], 1
        )

    def trunk(self, x: Any) -> Any:
        """Passes cannot share a body that has dropout of its own."""
        return self._features(x) if self.frozen else x

    def head(self, features: Any) -> Tensor:
        return self.last(self.dropout(features if self.frozen else self._features(features)))
