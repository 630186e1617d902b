"""Datasets with a row for each question: CSV and TSV as spreadsheets save them, and Parquet."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from . import files
from .errors import InputError
from .records import Placed, Record, convert

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_REQUIRED = ("question", "context")
# Each field's column names, in lower case and without what separates their words.
_COLUMNS = {
    "id": ("id", "qid", "questionid"),
    "question": ("question", "questions", "questiontext"),
    "context": ("context", "passage"),
    "answers": ("answer", "answers", "answertext", "answerstext"),
    "answer_start": ("answerstart", "answersanswerstart"),
    "is_impossible": ("isimpossible",),
    "title": ("title",),
}
_FIELDS = {column: field for field, columns in _COLUMNS.items() for column in columns}
_TRUTH = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0", ""), False)


def delimited_records(text: str, name: str) -> Iterator[Placed]:
    """The rows below the header, which may have a title above it."""
    csv.field_size_limit(files.MAX_FILE_BYTES)  # a passage may be a whole paper
    delimiter, header_line, header = _find_header(text, name)
    columns = _columns(header, f"{name}, line {header_line}")
    for line, cells in _rows(text, delimiter, name, strict_from=header_line):
        if line <= header_line or cells == header or not any(map(str.strip, cells)):
            continue
        place = f"{name}, line {line}"
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{place}: {len(cells)} cells, where the header has {len(header)}. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        cells += [""] * (len(header) - len(cells))
        yield place, _record({field: cells[index] for field, index in columns.items()}, place)


def parquet_records(content: bytes, name: str) -> Iterator[Placed]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(f'{name}: Parquet needs the parquet extra: in a clone, pip install -e ".[parquet]"') from None

    number, size = 0, 0
    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        names = table.schema_arrow.names
        fields = {names[index]: field for field, index in _columns(names, name).items()}
        fields |= {column: column for column in names if column in ("paragraphs", "qas", "detected_answers")}
        for batch in table.iter_batches(256, columns=list(fields), use_threads=False):
            size += batch.nbytes
            files.check_size(size, name)
            for row in batch.to_pylist():
                number += 1
                place = f"{name}, row {number}"
                yield place, convert({fields[column]: value for column, value in row.items()}, Record, place)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(f"{name}: not a complete Parquet file ({' '.join(str(error).split())})") from None


def _rows(text: str, delimiter: str, name: str, strict_from: float) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. A stray quote is an error, since it would swallow other rows."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if line >= strict_from:
                raise InputError(
                    f"{name}, line {line}: a quoted cell is not closed where it should be ({error}). "
                    "Put the whole cell in double quotes, and double each quote inside it."
                ) from None


def _find_header(text: str, name: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the row that names the most known columns."""
    candidates = [
        (delimiter, line, cells)
        for delimiter in _DELIMITERS
        for line, cells in islice(_rows(text[:100_000], delimiter, name, float("inf")), _ROWS_ABOVE_HEADER + 1)
    ]
    best = max(candidates, key=lambda row: len(set(map(_field, row[2])) - {None}), default=(",", 1, []))
    _, line, cells = best
    missing = [field for field in _REQUIRED if field not in map(_field, cells)]
    if missing:
        raise InputError(
            f"{name}: not JSON, and as a table it has no column named {' or '.join(map(repr, missing))}. "
            f"Line {line} has: {repr(cells)[1:-1][:200] or 'nothing'}"
        )
    return best


def _field(column: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\s_.:*-]", "", column.lower()))


def _columns(header: Sequence[str], place: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, column in enumerate(header):
        field = _field(column)
        if field and columns.setdefault(field, index) != index:
            raise InputError(
                f"{place}: the columns {header[columns[field]]!r} and {column!r} both give the {field}. Rename one."
            )
    return columns


def _record(cells: dict[str, str], place: str) -> Record:
    for field in _REQUIRED:
        if not cells[field].strip():
            raise InputError(f"{place}: the {field} cell is empty. Fill it in, or remove the row.")
    # The passage keeps its spaces, which the offsets count.
    row: dict[str, Any] = {field: cell.strip() or None for field, cell in cells.items()} | {"context": cells["context"]}
    row["is_impossible"] = _TRUTH.get((row.get("is_impossible") or "").lower())
    if row["is_impossible"] is None:
        raise InputError(f"{place}: is_impossible is {cells['is_impossible']!r}. Write true or false.")
    for field in "answers", "answer_start":
        cell = row.get(field) or ""
        if cell.startswith(("[", "{")) and cell not in cells["context"]:
            row[field] = _structured(cell)
    return convert(row, Record, place)


def _structured(cell: str) -> object:
    """A list or object that was written into a cell as JSON, or as Python prints it. Otherwise the cell's text."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(_WithoutArrays().visit(ast.parse(cell, mode="eval")))
    return cell


class _WithoutArrays(ast.NodeTransformer):
    """Reads `array([0], dtype=int32)`, which pandas writes for a Hugging Face dataset, as `[0]`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if node.args else node
