"""CSV and TSV files as spreadsheets and people save them, read into cells of text."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute
import pyarrow.csv
from fsspec.implementations.local import LocalFileSystem

from uqhole.core.text import WESTERN, decode
from uqhole.data.readers import limits
from uqhole.data.tables.sheets import SAMPLED_ROWS, Sheet, blank_rows, is_header, require_rows, top_row
from uqhole.data.tables.style import Style
from uqhole.errors import UserError, listed, notify, require

DELIMITERS = "\t;|,"  # the comma comes last, so that it loses a tie: it may be a decimal mark
CHUNK_CELLS = 1_000_000
SAMPLED_CELLS = 25_000
SAMPLED_CHARACTERS = 1_000_000

Body = tuple[pd.DataFrame, np.ndarray]
"""Cells of text, and each row's line."""


Blanks = dict[int, bool]
"""The lines that hold no value, and whether each has cells, as a spreadsheet's empty row does."""


def _rows(
    content: bytes, delimiter: str, strict: bool = True, blanks: Blanks | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that hold anything, with their line numbers. The others are noted in ``blanks``."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if "".join(row).strip():
                yield reader.line_num, row
            elif blanks is not None:
                blanks[reader.line_num] = len(row) > 1
    except csv.Error as error:
        raise csv.Error(f"line {reader.line_num}: {error}") from error


def _layout(sample: str, delimiter: str) -> tuple[int, int]:
    """Count how many of the first rows have the commonest width, and give that width."""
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
    even += sample.startswith('"') and even == rows - 1  # R's header lacks the column of row names
    return " " if even == rows and width > 1 and (not splitting or padded) else best


def _spaced(text: str) -> str:
    return re.sub(r" +(?=[\r\n]|$)", "", text.replace("\t", " "))


def read_text(path: Path, style: Style) -> str:
    """Read and decode a text file, which may be compressed."""
    with LocalFileSystem().open(str(path), compression="infer") as file:
        content = file.read(limits.TABLE_BYTES + 1)
    require(content, f"{path} is empty, so it has no rows.")
    require(
        len(content) <= limits.TABLE_BYTES,
        f"{path} is over {limits.TABLE_BYTES / 1e9:g} GB. Use fewer rows, or NPZ.",
    )
    try:
        # A checkpoint hands the training file's encoding on to later files, which may well be UTF-8.
        prefers_unicode = not style.encoding or (style.later and not content.isascii())
        text, is_unicode = decode(content, style.encoding or WESTERN, prefers_unicode)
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
            "If that is garbled, name its encoding with data.encoding, such as cp1251 or shift_jis."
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
    count = content.count(delimiter.encode()) + content.count(b"\n")
    require(count <= limits.TABLE_CELLS, f"{path} has over {limits.TABLE_CELLS:,} cells. Use fewer, or NPZ.")

    try:
        blanks: Blanks = {}
        rows = _rows(content, delimiter, blanks=blanks)
        first = list(itertools.islice(rows, 10))
        require_rows(len(first), path)
        width = max(len(row) for _, row in first)
        first += itertools.islice(rows, max(min(SAMPLED_CELLS // width, SAMPLED_ROWS) - len(first), 0))
        first = _with_row_names(first)
        first = first[top_row([row for _, row in first]) :]
        top, has_header = first[0][1], is_header([row for _, row in first], style.columns, path)
        require_rows(len(first) - has_header, path)
        body = _plain_body(content, delimiter, first[has_header][0], len(top), blanks)
        cells, lines = body or _any_body(itertools.chain(first[has_header:], rows), top, path)
    except csv.Error as error:
        raise UserError(f"{path}, {error}. Look for a quotation mark that is not closed.") from error
    sheet = Sheet(top if has_header else None, cells, lines, delimiter)
    return _with_blanks(sheet, {n: cells for n, cells in blanks.items() if first[0][0] < n < lines[-1]})


def _with_row_names(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Add the empty title that R's header leaves out above its column of row names."""
    (line, top), below = rows[0], [row for _, row in rows[1:]]
    fits = len(top) > 1 and all(map(str.strip, top)) and {len(row) for row in below} == {len(top) + 1}
    named = fits and any(row[-1].strip() for row in below) and len({row[0] for row in below}) == len(below)
    return [(line, ["", *top]), *rows[1:]] if named and is_header([["", *top], *below], (), Path()) else rows


def _with_blanks(sheet: Sheet, blanks: Blanks) -> Sheet:
    """Count every blank line as a row of the file, and put back those with cells as rows of gaps."""
    if not blanks:
        return sheet
    assert sheet.lines is not None
    gaps = [line for line, has_cells in blanks.items() if has_cells or sheet.cells.shape[1] == 1]
    lines = np.union1d(sheet.lines, np.array(gaps, int))
    cells = sheet.cells.set_axis(sheet.lines).reindex(lines, fill_value="").reset_index(drop=True)
    return replace(sheet, cells=cells, lines=lines, rows=np.union1d(lines, list(blanks)).searchsorted(lines))


def _plain_body(content: bytes, delimiter: str, line: int, width: int, blanks: Blanks) -> Body | None:
    """Read from this line on with Arrow, which is fast, if each line is one full row with no odd quoting."""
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
    lines, blank = line + np.arange(len(cells)), blank_rows((cells[n] for n in range(width)), len(cells))
    if not len(blank):
        return cells, lines
    if blank[0] < len(cells) - len(blank):  # not all at the end
        written = content.splitlines()
        blanks |= {int(n): delimiter.encode() in written[n - 1] for n in lines[blank]}
    return cells.drop(blank).reset_index(drop=True), np.delete(lines, blank)


def _quotes_whole_cells(content: bytes, mark: str) -> bool:
    """Tell whether every quotation mark belongs to a cell that is quoted from end to end, on one line."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{mark}\r\n]*)'
    end = content.find(b"\n", content.rfind(b'"'))  # often the header's
    whole = pyarrow.array([content if end < 0 else content[:end]], pyarrow.large_binary())
    return pyarrow.compute.match_substring_regex(whole, rf"\A{cell}(?:[{mark}\r\n]{cell})*\z")[0].as_py()


def _any_body(rows: Iterator[tuple[int, list[str]]], top: list[str], path: Path) -> Body:
    chunks, lines = [], []
    while chunk := list(itertools.islice(rows, CHUNK_CELLS // len(top) + 1)):
        lines += [line for line, _ in chunk]
        values = [row if len(row) == len(top) else _in_width(row, top, path, line) for line, row in chunk]
        chunks.append(pd.DataFrame(values, dtype="string[pyarrow]"))
    return pd.concat(chunks, ignore_index=True), np.array(lines)


def _in_width(row: list[str], header: list[str], path: Path, line: int) -> list[str]:
    """Give a row the header's width. They may differ only by empty cells at the end."""
    longer = row if len(row) > len(header) else header
    require(
        not "".join(longer[min(len(row), len(header)) :]).strip(),
        f"{path}, line {line}, has {len(row)} cells where the first has {len(header)}. "
        "Complete or remove the line, and put quotation marks round a value that holds the delimiter.",
    )
    return (row + [""] * len(header))[: len(header)]
