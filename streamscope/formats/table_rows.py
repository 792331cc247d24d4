"""Finds the rows of a name,value table in a text that may hold titles and a program's other output."""

import re

from streamscope.formats.cells import BLANKS, SEPARATORS, split_cells
from streamscope.formats.quantities import is_missing, nanoseconds_per, quantity
from streamscope.formats.table_text import tidy_lines

_LONGEST_LINE = 20_000
_DECORATION = re.compile(r"[\W_]*|```\w*|sep=.|#.*", re.IGNORECASE)
_NUMBERED_THING = re.compile(r"name|stage|step|phase|layer|size|n|threads|streams|batch", re.IGNORECASE)
_ROW_OF_NUMBERS = re.compile(r"[\d%], \d[\d.]*+ ?[\w%]{0,4}$")  # such as nvidia-smi's CSV without its header
_ASSIGNMENT = re.compile(r"(.*[^\s:=])(?::\s+|\s*=\s*|:(?=[\d.]+ ?[a-zµμ]+$))(\S+(?: \S+)?)")


class Line:
    __slots__ = ("cells", "is_data", "number", "text")

    def __init__(self, number: int, text: str, cells: list[str]) -> None:
        self.number, self.text, self.cells = number, text, cells
        # Whether it has a number and something that could be the number's name.
        self.is_data = len({quantity(cell) is None for cell in cells if cell}) == 2

    @property
    def is_words(self) -> bool:
        filled = [cell for cell in self.cells if not is_missing(cell)]
        return len(filled) > 1 and not any(cell[0].isdigit() or quantity(cell) for cell in filled)


def split_lines(texts: list[str]) -> tuple[str, list[Line]]:
    """The separator that makes most sense of the text, and its lines. No lines if it holds no table."""
    kept = [(n, text) for n, text in tidy_lines(texts) if not _is_decoration(text)]
    best: tuple[float, str, list[Line]] = (0, BLANKS, [])
    for separator in SEPARATORS:
        if any(separator in text for _, text in kept):
            lines = _with_numbers_named([Line(n, text, _cells(text, separator)) for n, text in kept])
            # Prose has commas, and so have the numbers in a table with another separator.
            score = sum(line.is_data for line in lines) * (2 if separator == "," else 4)
            if score > best[0]:
                best = (score, separator, lines)
    if best[1] != "," and best[0] >= len(kept):
        return best[1], best[2]
    loose = _loose_lines(kept)
    if sum(line.is_data for line in loose) > best[0] or _commas_are_in_numbers(best[1], best[2], loose):
        return BLANKS, loose
    return best[1], best[2]


def _is_decoration(text: str) -> bool:
    is_commented_header = text.startswith("#") and any(separator in text for separator in SEPARATORS)
    if is_commented_header:
        return any(map(str.isdigit, text))
    return _DECORATION.fullmatch(text.strip()) is not None


def _cells(text: str, separator: str) -> list[str]:
    return split_cells(text, separator) if len(text) < _LONGEST_LINE else [text]


def _with_numbers_named(lines: list[Line]) -> list[Line]:
    """Under `size,ms`, the row `1024,1.5` is called size/1024."""
    if any(line.is_data for line in lines):
        return lines
    header = next((line for line in lines if line.is_words), None)
    if header is None or not _NUMBERED_THING.fullmatch(header.cells[0]):
        return lines
    return [
        Line(x.number, x.text, [f"{header.cells[0].lower()}/{x.cells[0]}", *x.cells[1:]])
        if x.number > header.number and quantity(x.cells[0])
        else x
        for x in lines
    ]


def _commas_are_in_numbers(separator: str, lines: list[Line], loose: list[Line]) -> bool:
    """`fit   1,5` is no row called "fit   1", though `layer 1,5` may be one called "layer 1"."""
    rows = [line for line in lines if line.is_data]
    return (
        separator == ","
        and all(re.search(r"[\s:=][\d.]+$", row.cells[0]) for row in rows)
        and any(re.search(r"(\s\s|[:=]\s?)[\d.]+,\d|,\d+ [a-zµ]+$", row.text) for row in rows)
        and sum(line.is_data for line in loose) >= len(rows)
    )


def _loose_lines(kept: list[tuple[int, str]]) -> list[Line]:
    """Reads `fit 1.5`, `fit: 1.5 ms` and `fit = 1.5`, which much ordinary output also looks like."""
    if len({len(text.split()) for _, text in kept}) == 1:
        by_word = [Line(n, text, text.split()) for n, text in kept]
        if by_word[0].is_words:  # a header with a word for each column
            return by_word
    lines = [Line(n, text, _loose_cells(text.strip())) for n, text in kept]
    rows = [line for line in lines if line.is_data]
    if any(map(_states_a_time, rows)):
        return [
            line if not line.is_data or _unit(line) else Line(line.number, line.text, [line.text])
            for line in lines
        ]
    return lines if 2 * len(rows) >= len(lines) else []


def _unit(line: Line) -> str:
    found = quantity(line.cells[-1])
    return found.unit if found else ""


def _states_a_time(line: Line) -> bool:
    return nanoseconds_per(_unit(line)) is not None


def _loose_cells(text: str) -> list[str]:
    if len(text) > _LONGEST_LINE // 10 or _ROW_OF_NUMBERS.search(text):
        return [text]
    if match := _ASSIGNMENT.fullmatch(text):
        return [match[1], match[2]]
    cells = re.split(r"\s{2,}", text)
    if len(cells) == 1:
        words = text.split()
        with_unit = len(words) > 2 and quantity(words[-2]) and quantity(" ".join(words[-2:]))
        cut = -2 if with_unit else -1
        cells = [" ".join(words[:cut]), " ".join(words[cut:])]
    return cells
