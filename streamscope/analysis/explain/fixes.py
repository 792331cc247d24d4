"""The `whatif` request that stands for fixing a suspect."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.suspects import Suspect, holds_one_value
from streamscope.analysis.replay.changes import NO_ROWS, Change
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.request import Request, resolve
from streamscope.errors import StreamscopeError
from streamscope.trace.intervals import Flags
from streamscope.trace.tables import NONE, Ints


def own_change(context: Context, suspect: Suspect) -> Change:
    """A copy only stops waiting, unless it is part of reading a scalar, which then stays on the GPU."""
    if suspect.kind == "default_stream":
        return Change(no_default_stream=suspect.calls)
    copies = context.is_copy[suspect.calls]
    if not copies.all() and holds_one_value(context, suspect.calls[copies]):
        return Change(remove=suspect.calls)
    waits = context.model.waits[suspect.calls]
    return Change(remove=suspect.calls[~copies], no_wait=suspect.calls[copies & waits])


def request_for(context: Context, suspect: Suspect) -> Request:
    if suspect.kind == "default_stream":
        return Request(no_default_stream=True)
    change = own_change(context, suspect)
    remove, no_wait = context.apis_of(change.remove), context.apis_of(change.no_wait)
    at: tuple[str, ...] = ()
    if (context.places.of_call[suspect.calls] != NONE).all():
        at = context.places.names(suspect.calls, np.flatnonzero(rivals(context, suspect)))
    return Request(remove=remove, no_wait=no_wait, at=at)


def rivals(context: Context, suspect: Suspect) -> Flags:
    """The other calls to the same APIs that a request would change if it matched them."""
    others = context.has_api(context.apis_of(suspect.calls)) & context.model.in_scope
    others[suspect.calls] = False
    return others & context.can_hold_up


def flags(request: Request, within: str | None) -> tuple[str, ...]:
    options = [
        *(("--within", name) for name in [within] if name is not None),
        *(("--remove", ",".join(apis)) for apis in [request.remove] if apis),
        *(("--no-wait", ",".join(apis)) for apis in [request.no_wait] if apis),
        *([("--no-default-stream",)] if request.no_default_stream else []),
        *(("--at", site) for site in request.at),
    ]
    return tuple(chain.from_iterable(options))


def resolved(model: Model, requests: Sequence[Request]) -> Change:
    """A request that matches nothing in this run changes nothing in it."""
    changes = []
    for request in requests:
        with suppress(StreamscopeError):
            changes.append(resolve(model, request)[0])
    return joined_changes(changes)


def joined_changes(changes: Sequence[Change]) -> Change:
    def rows(part: str) -> Ints:
        return np.concatenate([NO_ROWS, *(getattr(change, part) for change in changes)])

    return Change(remove=rows("remove"), no_wait=rows("no_wait"), no_default_stream=rows("no_default_stream"))


def joined_requests(requests: Sequence[Request]) -> Request:
    def names(part: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for request in requests for name in getattr(request, part)))

    return Request(
        remove=names("remove"),
        no_wait=names("no_wait"),
        no_default_stream=any(request.no_default_stream for request in requests),
        at=names("at"),
    )


def touched(change: Change, calls: int) -> Flags:
    found = np.zeros(calls, dtype=bool)
    found[np.concatenate([change.remove, change.no_wait, change.no_default_stream])] = True
    return found
