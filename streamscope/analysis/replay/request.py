"""The flags of `whatif`: some changes, and the call sites to which they are narrowed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamscope.analysis.replay.changes.change import NO_ROWS, Change, Matching, joined
from streamscope.analysis.replay.matching import some_calls_at
from streamscope.analysis.replay.model import Model
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.intervals import Flags


@dataclass(frozen=True)
class Request:
    changes: tuple[Change, ...] = ()
    at: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.at and not self.changes:
            raise StreamscopeError(
                "--at only narrows a change", "add one, such as --remove cudaStreamSynchronize"
            )

    @classmethod
    def joining(cls, requests: Sequence["Request"]) -> "Request":
        sites = dict.fromkeys(site for request in requests for site in request.at)
        return cls(joined(change for request in requests for change in request.changes), tuple(sites))

    def without_rows(self) -> "Request":
        """Rows belong to one trace, and `resolve` finds them anew."""
        return replace(self, changes=tuple(replace(change, calls=NO_ROWS) for change in self.changes))

    def flags(self, within: str | None) -> tuple[str, ...]:
        return (
            *(() if within is None else ("--within", within)),
            *(word for change in self.changes for word in change.flags),
            *(word for site in self.at for word in ("--at", site)),
        )

    def resolve(
        self, model: Model, unblocked: Flags | None = None
    ) -> tuple[tuple[Change, ...], list[Notice]]:
        """`unblocked` holds the calls that earlier requests freed, and gains those that this one does."""
        allowed = model.in_scope
        if self.at:
            allowed = np.any([some_calls_at(model.trace, "--at", site, allowed) for site in self.at], axis=0)
        run = Matching(model, allowed, np.zeros_like(allowed) if unblocked is None else unblocked)
        resolved = [change.resolve(run) for change in self.changes]
        return tuple(sorted(resolved, key=lambda change: change.applies_last)), run.warnings
