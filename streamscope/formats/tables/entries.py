"""A name,value table to its entries: one name, number and unit each."""

import math
import re
from collections import Counter
from collections.abc import Container
from itertools import compress, pairwise, repeat
from statistics import mode

from msgspec import Struct

from streamscope.errors import Notice, StreamscopeError
from streamscope.files import Content
from streamscope.formats.benchmarks.results import SIDE, check_one_side
from streamscope.formats.directions import direction
from streamscope.formats.quantities import (
    DATE_OR_TIME,
    PREFIX_POWERS,
    Quantity,
    base_unit,
    decimal_mark,
    is_missing,
    quantity,
    to_float,
)
from streamscope.formats.tables.cells import BLANKS
from streamscope.formats.tables.columns import (
    Columns,
    find_columns,
    find_header,
    is_other,
    titles_of,
    unit_in,
)
from streamscope.formats.tables.rows import INDENT, Cells, Line, make_line, split_lines
from streamscope.formats.text import lines_of, naming, quoted, tidy_name

_NUMBER_LIKE = re.compile(r"(about|approx\.?|ca\.?|[-+(<>~≈$])?\s?[.,]?\d")
_NUMBERED_COMMENT = re.compile(r"\s*#\d++(?! \d++\.\d+ )")  # which may be a row, such as "#1 fit"
_GROUPED = re.compile(r"[^:=]*[^\d\s:=] [1-9]\d{0,2} \d{3}(?:[.,]\d++)?(?: ?[^\d\s]++)?\s*")
_PREFIXED = re.compile(r"([kKMGTP])((?i:flops|flop/s|ops|))")
_TIME_IN_NAME = re.compile(r": \d[\d.,]*+ ?(?:[mnuµ]?s|min|h)(?:$|[,;/] ?\w)")  # fit: 1 min 30 s


class Entry(Struct, gc=False, eq=False):
    line: int
    name: str
    value: float  # NaN if missing
    unit: str  # empty if the file states none
    title: str = ""  # of its column
    run: str = ""
    may_be_time: bool = True  # as far as the header tells
    indent: int = 0
    parent: str | None = None
    rates: tuple["Entry", ...] = ()  # in other columns of its row


def read_entries(
    content: Content, texts: list[str], wanted: str | None, warnings: list[Notice]
) -> list[Entry]:
    separator, lines = split_lines(texts)
    warnings += naming("these lines were taken for comments", filter(_NUMBERED_COMMENT.match, texts))
    if not any(line.is_data for line in lines):
        raise content.refusal("holds no table of names and values", "write name,value rows")
    titles, body, strays = _split_at_header(lines, warnings)
    body = [_fitted(content, line, titles, separator) for line in body]
    fitting = [line for line in body if len(line.cells) == len(titles)]
    if not (data := [line for line in fitting if line.is_data]):
        raise content.refusal("no row has the columns of the header", "give each column one title")
    columns = find_columns(content, titles, data, wanted, warnings)
    names = [tidy_name("/".join(filter(None, (x.cells[c] for c in columns.names)))) for x in fitting]
    known = dict.fromkeys(name for line, name in zip(fitting, names, strict=True) if line.is_data)
    rows = [row for row in zip(fitting, names, strict=True) if _is_row(*row, columns, known)]
    if separator == BLANKS:
        _check_one_number(content, rows)
    used = {line.number for line, _ in rows}
    _check_one_header(content, fitting, used, columns)
    strays += [line for line in body if line.number not in used]
    if len(known) < len(rows) and len({x.text for x in strays if SIDE.fullmatch(x.text)}) > 1:
        check_one_side(content, (line.text for line in strays))
    warnings += naming("lines that are not rows of the table were left out", (line.text for line in strays))
    numbers = [q.number for row, _ in rows for column in columns.values if (q := row.quantities[column])]
    unread = (q.number for row, _ in rows for q in row.quantities if q)
    mark = decimal_mark(content, numbers, separator, warnings, unread)
    indents = _indents([row for row, _ in rows], separator) if rows and not columns.names[0] else repeat(0)
    entries = [
        _entry(content, *row, columns, column, mark, indent)
        for row, indent in zip(rows, indents, strict=False)
        for column in columns.values
    ]
    for column in columns.rates:
        cells = [None if columns.has_failed(row) else row.quantities[column] for row, _ in rows]
        try:
            own_mark = decimal_mark(content, [*numbers, *(q.number for q in cells if q)], separator, warnings)
        except StreamscopeError:  # the times are still good, and so is a rate's change under either mark
            own_mark = mark
            warnings.append(
                Notice(f"{quoted(mark)} was taken for the decimal mark of {quoted(titles[column])}")
            )
        for entry, cell in zip(entries, cells, strict=True):
            entry.rates += (_rate(entry, cell, titles[column], own_mark),)
    return entries


def heading_lines(content: Content, before: int) -> list[int]:
    """The numbers of the lines, up to this one, that say what the rows after it hold."""
    lines = split_lines(lines_of(content))[1]
    if not any(line.is_data for line in lines):
        return []
    header = find_header(lines, [])
    first_row = next(x for x in lines if x.is_data and (header is None or x.number > header.number))
    top = [x for x in lines if x.number < first_row.number and not x.is_data]
    for line, below in pairwise(lines):
        is_header = line.is_words and len(line.cells) == len(first_row.cells) and below.is_data
        if is_header and line.number > first_row.number and any(map(direction, line.cells[1:])):
            top = [line]
    return [line.number for line in top if line.number <= before]


def _indents(rows: list[Line], separator: str) -> list[int]:
    """Names that end in one column are aligned to the right. In a CSV file, a single space is a stray."""
    indents = [len(found[0].expandtabs()) if (found := INDENT.match(row.text)) else 0 for row in rows]
    ends = [len(row.text) - len(row.text.lstrip()) + len(row.cells[0]) for row in rows]
    step = min(filter(None, indents), default=1)
    is_ragged = len(set(compress(ends, indents))) == 1 and any(indent % step for indent in indents)
    if is_ragged or (len(set(ends)) == 1 and (len(set(indents)) > 2 or indents[0] > 0)):
        return [0] * len(rows)
    return [indent * 2 for indent in indents] if separator == BLANKS and not indents[0] else indents


def _split_at_header(lines: list[Line], warnings: list[Notice]) -> tuple[Cells, list[Line], list[Line]]:
    """The titles, the lines below them, and lines above them that look like rows."""
    header = find_header(lines, warnings)
    if header is None:
        rows = [line for line in lines if line.is_data]
        width = mode(map(_width, rows))
        heading = rows[:1] if _starts_with_a_title(rows) else []
        return ("",) * width, [line for line in lines if line not in heading], heading
    below = [line for line in lines if line.number > header.number]
    titles = titles_of(header, below[0])
    repeated = [header.cells] if titles is header.cells else [header.cells, below[0].cells]
    body = [line for line in below if line.cells not in repeated]
    return titles, body, [line for line in lines if line.number < header.number and line.is_data]


def _check_one_number(content: Content, rows: list[tuple[Line, str]]) -> None:
    """Without separators, a name may have swallowed a time, or the thousands of `fit 1 234 ms`."""
    stems = Counter(name.rstrip("0123456789") for name in {name for _, name in rows})
    for line, name in rows:
        if _TIME_IN_NAME.search(name):
            raise content.refusal(f"line {line.number} has several times", "write one on each line")
        if name[-1].isdigit() and stems[name.rstrip("0123456789")] == 1 and _GROUPED.fullmatch(line.text):
            raise content.refusal(f"line {line.number} may group its digits by a space", "write NAME: VALUE")


def _check_one_header(content: Content, lines: list[Line], rows: set[int], columns: Columns) -> None:
    """The rows of a second table would be read in the unit of the first."""
    c, first = columns.values[0], min(rows, default=0)
    for line, below in pairwise(lines if columns.unit is None else ()):
        is_header = line.number > first and line.number not in rows and line.is_words
        found = below.quantities[c]
        if is_header and found and not found.unit and is_other(line.cells[c], columns.titles[c]):
            cause = f"line {line.number} starts a second table, of other values: {quoted(line.text)}"
            raise content.refusal(cause, "give each table a file, or each number its unit")


def _starts_with_a_title(rows: list[Line]) -> bool:
    """`Results, 2024` has a row's shape, but stands apart and has the only whole number."""
    first, *rest = rows
    if len(rest) < 2 or not first.cells[-1].isdecimal() or any(row.cells[-1].isdecimal() for row in rest):
        return False
    is_above_a_gap = rest[0].number - first.number > 1 == rest[1].number - rest[0].number
    return is_above_a_gap or (", " in first.text and ", " not in rest[0].text)


def _width(line: Line) -> int:
    return max((place for place, cell in enumerate(line.cells, 1) if cell), default=0)


def _fitted(content: Content, line: Line, titles: Cells, separator: str) -> Line:
    """Evens out empty cells at the end, and refuses a row that an unquoted comma has made too wide."""
    cells, width = line.cells, len(titles)
    if len(cells) == width:
        return line
    if _width(line) > width:
        if line.is_data and all(line.quantities[width - 1 : _width(line)]):
            hint = "put numbers with a decimal or thousands comma in quotes"
            remedy = hint if separator == "," else "give each row the same columns"
            raise content.refusal(f"line {line.number} has more numbers than the table has columns", remedy)
        return line
    if len(cells) < width and not (any(titles) and line.is_data):
        return line
    return make_line(line.number, line.text, (cells + ("",) * width)[:width])


def _is_row(line: Line, name: str, columns: Columns, known: Container[str]) -> bool:
    """A row with a damaged number counts, so that it is refused and not passed over."""
    cell = line.cells[columns.values[0]]
    if not name or (name not in known and DATE_OR_TIME.match(cell)):
        return False
    if not cell:  # a title that a spreadsheet padded with separators has spaces, and no header above it
        return name in known or " " not in name or any(columns.titles)
    return name in known or is_missing(cell) or bool(quantity(cell) or _NUMBER_LIKE.match(cell))


def _entry(
    content: Content, row: Line, name: str, columns: Columns, column: int, mark: str, indent: int
) -> Entry:
    cell, found, title = row.cells[column], row.quantities[column], columns.titles[column]
    value = to_float(found.number, mark) if found else math.nan if is_missing(cell) else None
    if columns.has_failed(row):
        value = math.nan
    if value is None:
        cause = f"{quoted(cell)} on line {row.number} is not a number"
        raise content.refusal(cause, "correct it, or write - for a missing value")
    in_column = "" if columns.unit is None or is_missing(row.cells[columns.unit]) else row.cells[columns.unit]
    unit = (found.unit if found else "") or in_column or unit_in(title)
    if not unit and direction(title) in (None, "lower"):  # under "throughput", vit_s is just a name
        unit = unit_in(name)
    run = row.cells[columns.run] if columns.run is not None else title
    return Entry(row.number, name, value, unit, title, run, columns.may_hold_times, indent)


def _rate(beside: Entry, cell: Quantity | None, title: str, mark: str) -> Entry:
    """In its base unit, since a program may print 950 GFLOPS in one run and 1.01 TFLOPS in the next."""
    value, stated, factor = to_float(cell.number, mark) if cell else None, cell.unit if cell else "", 1
    if prefixed := _PREFIXED.fullmatch(stated):
        stated, factor = prefixed[2].upper(), 1000 ** PREFIX_POWERS[prefixed[1]]
    scale, unit = base_unit(stated or unit_in(title))
    value = math.nan if value is None else value * factor * scale
    return Entry(beside.line, f"{beside.name} [{title}]", value, unit, title, beside.run)
