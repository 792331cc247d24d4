"""`streamscope.whatif`."""

from collections.abc import Iterable, Mapping

from streamscope.analysis.bursts import bursts_within
from streamscope.analysis.replay.changes.capture import Capture
from streamscope.analysis.replay.changes.change import Change
from streamscope.analysis.replay.changes.drop import Drop
from streamscope.analysis.replay.changes.no_default_stream import NoDefaultStream
from streamscope.analysis.replay.changes.no_wait import NoWait
from streamscope.analysis.replay.changes.one_context import OneContext
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.changes.scale import Scale
from streamscope.analysis.replay.changes.scale_host import ScaleHost
from streamscope.analysis.replay.prediction import Prediction, predict
from streamscope.analysis.replay.request import Request
from streamscope.analysis.selection import Selection
from streamscope.analysis.sweep.curves import refuse_sweep
from streamscope.api.arguments import as_tuple
from streamscope.api.sides import Source, read_timeline
from streamscope.errors import StreamscopeError


def whatif(
    source: Source,
    *,
    within: str | None = None,
    remove: str | Iterable[str] = (),
    no_wait: str | Iterable[str] = (),
    no_default_stream: bool = False,
    scale: Mapping[str, float] | None = None,
    at: str | Iterable[str] = (),
    graph: bool = False,
    scale_host: Mapping[str, float] | None = None,
    drop: str | Iterable[str] = (),
    one_context: bool = False,
) -> Prediction:
    """Predicts the time of a path or a recording after a change. It does not tell whether that is safe.

    `remove` takes the calls of those APIs away; `no_wait` keeps their GPU work but not their wait.
    `no_default_stream` drops the legacy stream's implicit ordering. `scale` maps a kernel's name to a
    factor for its time, and `scale_host` a site to one for its host code. `drop` takes away all that runs
    under a site. `graph` launches as CUDA graphs what can be. `one_context` makes threads of the processes
    that share a GPU. `at` and `within` narrow the change to call sites and to a range.
    """
    remove, no_wait = _apis(remove), _apis(no_wait)
    changes: list[Change | None] = [
        Scale(tuple(scale), factors=tuple(scale.values())) if scale else None,
        Remove(remove) if remove else None,
        NoWait(no_wait) if no_wait else None,
        NoDefaultStream() if no_default_stream else None,
        Drop(as_tuple(drop)) if as_tuple(drop) else None,
        ScaleHost(tuple(scale_host), factors=tuple(scale_host.values())) if scale_host else None,
        OneContext() if one_context else None,
        Capture() if graph else None,  # last, so that it sees which waits are gone
    ]
    request = Request(tuple(filter(None, changes)), as_tuple(at))
    loaded = read_timeline(source, "to replay; give a trace")
    refuse_sweep(loaded)
    return predict(bursts_within(loaded, Selection(within)), within, request)


def _apis(lists: str | Iterable[str]) -> tuple[str, ...]:
    texts = as_tuple(lists)
    names = tuple(name for text in texts for name in text.replace(",", " ").split())
    if texts and not names:
        raise StreamscopeError("a list of APIs is empty", "name one, such as cudaStreamSynchronize")
    return names
