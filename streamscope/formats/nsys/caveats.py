"""What an export lost, and what it never held."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from streamscope.formats.nsys.calls import Calls
from streamscope.formats.nsys.database import Database
from streamscope.formats.nsys.records import WORK_KINDS, Events
from streamscope.trace.tables import NONE

_WARNING_OR_ERROR = (2, 3)
_ABOUT_EVENTS = re.compile(r"\b(CUDA|CUPTI|NVTX)\b")
_ABOUT_LOSS = re.compile(r"\b(dropped|lost|incomplete|overflow\w*)\b", re.IGNORECASE)
_MOST_MESSAGES = 5
_LONGEST_MESSAGE = 300


def profiler_warnings(database: Database) -> tuple[list[str], list[str]]:
    """What Nsight itself reported about the events: losses, and the rest."""
    said = database.read("DIAGNOSTIC_EVENT", "severity", "text")
    texts = [" ".join(text.split()) for text in said["text"][np.isin(said["severity"], _WARNING_OR_ERROR)]]
    about_events = dict.fromkeys(text for text in texts if _ABOUT_EVENTS.search(text))
    dropped = [text for text in about_events if _ABOUT_LOSS.search(text)]
    return _quoted(dropped), _quoted([text for text in about_events if not _ABOUT_LOSS.search(text)])


def _quoted(texts: list[str]) -> list[str]:
    shown = [f"Nsight Systems reported: {text[:_LONGEST_MESSAGE]}" for text in texts[:_MOST_MESSAGES]]
    more = len(texts) - len(shown)
    return [*shown, f"Nsight Systems reported {more:,} more such problems"] if more else shown


def losses(events: Events, calls: Calls) -> Iterator[str]:
    if events.untimed_on_host:
        yield f"{events.untimed_on_host:,} API calls or ranges have no valid times and are left out"
    launches = np.count_nonzero(calls.having("launch"))
    kinds = {WORK_KINDS[kind] for kind in pd.unique(events.work["kind"])}
    if launches and kinds and not kinds & {"kernel", "graph"} and not events.untimed_work:
        yield f"the export has {launches:,} kernel launches but no kernels, so GPU time is too low"


def gaps(events: Events, calls: Calls, built: dict[str, pd.DataFrame], *, sees_gpu: bool) -> Iterator[str]:
    if events.unclosed_ranges:
        yield f"{events.unclosed_ranges:,} NVTX ranges never ended, and are closed at the last event"
    if not sees_gpu:
        yield "the export has no GPU records, so GPU figures are unknown; profile with --trace=cuda,nvtx"
        return
    work, streams = built["work"], built["streams"]
    if (work["name"] == "unnamed kernel").any() or (built["calls"]["name"] == "unknown call").any():
        yield "the export lacks the names of some kernels or API calls"
    if (events.work["deviceId"] == NONE).any() or (events.work["streamId"] == NONE).any():
        yield "some GPU records name no device or stream, and count as those of one stream or device"
    on_stream = calls.having("stream_sync", "stream_wait")
    if unplaced := np.count_nonzero(on_stream & (built["calls"]["stream"] == NONE)):
        yield f"the export does not say which stream {unplaced:,} syncs or waits concern"
    waits = np.count_nonzero(calls.having("stream_wait", "event_sync"))
    if waits and not len(events.event_records["process"]):
        yield (
            f"the export has no event records, so what {waits:,} event waits waited for is unknown; "
            "profile with --cuda-event-trace=true"
        )
    unknown = np.count_nonzero(streams["kind"].iloc[pd.unique(work["stream"].to_numpy())] == "")
    if unknown and streams["process"].duplicated().any():
        yield f"the export does not say whether {unknown:,} streams are, or wait for, the default stream"
