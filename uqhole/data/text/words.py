"""Free text as numbers, with no download and no vocabulary: words and runs of letters are hashed.

Each is weighted by how rare it was in the training file, and added with a random sign to one of ``WIDTH``
numbers. So a word that training never had moves its text away from all that training did.
"""

import base64
import re
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

TEXT = "text"  # the column that a list of texts becomes
WIDTH, BUCKETS = 2048, 2**16
LONGEST = 20_000  # characters
FEWEST_TEXTS = 3  # in which a word must occur to be remembered, so that a rare one such as a name is not
STEPS = 20  # of a stored weight, for each unit of inverse document frequency
_KINDS: list[tuple[float, dict[str, Any]]] = [
    (1.0, {"token_pattern": r"\w+"}),
    (0.5, {"token_pattern": r"\w+", "ngram_range": (2, 2)}),
    (1.0, {"analyzer": "char_wb", "ngram_range": (3, 5)}),
]
_PERSONAL = r"(?i)(name|address|e-?mail|phone|url|path)s?$"
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]"  # Thai, Japanese and Chinese


def looks_like_prose(title: str, sample: pd.Series) -> bool:
    """Tell whether a column with many different values is free text. Names and addresses are not."""
    words = [len(re.findall(r"[^\W\d]{2,}", text)) + len(re.findall(_UNSPACED, text)) / 2 for text in sample]
    return title == TEXT or (bool(np.mean(words) >= 3) and not re.search(_PERSONAL, title))


def spaced(text: str) -> str:
    """Make each Chinese or Japanese character a word. A run of them is a sentence, which seldom recurs."""
    return re.sub(r"[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)


def _counts(texts: Sequence[str]) -> list[Any]:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    return [
        HashingVectorizer(n_features=BUCKETS, alternate_sign=False, norm=None, **own).transform(texts)
        for _, own in _KINDS
    ]


def fit_rarity(texts: Sequence[str]) -> str:
    """Compute each bucket's inverse document frequency, packed into a text that a checkpoint can hold."""
    seen = np.stack([np.bincount(counts.indices, minlength=BUCKETS) for counts in _counts(texts)])
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.maximum(seen, FEWEST_TEXTS - 1).clip(max=len(texts))))
    weights = (STEPS * rarity).round().clip(max=255).astype(np.uint8)
    return base64.b64encode(zlib.compress(weights.tobytes())).decode()


@cache
def _folding(rarity: str) -> tuple[np.ndarray, list[Any]]:
    stored = zlib.decompressobj().decompress(base64.b64decode(rarity), len(_KINDS) * BUCKETS)
    weights = np.frombuffer(stored, np.uint8)
    random = np.random.RandomState(0)  # whose numbers no release changes
    places = random.randint(WIDTH, size=(len(_KINDS), BUCKETS))
    signs = random.choice([-1.0, 1.0], places.shape)
    each = zip(signs, places, strict=True)
    return weights.reshape(len(_KINDS), -1), [
        sparse.csr_matrix((sign, (np.arange(BUCKETS), place)), (BUCKETS, WIDTH)) for sign, place in each
    ]


def hashed(texts: Sequence[str], rarity: str) -> np.ndarray:
    """Hash texts into unit vectors [texts, WIDTH]. An empty text gives zeros."""
    from sklearn.preprocessing import normalize  # slow to import

    total: Any = 0
    for (share, _), counts, weights, folding in zip(_KINDS, _counts(texts), *_folding(rarity), strict=True):
        counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
        total = total + share * normalize(counts) @ folding
    return normalize(total).astype(np.float32).toarray()
