"""The figures of one number of sessions, from its untraced and its traced run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from streamscope.analysis.blocked import blocked_by_site
from streamscope.analysis.sharing.figures import Sharing, sharing_of
from streamscope.analysis.sweep.outlook import Outlook, outlook
from streamscope.trace.cuda_api import SYNC_ROLES, is_any, role_of
from streamscope.trace.model import Trace
from streamscope.trace.sweep_labels import THROUGHPUT, SweepLabels, session_name
from streamscope.trace.tables import NONE

ENGINES = {"enc": "encoder", "dec": "decoder", "sm": "SM"}


@dataclass(frozen=True)
class Sync:
    api: str
    site: str | None
    function: str | None
    per_frame: float
    blocked_ns_per_frame: float


@dataclass(frozen=True)
class Point:
    """A frame is whatever the throughput counts. A failed point has no figures."""

    sessions: int
    total: float | None = None
    of_sessions: tuple[float, ...] = ()
    scaling: float | None = None  # the total over that of one session
    engines: dict[str, float] = field(default_factory=dict)  # mean percent, on the sessions' busiest GPU
    syncs: tuple[Sync, ...] | None = None  # most blocking first; None if there was no traced pass
    sharing: Sharing | None = None  # in the traced pass, of the GPU that was waited for longest
    waited_ns_per_frame: float | None = None  # for a turn on any GPU
    unseen_work: bool = False  # the traced pass lost records, or a stranger used its GPU
    failure: str | None = None
    output: tuple[str, ...] = ()
    # Where processes took turns. It replays the traced pass, which compare has no use for.
    outlook: Callable[[], Outlook | None] = field(default=lambda: None, compare=False, repr=False)

    @property
    def per_session(self) -> float | None:
        return None if self.total is None else self.total / self.sessions

    @property
    def slowest(self) -> float | None:
        return min(self.of_sessions, default=None)

    @property
    def syncs_per_frame(self) -> float | None:
        return None if self.syncs is None else sum(sync.per_frame for sync in self.syncs)

    @property
    def blocked_ns_per_frame(self) -> float | None:
        return None if self.syncs is None else sum(sync.blocked_ns_per_frame for sync in self.syncs)

    @property
    def wait_is_partial(self) -> bool:
        return self.unseen_work or (self.sharing is not None and not self.sharing.is_whole)


class Pass(NamedTuple):
    run: Trace
    labels: SweepLabels


def read_point(untraced: Pass, traced: Pass | None, hide: Sequence[str]) -> Point:
    run, labels = untraced
    rates = _rates(run)
    if labels.failure or THROUGHPUT not in rates:
        failure = labels.failure or "the file gives no throughput"
        return Point(labels.sessions, failure=failure, output=tuple(labels.output.splitlines()))
    names = map(session_name, range(min(labels.sessions, len(rates))))
    of_sessions = tuple(rates[name] for name in names if name in rates)
    point = Point(labels.sessions, rates[THROUGHPUT], of_sessions, engines=_engines(run, labels, traced))
    if traced is None or (frames := _frames(*traced)) <= 0:
        return point
    shared, syncs = sharing_of(traced.run), _syncs(traced.run, frames, hide)
    if shared and not labels.paced:
        sync = next((one.api for one in syncs[:1] if role_of(one.api) in SYNC_ROLES), None)
        point = replace(
            point, outlook=cache(partial(outlook, traced.run, rates[THROUGHPUT], point.engines, sync))
        )
    return replace(
        point,
        syncs=syncs,
        sharing=max(shared, key=lambda one: one.waited_ns, default=None),
        waited_ns_per_frame=sum(one.waited_ns for one in shared) / frames if len(traced.run.work) else None,
        unseen_work=not traced.run.facts.complete or bool(traced.run.facts.gpu_shared),
    )


def _frames(run: Trace, labels: SweepLabels) -> float:
    """Those of the window, which is all that a traced run holds."""
    return _rates(run).get(THROUGHPUT, 0) * (labels.window_end_ns - labels.window_start_ns) / 1e9


def _syncs(run: Trace, frames: float, hide: Sequence[str]) -> tuple[Sync, ...]:
    """Explicit syncs, and copies that wait."""
    sites = blocked_by_site(run, hide).sort_values("time_ns", ascending=False, kind="stable").reset_index()
    return tuple(
        Sync(api, site or None, function or None, count / frames, blocked / frames)
        for api, site, function, count, blocked in sites.itertuples(index=False)
        if not is_any(api, "allocates", "frees")
    )


def _rates(run: Trace) -> dict[str, float]:
    """Those that are plausible, so that their ratios are finite."""
    return {metric.name: metric.value for metric in run.facts.metrics if 1e-12 < metric.value < 1e24}


def own_devices(run: Trace, traced: Pass | None) -> list[int]:
    """Rows of the sessions' GPUs. An untraced run holds every GPU if NVML saw none of its processes."""
    devices = run.facts.devices
    if run.facts.processes or len(devices) == 1:
        return list(range(len(devices)))
    used = {device.index for device in traced.run.facts.devices} if traced else set()
    return [row for row, device in enumerate(devices) if device.index in used]


def _engines(run: Trace, labels: SweepLabels, traced: Pass | None) -> dict[str, float]:
    samples = run.counters[run.counters["process"] == NONE]
    samples = samples[samples["device"].isin(own_devices(run, traced))]
    samples = samples[samples["time"].between(labels.window_start_ns, labels.window_end_ns)]
    means = samples.groupby(["name", "device"], observed=True)["value"].mean()
    highest = means.groupby("name", observed=True).max().to_dict()
    return {name: float(highest[name]) for name in (*ENGINES, "sm_active") if name in highest}
