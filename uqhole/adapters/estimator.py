"""A user's fitted estimator. It gets the user's own rows, and the kernel gets them prepared."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from uqhole.adapters.base import (
    Adapter,
    ReferenceRows,
    are_same,
    blaming,
    require_features,
    require_given,
    require_same,
)
from uqhole.adapters.chunks import Chunk, Observed, Reading
from uqhole.adapters.fingerprint import Fingerprint, fingerprint_of
from uqhole.adapters.frames import Frames
from uqhole.adapters.intake import NAME, Intake, by_position
from uqhole.adapters.libraries import LibraryAdapter, adapter_for
from uqhole.adapters.schema import ColumnForm, Schema, collected, taken
from uqhole.config.trust import Trust, may_hold
from uqhole.core.description import CHUNK
from uqhole.core.inputs import joined
from uqhole.core.seeds import derive_seed
from uqhole.core.text import fold
from uqhole.data.examples import Examples
from uqhole.data.preparation import Preparation
from uqhole.data.readers.in_memory import as_array, as_source
from uqhole.data.tables.columns import FEWEST_NAMED
from uqhole.data.tables.frames import is_frame, is_record
from uqhole.data.tables.table import Table
from uqhole.errors import UserError, notify, require
from uqhole.storage.estimators import dump_estimators, load_estimators
from uqhole.storage.migrations.estimators import restore_old_outputs
from uqhole.storage.records import records_in

ROWS = 4096  # that the estimator answers at a time, since each call has a cost of its own
PROBES, WITNESSES, TRIED = 200, 32, 300
TOLERANCE = 1e-5
FILLERS = {"number": 0, "day": date(2000, 1, 1), "date": pd.Timestamp(2000, 1, 1)}
COMMON_WORDS = ("the", "a", "is", "not", "my", "to", "of", "and", "good", "what", "you", "with")


class EstimatorAdapter(Adapter):
    """Reads rows for a user's own estimator, which it holds and never copies.

    ``frames`` writes made-up rows. A function of ``features`` gives the kernel its own inputs.
    """

    preparation: Preparation
    intake: Intake
    has_own_threads = True
    withheld = ""
    """Why the estimator is not to be saved."""
    has_old_outputs = False
    """Whether an earlier release mended it, whose reading of the outputs then stays."""
    _witness: tuple[Any, Tensor] | None = None
    """A few rows and their outputs, by which a change to the estimator is noticed."""
    _fingerprint: Fingerprint | None = None
    """The estimator's when it last gave those outputs."""

    def __init__(
        self, library: LibraryAdapter, preparation: Preparation, schema: Schema, frames: Frames, features: Any
    ) -> None:
        self.library, self.preparation, self.frames, self.features = library, preparation, frames, features
        self.schema = self.saved_schema = schema
        self.name, self.classes = library.name, library.classes
        self.several, self.has_labels = preparation.targets.several, library.has_labels
        self.intake = Intake(preparation.describe(0), preparation)

    def __getstate__(self) -> dict[str, Any]:
        self._require_unchanged()
        return vars(self) | {"_witness": None, "_fingerprint": None}  # which may hold training rows

    def as_frame(self, inputs: Any) -> Any:
        """Leave rows in the estimator's own container as they are, and make any others a pandas frame."""
        if self.features or isinstance(inputs, Path):
            return inputs
        inputs = collected(inputs)
        if self.schema.container == "records" and is_record(inputs):
            return [inputs]
        if self.schema.holds(inputs) or isinstance(frame := self._frame(inputs), str):
            return inputs
        return self.schema.respelt(frame) if isinstance(frame, pd.DataFrame) else frame

    def _frame(self, inputs: Any) -> Any:
        """Make a pandas frame of any rows in memory, if the estimator has columns."""
        frame, titles = self.intake.frame(inputs), list(self.schema.columns)
        if not titles or isinstance(frame, str | Path) or (isinstance(frame, list) and not frame):
            return frame
        if not isinstance(frame, pd.DataFrame):
            return by_position(frame, titles).infer_objects()
        if self.schema.container == "records":  # which leave out what they do not have
            return frame.reindex(columns=list(dict.fromkeys([*titles, *frame])))
        return frame

    def read(self, inputs: Any) -> Reading:
        self._require_unchanged()
        inputs = self.as_frame(inputs)
        with blaming("function `features`"):
            seen = self.features(deepcopy(inputs)) if self.features else self._frame(inputs)
        examples = self.intake.read(as_array(seen) if sparse.issparse(seen) else seen)
        raw = examples.inputs[:]  # type: ignore[index]
        rows = self._rows(inputs, seen, raw)
        if self.schema.columns and not self.features:
            examples = self._with_new_spellings(examples, rows)
        return examples, self._chunks(rows, examples.inputs[:])  # type: ignore[index]

    def _with_new_spellings(self, examples: Examples, rows: Any) -> Examples:
        """Count as unknown a category that the reader knows in any case or spacing, but the estimator not."""
        known, frame = self.preparation.columns, rows if isinstance(rows, pd.DataFrame) else self._frame(rows)
        for title, cells in self.schema.new_spellings(frame).items():
            if known and fold(title) in known.categories:
                raw, place = examples.inputs[:].clone(), known.inputs.index(fold(title))  # type: ignore[index]
                raw[list(cells), place] = known.rare_codes[place - len(known.numeric)]
                examples = replace(examples, inputs=raw, unknown=cells | examples.unknown)
        return examples

    def _rows(self, inputs: Any, frame: Any, raw: Tensor) -> Any:
        """Select the estimator's columns. Only those that came as another kind of value are converted."""
        schema, is_own = self.schema, self.schema.holds(inputs)
        if self.features or (is_own and not is_frame(inputs)):
            return inputs.tocsr() if sparse.issparse(inputs) else inputs
        if not schema.columns:
            return schema.as_array(raw)
        if isinstance(frame, str | Path):
            table = self._table(frame)
            titles = list(schema.matched(table.titles.values()))
            return self._parsed(pd.DataFrame(index=table.rows, columns=titles), titles, table)
        if (titles := frame.columns.tolist()) == list(schema.columns):
            names, rows = dict(zip(titles, titles, strict=True)), frame.copy(deep=False)
        else:
            names = schema.matched(titles)
            rows = frame[list(names.values())].set_axis(list(names), axis=1)
        if mistyped := schema.mistyped(rows):
            return self._parsed(rows, mistyped, self._table(frame))
        if is_own and schema.container != "pandas" and schema.has_categories(rows):
            own = (narwhals.col(name).alias(title) for title, name in names.items())
            return narwhals.from_native(inputs).select(own).to_native()
        return rows

    def _parsed(self, rows: pd.DataFrame, titles: list[Any], table: Table) -> pd.DataFrame:
        """Read these columns from a table. The kernel has read its own, so only a dropped one can fail."""
        assert self.preparation.columns
        for title in titles:
            with suppress(UserError):
                rows[title] = self.schema.parsed(table, title, self.preparation.columns)
        return rows

    def _table(self, source: Any) -> Table:
        table = self.intake.reader.table(as_source(source, NAME), "predict")
        require(table, f"{source} is no table, and the {self.name} takes a table's columns.")
        assert table
        return table

    def _given(self, rows: Any) -> Any:
        """Finish what ``_rows`` gave, or a part of it, for the estimator."""
        is_ours = isinstance(rows, pd.DataFrame) and not self.features
        return self.schema.contained(rows, self.library.takes_new_categories) if is_ours else rows

    def _chunks(self, rows: Any, raw: Tensor) -> Iterator[Chunk]:
        scaling = self.preparation.scaling
        for start in range(0, len(raw), ROWS):
            part = raw[start : start + ROWS]
            outputs = self._outputs(taken(rows, slice(start, start + ROWS)), part, start)
            for some, *said in zip(*(whole.split(CHUNK) for whole in (part, *outputs)), strict=True):
                yield Chunk(Observed(scaling(some).flatten(1), *said), some)

    def _outputs(self, rows: Any, raw: Tensor, first: int) -> tuple[Tensor, ...]:
        """Call the estimator. A flagged row that it refuses is found by halving, and gets typical values."""
        try:
            return self.library(self._given(rows))
        except UserError as error:
            if len(raw) == 1 and (self.features or not self.preparation.scaling.outside(raw)):
                row = rows.index[0] if isinstance(rows, pd.DataFrame) else first
                raise UserError(f"{error} The first row that it refuses is {row}.") from error
        if len(raw) == 1:
            return self.library(self._made_up(raw, self._frame(rows)))
        halves = slice(0, len(raw) // 2), slice(len(raw) // 2, None)
        return joined([self._outputs(taken(rows, own), raw[own], first + own.start) for own in halves])

    def _made_up(self, raw: Tensor, others: Any) -> Any:
        """Write rows from raw inputs, and from a frame of the ``others`` that those leave out."""
        made: Any = self.frames(raw.flatten(1)[:, : len(self.frames.typical)].numpy())
        if not self.schema.columns:
            return self.schema.as_array(made.reshape(raw.shape))
        columns: dict[Any, Any] = {}
        for title, entry in self.schema.columns.items():
            if (column := made.get(str(title).strip())) is None:
                columns |= {title: others[title].array} if title in others else {}
            elif entry["type"] == "text" and column.dtype.kind in "Mm":
                columns[title] = column.astype(str)
            else:
                columns[title] = column.dt.date if entry["type"] == "day" else column
        return self._given(self.schema.respelt(pd.DataFrame(columns)))

    def rows_like(self, raw: Tensor, texts: Sequence[Any] = ()) -> Any:
        """Write the estimator's rows from raw inputs and each column of free text. Others get a filler."""
        names = self.preparation.columns.text_names if self.preparation.columns else []
        given = dict(zip(names, texts, strict=True))
        fillers = {
            title: given.get(fold(title), [FILLERS.get(entry["type"], "")] * len(raw))
            for title, entry in self.schema.columns.items()
        }
        return self._made_up(raw, pd.DataFrame(fillers))

    def _probe(self) -> tuple[Any, Tensor | None]:
        """Make up rows within the training range, and give their outputs if the estimator takes them."""
        ranges, scaling = self.preparation.scaling.ranges, self.preparation.scaling
        if self.features or not ranges or len(scaling.raw_shape) > 1:
            return None, None
        random = np.random.RandomState(derive_seed("probe") % 2**32)  # whose numbers no release changes
        numbers = random.normal(scaling.mean, scaling.std, (PROBES, len(scaling.mean)))
        numbers = numbers.clip(ranges.low, ranges.high)
        numbers[:, list(scaling.cycles)] = [scaling.mean[place] for place in scaling.cycles]
        codes = [
            random.choice(np.flatnonzero(seen) if any(seen) else 1, PROBES) for seen in ranges.categories
        ]
        texts = self.preparation.columns.text_names if self.preparation.columns else []
        fillers = {}
        for title, entry in self.schema.columns.items():
            fillers[title] = [FILLERS.get(entry["type"], "")] * PROBES
            if fold(title) in texts:
                fillers[title] = [" ".join(words) for words in random.choice(COMMON_WORDS, (PROBES, 5))]
        try:
            rows = self._made_up(torch.from_numpy(np.column_stack([numbers, *codes])), pd.DataFrame(fillers))
            return rows, self.library.outputs(rows)
        except UserError:
            return None, None

    def watch(self, otherwise: Any = None) -> None:
        """Note the outputs of some made-up rows, or ``otherwise`` of these, to notice any later change."""
        rows, outputs = self._probe()
        if (rows := otherwise if outputs is None else rows) is not None:
            rows = deepcopy(taken(rows, slice(WITNESSES)))
            self._witness = rows, self.library.outputs(rows)

    def _require_unchanged(self) -> None:
        if not self._witness or (self._fingerprint and self._fingerprint.holds()):
            return
        (rows, outputs), fingerprint = self._witness, fingerprint_of(self.library.model)
        with suppress(UserError):
            if are_same(self.library.outputs(rows), outputs, TOLERANCE):
                self._fingerprint = fingerprint
                return
        raise UserError(
            f"The {self.name}'s outputs have changed since it was mended. If it was fitted again, "
            "mend it again. If it draws random numbers as it predicts, fix their seed."
        )

    def reference_rows(self, x: Any) -> ReferenceRows:
        count = x.shape[0] if hasattr(x, "shape") else len(x)
        rows = taken(x, np.arange(0, count, count // TRIED + 1))
        return ReferenceRows(lambda places: self.read(taken(rows, places))[1], self.library.prediction(rows))

    def withhold_records(self, x: Any) -> None:
        """Keep the estimator, and rare categories, out of saved files if they hold records of these rows."""
        found = records_in(self.library.model, x, self.library)
        self.withheld = found and f"it holds {found}, which only mend(..., keep_rows=True) stores"
        columns, known = dict(self.schema.columns), self.preparation.columns
        for title, entry in columns.items():
            if entry["type"] in ("text", "category") and known and fold(title) not in known.inputs:
                columns[title] = {"type": "text"}
            elif entry["type"] == "category":
                columns[title] = entry | self._without_rare(self._frame(x), title)
        self.saved_schema = replace(self.schema, columns=columns)

    def _without_rare(self, rows: pd.DataFrame, title: Any) -> ColumnForm:
        """Give what a saved schema says in the place of a column's categories, if some of them are rare."""
        counts = rows[title].value_counts(sort=False)
        if (counts >= FEWEST_NAMED).all():
            return {}
        some = rows.groupby(title, observed=True).head(PROBES).sample(frac=1, random_state=0)[:ROWS]
        entry = self.schema.columns[title]
        moved = entry | {"categories": [*entry["categories"][1:], *entry["categories"][:1]]}
        reordered = replace(self.schema, columns=self.schema.columns | {title: moved}).contained(some)
        try:
            by_name = are_same(
                self.library.outputs(self._given(some)), self.library.outputs(reordered), TOLERANCE
            )
        except UserError:
            by_name = False
        named = [value if count >= FEWEST_NAMED else None for value, count in counts.items()]
        return {"categories": named, "by_name": by_name}

    def state(self) -> dict[str, Any]:
        self._require_unchanged()
        probe, content, why = self._probe()[1], None, self.withheld
        if not why:
            try:
                content = torch.frombuffer(bytearray(dump_estimators(self.library.model)), dtype=torch.uint8)
            except UserError:
                why = "it cannot be stored without pickle"
        if why:
            require(
                probe is not None,
                f"The {self.name} cannot be saved, since {why}; and it takes no made-up rows by which it "
                "could be recognised again. Pickle the whole mended model yourself.",
            )
            notify(
                f"The {self.name} is not saved, since {why}. Give it again: "
                "uqhole.load(folder, trained=model)."
            )
        return {
            "kind": "estimator",
            "name": self.name,
            "model": content,
            "has_features": bool(self.features),
            "has_labels": self.has_labels,
            "has_old_outputs": self.has_old_outputs,
            "schema": asdict(self.saved_schema),
            "frames": asdict(self.frames),
            "probe": probe,
        }

    @classmethod
    def restored(
        cls, state: dict[str, Any], preparation: Preparation, model: Any, features: Any, trust: Trust
    ) -> "EstimatorAdapter":
        """Make it again from a checkpoint, and from any ``model`` and ``features`` that the caller gives."""
        name, targets = state["name"], preparation.targets
        require_features(features, state["has_features"])
        is_stored = state["model"] is not None and (model is None or state["probe"] is None)
        if is_stored:
            model = load_estimators(state["model"].numpy().tobytes(), lambda path: may_hold(path, trust))
        require_given(model, name)
        classifies = targets.classes or state["has_labels"]
        library = adapter_for(model, "classification" if classifies else "regression")
        if has_old_outputs := state.get("has_old_outputs", False):
            restore_old_outputs(library, bool(classifies))
        if targets.several:
            library.has_labels, library.classes = state["has_labels"], None
        require(
            library.classes == targets.classes,
            f"`trained` is not the {name} that was mended: its classes differ. Give that one, "
            "or mend this one.",
        )
        found = cls(library, preparation, Schema(**state["schema"]), Frames(**state["frames"]), features)
        found.has_old_outputs = has_old_outputs
        found.withheld = "the folder that it came from left it out" if state["model"] is None else ""
        if not is_stored:
            require_same(found._probe()[1], state["probe"], name, TOLERANCE)
            found.watch()
        return found
