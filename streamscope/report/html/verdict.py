"""The sentence at the top of the page."""

from collections import Counter

from streamscope.comparison.result import Candidate, Row
from streamscope.report.compare import blame, cells
from streamscope.report.numbers import (
    format_change,
    format_duration,
    format_percent,
    format_share,
    format_value,
)
from streamscope.report.summary_tables import Json
from streamscope.wording import counted

_LITTLE_OVERLAP = 0.01


def comparison_verdict(subject: str, candidate: Candidate, predicted: bool) -> str:
    rows = list(candidate.rows.values())
    if (total := candidate.total) and total.percent is not None:
        return f"{subject} {_total_verdict(total, total.percent, candidate, predicted)}."
    if candidate.geomean_percent is not None:
        benchmarks = [row for row in rows if row.group == "benchmark" and row.diff is not None]
        counts, mean = Counter(row.verdict for row in benchmarks), format_change(candidate.geomean_percent, 1)
        whole = counted(len(benchmarks), "benchmark")
        if counts.keys() == {"untested"}:
            return f"{subject} differs by {mean} on average over {whole}, with too few runs to be sure."
        tally = f"better in {counts['better']:,} and worse in {counts['worse']:,} of {whole}"
        return f"{subject} is {tally}; the geometric mean changes by {mean}."
    if not (paired := [row for row in rows if row.diff is not None]):
        return f"{subject} has no metric in common with the baseline."
    top = max(paired, key=_prominence)
    if not any(row.diff for row in paired):
        return f"{subject} has the same figures as the baseline."
    old, new = (cells.value_text(value, top.unit) for value in (top.old, top.new))
    doubt = {"untested": ", with too few runs to be sure", "unsure": ", which may be noise"}
    return f"{subject} moves {top.name} from {old} to {new}{doubt.get(top.verdict, '')}."


def _prominence(row: Row) -> tuple[bool, bool, float]:
    """Percentages count by their points, or a rise from 1% to 3% would outrank one from 40% to 90%."""
    size = row.diff if row.unit == "%" else row.percent
    return bool(row.changed), bool(row.diff) and (row.unit == "%" or row.group == "run"), abs(size or 0)


def _total_verdict(total: Row, percent: float, candidate: Candidate, predicted: bool) -> str:
    gpu = f" {blame.other_gpu(candidate)}".rstrip()
    if total.better == "neither":
        return f"has a total that cannot be judged{gpu}, so go by its parts"
    if total.verdict == "same" or not percent:
        return f"{'would take' if predicted else 'takes'} the same time{gpu}, within the threshold"
    amount = f"{format_percent(abs(percent))} {'less' if percent < 0 else 'more'} time{gpu}"
    if total.verdict == "unsure" and not predicted:
        return f"shows no clear change: {amount} may be noise"
    if place := blame.main_stage(candidate) or blame.main_cause(candidate):
        amount += f", mostly in {place}"
    if predicted:
        return f"would take {amount}"
    return (
        f"took {amount}, with too few runs to be sure" if total.verdict == "untested" else f"takes {amount}"
    )


def _several_gpus(devices: Json) -> str:
    idle = {name: row["idle_ns"] / (row["span_ns"] or 1) for name, row in devices.items()}
    least, most = (format_percent(100 * pick(idle.values()), 0) for pick in (min, max))
    if least == most:
        return f"Each of the {len(idle):,} GPUs is idle for {most} of the span."
    idlest = max(idle, key=idle.__getitem__)
    return f"The {len(idle):,} GPUs are idle for {least} to {most} of the span, and {idlest} the longest."


def summary_verdict(summary: Json) -> str:
    if len(summary["per_device"]) > 1:
        return _several_gpus(summary["per_device"])
    if busy := summary["gpu_busy_ns"]:
        idle, overlap = summary["gpu_idle_ns"] or 0, (summary["gpu_overlap_ns"] or 0) / busy
        if summary["streams"] == 1:
            streams = "all its work is on one stream"
        elif overlap < _LITTLE_OVERLAP:
            streams = f"its {summary['streams']:,} streams {'hardly' if overlap else 'never'} overlap"
        else:
            streams = f"streams overlap in {format_percent(100 * overlap, 0)} of its busy time"
        return f"The GPU is idle for {format_share(idle, busy + idle, 0)} of its span, and {streams}."
    if stages := summary["stages"]:
        name = max(stages, key=lambda name: stages[name]["time_ns"])
        return f"The longest stage is {name}, at {format_duration(stages[name]['time_ns'])}."
    loads = {n: row["mean"] for n, row in summary["counters"].items() if n.endswith((".sm", ".enc", ".dec"))}
    if loads:
        name = max(loads, key=loads.__getitem__)
        return f"The busiest engine is {name}, at {format_value(loads[name], '%')} on average."
    for noun, figures in (("metric", summary["metrics"]), ("counter", summary["counters"])):
        if figures:
            return f"{counted(len(figures), noun)}, with nothing to compare with."
    return "No GPU work was recorded."
