"""``words.hashed`` as ONNX operations, with ONNX Runtime's own tokenizer and hash."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial, reduce

import numpy as np

from uqhole.data.tables.table import MISSING, SPACE
from uqhole.data.text import words
from uqhole.model.export.graph import FLOAT, INT64, ML, RUNTIME, Graph

_WORD = r"[\pL\pN_]+"
_JOINED = (
    "[\u1100-\u1112][\u1161-\u1175]|[\uac00-\ud7a3][\u11a8-\u11c2]"  # Korean letters that make a syllable
    "|[\u3099\u309a]"  # Japanese sound marks, which by now are spaced from their letters
    "|[^\x01-\x7f][\u0300-\u036f]"  # an accent that may follow another
)
_FINAL_SIGMA = r"\S[ΣϹ𝚺𝛴𝜮𝝨𝞢]([^\p{Lu}\p{Ll}]|$)"  # whose lower case depends on its place
_END = np.iinfo(np.int64).max
Grams = tuple[str, str]
"""Strings [rows, places], and which of them count."""


def _text(text: str) -> np.ndarray:
    return np.array([text], object)


def _letters() -> Iterator[str]:
    return map(chr, range(sys.maxunicode))


@cache
def _respellings(is_spaced: bool) -> dict[str, str]:
    """Give what the reader makes of each character that it changes."""
    each = ((own, " " if own.isspace() else unicodedata.normalize("NFKC", own).lower()) for own in _letters())
    return {letter: words.spaced(own) if is_spaced else own for letter, own in each if own != letter}


@cache
def _unnormalised() -> list[str]:
    """Make patterns for the places in a respelt text where NFKC may still join characters or reorder them."""
    firsts: dict[str, str] = defaultdict(str)
    marks: dict[int, str] = defaultdict(str)  # by their combining classes
    for letter in _letters():
        parts = unicodedata.decomposition(letter).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", letter):
            firsts[chr(int(parts[1], 16))] += re.escape(chr(int(parts[0], 16)))
        if order := unicodedata.combining(letter):
            marks[order] += letter
    later = {order: "".join(own for other, own in marks.items() if other > order) for order in marks}
    swapped = "|".join(f"[{later[order]}][{own}]" for order, own in marks.items() if later[order])
    return ["|".join(f"[{own}]{second}" for second, own in firsts.items()), swapped, _JOINED]


class HashedWords:
    """Adds to a graph the steps from a column of texts to their numbers."""

    def __init__(self, graph: Graph, is_spaced: bool) -> None:
        self.graph, self.node, self.is_spaced = graph, graph.node, is_spaced

    def __call__(self, texts: str, rarity: str, gaps: Iterable[str] = ()) -> tuple[str, str]:
        """Turn strings [rows] into float32 [rows, WIDTH], and say which the reader may normalise otherwise.

        The ``gaps`` are the user's own words for a missing value.
        """
        node, plain = self.node, self._normalised(texts, sorted({*MISSING, *gaps}))
        tokens, letters = self._split(plain, tokenexp=_WORD), self._split(plain, separators=[""])
        runs = [self._runs(letters, length) for length in words.LETTERS]
        kinds = (
            self._matching(tokens, ".+"),
            self._matching(self._runs(tokens, 2, " "), "[^\n]+"),
            self._matching(node("Concat", *runs, axis=1), "[^\n][^ \n]+[^\n]"),
        )
        rows = node("Shape", texts)
        total = node("ConstantOfShape", node("Mul", rows, [words.WIDTH]))
        for kind, share, *folding in zip(kinds, words.SHARES, *words.folding(rarity), strict=True):
            total = node(
                "ScatterElements", total, *self._entries(kind, rows, share, *folding), reduction="add"
            )
        total = node("Reshape", total, [-1, words.WIDTH])
        unit = node("Div", total, node("Max", node("ReduceL2", total, [1]), np.float32(1e-30)))
        sought = [(texts, _FINAL_SIGMA), *((plain, own) for own in _unnormalised())]
        found = (node("RegexFullMatch", own, pattern=f"(?s).*({pattern}).*") for own, pattern in sought)
        return unit, reduce(partial(node, "Or"), found)

    def _split(self, texts: str, **how: object) -> str:
        """Split strings [rows] into [rows, places], with empty strings after each one's end."""
        found = self.node("Tokenizer", texts, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", **how)
        return self._padded(found)

    def _padded(self, strings: str, filler: str = "") -> str:
        shape = self.node("Concat", self.node("Shape", strings, end=1), [1], axis=0)
        return self.node("Concat", strings, self.node("Expand", _text(filler), shape), axis=1)

    def _normalised(self, texts: str, gaps: list[str]) -> str:
        """Strip texts, respell each character, and put a space at both ends. A gap leaves only those."""
        node, respelt = self.node, _respellings(self.is_spaced)
        texts = node("Gather", self._split(texts, tokenexp=f"(?s)[^{SPACE}](.*[^{SPACE}])?"), 0, axis=1)
        is_gap = node("RegexFullMatch", texts, pattern="(?i)" + "|".join(map(re.escape, gaps)))
        texts = node("Where", is_gap, _text(""), texts)
        letters = self._split(node("StringConcat", _text(" "), texts), separators=[""])
        letters = node("Slice", letters, [0], [1 + words.LONGEST], [1])
        table = {
            "keys_strings": list(respelt),
            "values_strings": list(respelt.values()),
            "default_string": "",
        }
        others = node("LabelEncoder", letters, domain=ML, **table)
        if self.is_spaced:
            spaced = node("StringConcat", node("StringConcat", _text(" "), letters), _text(" "))
            letters = node(
                "Where", node("RegexFullMatch", letters, pattern=words.IDEOGRAPHS), spaced, letters
            )
        parts = node("Where", node("Equal", others, _text("")), letters, others)
        for _ in range(words.LONGEST.bit_length()):  # ONNX joins strings only in pairs
            halves = (
                node("Slice", own, [start], [_END], [1], [2])
                for start, own in enumerate([parts, self._padded(parts)])
            )
            parts = node("StringConcat", *halves)
        return node("StringConcat", node("Squeeze", parts, [1]), _text(" "))

    def _runs(self, parts: str, length: int, between: str = "") -> str:
        """Join each part to those that follow. A run that passes a text's end has a line break."""
        node = self.node
        shifted = [parts := node("Where", node("Equal", parts, _text("")), _text("\n"), parts)]
        for _ in range(length - 1):
            shifted.append(node("Slice", self._padded(shifted[-1], "\n"), [1], [_END], [1]))
        return reduce(lambda a, b: node("StringConcat", node("StringConcat", a, _text(between)), b), shifted)

    def _matching(self, strings: str, pattern: str) -> Grams:
        return strings, self.node("RegexFullMatch", strings, pattern=pattern)

    def _entries(
        self,
        grams: Grams,
        rows: str,
        share: float,
        weights: np.ndarray,
        places: np.ndarray,
        signs: np.ndarray,
    ) -> tuple[str, str]:
        """Give the places in a flat [rows, WIDTH] to which one kind of gram adds, and what it adds."""
        node, (strings, counts) = self.node, grams
        hashes = node("Cast", node("MurmurHash3", strings, domain=RUNTIME, positive=0), to=INT64)
        starts = node("Mul", node("Range", 0, node("Squeeze", rows), 1), words.BUCKETS)
        keys = node("Add", node("Mod", node("Abs", hashes), words.BUCKETS), node("Unsqueeze", starts, [1]))
        keys, _, _, times = self.graph.nodes(
            "Unique", 4, node("Compress", keys, node("Reshape", counts, [-1]))
        )
        row, bucket = node("Div", keys, words.BUCKETS), node("Mod", keys, words.BUCKETS)
        weight, sign = (
            node("Cast", node("Gather", own, bucket), to=FLOAT) for own in (weights, signs.astype(np.int8))
        )
        values = node("Mul", node("Add", node("Log", node("Cast", times, to=FLOAT)), np.float32(1)), weight)
        squares = node(
            "ScatterElements",
            node("ConstantOfShape", rows),
            row,
            node("Mul", values, values),
            reduction="add",
        )
        values = node("Div", node("Mul", values, sign), node("Gather", node("Sqrt", squares), row))
        place = node("Cast", node("Gather", places.astype(np.int16), bucket), to=INT64)
        return node("Add", node("Mul", row, words.WIDTH), place), node("Mul", values, np.float32(share))
