"""Free text through a published model: a sentence encoder's features, or a tokenizer's ids."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from uqhole.errors import notify
from uqhole.nn.hub import from_hub, import_text_library
from uqhole.storage import cache as stored

FEWEST_CACHED = 200  # so that serving writes nothing


@cache
def _encoder(name: str, revision: str | None) -> Any:
    return from_hub(
        import_text_library("sentence_transformers").SentenceTransformer, name, "data.text_encoder", revision
    )


@cache
def _tokenizer(name: str, revision: str | None) -> Any:
    return from_hub(
        import_text_library("transformers").AutoTokenizer.from_pretrained,
        name,
        "model.backbone.name",
        revision,
    )


def revision_of(name: str, is_encoder: bool) -> str | None:
    """The commit that the hub serves under this name now. A local folder has none."""
    (_encoder if is_encoder else _tokenizer)(name, None)
    if Path(name).expanduser().is_dir():
        return None
    lookup = import_text_library("huggingface_hub").try_to_load_from_cache
    found = (
        lookup(own, "config.json") for own in (name, name if "/" in name else f"sentence-transformers/{name}")
    )
    return next((Path(path).parent.name for path in found if isinstance(path, str)), None)


def _announce_cuts(tokenizer: Any, texts: Sequence[str], most: int, name: str) -> None:
    long = [text for text in texts if len(text) > most / 4]
    if cut := sum(len(ids) > most for ids in tokenizer(long, verbose=False)["input_ids"]) if long else 0:
        notify(f"{cut:,} of {len(texts):,} texts are cut short: {name} reads only their first {most} tokens.")


def sentence_features(name: str, revision: str | None, texts: Sequence[str]) -> np.ndarray:
    """[texts, width], each of length 1. Many are kept on disk, under a hash of their content."""
    model = _encoder(name, revision)
    _announce_cuts(model.tokenizer, texts, model.max_seq_length, name)
    compute = partial(
        model.encode, list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
    )
    if len(texts) < FEWEST_CACHED or not revision:
        return compute()
    key = repr((name, revision, hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()))
    return stored.cached(compute, key, stored.cache_folder() / "features")


def token_ids(name: str, revision: str | None, length: int, texts: Sequence[str]) -> np.ndarray:
    """[texts, length], with −1 after each text's end."""
    tokenizer, ids = _tokenizer(name, revision), np.full((len(texts), length), -1, np.float32)
    _announce_cuts(tokenizer, texts, length, name)
    for row, own in zip(
        ids, tokenizer(list(texts), truncation=True, max_length=length)["input_ids"], strict=True
    ):
        row[: len(own)] = own
    return ids
