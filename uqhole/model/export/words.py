"""``words.hashed`` as ONNX operations, with ONNX Runtime's own tokenizer and hash."""

import sys
import unicodedata
from functools import cache, reduce

import numpy as np

from uqhole.data.tables.table import MISSING
from uqhole.data.text import words
from uqhole.model.export.graph import FLOAT, INT64, ML, RUNTIME, Graph

_WORD = r"[\pL\pN_]+"
_END = np.iinfo(np.int64).max
Grams = tuple[str, str]
"""Strings [rows, places], and which of them count."""


def _text(text: str) -> np.ndarray:
    return np.array([text], object)


@cache
def _respellings(is_spaced: bool) -> tuple[dict[str, str], str]:
    """Give what the reader makes of each character, and a pattern for texts in which that is not enough.

    Those have an accent or a Korean letter that NFKC would join to the one before, or a final capital sigma.
    """
    respelt, joining = {}, set(map(chr, [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]))
    for letter in map(chr, range(sys.maxunicode)):
        if (own := " " if letter.isspace() else unicodedata.normalize("NFKC", letter).lower()) != letter:
            respelt[letter] = words.spaced(own) if is_spaced else own
        parts = unicodedata.decomposition(letter).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", letter):
            joining.add(chr(int(parts[1], 16)))
    joining |= {letter for letter in respelt if unicodedata.normalize("NFKC", letter)[0] in joining}
    return respelt, rf"(?s).*([{''.join(sorted(joining))}]|\pLΣ(\PL|$)).*"


class HashedWords:
    """Adds to a graph the steps from a column of texts to their numbers."""

    def __init__(self, graph: Graph, is_spaced: bool) -> None:
        self.graph, self.node, self.is_spaced = graph, graph.node, is_spaced

    def __call__(self, texts: str, rarity: str) -> str:
        """Turn strings [rows] into float32 [rows, WIDTH]. A text that cannot be normalised here gives NaN."""
        node, plain = self.node, self._normalised(texts)
        tokens, letters = self._split(plain, tokenexp=_WORD), self._split(plain, separators=[""])
        runs = [self._runs(letters, length) for length in words.LETTERS]
        kinds = (
            self._matching(tokens, ".+"),
            self._matching(self._runs(tokens, 2, " "), "[^\n]+"),
            self._matching(node("Concat", *runs, axis=1), "[^\n][^ \n]+[^\n]"),
        )
        rows = node("Shape", texts)
        total = node("ConstantOfShape", node("Mul", rows, [words.WIDTH]))
        for kind, *folding in zip(kinds, words.SHARES, *words.folding(rarity), strict=True):
            total = node("ScatterElements", total, *self._entries(kind, rows, *folding), reduction="add")
        total = node("Reshape", total, [-1, words.WIDTH])
        unit = node("Div", total, node("Max", node("ReduceL2", total, [1]), np.float32(1e-30)))
        is_odd = node("RegexFullMatch", texts, pattern=_respellings(self.is_spaced)[1])
        return node("Where", node("Unsqueeze", is_odd, [1]), np.float32("nan"), unit)

    def _split(self, texts: str, **how: object) -> str:
        """Split strings [rows] into [rows, places], with empty strings after each one's end."""
        found = self.node("Tokenizer", texts, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", **how)
        return self._padded(found)

    def _padded(self, strings: str, filler: str = "") -> str:
        shape = self.node("Concat", self.node("Shape", strings, end=1), [1], axis=0)
        return self.node("Concat", strings, self.node("Expand", _text(filler), shape), axis=1)

    def _normalised(self, texts: str) -> str:
        """Respell each character, and put a space at both ends. A word for a gap leaves only those."""
        node, respelt = self.node, _respellings(self.is_spaced)[0]
        gaps = "|".join(word.replace(".", r"\.").replace("?", r"\?") for word in sorted(MISSING))
        texts = node("Where", node("RegexFullMatch", texts, pattern=rf"(?i)\s*({gaps})\s*"), _text(""), texts)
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
