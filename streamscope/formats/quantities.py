"""Numbers and units as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from streamscope.errors import Notice
from streamscope.files import Content
from streamscope.formats.text import quoted

_TIME_SPELLINGS = {
    1e-3: "ps picosecond",
    1.0: "ns nsec nanos nanosecond",
    1e3: "us μs usec micros microsecond",
    1e6: "ms msec millis millisecond",
    1e9: "s sec second",
    60e9: "min minute",
    3600e9: "h hour",
}
_NANOSECONDS = {word: size for size, words in _TIME_SPELLINGS.items() for word in words.split()}
PREFIX_POWERS = {"": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "m": -1, "u": -2, "n": -3, "p": -4}
_SIZE = re.compile(r"([kKMGT]?)(i?)(?:B|[bB]ytes?)(/s)?")
_RECASED = {recase(unit): unit for unit in ("KiB", "MiB", "GiB", "TiB") for recase in (str.lower, str.upper)}
_MISSING = re.compile(
    r"|[-–—?]+|[-+]?(nan(\(ind\))?|inf(inity)?|∞)|n/?a|n\.a\.|null|none|skipped|failed|error"
    r"|#(n/a|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"(?P<number>[-+]?(?:\d{1,3}(?:[ '\u2019]\d{3}(?!\d))+[\d.,]*+|[.,]?\d[\d.,]*+)(?:[eE][-+]?\d+)?) ?"
    r"(?P<unit>(?:[^\W\d]|[%°/])(?:[^\W\d]|[%°/]){0,15})?"
)
_PLAIN_QUANTITY = re.compile(r"([0-9]++(?:[.,][0-9]++)?)(?: ?([a-z]{1,16}))?")
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)\.?"
)
DATE_OR_TIME = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:\b|T)|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}\b|\d\d?:\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d\d|(?:[A-Z][a-z]{{2}} )?{_MONTH} {{1,2}}\d\d?,? \d\d"
)
_OTHER_MARK = {".": ",", ",": "."}
_MARK = re.compile("[.,]")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class Quantity(Struct, frozen=True, gc=False):
    number: str  # its meaning depends on the file's decimal mark
    unit: str


@lru_cache(maxsize=256)
def nanoseconds_per(unit: str) -> float | None:
    word = unicodedata.normalize("NFKC", unit).lower()
    return _NANOSECONDS.get(word) or (_NANOSECONDS.get(word.removesuffix("s")) if len(word) > 3 else None)


def base_unit(unit: str) -> tuple[float, str]:
    """How many of the base unit make one of this, and its name."""
    if scale := nanoseconds_per(unit):
        return scale, "ns"
    if size := _SIZE.fullmatch(_RECASED.get(unit, unit)):
        scale = (1024 if size[2] else 1000) ** PREFIX_POWERS[size[1]]
        return scale, "B" + (size[3] or "")
    return 1, unit


@lru_cache(maxsize=4096)
def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


@lru_cache(maxsize=4096)
def quantity(cell: str) -> Quantity | None:
    if plain := _PLAIN_QUANTITY.fullmatch(cell):
        return Quantity(plain[1], plain[2] or "")
    if DATE_OR_TIME.match(cell):
        return None
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-").replace("\u2019", "'"))
    return Quantity(re.sub("[ ']", "", match["number"]), match["unit"] or "") if match else None


def decimal_mark(
    content: Content,
    numbers: Iterable[str],
    separator: str,
    warnings: list[Notice],
    unread: Iterable[str] = (),
) -> str:
    """The mark that the numbers of one file agree on. Alone, 1,234 could mean two things.

    So could 1.234, where the numbers in `unread` columns have commas.
    """
    shown: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    for number in numbers:
        if len(shown) == 1 and ("," if "." in shown else ".") not in number:
            continue
        if _EITHER_MARK.fullmatch(number):
            doubtful.setdefault(number[-4], number)
        elif marks := _MARK.findall(number):
            only_groups = marks.count(marks[-1]) > 1
            shown.setdefault(_OTHER_MARK[marks[-1]] if only_groups else marks[-1], number)
    if len(shown) > 1:
        cause = f"{quoted(shown['.'])} has a decimal point and {quoted(shown[','])} a decimal comma"
        raise content.refusal(cause, "use one of them throughout")
    if shown or not doubtful:
        return next(iter(shown), ".")
    if "," in doubtful:
        cause = f"{quoted(doubtful[','])} is ambiguous, with either a decimal comma or a thousands separator"
        raise content.refusal(cause, "write numbers with a decimal point and no thousands separator")
    if separator == ";":
        if comma := next((number for number in unread if "," in number), None):
            cause = f"{quoted(doubtful['.'])} is ambiguous, since {quoted(comma)} suggests a decimal comma"
            raise content.refusal(cause, "write numbers with a decimal point and no thousands separator")
        cause = f"the '.' in {quoted(doubtful['.'])} was taken for a decimal mark, not for thousands"
        warnings.append(Notice(cause))
    return "."


def to_float(number: str, mark: str) -> float | None:
    """None for what is no number under this decimal mark, NaN for one too large to hold."""
    if (thousands := _OTHER_MARK[mark]) in number and not _GROUPED[mark].fullmatch(number):
        return None
    try:
        value = float(number.replace(thousands, "").replace(mark, "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else math.nan
