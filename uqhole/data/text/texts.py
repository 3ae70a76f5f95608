"""A table's columns of free text: the numbers that stand for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uqhole.backbones.hub import prefix_of
from uqhole.backbones.tokens import DIGITS
from uqhole.core.description import Tokens
from uqhole.data.readers import limits
from uqhole.data.tables.table import Table
from uqhole.data.text import sentences, words
from uqhole.errors import notify


def texts_in(table: Table, name: str) -> list[str]:
    cells = table.columns[name].astype("string").mask(table.is_missing(name), "").str.normalize("NFKC")
    if cut := int((cells.str.len() > words.LONGEST).sum()):
        notify(
            f"{table.path}: {cut:,} texts in {table.titles[name]!r} are cut short, "
            f"after {words.LONGEST:,} characters."
        )
    return cells.str.slice(stop=words.LONGEST).tolist()


@dataclass(frozen=True)
class Texts:
    """Encodes columns of text: by hashing with their ``rarities``, or by a ``model`` at a ``revision``.

    If that ``tokenizes``, an id has so many ``digits``. ``width`` counts all the columns' numbers.
    """

    names: list[str]
    width: int
    rarities: list[str]
    model: str | None = None
    revision: str | None = None
    tokenizes: bool = False
    digits: int = 1
    prefix: str = ""
    spaced: bool = False

    @classmethod
    def fit(cls, table: Table, names: list[str], encoder: str | None, tokens: Tokens | None) -> "Texts":
        if tokens:
            revision = sentences.revision_of(tokens.name, False)
            return cls(names, DIGITS * tokens.length, [], tokens.name, revision, True, DIGITS)
        if not encoder:
            rarities = [words.fit_rarity([*map(words.spaced, texts_in(table, name))]) for name in names]
            return cls(names, words.WIDTH * len(names), rarities, spaced=True)
        revision = sentences.revision_of(encoder, True)
        width = sentences.sentence_features(encoder, revision, ["a"]).shape[1]
        return cls(names, width * len(names), [], encoder, revision, prefix=prefix_of(encoder))

    def encode(self, table: Table) -> np.ndarray:
        """Turn the table's texts into numbers [rows, width]."""
        limits.check_bytes(8 * table.size * self.width, f"The text of {table.path}", "Use fewer rows.")
        return self.numbers([texts_in(table, name) for name in self.names])

    def numbers(self, columns: Sequence[Iterable[str]]) -> np.ndarray:
        """Turn each column's normalised texts into numbers [rows, width]."""
        each = [[self.prefix + text for text in texts] for texts in columns]
        if not self.model:
            each = [[*map(words.spaced, texts)] for texts in each] if self.spaced else each
            return np.hstack([*map(words.hashed, each, self.rarities)])
        if self.tokenizes:
            apart = int(self.digits > 1)  # one digit has no room for a segment
            pair = [*each[:apart], ["\n".join(row) for row in zip(*each[apart:], strict=True)]]
            length = self.width // self.digits
            return sentences.token_ids(self.model, self.revision, length, self.digits, *filter(None, pair))
        return np.hstack([sentences.sentence_features(self.model, self.revision, texts) for texts in each])
