"""A sweep's verdicts as sentences, its points as a table, and both as JSON. Every view uses these."""

from collections.abc import Iterator
from typing import Any

from streamscope.analysis.sweep.curves import Curve, Sweep, point_name
from streamscope.analysis.sweep.outlook import Predicted
from streamscope.analysis.sweep.points import ENGINES, Point
from streamscope.analysis.sweep.verdict import Capacity, ScalingVerdict, hardly_waited
from streamscope.report.numbers import UNKNOWN, format_duration, format_number, format_percent, format_value
from streamscope.report.sharing_words import sharing_sentences
from streamscope.report.table import Table, from_rows
from streamscope.trace.json_form import json_form

_MPS = (
    "Without MPS, processes take turns on the GPU, and each waits for the others' turns: "
    "try MPS (nvidia-cuda-mps-control -d), or one process for all sessions."
)


def sentences(curve: Curve) -> list[str]:
    """The first is the conclusion."""
    keeping_up = [_capacity(curve.capacity, curve.unit)] if curve.capacity else []
    if curve.verdict.kind == "paced":
        return [*keeping_up, "The input is read in real time (-re), so scaling says nothing.", *_turns(curve)]
    return [
        *keeping_up,
        _finding(curve.verdict, curve.unit),
        *_turns(curve),
        *_advice(curve),
        *_outlook(curve),
    ]


def _finding(verdict: ScalingVerdict, unit: str) -> str:
    before, at = verdict.before, verdict.at
    if before is None or at is None:
        return "No verdict on scaling: that takes two measured points."
    first, second = (f"{format_value(p.total, unit)} with {point_name('', p.sessions)}" for p in (before, at))
    unknown = "Engine use is unknown, so a full engine cannot be told from contention."
    if verdict.engine:
        use = format_value(before.engines.get(verdict.engine), "%")
        more = "" if at is before else f" More sessions only share it: {second}."
        return f"Saturation: the {ENGINES[verdict.engine]} is {use} busy at {first}.{more}"
    elsewhere = ", yet no engine is full: the limit is the CPU, I/O or waiting."
    course = f"falls from {first} to {second}" if verdict.fell else f"levels off at {first}"
    return {
        "contention": f"Contention: the total {course} while no engine is full.",
        "falls": f"The total falls from {first} to {second}. {unknown}",
        "scales": f"Still scaling: from {first} to {second}. Try more sessions to find the limit.",
        "plateau": f"The total levels off at {first}{elsewhere if at.engines else f'. {unknown}'}",
    }[verdict.kind]


def _telling_point(curve: Curve) -> Point | None:
    """The one that shows the verdict, or else the last."""
    return curve.verdict.at or next((one for one in reversed(curve.points) if one.total), None)


def _outlook(curve: Curve) -> Iterator[str]:
    def rates(predicted: Predicted) -> str:
        low, high = map(format_number, (predicted.low, predicted.high))
        return f"{format_value(predicted.total, curve.unit)} (range {low} to {high})"

    point = _telling_point(curve)
    if curve.verdict.engine in ("enc", "dec") or not point or not (found := point.outlook()):
        return
    if not found.one_context:
        yield f"No gain is predicted: {found.reason}."
        return
    sessions = point_name("", point.sessions)
    yield f"Predicted for {sessions} as threads of one context: {rates(found.one_context)}."
    if found.caution:
        yield f"{found.caution}."
    if found.without_sync:
        yield f"Predicted without {found.sync}, if that is safe: {rates(found.without_sync)}."


def _turns(curve: Curve) -> Iterator[str]:
    point = _telling_point(curve)
    if point and point.sharing:
        each = len(point.sharing.processes) == point.sessions
        yield from sharing_sentences(point.sharing, "sessions" if each else "processes")
        if (engine := curve.verdict.engine) in ("enc", "dec"):
            yield f"While the {ENGINES[engine]} is full, less waiting would not raise the total."


def _advice(curve: Curve) -> Iterator[str]:
    verdict, each = curve.verdict, curve.item
    if sync := verdict.sync:
        place = f" at {sync.site}" if sync.site else ""
        place += f" in {sync.function}" if sync.function and sync.function != sync.site else ""
        yield (
            f"The longest wait is {sync.api}{place}: {format_number(round(sync.per_frame, 2))} per {each}, "
            f"blocking {format_duration(sync.blocked_ns_per_frame)} per {each}."
        )
    if verdict.at is None or not (verdict.kind == "contention" or sync):
        return
    if hardly_waited(verdict.at):
        yield (
            "The traced work hardly waited for other processes, so look first at the CPU, I/O and locks that "
            "the sessions share."
        )
    else:
        yield _MPS


def _capacity(capacity: Capacity, unit: str) -> str:
    target, behind = format_value(capacity.target, unit), capacity.first_behind
    most = f"{point_name('', capacity.sessions)} keep{'s' * (capacity.sessions == 1)} up with {target}"
    if behind is None:
        return f"{most}, the most that were tried."
    why = "the point failed" if behind.failure else f"the slowest makes {format_value(behind.slowest, unit)}"
    most = most if capacity.sessions else f"No point keeps up with {target}"
    return f"{most}; with {behind.sessions}, {why}."


def table(curve: Curve) -> Table:
    headers = [f"Total {curve.unit}", "Each", "Slowest", "Scaling", "Encoder", "Decoder", "SM"]
    headers += [f"Syncs/{curve.item}", f"Blocked/{curve.item}", f"Waited/{curve.item}"]
    names, columns = from_rows(headers, map(_row, curve.points))
    if curve.verdict.kind == "paced":
        del columns[headers.index("Scaling")]
    return Table("Points", names, columns, heading="Sessions")


def _wait_text(point: Point) -> str:
    if point.wait_is_partial and not point.waited_ns_per_frame:
        return UNKNOWN
    return "≥ " * point.wait_is_partial + format_duration(point.waited_ns_per_frame)


def _row(point: Point) -> list[str]:
    if point.failure:
        return [str(point.sessions), "failed", *[""] * 9]
    syncs = point.syncs_per_frame
    return [
        str(point.sessions),
        *map(format_number, (point.total, point.per_session, point.slowest)),
        UNKNOWN if point.scaling is None else f"{point.scaling:.2f}x",
        *(format_percent(point.engines.get(name), 0) for name in ENGINES),
        UNKNOWN if syncs is None else f"{syncs:,.2f}",
        format_duration(point.blocked_ns_per_frame),
        _wait_text(point),
    ]


def sweep_json(sweep: Sweep) -> dict[str, Any]:
    curves = [
        {
            "name": curve.name,
            "unit": curve.unit,
            "verdict": curve.verdict.kind,
            "engine": curve.verdict.engine,
            "explanation": " ".join(sentences(curve)),
            "target": curve.capacity and curve.capacity.target,
            "sessions_keeping_up": curve.capacity and curve.capacity.sessions,
            "points": [_point_json(point) for point in curve.points],
        }
        for curve in sweep.curves
    ]
    return {"label": sweep.label, "curves": curves, "warnings": list(map(str, sweep.warnings))}


def _point_json(point: Point) -> dict[str, Any]:
    def pick(*names: str) -> dict[str, Any]:
        return {name: json_form(getattr(point, name)) for name in names}

    figures = pick("sessions", "total", "per_session", "slowest", "of_sessions", "scaling")
    details = pick("syncs_per_frame", "blocked_ns_per_frame", "syncs", "waited_ns_per_frame", "sharing")
    engines = {name: point.engines.get(name) for name in (*ENGINES, "sm_active")}
    return figures | engines | details | {"predicted": json_form(point.outlook())} | pick("failure", "output")
