"""Free text through a published model: a sentence encoder's features, or a tokenizer's ids."""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from uqhole.backbones.hub import cached_commit, from_hub, import_text_library
from uqhole.backbones.tokens import as_digits
from uqhole.errors import notify
from uqhole.storage import cache as stored

FEWEST_CACHED = 200  # so that serving writes nothing


@cache
def _encoder(name: str, revision: str | None) -> Any:
    load = partial(import_text_library("sentence_transformers").SentenceTransformer, device="cpu")
    return from_hub(load, name, "data.text_encoder", revision)


@cache
def _tokenizer(name: str, revision: str | None) -> Any:
    load = import_text_library("transformers").AutoTokenizer.from_pretrained
    return from_hub(load, name, "model.backbone.name", revision)


def revision_of(name: str, is_encoder: bool) -> str | None:
    """Find the commit that the hub serves under this name now. A local folder has none."""
    (_encoder if is_encoder else _tokenizer)(name, None)
    return cached_commit(name, os.environ.get("SENTENCE_TRANSFORMERS_HOME") if is_encoder else None)


def _announce_cuts(tokenizer: Any, texts: Sequence[str], most: int, name: str) -> None:
    long = [text for text in texts if len(text) > most / 4]
    if cut := sum(len(ids) > most for ids in tokenizer(long, verbose=False)["input_ids"]) if long else 0:
        notify(f"{cut:,} of {len(texts):,} texts are cut short: {name} reads only their first {most} tokens.")


def sentence_features(name: str, revision: str | None, texts: Sequence[str]) -> np.ndarray:
    """Encode texts as unit vectors [texts, width]. Many are kept on disk, under a hash of their content."""
    model = _encoder(name, revision)
    _announce_cuts(model.tokenizer, texts, model.max_seq_length, name)
    compute = partial(
        model.encode, list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
    )
    if len(texts) < FEWEST_CACHED or not revision:
        return compute()
    key = repr((name, revision, hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()))
    return stored.cached(compute, key, stored.cache_folder() / "features")


def token_ids(name: str, revision: str | None, length: int, digits: int, *pair: list[str]) -> np.ndarray:
    """Tokenize one list of texts, or a pair of lists, into [texts, digits · length]: see ``as_digits``."""
    tokenizer, ids = _tokenizer(name, revision), np.full((len(pair[0]), length), -1)
    _announce_cuts(tokenizer, list(map("\n".join, zip(*pair, strict=True))), length, name)
    found, segments = tokenizer(*pair, truncation=True, max_length=length), np.zeros_like(ids)
    for key, block in (("input_ids", ids), ("token_type_ids", segments))[: len(pair)]:
        for row, own in enumerate(found.get(key, ())):
            block[row, : len(own)] = own
    return as_digits(ids, segments == 1, digits)
