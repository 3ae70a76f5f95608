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
import pyarrow.compute
import pyarrow.csv
from fsspec.implementations.local import LocalFileSystem

from uqhole.data.readers import limits
from uqhole.data.readers.sheets import SAMPLED_ROWS, Sheet, is_header, require_rows, top_row
from uqhole.data.readers.style import Style
from uqhole.errors import UserError, listed, notify, require
from uqhole.text import WESTERN, decode

DELIMITERS = "\t;|,"  # the comma comes last, so that it loses a tie: it may be a decimal mark
CHUNK_CELLS = 1_000_000
SAMPLED_CELLS = 25_000
SAMPLED_CHARACTERS = 1_000_000

Body = tuple[pd.DataFrame, np.ndarray]
"""Cells of text, and each row's line."""


def _rows(content: bytes, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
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
            len(row) for _, row in itertools.islice(_rows(sample.encode(), delimiter, False), SAMPLED_ROWS)
        )
    except csv.Error:
        return 0, 1
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _delimiter(sample: str) -> str:
    layouts = {delimiter: _layout(sample, delimiter) for delimiter in DELIMITERS}
    splitting = [delimiter for delimiter, (_, width) in layouts.items() if width > 1]
    splitting = [mark for mark in splitting if mark != "\t" or re.search(r"\t *\S", sample)]
    best = max(splitting, key=lambda delimiter: layouts[delimiter][0], default=",")
    # White space, if it splits the rows evenly: where nothing else does, or where tabs only pad numbers.
    (even, width), rows = _layout(_spaced(sample), " "), _layout(sample, "\x1f")[0]
    padded = best == "\t" and layouts[best] != (even, width) and not re.search(r"[^-+.\deE\s]", sample[:9999])
    return " " if even == rows and width > 1 and (not splitting or padded) else best


def _spaced(text: str) -> str:
    return re.sub(r" +(?=[\r\n]|$)", "", text.replace("\t", " "))


def read_text(path: Path, style: Style) -> str:
    """Of a file that may be compressed."""
    with LocalFileSystem().open(str(path), compression="infer") as file:
        content = file.read(limits.TABLE_BYTES + 1)
    require(content, f"{path} is empty, so it has no rows.")
    require(
        len(content) <= limits.TABLE_BYTES,
        f"{path} is over {limits.TABLE_BYTES / 1e9:g} GB. Use fewer rows, or NPZ.",
    )
    try:
        text, is_unicode = decode(content, style.encoding or WESTERN)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise UserError(
            f"{path} is not a text table in Unicode or {style.encoding or WESTERN}. Save it as CSV in UTF-8, "
            "or name its encoding with data.encoding."
        ) from None
    if not (is_unicode or style.encoding):
        odd = re.findall(r"\w*[^\0-\x7f][^\s,;|]*", text[:1_000_000])[:1]
        notify(
            f"{path} is not Unicode, and is read as {WESTERN}, which gives {listed(odd) or 'accents'}. "
            "If that is "
            "garbled, name its encoding with data.encoding, such as cp1251 or shift_jis."
        )
    return text


def read_delimited(path: Path, style: Style) -> Sheet:
    text = read_text(path, style)
    declared = re.match(r'"?sep=(.)"?\s*$', text[:12].partition("\n")[0])  # as Excel writes it
    text = text[declared.end() :] if declared else text
    sample = text[: max(SAMPLED_CHARACTERS, 5 * text.find("\n"))]
    delimiter = declared[1] if declared else _delimiter(sample)
    content = (_spaced(text) if delimiter == " " else text).encode()
    del text
    require(
        len(content) <= limits.TABLE_CELLS or _cell_count(content, delimiter) <= limits.TABLE_CELLS,
        f"{path} has over {limits.TABLE_CELLS:,} cells. Use fewer, or NPZ.",
    )

    try:
        rows = _rows(content, delimiter)
        first = list(itertools.islice(rows, 10))
        require_rows(len(first), path)
        width = max(len(row) for _, row in first)
        first += itertools.islice(rows, max(min(SAMPLED_CELLS // width, SAMPLED_ROWS) - len(first), 0))
        first = first[top_row([row for _, row in first]) :]
        top, has_header = first[0][1], is_header([row for _, row in first], style.columns, path)
        require_rows(len(first) - has_header, path)
        body = _plain_body(content, delimiter, first[has_header][0], len(top))
        cells, lines = body or _any_body(itertools.chain(first[has_header:], rows), top, path)
    except csv.Error as error:
        raise UserError(f"{path}, {error}. Look for a quotation mark that is not closed.") from error
    return Sheet(top if has_header else None, cells, lines, delimiter)


def _cell_count(content: bytes, delimiter: str) -> int:
    """In blocks that stay in the cache; ``bytes.count`` is several times slower."""
    blocks = np.array_split(np.frombuffer(content, np.uint8), len(content) // 2**18 + 1)
    ends = (delimiter.encode()[-1], ord("\n"))
    return sum(int(np.count_nonzero(block == end)) for block in blocks for end in ends)


def _plain_body(content: bytes, delimiter: str, line: int, width: int) -> Body | None:
    """Arrow's much faster reading from this line on, if each line is one full row with no odd quoting."""
    mark, names = re.escape(delimiter), list(map(str, range(width)))
    pads = delimiter == " " and (b"  " in content or b"\n " in content or content.startswith(b" "))
    if pads or not delimiter.isascii() or (b'"' in content and not _quotes_whole_cells(content, mark)):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(content),
            pyarrow.csv.ReadOptions(
                skip_rows=line - 1, column_names=names, block_size=max(2**21, 2000 * width)
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    cells = pd.DataFrame({n: pd.arrays.ArrowStringArray(c) for n, c in enumerate(table.columns)}, copy=False)
    lines, blank = line + np.arange(len(cells)), np.arange(len(cells))
    for place in range(width):
        if not len(blank := blank[(cells[place].iloc[blank].str.strip() == "").to_numpy(bool)]):
            return cells, lines
    return cells.drop(blank).reset_index(drop=True), np.delete(lines, blank)


def _quotes_whole_cells(content: bytes, mark: str) -> bool:
    """Whether every quotation mark belongs to a cell that is quoted from end to end, on one line."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{mark}\r\n]*)'
    end = content.find(b"\n", content.rfind(b'"'))  # often the header's
    whole = pyarrow.array([content if end < 0 else content[:end]], pyarrow.large_binary())
    return pyarrow.compute.match_substring_regex(whole, rf"\A{cell}(?:[{mark}\r\n]{cell})*\z")[0].as_py()


def _any_body(rows: Iterator[tuple[int, list[str]]], top: list[str], path: Path) -> Body:
    chunks, lines = [], []
    while chunk := list(itertools.islice(rows, CHUNK_CELLS // len(top) + 1)):
        for line, row in chunk:
            if len(row) != len(top):
                _refuse_ragged(path, line, row, top)
        lines += [line for line, _ in chunk]
        values = [row if len(row) == len(top) else (row + [""] * len(top))[: len(top)] for _, row in chunk]
        chunks.append(pd.DataFrame(values, dtype="string[pyarrow]"))
    return pd.concat(chunks, ignore_index=True), np.array(lines)


def _refuse_ragged(path: Path, line: int, row: list[str], header: list[str]) -> None:
    """Rows may differ from the header only by empty cells at the end."""
    longer = row if len(row) > len(header) else header
    require(
        not "".join(longer[min(len(row), len(header)) :]).strip(),
        f"{path}, line {line}, has {len(row)} cells where the first has {len(header)}. "
        "Complete or remove the line, and put quotation marks round a value that holds the delimiter.",
    )
