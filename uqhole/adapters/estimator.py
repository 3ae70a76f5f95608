"""A fitted scikit-learn-style estimator. It gets the caller's own rows, and the kernel gets them prepared."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import infer_dtype
from scipy import sparse
from torch import Tensor

from uqhole.adapters.answers import Answers
from uqhole.adapters.base import Adapter, blaming, require_features, require_given, require_same
from uqhole.adapters.chunks import Chunk, Observed, Reading
from uqhole.adapters.frames import Frames
from uqhole.adapters.intake import Intake
from uqhole.config.trust import Trust, may_hold
from uqhole.core.batch import CHUNK
from uqhole.core.seeds import derive_seed
from uqhole.core.text import fold
from uqhole.core.timestamps import NO_DATE
from uqhole.data.preparation import Preparation
from uqhole.data.readers.in_memory import as_array
from uqhole.data.readers.limits import CATEGORIES
from uqhole.data.tables.columns import FEWEST_NAMED, RARE
from uqhole.errors import UserError, listed, notify, require
from uqhole.storage.estimators import dump_estimators, load_estimators
from uqhole.storage.records import records_in

ROWS = 4096  # that the estimator answers at a time, since each call has a cost of its own
PROBES = 200
COMMON_WORDS = ("the", "a", "is", "not", "my", "to", "of", "and", "good", "what", "you", "with")

Schema = dict[Any, dict[str, Any]]
"""The ``type`` of each column that the estimator takes, and the ``categories`` or ``words`` of any with them.

As it is saved, it names no value that few rows had. None then stands in each such category's place, and
``by_name`` says whether the estimator goes by the categories' names, and not by their places.
"""


def schema_of(frame: pd.DataFrame) -> Schema:
    def entry(column: pd.Series) -> dict[str, Any]:
        dtype: Any = column.dtype
        if (
            isinstance(dtype, pd.CategoricalDtype)
            and dtype.categories.dtype.kind in "biufO"
            and not isinstance(dtype.categories, pd.IntervalIndex)
        ):
            return {"type": "category", "categories": dtype.categories.tolist(), "ordered": dtype.ordered}
        if (
            dtype.kind == "O"
            and infer_dtype(column) == "string"
            and column.nunique() <= min(len(column) / 3, CATEGORIES)
        ):
            gaps, counts = column[column.isna()].tolist(), column.value_counts(sort=False)
            return {
                "type": "text",
                "words": counts.index[counts >= FEWEST_NAMED].tolist(),
                "none": bool(gaps) and gaps[0] is None,
            }
        return {"type": {"M": "date", "m": "date", "O": "text"}.get(dtype.kind, "number")}

    return {title: entry(frame[title]) for title in frame.columns.tolist()}


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values


class TrainedEstimator(Adapter):
    """``frames`` makes rows again from raw inputs. A function of ``features`` gives the kernel its own."""

    preparation: Preparation
    keeps_rows = False
    withheld = ""
    """Why the estimator is not to be saved."""

    def __init__(
        self, answers: Answers, preparation: Preparation, schema: Schema | None, frames: Frames, features: Any
    ) -> None:
        self.answers, self.preparation, self.schema = answers, preparation, schema
        self._saved_schema = schema
        self.frames = _without(frames, self._rare_codes)
        self.name, self.classes, self.features = answers.name, answers.classes, features
        self.several, self.has_labels = preparation.targets.several, answers.has_labels
        self._intake = Intake(preparation.describe(0), preparation)

    @property
    def _rare_codes(self) -> dict[int, int]:
        """By a column's place, the level that its rare categories share, which the estimator never saw."""
        columns = self.preparation.columns
        found = enumerate(columns.rare_codes, len(columns.numeric)) if columns else ()
        return {place: code for place, code in found if code >= 0}

    def as_frame(self, inputs: Any) -> Any:
        if self.features:
            return inputs
        inputs = self._intake.frame(inputs)
        if not self.schema or isinstance(inputs, pd.DataFrame | str | Path) or not len(inputs):
            return inputs
        values = np.atleast_2d(
            np.array(inputs, object) if isinstance(inputs, list | tuple) else as_array(inputs)
        )
        require(
            values.shape[1:] == (len(self.schema),),
            f"The input has the shape {list(values.shape)}, but the model takes {len(self.schema)} columns: "
            f"{listed(self.schema)}.",
        )
        return pd.DataFrame(values, columns=list(self.schema)).infer_objects()

    def read(self, inputs: Any) -> Reading:
        inputs = self.as_frame(inputs)
        with blaming("function `features`"):
            seen = self.features(inputs) if self.features else inputs
        examples = self._intake.read(dense(seen))
        raw = examples.inputs[:]  # type: ignore[index]
        return examples, self._chunks(inputs if self.features else self._own_rows(inputs, raw), raw)

    def examine(self, inputs: Any, raw: Tensor) -> None:
        """Withholds the estimator from saved files if it holds records of these training inputs."""
        rows = inputs if self.features else self._own_rows(self.as_frame(inputs), raw)
        found = "" if self.keeps_rows else records_in(self.answers.model, rows, self.answers)
        self.withheld = found and f"it holds {found}, which only keep_rows=True stores"
        if self.schema and not self.keeps_rows:
            self._saved_schema = {
                title: entry | self._without_rare(rows, title) if entry["type"] == "category" else entry
                for title, entry in self.schema.items()
            }

    def _without_rare(self, rows: pd.DataFrame, title: Any) -> dict[str, Any]:
        """Give what a saved schema says in the place of a column's categories, if some of them are rare."""
        counts = rows[title].value_counts(sort=False)
        if (counts >= FEWEST_NAMED).all():
            return {}
        some = rows.groupby(title, observed=True).head(PROBES).sample(frac=1, random_state=0)[:ROWS]
        reordered = some.copy()
        reordered[title] = some[title].cat.reorder_categories(np.roll(counts.index.categories, 1))
        try:
            by_name = torch.allclose(self.answers(some)[0], self.answers(reordered)[0], equal_nan=True)
        except UserError:
            by_name = False
        named = [value if count >= FEWEST_NAMED else None for value, count in counts.items()]
        return {"categories": named, "by_name": by_name}

    def _chunks(self, rows: Any, raw: Tensor) -> Iterator[Chunk]:
        scaling = self.preparation.scaling
        for start in range(0, len(raw), ROWS):
            part = raw[start : start + ROWS]
            outputs, prediction = self._answer(_taken(rows, slice(start, start + ROWS)), part)
            for each in zip(*(whole.split(CHUNK) for whole in (part, outputs, prediction)), strict=True):
                yield Chunk(Observed(scaling(each[0]).flatten(1), each[1], each[2]), each[0])

    def _answer(self, rows: Any, raw: Tensor) -> tuple[Tensor, Tensor]:
        """A row that is flagged, and that the estimator refuses, is answered with typical values in it."""
        try:
            return self.answers(rows)
        except UserError as error:
            odd = self.preparation.scaling.outside(raw).numpy()
            if self.features:
                raise
            if not odd.any():
                raise UserError(f"{error} {self._first_refused(rows, len(raw))}") from error
        if len(raw) == 1:
            return self.answers(self._made_rows(raw, rows))
        groups = [np.flatnonzero(~odd)] * bool((~odd).any()) + [
            np.array([row]) for row in np.flatnonzero(odd)
        ]
        parts = [self._answer(_taken(rows, group), raw[group]) for group in groups]
        order = np.concatenate(groups).argsort()
        return torch.cat([part[0] for part in parts])[order], torch.cat([part[1] for part in parts])[order]

    def _first_refused(self, rows: Any, count: int) -> str:
        start = 0
        while count > 1:
            try:
                self.answers(_taken(rows, slice(start, start + count // 2)))
                start, count = start + count // 2, count - count // 2
            except UserError:
                count //= 2
        return f"The first row that it refuses is {rows.index[start] if hasattr(rows, 'index') else start}."

    def _own_rows(self, inputs: Any, raw: Tensor) -> Any:
        """The caller's, with the columns and types that the estimator was mended with."""
        is_path = isinstance(inputs, str | Path)
        if not self.schema:
            if sparse.issparse(inputs):
                return inputs.tocsr()
            values = raw.numpy() if is_path else as_array(inputs)
            return values.reshape(raw.shape) if values.dtype.kind in "biuf" else raw.numpy()
        if is_path:
            table = self._intake.reader.table(str(inputs), "predict")
            assert table
            unread = {
                title: table.columns[table.find(str(title), "which the model takes")]
                for title in self._unread
            }
            for title in (title for title in unread if self.schema[title]["type"] == "number"):
                unread[title] = pd.Series(table.numbers(fold(title)), unread[title].index)
            made = self._made_rows(raw, pd.DataFrame(unread))
            made = self._with_rare(made, raw, lambda title: table.columns[fold(title)])
            return self._with_placeholders(made, lambda title: table.columns[fold(title)])
        titles = {fold(title): title for title in inputs.columns} | {title: title for title in inputs.columns}
        absent = [title for title in self.schema if title not in titles and fold(title) not in titles]
        require(not absent, f"The input lacks the columns {listed(absent)}, which the {self.name} takes.")
        own = inputs.copy(deep=False)  # the estimator may add columns to it
        if inputs.columns.tolist() != list(self.schema):
            own = inputs[[titles.get(title, titles.get(fold(title))) for title in self.schema]]
            own = own.set_axis(list(self.schema), axis=1)
        mistyped = [
            title
            for (title, entry), dtype in zip(self.schema.items(), own.dtypes.tolist(), strict=True)
            if dtype.kind in {"number": "OM", "date": "O"}.get(entry["type"], "")
            and title not in self._unread
        ]
        if mistyped:  # as text, with None for a gap, or as dates where training had their numbers
            made = self._with_placeholders(self._made_rows(raw, own), own.__getitem__)
            own = own.copy()
            own[mistyped] = made[mistyped].set_axis(own.index)
        return self._with_categories(own)

    def _with_rare(self, made: pd.DataFrame, raw: Tensor, given: Callable[[Any], pd.Series]) -> pd.DataFrame:
        """Rare categories are one level to the kernel, but each is itself to the estimator."""
        layout, codes = self.frames.layout or {}, self._rare_codes
        for title in made:
            if (place := layout.get(str(title).strip(), {}).get("place")) in codes:
                cells, own = made[title].astype(object), given(title).reset_index(drop=True)
                if infer_dtype(cells) in ("integer", "floating"):
                    own = pd.to_numeric(own, errors="coerce")
                made[title] = cells.mask((raw[:, place] == codes[place]).numpy(), own).infer_objects()
        return self._with_categories(made)

    def _with_placeholders(self, made: pd.DataFrame, given: Callable[[Any], pd.Series]) -> pd.DataFrame:
        """A 0 or a 99991231 among numbered dates is a gap to the kernel, but a number to the estimator."""
        layout = self.frames.layout or {}
        for title in (title for title in made if layout.get(str(title).strip(), {}).get("numbering")):
            numbers = pd.to_numeric(given(title), errors="coerce").to_numpy(float, na_value=np.nan)
            made[title] = np.where(np.isin(numbers, NO_DATE), numbers, made[title])
        return made

    @property
    def _unread(self) -> list[Any]:
        """The estimator's columns that the kernel leaves out, such as identifiers."""
        return [title for title in self.schema or () if str(title).strip() not in (self.frames.layout or ())]

    def _made_rows(self, raw: Tensor, others: Any) -> Any:
        """From raw inputs, and from a frame of the ``others`` that those leave out."""
        made = self.frames(raw.flatten(1).numpy())
        if not self.schema:
            return made.reshape(raw.shape)
        columns, unread = {}, self._unread
        for title, entry in self.schema.items():
            column = others[title].reset_index(drop=True) if title in unread else made[str(title).strip()]
            is_spelt_date = entry["type"] == "text" and column.dtype.kind in "Mm"
            columns[title] = column.astype(str) if is_spelt_date else column
        return self._with_categories(pd.DataFrame(columns))

    def _with_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """As training had them: boosters go by a category's code, and encoders by its very spelling."""
        assert self.schema
        for title, entry in self.schema.items():
            if "words" in entry and not rows[title].isin(entry["words"]).all():
                rows = rows.copy(deep=False)
                rows[title] = _as_trained(rows[title], entry)
            if entry["type"] == "category":
                known = pd.Index(_categories_for(rows[title], entry))
                codes = known.get_indexer(rows[title].astype(object))
                rows = rows.copy(deep=False)
                rows[title] = pd.Categorical.from_codes(codes, known, entry["ordered"])
        return rows

    def _probe(self) -> Tensor | None:
        """Its outputs on made-up rows within the training range, if it takes those."""
        ranges, scaling = self.preparation.scaling.ranges, self.preparation.scaling
        if self.features or not ranges or len(scaling.raw_shape) > 1:
            return None
        random = np.random.RandomState(derive_seed("probe") % 2**32)  # whose numbers no release changes
        numbers = random.normal(scaling.mean, scaling.std, (PROBES, len(scaling.mean))).clip(
            ranges.low, ranges.high
        )
        numbers[:, list(scaling.cycles)] = [scaling.mean[place] for place in scaling.cycles]
        codes = [
            random.choice(np.flatnonzero(seen) if any(seen) else 1, PROBES) for seen in ranges.categories
        ]
        schema = self.schema or {}
        texts = self.preparation.columns.text_names if self.preparation.columns else []
        fillers = {title: [0 if schema[title]["type"] == "number" else ""] * PROBES for title in self._unread}
        for title in (title for title in fillers if fold(title) in texts):
            fillers[title] = [" ".join(words) for words in random.choice(COMMON_WORDS, (PROBES, 5))]
        try:
            return self.answers(
                self._made_rows(torch.from_numpy(np.column_stack([numbers, *codes])), pd.DataFrame(fillers))
            )[0]
        except UserError:
            return None

    def state(self) -> dict[str, Any]:
        probe, content, why = self._probe(), None, self.withheld
        try:
            content = (
                None
                if why
                else torch.frombuffer(bytearray(dump_estimators(self.answers.model)), dtype=torch.uint8)
            )
        except UserError:
            why = "it cannot be stored without pickle"
        if why:
            require(
                probe is not None,
                f"The {self.name} cannot be saved, since {why}; "
                "and it takes no made-up rows by which it could be "
                "recognised again. Pickle the whole mended model yourself.",
            )
            notify(
                f"The {self.name} is not saved, since {why}. Give it again: uqhole.load(folder, "
                "trained=model)."
            )
        known = {
            "name": self.name,
            "schema": self._saved_schema,
            "frames": asdict(self.frames),
            "probe": probe,
        }
        return {
            "kind": "estimator",
            "model": content,
            "has_features": bool(self.features),
            "has_labels": self.has_labels,
            "takes_texts": self.answers.takes_texts,
        } | known

    @classmethod
    def restored(
        cls, state: dict[str, Any], preparation: Preparation, model: Any, features: Any, trust: Trust
    ) -> "TrainedEstimator":
        name = state["name"]
        require_features(features, state["has_features"])
        if state["model"] is not None and (model is None or state["probe"] is None):
            model = load_estimators(state["model"].numpy().tobytes(), lambda path: may_hold(path, trust))
        require_given(model, name)
        answers = Answers(deepcopy(model))
        answers.takes_texts = state["takes_texts"]
        if preparation.targets.several:
            answers.has_labels, answers.classes = state["has_labels"], None
        found = cls(answers, preparation, state["schema"], Frames(**state["frames"]), features)
        found.withheld = "the folder that it came from left it out" if state["model"] is None else ""
        require(
            found.classes == preparation.targets.classes,
            f"`trained` is not the {name} that was mended: its classes differ. Give that one, "
            "or mend this one.",
        )
        require_same(found._probe(), state["probe"], name, tolerance=1e-5)
        return found


def _without(frames: Frames, codes: dict[int, int]) -> Frames:
    """Returns frames that put another category in the place of these codes, where the column has one."""
    seen, typical = dict(frames.seen), list(frames.typical)
    for place, code in codes.items():
        seen[place] = [own for own in seen[place] if own != code] or [code]
        typical[place] = typical[place] if typical[place] in seen[place] else float(seen[place][0])
    return replace(frames, seen=seen, typical=typical)


def _categories_for(column: pd.Series, entry: dict[str, Any]) -> list[Any]:
    """Give the training categories, with what the column shows of any that a saved schema does not name."""
    known = entry["categories"]
    if "by_name" not in entry:
        return known
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = column.cat.categories.tolist()
        if len(own) == len(known) and all(name in (None, its) for name, its in zip(known, own, strict=True)):
            return own
    if not entry["by_name"]:  # each named category keeps its code, and a rare one counts as unknown
        return [f"{RARE} {place}" if name is None else name for place, name in enumerate(known)]
    given = column.dropna().astype(object).convert_dtypes().tolist()  # a file's whole numbers come as floats
    return [name for name in dict.fromkeys([*known, *given]) if name not in (None, RARE)]


def _as_trained(column: pd.Series, entry: dict[str, Any]) -> pd.Series:
    """Spaces round a word do not count, and any gap is the kind that training had."""
    gap = None if entry["none"] else np.nan
    known = {"": gap} | {word.strip(): word for word in entry["words"]}
    exact = set(entry["words"])
    cells = [
        cell if cell in exact else gap if pd.isna(cell) else known.get(str(cell).strip(), str(cell))
        for cell in column.tolist()
    ]
    return pd.Series(cells, column.index, dtype=object)


def _taken(rows: Any, places: slice | np.ndarray) -> Any:
    return rows.iloc[places] if isinstance(rows, pd.DataFrame | pd.Series) else rows[places]
