"""Google Benchmark's console table and its CSV."""

import math
import re

from streamscope.files import Content
from streamscope.formats.benchmarks.gbench import BOOKKEEPING, Row, add_rows
from streamscope.formats.benchmarks.results import BenchmarkResults
from streamscope.formats.logs.prefixes import without_prefixes
from streamscope.formats.quantities import PREFIX_POWERS, decimal_mark, nanoseconds_per, quantity, to_float
from streamscope.formats.tables.cells import separator_of, split_cells
from streamscope.formats.text import lines_of, naming
from streamscope.trace.measurements import Measurements

_TIME = r"([-+]?\d[\d.,]*+(?:e[-+]?\d+)?|-?nan|-?inf) ?(ns|us|µs|μs|ms|s)"
_TIMES = re.compile(rf" {_TIME} {_TIME} \d[\d,.]*+(?= |$)", re.IGNORECASE)
_FAILURE = re.compile(r" (?:ERROR OCCURRED|SKIPPED): ?'")
_HEADER = re.compile(r"^(.{0,200}?)\bBenchmark\s+Time\s+CPU\s+Iterations", re.MULTILINE | re.IGNORECASE)
_DAMAGED_ROW = re.compile(rf"\S {_TIME}(?= |$)", re.IGNORECASE)
_COUNTER = re.compile(r"([^\s=]+)=(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)([kKMGTPmunp]?)(i?)(/s|s)?")
_CSV_COLUMNS = {"name", "real_time", "time_unit"}
_NO_COUNTERS = {"", "name", "label", "error_message", *BOOKKEEPING}


def recognises_console(start: str) -> bool:
    if _HEADER.search(start):
        return True
    is_profile = "Self CPU" in start  # torch.profiler's rows also end in two times and a count
    return not is_profile and any(_TIMES.search(" ".join(line.split())) for line in start.split("\n"))


def read_console(content: Content) -> Measurements:
    results = BenchmarkResults(content)
    lines = _without_prefix([" ".join(line.split()) for line in without_prefixes(lines_of(content))])
    matches = [_TIMES.search(line) for line in lines]
    mark = decimal_mark(content, (m[group] for m in matches if m for group in (1, 3)), " ", results.warnings)
    rows, damaged = [], []
    for line, match in zip(lines, matches, strict=True):
        if match:
            rows.append(_console_row(line, match, mark))
        elif failure := _FAILURE.search(line):
            rows.append(Row(line[: failure.start()], skipped=True))
        elif _DAMAGED_ROW.search(line):
            damaged.append(line)
    results.warnings += naming("lines with a time but no whole result were left out", damaged)
    add_rows(results, rows)
    return results.measurements("Google Benchmark")


def _without_prefix(lines: list[str]) -> list[str]:
    """ctest and CI logs put before each row what they put before the header, but for its digits."""
    header = next(filter(None, map(_HEADER.match, lines)), None)
    if header is None or not header[1]:
        return lines
    prefix = re.compile("^" + re.sub(r"\d+", r"\\d+", re.escape(header[1])))
    return [prefix.sub("", line) for line in lines]


def _console_row(line: str, times: re.Match[str], mark: str) -> Row:
    real, cpu = (_nanoseconds(times[group], times[group + 1], mark) for group in (1, 3))
    found = list(filter(None, map(_COUNTER.fullmatch, line[times.end() :].split())))
    counters = {match[1]: _counter(match) for match in found}
    units = {match[1]: "/s" if match[5] == "/s" else " (s)" for match in found if match[5]}
    return Row(line[: times.start()], real, cpu, counters=counters, counter_units=units)


def _nanoseconds(number: str, unit: str, mark: str) -> float | None:
    value = to_float(number, mark)
    return None if value is None else value * (nanoseconds_per(unit) or math.nan)


def _counter(match: re.Match[str]) -> float:
    name, number, prefix, binary, _ = match.groups()
    # Releases before 1.8 print no "i", though bytes_per_second has always been in powers of 1,024.
    base = 1024 if binary or name == "bytes_per_second" else 1000
    return float(number.replace(",", ".")) * math.pow(base, PREFIX_POWERS[prefix])


def recognises_csv(start: str) -> bool:
    return any(
        map(_csv_header, without_prefixes([line for line in start.split("\n") if "real" in line.lower()]))
    )


def _csv_header(line: str) -> list[str] | None:
    if "real" not in line.lower():
        return None
    titles = [cell.replace(" ", "_") for cell in split_cells(line.lower(), separator_of(line))]
    return titles if _CSV_COLUMNS.issubset(titles) else None


def read_csv(content: Content) -> Measurements:
    results = BenchmarkResults(content)
    header: list[str] = []
    separator, records, strays = ",", [], []
    for line in without_prefixes(lines_of(content)):
        if titles := _csv_header(line):
            separator, header = separator_of(line), titles
        elif header and any(cells := split_cells(line, separator)):
            if len(cells) == len(header) and cells[header.index("name")]:
                records.append(dict(zip(header, cells, strict=True)))
            else:
                strays.append(line)
    results.warnings += naming("lines that do not fit the header were left out", strays)
    times = filter(None, (quantity(record["real_time"]) for record in records))
    mark = decimal_mark(content, (time.number for time in times), separator, results.warnings)
    add_rows(results, [_csv_row(record, mark) for record in records])
    return results.measurements("Google Benchmark")


def _csv_row(record: dict[str, str], mark: str) -> Row:
    found = {key: quantity(cell) for key, cell in record.items()}
    numbers = {key: to_float(cell.number, mark) for key, cell in found.items() if cell and not cell.unit}
    counters = {key: value for key, value in numbers.items() if value is not None and key not in _NO_COUNTERS}
    failed = record.get("error_occurred", "").lower() == "true"
    real, cpu = numbers.get("real_time"), numbers.get("cpu_time")
    return Row(record["name"], real, cpu, record["time_unit"], error_occurred=failed, counters=counters)
