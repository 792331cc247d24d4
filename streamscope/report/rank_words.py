"""The ranks of a job as a table, and its straggler as sentences. Every view uses these."""

from collections.abc import Iterator, Sequence

import msgspec

from streamscope.analysis.job.lateness import Excess
from streamscope.analysis.job.ranks import Straggler, job_size, why_straggler_is_unknown
from streamscope.analysis.job.rows import RankRow
from streamscope.report.names import shorten
from streamscope.report.numbers import format_duration, format_percent
from streamscope.report.summary_tables import Json
from streamscope.report.table import Table, from_rows

_TIMES = {"total_ns": "Total", "gpu_busy_ns": "GPU busy"}
_COMMUNICATION_TIMES = {"compute_ns": "Compute", "communication_ns": "Communication", "exposed_ns": "Exposed"}
_MATCHED_TIMES = {"transfer_ns": "Transfer", "waiting_ns": "Waiting"}

_WAITED_FOR = "The others wait for it: it spends {time} less{each} in shared collectives than their median."
_REASONS = {
    "communication_ns": "The others may be waiting for it: it spends {time} less{each} in communication than "
    "their median.",
    "total_ns": "Its total is {time} longer{each} than the others' median.",
    "gpu_busy_ns": "Its GPU is busy {time} longer{each} than the others' median.",
}
_DOING = {"kernel": "kernels", "copy": "copies", "host": "host code"}
_NAME_WIDTH = 60


def rank_table(result: Json) -> Table | None:
    """Of a summary in JSON form. A single rank gets one only if it communicates."""
    communicates = any(row["communication_kernels"] for row in result["ranks"])
    if len(result["ranks"]) < 2 and not communicates:
        return None
    times = _TIMES | (_COMMUNICATION_TIMES if communicates else {"blocked_ns": "Host blocked"})
    if any(row["matched_collectives"] for row in result["ranks"]):
        times |= _MATCHED_TIMES
    rows = [
        [
            str(row["rank"]) + ("" if row["complete"] else " (incomplete)"),
            *(format_duration(row[key]) for key in times),
            format_percent(row["communication_overlap_percent"]),
        ]
        for row in result["ranks"]
    ]
    if any(spreads := [result["spread"].get(key, {}) for key in times]):
        rows.append(["median", *(format_duration(one.get("median")) for one in spreads), ""])
        rows.append(["spread", *(format_percent(one.get("percent")) for one in spreads), ""])
    headers = [*times.values(), *(["Overlapped"] if communicates else [])]
    return Table("Rank", *from_rows(headers, [row[: 1 + len(headers)] for row in rows]))


def rank_verdict(result: Json) -> list[str]:
    if result["straggler"]:
        rows = msgspec.convert(result["ranks"], list[RankRow])
        return list(straggler_sentences(msgspec.convert(result["straggler"], Straggler), rows))
    if len(result["ranks"]) > 1 and why_straggler_is_unknown(result["ranks"]):
        return ["The straggler is unknown."]
    return ["No rank stands out as the straggler."] if result["spread"] else []


def straggler_sentences(
    straggler: Straggler, ranks: Sequence[RankRow], steps: int | None = None
) -> Iterator[str]:
    """The first only names it. With `steps`, times are those of one step."""
    each, count = " a step" if steps else "", steps or 1
    given, size = len(ranks), job_size(ranks)
    among = f", among the {given:,} of {size:,} ranks given" if given < size else ""
    yield f"Straggler: rank {straggler.rank}{among}."
    reason = _WAITED_FOR if straggler.matched else _REASONS[straggler.basis]
    yield reason.format(time=format_duration(straggler.lag_ns / count), each=each)
    placed = {one.cause for one in straggler.more_of if one.range}
    parts = [
        f"{format_duration(one.extra_ns / count)} more{each} in {_what(one)}"
        + " elsewhere" * (not one.range and one.cause in placed)
        for one in straggler.more_of
    ]
    if parts:
        yield f"Against rank {straggler.compared_with}, it spends {'; '.join(parts)}."


def _what(excess: Excess) -> str:
    name = excess.name and shorten([excess.name], _NAME_WIDTH)[excess.name].removeprefix("void ")
    return (
        _DOING[excess.cause]
        + (f" ({name})" if name else "")
        + (f" in {excess.range}" if excess.range else "")
    )
