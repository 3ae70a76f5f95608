"""The columns of free text in an exported program, which takes the numbers that stand for them."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from uqhole.data.tables.columns import Columns
from uqhole.data.text.texts import Texts

FEATURES = "text_features"
MADE_UP = (
    *("Hello, what is wrong with my order?", "I don't think it's a good one", "x", ""),
    *("the price was 1,250 €\tor\nso", "Ça va très bien… ÉCOLE №5", "明日の天気 is fine", "no no no no"),
)


class TextColumns:
    """Reads ``text_features`` [rows, width], in which a missing text has zeros.

    Attributes:
        written: The texts that a file is tried on, by the bytes of each row's features.
    """

    def __init__(self, table: Columns) -> None:
        self.texts, self.names = Texts(**table.texts), table.text_names
        self.places = [table.numeric.index(name) for name in self.names]
        self.of_gaps = torch.from_numpy(self.texts.numbers([[""]] * len(self.names)))
        self.written: dict[bytes, list[str]] = {}

    def read(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Give each column's 0 or gap as [rows, columns], and the features, as the reader would."""
        each = features.unflatten(1, (len(self.names), -1))
        is_gap = (each == 0).all(2, keepdim=True)
        filled = torch.where(is_gap, self.of_gaps.view(each.shape[1:]), each).flatten(1)
        return torch.where(is_gap[..., 0], torch.nan, 0.0), filled

    def features(self, raw: Tensor) -> Tensor:
        """Undo ``read``, from raw inputs."""
        each = raw[:, -self.texts.width :].float().unflatten(1, (len(self.names), -1))
        return each.masked_fill(raw[:, self.places, None].isnan(), 0).flatten(1)

    def note(self, raw: Tensor, columns: Sequence[np.ndarray]) -> None:
        """Remember the texts of these raw inputs' first rows."""
        for features, *texts in zip(self.features(raw).numpy(), *columns, strict=False):
            self.written[features.tobytes()] = texts

    def made_up(self, rows: int) -> list[np.ndarray]:
        """Give each column some texts."""
        return [np.resize(np.roll(MADE_UP, place), rows).astype(object) for place in range(len(self.names))]

    def appended(self, raw: Tensor) -> Tensor:
        """Give raw inputs those texts, and ``note`` them."""
        raw = raw.clone()
        columns = self.made_up(len(raw))
        normalised = [[unicodedata.normalize("NFKC", text) for text in own] for own in columns]
        raw[:, self.places] = torch.from_numpy(np.where(np.stack(columns, 1) == "", np.nan, 0))
        self.note(raw := torch.cat([raw, torch.from_numpy(self.texts.numbers(normalised))], 1), columns)
        return raw
