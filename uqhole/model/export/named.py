"""A table's inputs in ONNX: its numbers as ``inputs``, its ``categories`` by name, and its ``texts``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.schema import ColumnForm
from uqhole.core.text import fold, tidy
from uqhole.data.tables.columns import RARE, value_of
from uqhole.data.text.texts import Texts
from uqhole.errors import require
from uqhole.model.export.columns import NEW_GAP, ColumnsFront
from uqhole.model.export.graph import DOUBLE, INT64, STRING, Graph
from uqhole.model.export.texts import FEATURES
from uqhole.model.export.words import HashedWords


class NamedInputs:
    """Gives a graph those inputs, where it took the categories' indices and the texts' hashed words."""

    cleaned: str | None = None
    """Any matrix of raw inputs as the reader leaves them, from which a ``column`` is then taken."""

    def __init__(self, graph: Graph, front: ColumnsFront) -> None:
        self.graph, self.front, self.spellings = graph, front, front.spellings()
        self.numeric = [name for name in front.order if name not in self.spellings]
        self.hashed = front.texts if front.texts and not front.texts.texts.model else None
        if self.hashed:
            self._add_texts(self.hashed.texts)
        if not self.spellings:
            return
        matrix = graph.detach("inputs")
        if self.numeric:
            graph.add_input("inputs", DOUBLE, len(self.numeric))
        graph.add_input("categories", STRING, len(self.spellings))
        columns = [
            graph.coded(self._words(name), self._codes(name), -1)
            if name in self.spellings
            else self._numbers(name)
            for name in front.order
        ]
        graph.connect(graph.node("Concat", *columns, axis=1), matrix)

    def _add_texts(self, texts: Texts) -> None:
        graph, hashed = self.graph, HashedWords(self.graph, texts.spaced)
        features, given = graph.detach(FEATURES), graph.add_input("texts", STRING, len(texts.names))
        each, missing = [], self.front.model.intake.reader.style.missing or ()
        for place, (name, rarity) in enumerate(zip(texts.names, texts.rarities, strict=True)):
            gaps = [str(code).removesuffix(".0") for column, code in missing if column in ("", name)]
            numbers, is_odd = hashed(graph.node("Gather", given, place, axis=1), rarity, gaps)
            each.append(numbers)
            graph.also_set(("flagged", "defer"), is_odd)
        graph.connect(graph.node("Concat", *each, axis=1), features)

    def _numbers(self, name: str) -> str:
        graph, cleaned = self.graph, self._of_cleaned(name)
        if cleaned and self.front.place(name) not in self.front.numberings:
            return cleaned
        given = graph.columns("inputs", [self.numeric.index(name)])
        # The reader makes days of a numbered date, so only its gaps come from there.
        return graph.node("Where", graph.node("IsNaN", cleaned), cleaned, given) if cleaned else given

    def _words(self, name: str) -> str:
        graph = self.graph
        if codes := self._of_cleaned(name):
            return graph.node(
                "Gather", np.array(self._names(name), object), graph.node("Cast", codes, to=INT64)
            )
        return graph.columns("categories", [list(self.spellings).index(name)])

    def _of_cleaned(self, name: str) -> str | None:
        return self.cleaned and self.graph.columns(self.cleaned, [self.front.place(name)])

    def _names(self, name: str) -> list[str]:
        assert self.front.table
        each = zip(self.front.table.categories[name], self.spellings[name], strict=True)
        return [word if word in ("", RARE) else str(spelt) for word, spelt in each]

    def _codes(self, name: str) -> dict[str, float]:
        assert self.front.table
        names, has_case = self._names(name), name in self.front.table.exact
        others = {own: code for code, word in enumerate(names) for own in _variants(word, has_case)}
        adapter = self.front.model.adapter
        if isinstance(adapter, EstimatorAdapter):  # which knows only its spellings
            others = {own: code for own, code in others.items() if not isinstance(value_of(own.strip()), str)}
            key = tidy if has_case else fold
            codes = {key(word): code for code, word in enumerate(names)}
            others |= {own: codes[key(own)] for own in adapter.saved_schema.words(name) if key(own) in codes}
        return {"": NEW_GAP} | others | {word: code for code, word in enumerate(names)}

    def feed(self, feed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn the inputs of the graph as it was into those of the graph as it is."""
        found = dict(feed)
        if self.hashed:
            found["texts"] = np.array(
                [self.hashed.written[row.tobytes()] for row in found.pop(FEATURES)], object
            )
        if not self.spellings:
            return found
        places = {name: place for place, name in enumerate(self.front.order)}
        matrix = found.pop("inputs")
        words = [
            np.array([*self._names(name), ""], object)[matrix[:, places[name]].astype(int)]
            for name in self.spellings
        ]
        numbers = {"inputs": matrix[:, [places[name] for name in self.numeric]]} if self.numeric else {}
        return found | numbers | {"categories": np.stack(words, 1)}

    def column(self, title: Any, form: ColumnForm, as_code: bool) -> tuple[str, bool] | None:
        """Give a column [rows, 1] as an estimator takes it, and whether it is text, if the graph has it.

        Categories are strings, unless they are numbers or are wanted ``as_code``.
        """
        graph, name = self.graph, fold(title)
        if name not in self.spellings:
            return (self._numbers(name), False) if name in self.numeric and form["type"] == "number" else None
        words, each = self._words(name), zip(self._names(name), self.spellings[name], strict=True)
        values = {word: own for word, own in each if word not in ("", RARE)}
        if as_code and form["type"] == "category":
            values = {str(own): code for code, own in enumerate(form["categories"]) if own is not None}
        if not any(isinstance(own, str) for own in values.values()):
            others = {own: value for word, value in values.items() for own in _variants(word, True)}
            return graph.coded(words, others | values, np.nan), False
        require(not as_code, f"its column {title!r} holds words")
        gap, nan = (np.array([word], object) for word in ("", "None" if form.get("none") else "nan"))
        return graph.node("Where", graph.node("Equal", words, gap), nan, words), True


def _variants(word: str, has_case: bool) -> list[str]:
    """List the usual other spellings that the reader takes for a category, since a graph cannot fold text."""
    forms = [word] if has_case else [word, word.lower(), word.upper(), word.title(), word.capitalize()]
    if word[-1:].isdigit() and isinstance(value := value_of(word), int | float):
        forms += [f"{value:.0f}", f"{value:.1f}"]
    return [padded for form in forms for padded in (form, f" {form}", f"{form} ")]
