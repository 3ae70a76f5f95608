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
LETTERS = (3, 4, 5)  # in a run
SHARES = (1.0, 0.5, 1.0)  # of the words, their pairs and those runs
IDEOGRAPHS = "[\u3040-\u30ff\u3400-\u9fff]"
_KINDS: list[dict[str, Any]] = [
    {"token_pattern": r"\w+"},
    {"token_pattern": r"\w+", "ngram_range": (2, 2)},
    {"analyzer": "char_wb", "ngram_range": (LETTERS[0], LETTERS[-1])},
]
_PERSONAL = r"(?i)(name|address|e-?mail|phone|url|path)s?$"
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]"  # Thai, Japanese and Chinese


def looks_like_prose(title: str, sample: pd.Series) -> bool:
    """Tell whether a column with many different values is free text. Names and addresses are not."""
    words = [len(re.findall(r"[^\W\d]{2,}", text)) + len(re.findall(_UNSPACED, text)) / 2 for text in sample]
    return title == TEXT or (bool(np.mean(words) >= 3) and not re.search(_PERSONAL, title))


def spaced(text: str) -> str:
    """Make each Chinese or Japanese character a word. A run of them is a sentence, which seldom recurs."""
    return re.sub(IDEOGRAPHS, r" \g<0> ", text)


def _counts(texts: Sequence[str]) -> list[Any]:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    return [
        HashingVectorizer(n_features=BUCKETS, alternate_sign=False, norm=None, **own).transform(texts)
        for own in _KINDS
    ]


def fit_rarity(texts: Sequence[str]) -> str:
    """Compute each bucket's inverse document frequency, packed into a text that a checkpoint can hold."""
    seen = np.stack([np.bincount(counts.indices, minlength=BUCKETS) for counts in _counts(texts)])
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.maximum(seen, FEWEST_TEXTS - 1).clip(max=len(texts))))
    weights = (STEPS * rarity).round().clip(max=255).astype(np.uint8)
    return base64.b64encode(zlib.compress(weights.tobytes())).decode()


def folding(rarity: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each bucket's weight, its place among the ``WIDTH`` numbers, and its sign, as [kinds, BUCKETS]."""
    stored = zlib.decompressobj().decompress(base64.b64decode(rarity), len(_KINDS) * BUCKETS)
    weights = np.frombuffer(stored, np.uint8)
    random = np.random.RandomState(0)  # whose numbers no release changes
    places = random.randint(WIDTH, size=(len(_KINDS), BUCKETS))
    return weights.reshape(len(_KINDS), -1), places, random.choice([-1.0, 1.0], places.shape)


@cache
def _matrices(rarity: str) -> tuple[np.ndarray, list[Any]]:
    weights, places, signs = folding(rarity)
    each = zip(signs, places, strict=True)
    return weights, [
        sparse.csr_matrix((sign, (np.arange(BUCKETS), place)), (BUCKETS, WIDTH)) for sign, place in each
    ]


def hashed(texts: Sequence[str], rarity: str) -> np.ndarray:
    """Hash texts into unit vectors [texts, WIDTH]. An empty text gives zeros."""
    from sklearn.preprocessing import normalize  # slow to import

    total: Any = 0
    for share, counts, weights, matrix in zip(SHARES, _counts(texts), *_matrices(rarity), strict=True):
        counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
        total = total + share * normalize(counts) @ matrix
    return normalize(total).astype(np.float32).toarray()
