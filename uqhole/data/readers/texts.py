"""A table's columns of free text: the numbers that stand for them."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from uqhole.data.readers import limits, sentences, words
from uqhole.data.readers.tables import Table
from uqhole.description import Tokens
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
    """Each column is hashed with its ``rarities``; or a ``model`` at a ``revision`` encodes it.

    If that ``tokenizes``, the columns are joined. ``width`` counts all their numbers.
    """

    names: list[str]
    width: int
    rarities: list[str]
    model: str | None = None
    revision: str | None = None
    tokenizes: bool = False

    @classmethod
    def fit(cls, table: Table, names: list[str], encoder: str | None, tokens: Tokens | None) -> "Texts":
        if not (encoder or tokens):
            return cls(
                names, words.WIDTH * len(names), [words.fit_rarity(texts_in(table, name)) for name in names]
            )
        if tokens:
            return cls(names, tokens.length, [], tokens.name, sentences.revision_of(tokens.name, False), True)
        revision = sentences.revision_of(str(encoder), True)
        width = sentences.sentence_features(str(encoder), revision, ["a"]).shape[1]
        return cls(names, width * len(names), [], encoder, revision)

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    def encode(self, table: Table) -> np.ndarray:
        """[rows, width]."""
        limits.check_bytes(8 * table.size * self.width, f"The text of {table.path}", "Use fewer rows.")
        each = [texts_in(table, name) for name in self.names]
        if not self.model:
            return np.hstack(
                [words.hashed(texts, rarity) for texts, rarity in zip(each, self.rarities, strict=True)]
            )
        if self.tokenizes:
            return sentences.token_ids(
                self.model, self.revision, self.width, ["\n".join(row) for row in zip(*each, strict=True)]
            )
        return np.hstack([sentences.sentence_features(self.model, self.revision, texts) for texts in each])
