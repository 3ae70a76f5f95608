"""Text as people save and type it."""

import codecs
import json
import unicodedata
from functools import lru_cache

from bs4.dammit import UnicodeDammit

WESTERN = "windows-1252"


def decode(content: bytes, otherwise: str = WESTERN, prefers_unicode: bool = True) -> tuple[str, bool]:
    """Decode bytes, and tell whether they were Unicode rather than in ``otherwise``. Raises UnicodeError."""
    tried = [json.detect_encoding(content), otherwise] if prefers_unicode else [otherwise]
    found = UnicodeDammit(content, user_encodings=tried)
    encoding = found.original_encoding or "utf-8"
    is_unicode = encoding.startswith("utf") and (prefers_unicode or bool(found.detector.sniffed_encoding))
    if found.contains_replacement_characters or not (is_unicode or same_codec(encoding, otherwise)):
        raise UnicodeError
    return found.unicode_markup or "", is_unicode


def same_codec(one: str, other: str) -> bool:
    return codecs.lookup(one).name == codecs.lookup(other).name


def tidy(text: str) -> str:
    """Remove stray spaces and invisible marks, and put accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").split())


def fold(name: object) -> str:
    """Give the form in which names are compared, so that letter case and spacing do not count."""
    return _folded(str(name))


@lru_cache(maxsize=4096)  # serving a row asks for each column's name many times
def _folded(name: str) -> str:
    return tidy(name).casefold()
