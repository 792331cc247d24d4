"""Works out which columns of a table hold names, values, units and runs."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

from streamscope.errors import Notice
from streamscope.files import Content
from streamscope.formats.column_choice import choice_needed, column_called
from streamscope.formats.directions import direction, is_unwanted, ratio_in
from streamscope.formats.quantities import DATE_OR_TIME, is_missing, nanoseconds_per
from streamscope.formats.tables.rows import A_TIME, Cells, Line
from streamscope.formats.text import naming, quoted

_NAME = re.compile(r"(name|stage|step|phase|metric|kernel|benchmark|test|function|label|key|task)s?( name)?")
_STAGE = re.compile(r"(stage|step|phase)s?( name)?")
_VALUE = re.compile(r"\b(value|total|time|duration|elapsed|latency|runtime|median|mean|avg|average|result)\b")
_ASIDE = re.compile(
    r"\b(std|stddev|stdev|sd|err|error|max|start|end|share|percent(age)?|pct)\b|^min\b|%"
    r"|^(calls|count|instances|iterations?|id|index|)$"
)
_RUN = re.compile(r"(run|repeat|repetition|rep|trial|sample)( id| number)?")
_NUMBERED_RUN = re.compile(r"(run|repeat|repetition|rep|trial|sample) ?\d+\b.*")
_PARAMETER = re.compile(r"size|n|threads|streams|batch( size)?|rank|gpu|device")
_NO_SETTING = re.compile(
    r"\b(step|iter\w*|epoch|(time ?)?frame|tf|event|pass|round|time(stamp)?|ts|date|[pt]?id|seed|host"
    r"|notes?|comments?|remarks?)\b"
)
_MOST_SETTINGS = 32
_STATUS = re.compile(r"status|state|outcome|result")
_FAILED = re.compile(r"\W*(fail|error|crash|time.?d?.?out|oom|out of memory|abort|kill)", re.IGNORECASE)
_OUTCOME = re.compile(rf"{_FAILED.pattern}|\W*(ok|pass(ed)?|success|done|skip(ped)?)\W*$", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[]([^()\[\]]{1,16})[)\]]\s*$")
_OTHER_UNIT = re.compile(r"fps|[kmgt]i?b|bytes|[kmg]?hz|[kmgt]?flops|%|\w{0,12}/s(ec)?", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    names: list[int]
    values: list[int]  # several where each run has a column
    titles: Cells
    unit: int | None = None
    run: int | None = None
    may_hold_times: bool = False  # numbers without a unit are bare stage timings
    status: int | None = None
    rates: tuple[int, ...] = ()  # beside the values

    def has_failed(self, row: Line) -> bool:
        return self.status is not None and _FAILED.match(row.cells[self.status]) is not None


@lru_cache(maxsize=4096)
def unit_in(label: str) -> str:
    """The unit that ends a title or a name: "time (ms)", "time_ms", "time/ms", "GB/s" or just "ms"."""
    label = unicodedata.normalize("NFKC", label).strip()
    bracketed = _BRACKETED.search(label)
    word = bracketed[1].strip() if bracketed else re.split(r"[\s_.]", label)[-1]
    if _VALUE.fullmatch(word.partition("/")[0].lower()):
        word = word.partition("/")[2]
    if not bracketed and (camel := re.fullmatch(r"\w*[a-z](Ns|Us|Ms|Sec|Seconds|Millis)", word)):
        word = camel[1]
    is_another_word = not bracketed and word.lower() in ("min", "h", "ps")
    is_time = nanoseconds_per(word) and not is_another_word
    if _OTHER_UNIT.fullmatch(word) or (is_time and bracketed):
        return word
    if ratio := ratio_in(label):
        return "/".join(ratio)
    return word if is_time and direction(label) != "neither" else ""


def _plain(title: str) -> str:
    return " ".join(re.sub(r"[_#]", " ", title).lower().split())


def find_header(lines: list[Line], warnings: list[Notice]) -> Line | None:
    """A line of familiar titles, or else the words right above the first row if they fit it."""
    last_row = max(line.number for line in lines if line.is_data)
    for line in lines:
        if line.number < last_row and not line.is_data and line.is_words:
            titles = [_plain(cell) for cell in line.cells]
            if any(map(_NAME.fullmatch, titles)) and any(_VALUE.search(t) or unit_in(t) for t in titles):
                return line
    rows = [line for line in lines if line.is_data]
    first = lines.index(rows[0])
    above = [line for line in lines[max(first - 2, 0) : first] if line.is_words or _is_units(line)]
    if len(above) > 1 and _is_units(above[-1]):
        above.pop()
    if not above or not above[-1].is_words or not _could_head(above[-1], rows):
        return None
    titles = [_plain(cell) for cell in above[-1].cells]
    is_familiar = any(_NAME.fullmatch(title) or _VALUE.search(title) or unit_in(title) for title in titles)
    if not is_familiar or A_TIME.search(above[-1].text):
        warnings.append(Notice(f"line {above[-1].number} was taken for a header: {quoted(above[-1].text)}"))
    return above[-1]


def is_other(title: str, first: str) -> bool:
    """Whether it is a title of values that are not in the unit of the first."""
    units = {nanoseconds_per(unit) or unit for unit in (unit_in(title), unit_in(first))}
    return bool(unit_in(title) or _VALUE.fullmatch(_plain(title))) and len(units) > 1


def _could_head(line: Line, rows: list[Line]) -> bool:
    """A first row whose number is missing or damaged is also all words."""
    if len(line.cells) != mode(len(row.cells) for row in rows):
        return False
    model = next(row for row in rows if len(row.cells) == len(line.cells))
    last = max(column for column, found in enumerate(model.quantities) if found)
    if is_missing(line.cells[last]) or re.search(r"\d[.,]\d", line.cells[last]):
        return False
    return not last or not any(row.cells[:last] == line.cells[:last] for row in rows)


def _is_units(line: Line) -> bool:
    filled = [cell.strip("()[]") for cell in line.cells if not is_missing(cell)]
    return bool(filled) and all(unit_in(cell) == cell for cell in filled)


def titles_of(header: Line, below: Line) -> Cells:
    """The header's cells, joined with those of a row of units below it."""
    if not _is_units(below) or len(below.cells) != len(header.cells):
        return header.cells
    pairs = zip(header.cells, below.cells, strict=True)
    return tuple(title if is_missing(unit) else f"{title} ({unit.strip('()[]')})" for title, unit in pairs)


def find_columns(
    content: Content, titles: Cells, rows: list[Line], wanted: str | None, warnings: list[Notice]
) -> Columns:
    """The rows are as wide as the titles, which are empty for a table without a header."""
    plain = [_plain(title) for title in titles]
    stated = (
        [x.cells[c] for x in rows if x.quantities[c] or not is_missing(x.cells[c])]
        for c in range(len(titles))
    )
    filled = {c: cells for c, cells in enumerate(stated) if cells}
    numeric = [c for c in filled if 2 * sum(row.quantities[c] is not None for row in rows) >= len(filled[c])]
    texts = [c for c in filled if c not in numeric and not all(map(DATE_OR_TIME.match, filled[c]))]
    run = next((c for c in filled if _RUN.fullmatch(plain[c])), None)
    unit = next((c for c in texts[1:] if not plain[c] and all(unit_in(x) == x for x in filled[c])), None)
    unit = next((c for c in texts if plain[c] in ("unit", "units")), unit)
    statuses = (c for c in texts[1:] if _STATUS.fullmatch(plain[c]) and all(map(_OUTCOME.match, filled[c])))
    status = next(statuses, None)
    names = [c for c in texts if c not in (run, unit, status)]
    values = [c for c in numeric if c != run]
    if not names or not values:
        raise content.refusal("the table needs a column of names and one of numbers", "write name,value rows")
    if len(values) > 1 and not any(titles):
        cause = f"line {rows[0].number} has several numbers, and no header says what they are"
        raise content.refusal(cause, "add a header, or put numbers with a comma in quotes")
    chosen = [column_called(content, wanted, {c: titles[c] for c in values})] if wanted else []
    parameters = [c for c in values if _PARAMETER.fullmatch(plain[c]) and c not in chosen][: len(values) - 1]
    values = chosen or _main_values(content, [c for c in values if c not in parameters], titles, rows)
    titled = [c for c in names if _NAME.fullmatch(plain[c])]
    leading = [c for c in names if c in titled or c < values[0]]
    names = leading or [max(names, key=lambda c: len(set(filled[c])))]
    others = [c for c in filled if c not in (*names, *values, *parameters, run, unit, status)]
    known = [*names, *parameters, *([] if run is None else [run])]
    settings = [
        c
        for c in others
        if _could_be_a_setting(titles[c], [row.cells[c] for row in rows])
        and (c in texts or (c < values[0] and _holds_sizes(filled[c])))
    ]
    parameters += [c for c in settings if _tells_apart(c, known, rows)]
    rates = tuple(c for c in others if c in numeric and len(values) == 1 and _is_rate(c, titles, rows))
    unread = [titles[c] or filled[c][0] for c in others if c not in (*parameters, *rates)]
    warnings += naming(f"values come from column {quoted(titles[values[0]])}; left out", unread)
    may_hold_times = not any(titles) or any(_STAGE.fullmatch(plain[c]) for c in names)
    return Columns(names + parameters, values, titles, unit, run, may_hold_times, status, rates)


def _unit_of_cells(column: int, rows: list[Line]) -> str:
    return next(found.unit for row in rows if (found := row.quantities[column]))


def _is_rate(column: int, titles: Cells, rows: list[Line]) -> bool:
    """A speed-up is none: it falls when the row that it refers to gets quicker."""
    told, title = direction(_unit_of_cells(column, rows)) or direction(titles[column]), _plain(titles[column])
    return told == "higher" and not (
        _ASIDE.search(title) or is_unwanted(title) or re.search("speed.?up", title)
    )


def _could_be_a_setting(title: str, cells: list[str]) -> bool:
    if (
        _NO_SETTING.search(_plain(title))
        or _ASIDE.search(_plain(title))
        or unit_in(title)
        or direction(title)
    ):
        return False
    return all(re.fullmatch(r"[\w.+/-]+", cell) for cell in set(cells))


def _holds_sizes(cells: list[str]) -> bool:
    """Round numbers, as people choose them. Others were measured, or count the rows."""
    sizes = {int(cell) for cell in cells if re.fullmatch(r"[0-9]{1,12}", cell)}
    are_round = all(size < 16 or size % 8 == 0 or size % 50 == 0 for size in sizes)
    return len(sizes) == len(set(cells)) and are_round and max(sizes) - min(sizes) >= len(sizes)


def _tells_apart(column: int, known: list[int], rows: list[Line]) -> bool:
    """Whether rows of one name are of several cases, which must not be added up."""
    cases = {(tuple(row.cells[c] for c in known), row.cells[column]) for row in rows}
    if any(cell.lower() == "total" for name, _ in cases for cell in name):  # these are stages of a whole
        return False
    return (
        len({name for name, _ in cases}) < len(cases) and len({cell for _, cell in cases}) <= _MOST_SETTINGS
    )


def _main_values(content: Content, numeric: list[int], titles: Cells, rows: list[Line]) -> list[int]:
    """The only column of times, or else the only one of values. Counts, shares and spreads are neither."""
    plain = {c: _plain(titles[c]) for c in numeric}
    if runs := [c for c in numeric if _NUMBERED_RUN.fullmatch(plain[c])]:
        return runs
    units = {c: _unit_of_cells(c, rows) for c in numeric}
    values = [c for c in numeric if not _ASIDE.search(plain[c]) and units[c] != "%"]
    times = [c for c in values if nanoseconds_per(units[c]) or direction(titles[c]) == "lower"]
    if len(candidates := times or values or numeric) > 1:
        raise choice_needed(content, "several columns could be the values", [titles[c] for c in candidates])
    return candidates
