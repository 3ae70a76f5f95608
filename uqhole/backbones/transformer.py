"""A Hugging Face text model under a fresh last layer."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.backbones.hub import from_hub, import_text_library
from uqhole.backbones.pretrained import is_restoring
from uqhole.backbones.tokens import DIGITS, from_digits
from uqhole.core.description import Tokens
from uqhole.errors import require

DEFAULT_MODEL = "distilbert/distilbert-base-uncased"


@lru_cache(maxsize=1)
def _downloaded(name: str) -> nn.Module:
    return from_hub(
        import_text_library("transformers").AutoModel.from_pretrained, name, "model.backbone.name"
    ).float()


class Transformer(SplitNetwork):
    """Averages a text's last hidden states, adds any other columns, and applies dropout and a linear layer.

    It takes a table's text columns, which its own tokenizer reads; or a tokenizer's batches, as dictionaries.
    Of several columns, the first is one segment of a pair, and the rest are the other.

    Args:
        shape: That of one input.
        outputs: The number of outputs.
        name: The model's name on the Hugging Face hub, or its folder.
        frozen: Whether the last layer alone trains. To train it all, also lower the rate to about 2e-5.
        length: The most tokens of a table's text that it reads.
    """

    def __init__(
        self, *, shape: Any, outputs: int, name: str = DEFAULT_MODEL, frozen: bool = True, length: int = 128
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
        self.hidden, self.columns = self.body.config.hidden_size, shape[0] if is_table else 0
        others = max(self.columns - DIGITS * length, self.columns % length)
        self.dropout, self.last = DropoutSite(), nn.Linear(self.hidden + others, outputs)
        if "token_type_ids" in shape:
            self.register_buffer("reads_segments", torch.tensor(True))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Read inputs as the stored weights did, which may have had one digit an id, and no segments."""
        if hasattr(self, "reads_segments"):
            state.setdefault(f"{prefix}reads_segments", torch.tensor(False))
        stored = state.get(f"{prefix}last.weight", self.last.weight).shape[1]
        if stored != self.last.in_features and stored == self.hidden + self.columns - self.length:
            self.last.in_features = stored
            self.last.weight.data = self.last.weight.new_empty(self.last.out_features, stored)
        super()._load_from_state_dict(state, prefix, *others)

    @classmethod
    def tokens_for(cls, name: str = DEFAULT_MODEL, length: int = 128, **_: Any) -> Tokens:
        return Tokens(name, length)

    def _features(self, x: Any) -> Tensor:
        if isinstance(x, Mapping):
            ids, others = x["input_ids"], []
            mask = x.get("attention_mask", torch.ones_like(ids))
            segments = (
                x["token_type_ids"] * self.reads_segments if hasattr(self, "reads_segments") else 0 * ids
            )
        else:
            count = self.last.in_features - self.hidden
            (ids, segments), others = from_digits(x[:, count:], self.length), [x[:, :count]]
            longest = self.length - int((ids >= 0).any(0).flip(0).long().argmax())
            last_id = self.body.config.vocab_size - 1  # a network is also tried on made-up numbers
            ids, segments = ids[:, :longest].clamp(max=last_id), segments[:, :longest]
            mask = (ids >= 0).long()
        has_segments = getattr(self.body.config, "type_vocab_size", 0) > 1
        extra = {"token_type_ids": segments} if has_segments else {}
        states = self.body(input_ids=ids.clamp(min=0), attention_mask=mask, **extra).last_hidden_state
        return torch.cat(
            [(states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1), *others], 1
        )

    def trunk(self, x: Any) -> Any:
        """Run the body only if it is frozen. Otherwise it has dropout, and passes cannot share it."""
        return self._features(x) if self.frozen else x

    def head(self, features: Any) -> Tensor:
        return self.last(self.dropout(features if self.frozen else self._features(features)))
