"""What `explain` finds. Row numbers refer to the tables of the run numbered `Diagnosis.run`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from streamscope.analysis.check.safety import SyncVerdict
from streamscope.analysis.job.ranks import Straggler
from streamscope.analysis.job.rows import RankRow
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.stretches import Obstacle
from streamscope.analysis.sharing.figures import Sharing
from streamscope.errors import Notice
from streamscope.trace.model import Trace
from streamscope.trace.tables import Ints

Kind = Literal[
    "sync",
    "allocation",
    "pageable_copy",
    "default_stream",
    "launches",
    "serial",
    "host",
    "communication",
    "sharing",
]
Limit = Literal["gpu", "host", "launch", "copy", "communication", "unknown"]
Bound = Literal[Limit, "wait"]
SafetyVerdict = Literal[SyncVerdict, "not_checked"]


@dataclass(frozen=True)
class GraphObstacle:
    kind: Obstacle
    site: str | None
    library_function: str | None
    count: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    kind: Kind
    api: str  # the call that names it; `apis` has the others too, such as an allocation's free
    site: str | None
    stage: str | None
    count: int  # of calls to `api`
    blocked_ns: int
    gain_ns: int | None = None
    gain_low_ns: int | None = None
    gain_high_ns: int | None = None
    advice: str
    whatif: tuple[str, ...]
    apis: tuple[str, ...]
    function: str | None
    library_function: str | None = None
    range: str | None
    joint_gain_ns: int | None = None  # what it adds once the other findings are fixed, where that is more
    evidence: str | None = None
    caution: str | None = None
    obstacles: tuple[GraphObstacle, ...] = ()  # what keeps a graph from taking the whole step
    calls: Ints = field(repr=False)  # rows of all its calls
    typical_call: int = field(repr=False)  # the row of one that stands for most of the time
    request: Request | None = field(default=None, repr=False)  # to replay the fix on another trace
    predicted_run: Callable[[], Trace] | None = field(default=None, repr=False)  # the run with this fix


@dataclass(frozen=True)
class Together:
    gain_ns: int
    whatif: tuple[str, ...] | None  # None where one command cannot name exactly these calls
    requests: tuple[Request, ...] = field(repr=False)


@dataclass(frozen=True)
class JudgedSync:
    site: str | None
    api: str
    count: int
    verdict: SafetyVerdict
    reason: str
    gain_ns: int | None  # of removing it alone; None if it was not replayed


@dataclass(frozen=True)
class SafetyVerdicts:
    syncs: tuple[JudgedSync, ...]
    together_gain_ns: int | None  # of removing all the removable ones
    cannot_see: tuple[str, ...]


@dataclass(frozen=True)
class StartupCost:
    what: str
    site: str | None
    count: int
    time_ns: int


@dataclass(frozen=True)
class SteadySteps:
    found_by: str
    count: int
    median_ns: int
    warm_up: int
    startup_ns: int  # from the start of the trace to the first steady step
    after_ns: int  # from the last step to the end of the last GPU work


@dataclass(frozen=True)
class Job:
    rank: int  # the one that sets the pace, of which the rest of the diagnosis tells
    file: str
    ranks: tuple[RankRow, ...]
    straggler: Straggler | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnosis:
    label: str
    runs: int
    within: str | None
    predicted: bool  # the trace is itself a prediction
    steps: SteadySteps | None  # where those are what is explained
    job: Job | None = None  # where the source holds several ranks
    sharing: tuple[Sharing, ...] = ()  # of each GPU on which processes took turns
    measured_ns: int
    replayed_ns: int | None = None
    untraced_ns: int | None = None  # where the tracer's cost is known. Gains and paths are then without it.
    no_prediction: str | None  # why the model does not apply; replayed times and gains are then None
    bound: Bound | None = None
    best_ns: int | None = None  # with the GPU's work as it is, and nothing in its way
    critical_kernels: dict[str, int] = field(default_factory=dict)  # the longest on the critical path
    remarks: tuple[str, ...] = ()  # on host code, launches or streams for which no gain is predicted
    findings: tuple[Finding, ...] = ()
    together: Together | None = None
    rest_gain_ns: int | None = None  # what the waits too small or too many to list would add to that
    limit: Limit | None = None
    critical_path: dict[str, int] | None  # time by cause
    idle: dict[str, dict[str, int]]  # for each stream, busy_ns and then the idle time by cause
    harmless: tuple[Finding, ...] = ()  # they block for long and gain nothing
    startup: tuple[StartupCost, ...]
    not_evaluated: int = 0
    safety: SafetyVerdicts | None = None  # given a result of `check`
    warnings: list[Notice]
    run: int = field(repr=False)  # the one of median length
    gpus: int = field(default=1, repr=False)  # that have work
    runs_as_graphs: bool = field(default=False, repr=False)  # graph launches start most of its kernels
    # The critical path, piece by piece: start, end, cause, time_ns (the part that counts), and the row of
    # the call or work that the piece leads to, or NONE.
    path: pd.DataFrame = field(repr=False)
    waits: pd.DataFrame = field(repr=False)  # call, work: each call that blocked, and what released it

    @property
    def whole_ns(self) -> int:
        """The time that gains are a part of, or 0 if none is predicted."""
        return self.untraced_ns or self.replayed_ns or 0
