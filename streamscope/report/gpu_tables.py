"""A summary's tables of devices, operators, copies and memory. Each is empty unless it has news."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from streamscope.analysis.idle_causes import IDLE_CAUSES
from streamscope.report.causes import CAUSE_NAMES
from streamscope.report.names import shorten
from streamscope.report.numbers import (
    UNKNOWN,
    format_bytes,
    format_duration,
    format_number,
    format_share,
    format_value,
)
from streamscope.report.table import Column, Table, from_rows

Json = Mapping[str, Any]

_NOTABLE, _NOTABLE_REST = 0.01, 0.05  # of the whole. Medians need not add up, so a rest must be larger.
_LEAST_CAUSE = 0.05  # of the idle time
_MOST_CAUSES, _MOST_PARTS = 3, 3
# In a terminal.
_MOST_DEVICES, _MOST_OPERATORS, _MOST_CALLERS, _MOST_MEMORY_ROWS = 16, 10, 6, 12
_NO_OPERATOR = "(no known operator)"
_WITH_HOST = ("HtoD", "DtoH", "HtoH")


def idle_text(device: Json) -> str:
    """The main causes of a device's idle time."""
    causes = sorted(((device[f"idle_{cause}_ns"], cause) for cause in IDLE_CAUSES), reverse=True)
    main = [(ns, cause) for ns, cause in causes[:_MOST_CAUSES] if ns > _LEAST_CAUSE * device["idle_ns"]]
    return ", ".join(f"{CAUSE_NAMES[cause]} {format_duration(ns)}" for ns, cause in main)


def site_text(row: Json, functions: Mapping[str, str]) -> str:
    where = f" in {functions[row['function']]}" if row["function"] not in (None, row["site"]) else ""
    return str(row["site"] or "unknown") + where


def short_functions(sites: list[Json]) -> dict[str, str]:
    return shorten([row["function"] for row in sites if row["function"]], 28)


def devices(summary: Json) -> Table:
    """The figures of a single GPU are those of the whole run."""
    rows = [
        [
            name,
            format_duration(row["busy_ns"]),
            format_share(row["busy_ns"], row["span_ns"]),
            format_duration(row["idle_ns"]),
            idle_text(row),
        ]
        for name, row in summary["per_device"].items()
    ]
    headers: list[Column | str] = ["Busy time", "Busy", "Idle time", Column("Idle because of", kind="remark")]
    body = from_rows(headers, rows if len(rows) > 1 else [])
    return Table("Devices", *body, heading="Device", terminal_rows=_MOST_DEVICES)


def operators(summary: Json) -> Table:
    """Those that launched work themselves. The JSON also has the ones that only call others."""
    rows = [(name, row) for name, row in summary["operators"].items() if row["self_gpu_ns"]]
    whole = _gpu_ns(summary)
    rest = whole - sum(row["self_gpu_ns"] for _, row in rows)
    if len(rows) > 1 and rest > _NOTABLE_REST * whole:
        rows.append((_NO_OPERATOR, dict.fromkeys(rows[0][1]) | {"gpu_ns": rest, "self_gpu_ns": rest}))
    return _costs(summary, "Operator", rows, "self_gpu_ns", _MOST_OPERATORS)


def shapes(summary: Json) -> Table:
    rows = [
        (f"{row['operator']} {_sizes_text(row['shapes'])}".rstrip(), row)
        for row in summary["operators_by_shapes"]
        if row["self_gpu_ns"] and row["shapes"]
    ]
    return _costs(summary, "Operator and input shape", rows, "self_gpu_ns", _MOST_CALLERS)


def _sizes_text(shapes: str) -> str:
    """Without the arguments that are no tensors: [[8], [4, 8], []] becomes 8, 4x8."""
    listed = re.sub(r"\[\](, )?", "", shapes.removeprefix("[").removesuffix("]")).removesuffix(", ")
    return re.sub(r"\[([\d, ]+)\]", lambda sizes: sizes[1].replace(", ", "x"), listed)


def modules(summary: Json) -> Table:
    return _costs(summary, "Module", summary["modules"].items(), "gpu_ns", _MOST_CALLERS)


def functions(summary: Json) -> Table:
    """Modules say the same in fewer rows, so a terminal shows only them."""
    length = 0 if len(summary["modules"]) > 1 else _MOST_CALLERS
    return _costs(summary, "Function", summary["functions"].items(), "gpu_ns", length)


def _gpu_ns(summary: Json) -> float:
    """Of all work. The tables lack memsets and whole graphs, and busy time counts overlap only once."""
    listed = sum(row["time_ns"] for table in ("per_kernel", "transfers") for row in summary[table].values())
    return float(max(listed, sum(row["busy_ns"] for row in summary["per_stream"].values())))


def _costs(summary: Json, heading: str, costs: Iterable[tuple[str, Json]], blamed: str, length: int) -> Table:
    """The largest first. Columns that no row knows are left out."""
    ranked = sorted(costs, key=lambda item: -item[1][blamed])
    names, rows = [name for name, _ in ranked], [row for _, row in ranked]
    whole = max([_gpu_ns(summary), *(row[blamed] for row in rows)])
    columns = [
        Column("Calls", [format_number(row["count"]) for row in rows]),
        Column("GPU", [format_duration(row["gpu_ns"]) for row in rows], drop=1),
        Column("Self GPU", [format_duration(row["self_gpu_ns"]) for row in rows]),
        Column("Share", [format_share(row[blamed], whole) for row in rows]),
        Column("Backward", [_if_any(row["backward_gpu_ns"]) for row in rows], drop=2),
        Column("Host", [format_duration(row["host_ns"]) for row in rows], drop=3),
    ]
    if blamed == "gpu_ns":  # the share stands beside its figure
        columns.insert(2, columns.pop(3))
    notable = [name for name, row in ranked if row[blamed] >= _NOTABLE * whole]
    length = 0 if notable == [_NO_OPERATOR] else min(length, len(notable))
    known = [column for column in columns if set(column.cells) - {UNKNOWN, ""}]
    return Table(f"{heading}s", names if len(names) > 1 else [], known, heading=heading, terminal_rows=length)


def _if_any(ns: float | None) -> str:
    return format_duration(ns) if ns else ""


def copies(summary: Json) -> Table:
    """Each direction, and below it the sites that take the most time."""
    directions, sites = summary["transfers"], summary["transfers_by_site"]
    least, names, rows, depths = _NOTABLE * (summary["gpu_busy_ns"] or 0), short_functions(sites), [], {}
    notable = sum(row["time_ns"] for row in directions.values()) > least
    for direction, row in directions.items() if notable else ():
        own = [site for site in sites if site["direction"] == direction]
        pinned = "" if direction not in _WITH_HOST else format_share(row["pinned_bytes"], row["bytes"], 0)
        rows.append([direction, *_copy_cells(row), pinned])
        if any(site["site"] for site in own):
            for site in [site for site in own if site["time_ns"] > least][:_MOST_PARTS]:
                rows.append([site_text(site, names), *_copy_cells(site), site["host_memory"] or ""])
                depths[rows[-1][0]] = 1
    headers: list[Column | str] = ["Count", "Size", "Time", Column("Rate", drop=1), "Hidden", "Pinned"]
    return Table("Copies", *from_rows(headers, rows), depths=depths)


def _copy_cells(row: Json) -> list[str]:
    return [
        format_number(row["count"]),
        format_bytes(row["bytes"]),
        format_duration(row["time_ns"]),
        format_value(row["bytes_per_second"], "B/s"),
        format_share(row["hidden_ns"], row["time_ns"], 0),
    ]


def memory(summary: Json) -> Table:
    """Each GPU's peak, and below it who held the most then."""
    rows, depths = [], {}
    for device, row in summary["memory"].items():
        if peak := row["peak_bytes"]:
            rows.append(
                [
                    f"Peak memory of {device}",
                    "≥ " * row["lower_bound"] + format_bytes(peak),
                    _peak_remark(row),
                ]
            )
            holders = [(holder, held) for holder, held in row["holders"].items() if held >= _NOTABLE * peak]
            for holder, held in holders[:_MOST_PARTS]:
                rows.append([holder, format_bytes(held), format_share(held, peak, 0)])
                depths[holder] = 1
    body = from_rows(["", Column("", kind="remark")], rows)
    return Table("Memory", *body, depths=depths, terminal_rows=_MOST_MEMORY_ROWS)


def _peak_remark(row: Json) -> str:
    source = (
        "tensors in PyTorch's pool"
        if row["source"] == "pool"
        else "allocated from the driver, whole pools included"
    )
    reserved = [f"{format_bytes(row['reserved_bytes'])} reserved"] if row["reserved_bytes"] else []
    return "; ".join([source, *reserved, *row["notes"]])
