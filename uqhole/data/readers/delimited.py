"""CSV and TSV files as spreadsheets and people save them, read into cells of text."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from uqhole.data.readers import limits
from uqhole.errors import UserError, require
from uqhole.text import decode

DELIMITERS = "\t;|,"  # the comma comes last, so that it loses a tie: it may be a decimal mark
SAMPLED_ROWS = 200
CHUNK_CELLS = 1_000_000


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    try:
        for row in reader:
            if "".join(row).strip():
                yield reader.line_num, row
    except csv.Error as error:
        raise csv.Error(f"line {reader.line_num}: {error}") from error


def _layout(sample: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows have the commonest width, and that width."""
    try:
        widths = Counter(
            len(row) for _, row in itertools.islice(_rows(sample, delimiter, False), SAMPLED_ROWS)
        )
    except csv.Error:
        return 0, 1
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _delimiter(sample: str) -> str:
    layouts = {delimiter: _layout(sample, delimiter) for delimiter in DELIMITERS}
    splitting = [delimiter for delimiter, (_, width) in layouts.items() if width > 1]
    return max(splitting, key=lambda delimiter: layouts[delimiter][0], default=",")


def _header_place(rows: list[list[str]]) -> int:
    """The first row that spans the table and fills most of it. What is above that is a title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    width = Counter(filled).most_common(1)[0][0]
    for place, (row, count) in enumerate(zip(rows, filled, strict=True)):
        unnamed_index = not row[0].strip()
        if len(row) >= width and count + unnamed_index > width / 2:
            return place
    return 0


def read_delimited(path: Path) -> tuple[list[str], pd.DataFrame, np.ndarray, str]:
    """The header, the cells as text, each row's line number, and the delimiter."""
    size = path.stat().st_size
    require(
        size <= limits.TABLE_BYTES,
        f"{path} is over {limits.TABLE_BYTES / 1e9:.0f} GB. Use fewer rows, or NPZ.",
    )
    try:
        text = decode(path.read_bytes())
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise UserError(f"{path} is not a text table. Save it as CSV in UTF-8.") from None
    declared = re.match(r'"?sep=(.)"?\s*$', text[:12].partition("\n")[0])  # as Excel writes it
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else _delimiter(text[:5_000_000])
    cells = text.count(delimiter) + text.count("\n")
    require(cells <= limits.TABLE_CELLS, f"{path} has over {limits.TABLE_CELLS:,} cells. Use fewer, or NPZ.")

    try:
        rows = _rows(text, delimiter)
        first = list(itertools.islice(rows, SAMPLED_ROWS))
        place = _header_place([row for _, row in first]) if first else 0
        require(len(first) > place + 1, f"{path} has no rows below its header.")
        header, chunks, lines = first[place][1], [], []
        body = itertools.chain(first[place + 1 :], rows)
        while chunk := list(itertools.islice(body, CHUNK_CELLS // len(header) + 1)):
            for line, row in chunk:
                if len(row) != len(header):
                    _refuse_ragged(path, line, row, header)
            lines += [line for line, _ in chunk]
            values = [
                row if len(row) == len(header) else (row + [""] * len(header))[: len(header)]
                for _, row in chunk
            ]
            chunks.append(pd.DataFrame(values, dtype="string[pyarrow]"))
    except csv.Error as error:
        raise UserError(f"{path}, {error}. Look for a quotation mark that is not closed.") from error
    return header, pd.concat(chunks, ignore_index=True), np.array(lines), delimiter


def _refuse_ragged(path: Path, line: int, row: list[str], header: list[str]) -> None:
    """Rows may differ from the header only by empty cells at the end."""
    longer = row if len(row) > len(header) else header
    require(
        not "".join(longer[min(len(row), len(header)) :]).strip(),
        f"{path}, line {line}, has {len(row)} cells where the header has {len(header)}. "
        "Complete or remove the line, and put quotation marks round a value that holds the delimiter.",
    )
